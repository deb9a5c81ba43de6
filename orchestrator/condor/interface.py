"""All that the service asks of a schedd. One contract suite holds the real one and a fake to it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from orchestrator.condor.eventlog import Tail
from orchestrator.core.group.history import HistoryCursor as HistoryCursor
from orchestrator.core.group.history import Page
from orchestrator.core.group.quotas import Accounting
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling.evidence import Ad, JobId, Requests
from orchestrator.core.polling.polls import LogCursor
from orchestrator.core.recovery.fallbacks import Launch
from orchestrator.core.recovery.orders import Edit, Guard
from orchestrator.core.status.matching import Matches
from orchestrator.core.submitting.batches import Batch, Resumption
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.core.sweeps.description import Description, Row


@dataclass(frozen=True)
class Accepted:
    cluster: int
    warnings: tuple[str, ...] = ()  # what the site had to say about these jobs
    launch: Launch | None = None


@dataclass(frozen=True)
class Refused:
    """Back-pressure: nothing was submitted, and nothing is wrong with the jobs."""

    room: int  # how many jobs it would have taken
    reason: str | None = None  # None if the cap was the reason


@dataclass(frozen=True)
class Rejected:
    """Nothing was submitted, because of something about these jobs."""

    reason: str
    by: Literal["schedd", "submitter", "credd"] = "schedd"  # "credd" could not store their credentials


class Schedd(Protocol):
    """Each call raises UnavailableError if it fails. After `submit` does, its outcome is unknown."""

    def queue(self, *, owner: str, watch: bool) -> list[Ad]:
        """The account's jobs and, with `watch`, the watched ones and their factories, from one query."""

    def read_log(self, cursor: LogCursor) -> Tail:
        """What the schedd and its shadows have added to one of our event logs."""

    def history(self, job_ids: Collection[JobId], since: float, *, with_copies: bool = False) -> list[Ad]:
        """The records of those jobs, none of which left before `since`. A disabled history has none.

        `with_copies` adds those of the copies that a job router has made of them.
        """

    def newest_record(self, token: str, anchor: JobId | None, before: float) -> Ad | None:
        """Return the newest record that belongs to the token's batch, or else is older than that batch.

        The anchor is a job that had left before the batch. Without one, older means earlier than `before`.
        """

    def history_after(self, cursor: HistoryCursor | None, most: int) -> Page:
        """Return the newest records of all users, back to where the cursor stops."""

    def accounting(self) -> Accounting:
        """Quotas and fair shares, from the collector."""

    def owner_limit(self) -> int | None:
        """MAX_JOBS_PER_OWNER, if the schedd tells."""

    def submit(self, batch: Batch) -> Accepted | Refused | Rejected:
        """A spooled batch's inputs follow in the background, as a transfer that is named after it."""

    def keep(self, job_ids: Collection[JobId], guard: Guard, cause: Cause) -> bool:
        """Stop jobs as `remove` does, but leave them in the queue. Returns False if the schedd refuses."""

    def resume(self, batch: Batch, kept: Resumption) -> Accepted | Rejected | None:
        """Make a kept job into the batch's only job. Returns None if it has left the queue."""

    def start_fetch(self, name: str, exited: Collection[JobId], removed: Collection[JobId]) -> None:
        """Bring spooled jobs' outputs to where a plain job's would be, in the background."""

    def transfers(self) -> dict[str, Transfer]:
        """Return the transfers by name, until they are forgotten. The schedd is not asked."""

    def forget_transfer(self, name: str) -> None: ...

    def let_fetched_jobs_leave(self, job_ids: Collection[JobId]) -> None: ...

    def store_credentials(self, description: Description, row: Row, changes: Mapping[str, str]) -> str | None:
        """Store credentials as a submit of that item would. Returns the error, or None if that worked."""

    def needs_placeholder(self) -> bool:
        """Whether `recount` has no effect unless a placeholder job is queued."""

    def submit_placeholder(
        self, description: Description, row: Row, changes: Mapping[str, str], *, spool: bool = False
    ) -> Accepted | Refused | Rejected:
        """The placeholder copies from this item whatever the site may demand of a job."""

    def remove_placeholder(self) -> None: ...

    def recount(self) -> None:
        """Have the schedd bring its count of each owner's jobs up to date, and offer its idle jobs."""

    def let_ended_jobs_leave(self) -> None:
        """Free the jobs that leave_in_queue keeps, unless they await a fetch.

        They leave at the schedd's next periodic pass.
        """

    def remove(self, job_ids: Collection[JobId], guard: Guard, cause: Cause) -> None: ...

    def release(self, job_ids: Collection[JobId], *, by_hand_of: str | None = None) -> set[JobId]:
        """Release jobs, except those that a person holds. Returns those that the schedd will not release."""

    def vacate(self, job_ids: Collection[JobId]) -> None: ...

    def edit(self, job_ids: Collection[JobId], edit: Edit, *, by_hand_of: str | None = None) -> bool:
        """Return False if the schedd refuses, as it does where a site has made an attribute immutable.

        With `by_hand_of`, this and `release` act instead on that user's jobs that no htco has submitted.
        """

    def releasing_themselves(self, job_ids: Collection[JobId]) -> set[JobId]:
        """Return the jobs that their own periodic_release has released, or will if it is given time."""

    def machines(self) -> dict[str, Requests]:
        """The machines of the pool and of flocked ones, each with the most that it can give one job."""

    def matches(self, job_ids: Sequence[JobId]) -> dict[JobId, Matches]:
        """Return how the pool suits the first of these idle jobs, and as many others as one look allows."""
