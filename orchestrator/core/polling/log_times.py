"""Turn the times of an event log, which are the schedd's wall clock without a zone, into true ones.

Wall times are in seconds, read as if they were UTC. An offset is wall time less true time.
"""

from collections.abc import Sequence
from dataclasses import dataclass

_STEP_SECONDS = 900  # every zone is a whole number of quarter hours from UTC
_LARGEST_OFFSET_SECONDS = 14 * 3600
_SLACK_SECONDS = 120  # allows for two hosts' clocks, and for events that were written out of order
_WEEK_SECONDS = 7 * 86400
_FIRST_CHANGE_SECONDS = 3 * 86400 + 2 * 3600  # Sunday, 4 January 1970, 02:00


@dataclass(frozen=True)
class ClockReading:
    """The schedd's clock at the last event that was read."""

    wall: float
    offset: float


def offset_of(wall: float, written_at: float) -> float | None:
    """Infer the offset from an event and the file's last write. None if they cannot belong together."""
    offset = round((wall - written_at) / _STEP_SECONDS) * _STEP_SECONDS
    fits = abs(wall - written_at - offset) <= _SLACK_SECONDS and abs(offset) <= _LARGEST_OFFSET_SECONDS
    return offset if fits else None


def true_times(walls: Sequence[float], before: ClockReading | None, offset: float) -> list[float]:
    """`offset` holds at the last event. If `before` has another, the clock was changed in between."""
    if not walls or before is None or before.offset == offset:
        return [wall - offset for wall in walls]
    gaps = list(zip([before.wall, *walls], walls, strict=False))
    first_new = max(range(len(gaps)), key=lambda at: _likelihood(*gaps[at], offset - before.offset))
    return [wall - (before.offset if at < first_new else offset) for at, wall in enumerate(walls)]


def _likelihood(earlier: float, later: float, shift: float) -> tuple[bool, bool, bool, float]:
    """How likely the clock was changed by `shift` between two events. Only the order of results matters."""
    is_possible = later - shift >= earlier - _SLACK_SECONDS
    runs_backwards = later < earlier - _SLACK_SECONDS
    # Most countries change their clocks at two on a Sunday morning.
    since_change = (earlier - _FIRST_CHANGE_SECONDS) % _WEEK_SECONDS
    spans_a_change = since_change + later - earlier >= _WEEK_SECONDS
    return is_possible, runs_backwards, spans_a_change, later - earlier
