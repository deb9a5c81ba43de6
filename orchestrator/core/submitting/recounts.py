"""When to have the schedd recount its jobs, and when that takes a placeholder job.

A schedd counts every five minutes. Until then it holds jobs that have left against MAX_JOBS_PER_OWNER, and
does not offer an evicted job to the negotiator. A recount walks the whole queue, so we ask sparingly.
"""

from dataclasses import dataclass

MIN_GAP_SECONDS = 5  # the default SCHEDD_MIN_INTERVAL
COUNT_SECONDS = 300  # the default SCHEDD_INTERVAL
LEAD_SECONDS = 15  # from asking until new jobs are queued, with some to spare
PLACEHOLDER_GAP_SECONDS = 60  # this bounds the submits if a policy removes each placeholder at once
REJECTED_GAP_SECONDS = 600

REFUSAL_PAUSE_SECONDS = 2
_FED_PAUSE_SECONDS = 60
_UNOFFERED_SECONDS = 15


def would_run_dry(idle_jobs: int, ended_lately: int) -> bool:
    """Whether slots would stand empty before new jobs could come. `ended_lately` is over LEAD_SECONDS."""
    return idle_jobs <= ended_lately


def may_be_unoffered(
    idle_since: float | None, last_start: float | None, recounted_at: float, now: float
) -> bool:
    """While anybody's job is idle, a newer schedd does not recount for a submit, and so does not offer ours.

    `idle_since` is that of our job that has waited longest. One recount after it is enough for all of them.
    """
    if idle_since is None or idle_since < recounted_at:
        return False
    return now - max(idle_since, last_start or 0) >= _UNOFFERED_SECONDS


def is_worth_a_try(*, runs_dry: bool, refused_seconds_ago: float | None) -> bool:
    """Without a recount, a submit after a refusal would only be refused again."""
    return runs_dry or refused_seconds_ago is None or refused_seconds_ago >= _FED_PAUSE_SECONDS


def pause_after_refusal(refusals_in_a_row: int) -> float:
    """Refusals that outlast a few recounts have another cause."""
    return float(min(REFUSAL_PAUSE_SECONDS * 2 ** min(max(0, refusals_in_a_row - 6), 10), 120))


@dataclass(frozen=True, kw_only=True)
class Room:
    cap: int
    reserve: int
    limit: int | None  # the schedd's MAX_JOBS_PER_OWNER
    used: int
    ours: int  # the used places that sweeps' jobs and the placeholder take

    @property
    def spares_a_place(self) -> bool:
        """A placeholder must never take the only place that a job could have."""
        return self.cap - self.reserve - (self.used - self.ours) >= 2

    @property
    def takes_a_placeholder(self) -> bool:
        """A placeholder may use the reserve: top-up then leaves the next free place empty."""
        return self.spares_a_place and self.used < self.cap


def placeholder_goes_first(room: Room, submitting: int, ended_uncounted: int) -> bool:
    """A placeholder waits until it is needed, unless the cap or the schedd's count is about to be full.

    The count may also hold jobs that we never saw, so half the limit is near enough.
    """
    queued = room.used + submitting
    return queued >= room.cap or 2 * (queued + ended_uncounted) >= (room.limit or room.cap)


def can_wait_for_recount(*, idle: int, running: int, has_pending: bool, refused_seconds_ago: float) -> bool:
    """Whether an earlier poll would gain nothing: the slots are fed, and no submit would be taken."""
    is_fed = idle >= max(100, 4 * running)
    return is_fed and (not has_pending or refused_seconds_ago < 2 * MIN_GAP_SECONDS)
