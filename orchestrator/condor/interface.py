"""All that the service asks of a schedd. One contract suite holds the real one and a fake to it."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Protocol

from orchestrator.condor.eventlog import Cursor, Tail
from orchestrator.core.evidence import Ad, JobId
from orchestrator.core.orders import Batch, Edit, Guard
from orchestrator.core.states import Cause


@dataclass(frozen=True)
class Accepted:
    cluster: int
    warnings: tuple[str, ...] = ()  # what the site had to say about these jobs


@dataclass(frozen=True)
class Refused:
    """Back-pressure: nothing was submitted, and nothing is wrong with the jobs."""

    room: int  # how many jobs it would have taken
    reason: str | None = None  # if not the cap


@dataclass(frozen=True)
class Rejected:
    """Nothing was submitted, because of something about these jobs."""

    reason: str


class Schedd(Protocol):
    """Each call raises UnavailableError if it fails. After `submit` does, its outcome is unknown."""

    def queue(self, *, owner: str, watch: bool) -> list[Ad]:
        """The account's jobs and, with `watch`, the watched ones, from one query."""

    def read_log(self, cursor: Cursor) -> Tail:
        """What the schedd and its shadows have added to one of our event logs."""

    def history(self, job_ids: Collection[JobId]) -> list[Ad]:
        """The records of those jobs that history has. A disabled history has none."""

    def newest_record(self, token: str, anchor: JobId | None, before: float) -> Ad | None:
        """The newest record that is of the token's batch, or else is older than that batch.

        The anchor is a job that had left before the batch; without one, a record from before `before`.
        """

    def owner_limit(self) -> int | None:
        """MAX_JOBS_PER_OWNER, if the schedd tells."""

    def submit(self, batch: Batch) -> Accepted | Refused | Rejected: ...

    def recount(self) -> None:
        """Ask the schedd to bring its count of each owner's jobs up to date."""

    def remove(self, job_ids: Collection[JobId], guard: Guard, cause: Cause) -> None: ...

    def release(self, job_ids: Collection[JobId]) -> None:
        """Spares jobs that a person has put on hold."""

    def vacate(self, job_ids: Collection[JobId]) -> None: ...

    def edit(self, job_ids: Collection[JobId], edit: Edit) -> bool:
        """False if the schedd refuses, as it does where a site has made an attribute immutable."""

    def releasing_themselves(self, job_ids: Collection[JobId]) -> set[JobId]:
        """Those that their own periodic_release has released, or will if it is given time."""

    def machines(self) -> set[str]:
        """The pool's machines, from the collector."""
