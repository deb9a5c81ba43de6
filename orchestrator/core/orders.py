"""What we ask of the schedd. An order is stored before it is sent, and sent until a poll shows its effect."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum

from orchestrator.core.description import Description, Row
from orchestrator.core.omissions import Omission
from orchestrator.core.rules import Action
from orchestrator.core.states import Cause, JobState


class Guard(StrEnum):
    """The schedd checks this as it acts, so that a job that has moved on since our poll is spared."""

    ANY = "any"
    HELD = "held"  # and not by a person
    NOT_HELD = "not_held"
    IDLE = "idle"
    NEVER_STARTED = "never_started"
    LACKS_INPUT = "lacks_input"  # it is held until its files are spooled

    def admits(self, state: JobState, starts: int, cause: Cause | None) -> bool:
        return {
            Guard.ANY: True,
            Guard.HELD: state is JobState.HELD and cause is not Cause.PERSON,
            Guard.NOT_HELD: state is not JobState.HELD,
            Guard.IDLE: state is JobState.IDLE,
            Guard.NEVER_STARTED: state is JobState.IDLE and starts == 0,
            Guard.LACKS_INPUT: state is JobState.IDLE and starts == 0,
        }[self]


@dataclass(frozen=True, kw_only=True)
class Order:
    action: Action
    cause: Cause
    reason: str
    guard: Guard = Guard.ANY
    due: float = 0  # of a release, or of the job that replaces this one
    memory_mib: int | None = None  # to request before the release
    disk_kib: int | None = None
    split: bool = False  # a bundle's items that may be to blame go on in jobs of their own
    sent_at: float | None = None


@dataclass(frozen=True, kw_only=True)
class Edit:
    """New values for a queued job. None leaves one as it is."""

    memory_mib: int | None = None
    disk_kib: int | None = None
    priority: int | None = None
    avoid: tuple[tuple[str, int], ...] | None = None  # hosts, each with the time until which it is avoided


@dataclass(frozen=True, kw_only=True)
class NewJob:
    token: str
    index: int
    row: Row
    key: int = 0  # its id in the database
    avoid: tuple[tuple[str, int], ...] = ()
    further: Sequence[tuple[int, Row]] = ()  # a bundle's other items
    seconds: float | None = None  # after which a bundle starts no further item

    @property
    def items(self) -> list[tuple[int, Row]]:
        return [(self.index, self.row), *self.further]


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
    hold_on_failure: bool = False
    probe: bool = False
    bundle_folder: str | None = None  # set if the jobs are bundles: a batch has only those, or none
    launcher_folder: str | None = None  # set if plain jobs' launcher must lie beside the user's files
    omitted: frozenset[Omission] = frozenset()
    is_trial: bool = False  # of whether its items do better without the launcher
    spool: bool = False

    @property
    def is_launched(self) -> bool:
        """Whether its jobs are meant to start under the launcher."""
        is_probed = self.probe and not self.is_trial and Omission.LAUNCHER not in self.omitted
        return is_probed or self.bundle_folder is not None


def checkpoints(description: Description) -> bool:
    """Whether a job may have progress in the spool, which a new job would lose."""
    for block in description.blocks:
        # HTCondor also takes most commands under their attribute's name, which has no underscores.
        commands = {
            name.lower().replace("_", "").removeprefix("my."): text.strip(' "').lower()
            for name, text in block.commands.items()
        }
        if commands.get("whentotransferoutput") == "on_exit_or_evict":
            return True
        if commands.keys() & {"checkpointexitcode", "successcheckpointexitcode"}:
            return True
    return False


def logs_xml(description: Description, changes: Mapping[str, str]) -> bool:
    """Such a job would write XML into our event log too, among other jobs' plain events."""
    return any(
        name.lower().removeprefix("my.").lstrip("+") in ("log_xml", "userlogusexml")
        and text.strip().lower() != "false"
        for commands in (changes, *(block.commands for block in description.blocks))
        for name, text in commands.items()
    )
