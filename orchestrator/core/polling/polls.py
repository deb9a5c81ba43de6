"""What a poll learns of the schedd itself, and how long the schedd rests before the next."""

from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core.polling import log_times
from orchestrator.core.status.standstill import SLOW_POLL_SECONDS

_MAX_BACKOFF_SECONDS = 120


@dataclass(frozen=True, kw_only=True)
class QueueCount:
    """The account's jobs. Each count is a part of the one before it, apart from `held`."""

    used: int
    held: int
    ended: int  # jobs that have ended and stay in the queue
    lingering: int  # those of them that are ours
    has_placeholder: bool
    owner: str | None  # our account's name on the schedd, where it is not the Unix name


class SiteLimit(NamedTuple):
    owner_limit: int | None  # MAX_JOBS_PER_OWNER
    read_at: float | None
    needs_placeholder: bool


def rest_after_errors(errors_in_a_row: int, poll_seconds: float) -> float:
    return float(min(2 ** min(errors_in_a_row, 10), 8 * poll_seconds, _MAX_BACKOFF_SECONDS))


def rest_after_poll(took_seconds: float) -> float:
    """A slow schedd gets as long a rest as it took to answer, so that ticks cannot keep it busy."""
    return took_seconds if took_seconds > SLOW_POLL_SECONDS else 0


@dataclass(frozen=True)
class LogCursor:
    path: str
    offset: int
    fingerprint: str
    clock: log_times.ClockReading | None = None
