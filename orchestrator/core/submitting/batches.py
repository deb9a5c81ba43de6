"""The jobs of one submit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery.fallbacks import Omission
from orchestrator.core.submitting.bundles import Cut
from orchestrator.core.sweeps.description import Description, Recipe, Row


@dataclass(frozen=True, kw_only=True)
class NewJob:
    token: str
    index: int
    row: Row
    key: int = 0  # its id in the database
    avoid: tuple[tuple[str, int], ...] = ()
    further: Sequence[tuple[int, Row]] = ()  # a bundle's other items
    cut: Cut = Cut(1)  # noqa: RUF009 (frozen)
    parallel: int = 1
    reruns: bool = False  # it may overwrite a good result

    @property
    def items(self) -> list[tuple[int, Row]]:
        return [(self.index, self.row), *self.further]


@dataclass(frozen=True)
class Sent:
    """The dependencies that an item is sent, with absolute paths."""

    shared: tuple[str, ...] = ()
    own: tuple[str, ...] = ()


@dataclass(frozen=True)
class Resumption:
    """A kept job, with what it was submitted from."""

    job_id: JobId
    recipe: Recipe
    row: Row


@dataclass(frozen=True, kw_only=True)
class Batch:
    """One submit transaction, and so one cluster. Its rows have one `cluster_key`."""

    sweep: str
    description: Description
    jobs: Sequence[NewJob]
    changes: Mapping[str, str] = field(default_factory=dict)  # submit commands that replace the file's
    first_cluster: int | None = None
    event_log: str | None = None
    needs: Mapping[str, int] = field(default_factory=dict)  # the least to request: MiB of memory, KiB of disk
    priority: int | None = None
    probe: bool = False
    bundle_folder: str | None = None  # set if the jobs are bundles: a batch has only those, or none
    launcher_folder: str | None = None  # set if plain jobs' launcher must lie beside the user's files
    omitted: frozenset[Omission] = frozenset()
    is_trial: bool = False  # the jobs run without the launcher, to see whether their items do better
    spool: bool = False
    keeps_claims: bool = False
    expect: Sequence[str] = ()
    sent: Mapping[int, Sent] = field(default_factory=dict)  # by index, where dependencies are sent along
    work_folder: str | None = None  # set if the jobs keep the lists of those there
    is_unasked: bool = False  # nobody has asked for its bundles, so the file's requests are for one item

    @property
    def is_launched(self) -> bool:
        """Whether its jobs are meant to start under the launcher."""
        is_probed = self.probe and not self.is_trial and Omission.LAUNCHER not in self.omitted
        return is_probed or self.bundle_folder is not None
