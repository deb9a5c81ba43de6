"""How a job differs from its siblings, from an earlier attempt, or from any other jobs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median
from typing import TypedDict

from orchestrator.core.units import MIB, duration, size
from orchestrator.core.usage.samples import Summary

NOTABLE_FACTOR = 1.3
# Each measure with its name, how to show it, and the smallest difference worth a line.
MEASURES: dict[str, tuple[str, Callable[[float], str], float]] = {
    "run_seconds": ("Run time", duration, 2),
    "cpu_cores": ("CPU use", "{:.2f} cores".format, 0.1),
    "cpu_seconds": ("CPU time", duration, 2),
    "cpu_wait_seconds": ("Waiting for a core", duration, 2),
    "io_bytes": ("IO", size, 10 * MIB),
    "peak_memory_bytes": ("Peak memory", size, 50 * MIB),
    "transfer_seconds": ("File transfer", duration, 5),
    "queue_seconds": ("Waiting in the queue", duration, 60),
    "evictions": ("Evictions", lambda count: f"{count:g}", 1),
}


@dataclass(frozen=True, kw_only=True)
class Profile:
    host: str | None
    measures: dict[str, float]


class Comparison(TypedDict):
    against: str
    jobs: int
    slowdown: float | None  # run time over theirs; so far, for a running job
    differences: list[str]


def profile(
    summary: Summary,
    *,
    host: str | None,
    run_seconds: float | None,
    queue_seconds: float | None,
    evictions: int,
) -> Profile:
    io = summary.holder("read_bytes")
    measures = {
        "run_seconds": run_seconds,
        "cpu_seconds": summary.cpu.cpu_seconds if summary.cpu else None,
        "cpu_cores": summary.cpu.cpu_cores if summary.cpu and (run_seconds or 0) >= 10 else None,
        "io_bytes": io.total("read_bytes", "write_bytes") if io else None,
        "queue_seconds": queue_seconds,
        "evictions": evictions,
        **{name: summary.get(name) for name in ("cpu_wait_seconds", "peak_memory_bytes", "transfer_seconds")},
    }
    return Profile(host=host, measures={name: value for name, value in measures.items() if value is not None})


def compare(job: Profile, others: Sequence[Profile], against: str) -> Comparison:
    """Compare each of the job's measures with the median of the others'."""
    slowdown = None
    differences = []
    for name, (label, show, smallest) in MEASURES.items():
        theirs = [other.measures[name] for other in others if name in other.measures]
        if name not in job.measures or not theirs:
            continue
        mine = job.measures[name]
        usual = median(theirs)
        if name == "run_seconds" and usual > 0:
            slowdown = mine / usual
        if abs(mine - usual) >= smallest and max(mine, usual) >= NOTABLE_FACTOR * min(mine, usual):
            factor = (
                f", {slowdown:.1f} times as long" if name == "run_seconds" and (slowdown or 0) > 1 else ""
            )
            differences.append(f"{label}: {show(mine)} against {show(usual)}{factor}.")
    hosts = sorted({other.host for other in others if other.host})
    if job.host and hosts and job.host not in hosts:
        more = f" and {len(hosts) - 3} more" if len(hosts) > 3 else ""
        differences.append(f"Host: {job.host} against {', '.join(hosts[:3])}{more}.")
    return Comparison(against=against, jobs=len(others), slowdown=slowdown, differences=differences)
