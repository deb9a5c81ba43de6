"""What may be concluded about a job that is not in the queue, and when to ask history about it."""

from enum import Enum, auto

# An event log on a network file system can lag behind the queue.
GRACE_SECONDS = 30
# A history that errors may only be busy. Waiting is cheaper than losing an outcome.
BUSY_HISTORY_SECONDS = 900


class Search(Enum):
    """How a search of history ended, for the jobs that it did not find."""

    COMPLETE = auto()  # it reached records older than the job
    INCOMPLETE = auto()  # history is disabled, rotated or cut short
    FAILED = auto()


class Conclusion(Enum):
    NEVER_SUBMITTED = auto()
    UNKNOWN = auto()
    WAIT = auto()


def should_ask_history(asked_at: float | None, now: float) -> bool:
    """A miss scans all that has ended since, so the question is not repeated at every poll."""
    return asked_at is None or now - asked_at >= GRACE_SECONDS


def judge_missing(search: Search, missing_seconds: float) -> Conclusion:
    """Judge a job that was in the queue, and whose end neither the event log nor history knows."""
    patience = BUSY_HISTORY_SECONDS if search is Search.FAILED else GRACE_SECONDS
    return Conclusion.UNKNOWN if missing_seconds >= patience else Conclusion.WAIT


def judge_unconfirmed(search: Search, log_is_complete: bool | None, missing_seconds: float) -> Conclusion:
    """Judge a submit of unknown outcome that left no trace in the queue, the event log or history.

    History that was off for a while looks complete. So its silence counts only where there never was a
    log (None), and nothing better is to be had.
    """
    verdict = judge_missing(search, missing_seconds)
    if log_is_complete and (search is not Search.FAILED or verdict is Conclusion.UNKNOWN):
        return Conclusion.NEVER_SUBMITTED
    return Conclusion.NEVER_SUBMITTED if log_is_complete is None and search is Search.COMPLETE else verdict
