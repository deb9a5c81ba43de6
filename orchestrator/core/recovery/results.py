"""What a job has shown of each of its items, in one form for plain, bundled and spooled jobs and calls."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.diff import JobRecord
from orchestrator.core.polling.evidence import Exit

_RESULTS_SECONDS = 600  # a network file system may show a file this late


@dataclass(frozen=True, kw_only=True)
class Outcome:
    cause: Cause | None  # None if the item is done
    reason: str | None
    exit: Exit | None
    started_at: float | None
    ended_at: float | None


@dataclass(frozen=True, kw_only=True)
class Results:
    """Items are named by their index. One without an outcome shares the fate of its job."""

    outcomes: dict[int, Outcome]
    complete: bool = False  # the job ended of its own accord, and never started the items without an outcome
    begun: tuple[int, ...] = ()  # these were started, and have no outcome
    handed_back: tuple[int, ...] = ()  # the job will never run these, even if it is started again
    room: int | None = None  # how many items it could run, if its disk or its inputs allowed no more
    complaint: str = ""  # the launcher's own last words
    missing_since: float | None = None  # its files could not be read, which proves nothing yet
    lacks_room: bool = False  # that is for a full disk or quota, so its files are intact
    is_final: bool = (
        False  # its files were looked at for the last time, and earlier ones may be back in their place
    )

    @property
    def done(self) -> list[int]:
        return [index for index, outcome in self.outcomes.items() if outcome.cause is None]

    @property
    def settled(self) -> list[int]:
        """The items whose fate is not that of a job which goes on."""
        return [*self.outcomes, *self.handed_back]


def of_exit(job: JobRecord, indexes: Collection[int]) -> Results:
    """Return what HTCondor alone can tell. `indexes` has a plain job's item, and is empty for a bundle."""
    if not indexes or job.state not in (JobState.DONE, JobState.FAILED):
        return Results(outcomes={})
    has_failed = job.state is JobState.FAILED
    outcome = Outcome(
        cause=job.cause if has_failed else None,
        reason=job.reason if has_failed else None,
        exit=Exit(job.exit_code, job.exit_signal),
        started_at=job.started_at,
        ended_at=job.ended_at,
    )
    return Results(outcomes=dict.fromkeys(indexes, outcome), complete=True)


def with_failures(results: Results, cause: Cause, reasons: Mapping[int, str]) -> Results:
    """Fail the items in `reasons`, which exited well but whose files show that they are not done."""
    failed = {
        index: replace(results.outcomes[index], cause=cause, reason=why) for index, why in reasons.items()
    }
    return replace(results, outcomes=results.outcomes | failed)


def may_yet_appear(results: Results, ended_at: float, grace_seconds: float, now: float) -> bool:
    """Whether to go on waiting for a bundle's own results, or for an item's expected files."""
    if results.missing_since is not None:
        return results.lacks_room or now - results.missing_since < _RESULTS_SECONDS
    lacks_files = any(outcome.cause is Cause.MISSING_OUTPUT for outcome in results.outcomes.values())
    return lacks_files and now - ended_at < grace_seconds
