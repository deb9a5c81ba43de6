"""Whether a job's memory grows steadily, and how fast."""

from collections.abc import Sequence
from itertools import pairwise

from orchestrator.core.units import KIB
from orchestrator.core.usage.samples import Span

_STEP_BYTES = 256 * KIB  # a smaller change is noise
_RISES = 3  # fewer rises are a jump, and no steady growth


def bytes_per_second(spans: Sequence[Span]) -> float | None:
    """`spans` are the probe's latest, oldest first. A span's mean lies halfway to its peak, so both count."""
    known = [span for span in spans if {"memory_bytes", "max_memory_bytes"} <= span.figures.keys()]
    levels = [span.figures[name] for span in known for name in ("memory_bytes", "max_memory_bytes")]
    steps = [later - earlier for earlier, later in pairwise(levels)]
    if sum(step > _STEP_BYTES for step in steps) < _RISES or min(steps) < -_STEP_BYTES:
        return None
    # Only the later half counts, since many programs grow fast while they start.
    middle = known[(len(known) - 1) // 2]
    grown = levels[-1] - middle.figures["max_memory_bytes"]
    return grown / (known[-1].end - middle.end) if grown > _STEP_BYTES else None
