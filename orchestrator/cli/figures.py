"""Pieces that `resources`, `diagnose` and `report` share."""

from collections.abc import Sequence

from orchestrator.core.units import counted, size
from orchestrator.results import JobFacts

BARS = "▁▂▃▄▅▆▇█"
SPARKLINE_WIDTH = 16


def sparkline(values: Sequence[float | None], least_top: float = 0) -> str:
    """Draw the values from zero to the largest, or to `least_top` if that is higher, so that noise stays low.

    Where several values share a place, the largest shows; a gap is unknown.
    """
    width = min(len(values), SPARKLINE_WIDTH)
    places = [values[n * len(values) // width : (n + 1) * len(values) // width] for n in range(width)]
    shown = [max((value for value in place if value is not None), default=None) for place in places]
    top = max(filter(None, [*shown, least_top]), default=1)
    return "".join(" " if value is None else BARS[round(value / top * (len(BARS) - 1))] for value in shown)


def headline(job: JobFacts) -> str:
    owner = f"{job['sweep']}:{job['index']}" if job["sweep"] else job["user"]
    return f"Job {job['job_id']} ({owner}): {job['state']}" + (f" on {job['host']}" if job["host"] else "")


def requested(job: JobFacts) -> dict[str, str]:
    nouns = {"cpus": "core", "gpus": "GPU"}
    return {
        name: counted(int(value), nouns[name]) if name in nouns else size(value)
        for name, value in job["requests"].items()
    }
