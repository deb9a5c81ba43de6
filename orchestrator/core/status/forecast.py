"""How long a sweep still needs."""

from collections.abc import Sequence
from statistics import median

RECENT_JOBS = 200
_MIN_JOBS = 3


def seconds_left(
    ran: Sequence[tuple[float, float]],
    items_ran: int,
    items_left: int,
    last_start: float | None,
    now: float,
    *,
    queued: Sequence[tuple[float, float]] | None = None,
) -> float | None:
    """Extrapolate from the latest jobs, which `ran` gives by start and end, newest first.

    `last_start` is the youngest running job's start, or `now` if some have yet to start. `queued` has the
    spans in which the sweep had jobs. Outside those it had ended or was paused, and was not slow.
    """
    if len(ran) < _MIN_JOBS or last_start is None:
        return None
    runs = [end - start for start, end in ran]
    if now - last_start > 2 * max(runs) + 10:
        return None  # only stragglers are left, and nothing tells when they will end
    # A full window is a steady flow. The first few ends come in a wave, a whole run after their starts.
    since = ran[-1][1] if len(ran) >= RECENT_JOBS else min(start for start, _ in ran)
    worked = now - since if queued is None else _covered([*queued, *ran], since)
    at_this_pace = items_left * max(1, worked) / max(1, items_ran)
    return max(at_this_pace, last_start + median(runs) - now)


def of_running_bundles(done_and_seconds: Sequence[tuple[int, float]], items_left: int) -> float | None:
    """Bundles that are fed may not end for minutes, but each shows how many items it has got through."""
    if sum(done for done, _ in done_and_seconds) < _MIN_JOBS:
        return None
    return items_left / sum(done / max(1, seconds) for done, seconds in done_and_seconds)


def _covered(spans: Sequence[tuple[float, float]], since: float) -> float:
    seconds = 0.0
    for start, end in sorted(spans):
        seconds += max(0, end - max(start, since))
        since = max(since, end)
    return seconds
