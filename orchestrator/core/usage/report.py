"""What a sweep's finished jobs teach: distributions, waste, hosts, and what to request next time."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from statistics import fmean, median
from typing import TypedDict

from orchestrator.core.usage.diagnosis import (
    GPU_IDLE_SHARE,
    MIN_SIBLINGS,
    NORMAL_SHARE,
    demand_cores,
    io_bytes_per_second,
    is_doing_io,
)
from orchestrator.core.usage.explanation import memory_request
from orchestrator.core.usage.samples import Summary

BINS = 12
SLOW_HOST_FACTOR = 1.5
SLOW_HOST_SECONDS = 2  # times are whole seconds
CROWD = 3
SHORT_SECONDS = 60  # starting a job takes seconds on an idle pool, and up to a minute on a busy one
MANY_JOBS = 20


@dataclass(frozen=True, kw_only=True)
class Finished:
    host: str | None
    started_at: float
    ended_at: float
    succeeded: bool
    cpus: int
    gpus: int
    memory_bytes: float | None
    summary: Summary
    # A bundle has an entry for each item: whether it succeeded, and its seconds.
    items: Sequence[tuple[bool, float]] | None = None
    parallel: int = 1

    @property
    def seconds(self) -> float:
        return max(0, self.ended_at - self.started_at)

    def run_times(self, *, succeeded: bool = True) -> list[float]:
        runs = [(self.succeeded, self.seconds)] if self.items is None else self.items
        return [seconds for outcome, seconds in runs if outcome == succeeded]


class Distribution(TypedDict):
    jobs: int
    min: float
    median: float
    p90: float
    max: float
    histogram: list[int]  # equal bins from min to max


class SlowHost(TypedDict):
    host: str
    jobs: int
    median_seconds: float
    others_median_seconds: float


class CrowdedHost(TypedDict):
    host: str
    most_at_once: int
    bytes_per_second: float  # of its median IO-heavy job
    uncrowded_bytes_per_second: float | None


def distribution(values: Sequence[float]) -> Distribution | None:
    if not values:
        return None
    ordered = sorted(values)
    low = ordered[0]
    high = ordered[-1]
    histogram = [0] * (BINS if high > low else 1)
    for value in ordered:
        histogram[min(BINS - 1, int((value - low) / (high - low or 1) * BINS))] += 1
    p90 = ordered[math.ceil(0.9 * len(ordered)) - 1]
    return Distribution(
        jobs=len(ordered), min=low, median=median(ordered), p90=p90, max=high, histogram=histogram
    )


def would_gain_from_bundles(jobs: Sequence[Finished]) -> bool:
    times = [job.seconds for job in jobs if job.succeeded and job.items is None]
    return len(times) >= MANY_JOBS and median(times) < SHORT_SECONDS


def figure(jobs: Sequence[Finished], name: str) -> list[float]:
    return [value for job in jobs if (value := job.summary.get(name)) is not None]


def efficiency(jobs: Sequence[Finished]) -> dict[str, float]:
    """The share of each requested resource that the jobs used."""
    pairs: dict[str, list[tuple[float, float]]] = {"cpu": [], "memory": [], "gpu": []}
    for job in jobs:
        if (cpu := job.summary.cpu) and cpu.cpu_seconds is not None:
            pairs["cpu"].append((cpu.cpu_seconds, cpu.seconds * job.cpus))
        if (peak := job.summary.get("peak_memory_bytes")) and job.memory_bytes:
            pairs["memory"].append((peak, job.memory_bytes))
        busy = job.summary.get("gpus_busy")
        busy = job.summary.get("lifetime_gpus_busy") if busy is None else busy
        if busy is not None:
            pairs["gpu"].append((busy * job.seconds, job.gpus * job.seconds))
    return {
        name: sum(used for used, _ in both) / requested
        for name, both in pairs.items()
        if (requested := sum(asked for _, asked in both))
    }


def slow_hosts(jobs: Sequence[Finished]) -> list[SlowHost]:
    """A bundle counts as one job, of its items' mean run time."""
    by_host = {
        host: [fmean(job.run_times()) for job in own]
        for host, own in _by_host([job for job in jobs if job.run_times()]).items()
    }
    done = sorted((seconds, host) for host, own in by_host.items() for seconds in own)
    if not done:
        return []
    # With many hosts, leaving one out hardly moves the median, and would cost a pass for each.
    overall = median(seconds for seconds, _ in done)
    slow = []
    for host, own in by_host.items():
        if min(len(own), len(done) - len(own)) < MIN_SIBLINGS:
            continue
        mine = median(own)
        others = overall if len(own) < len(done) / 20 else median(s for s, other in done if other != host)
        if mine >= max(SLOW_HOST_FACTOR * others, others + SLOW_HOST_SECONDS):
            slow.append(SlowHost(host=host, jobs=len(own), median_seconds=mine, others_median_seconds=others))
    return sorted(slow, key=lambda host: -host["median_seconds"])


def crowded_hosts(jobs: Sequence[Finished]) -> list[CrowdedHost]:
    """Hosts that ran several of the sweep's IO-heavy jobs at once."""
    heavy = _by_host([job for job in jobs if _io_rate(job)])
    peaks = {
        host: most_at_once([(job.started_at, job.ended_at) for job in own]) for host, own in heavy.items()
    }
    uncrowded = [_io_rate(job) for host, own in heavy.items() if peaks[host] < CROWD for job in own]
    crowded = [
        CrowdedHost(
            host=host,
            most_at_once=peaks[host],
            bytes_per_second=median(map(_io_rate, own)),
            uncrowded_bytes_per_second=median(uncrowded) if uncrowded else None,
        )
        for host, own in heavy.items()
        if peaks[host] >= CROWD
    ]
    return sorted(crowded, key=lambda host: -host["most_at_once"])


def _io_rate(job: Finished) -> float:
    """Returns 0 unless the job spent its time on IO. In its first seconds, loading libraries looks alike."""
    span = job.summary.holder("read_bytes")
    if span is None or span.seconds < 5 or not is_doing_io(span) or (span.cpu_cores or 0) >= NORMAL_SHARE:
        return 0
    return io_bytes_per_second(span) or 0


def most_at_once(spans: Sequence[tuple[float, float]]) -> int:
    changes = sorted(change for start, end in spans for change in ((start, 1), (end, -1)))
    return max(accumulate(step for _, step in changes), default=0)


def _by_host(jobs: Sequence[Finished]) -> dict[str, list[Finished]]:
    grouped: dict[str, list[Finished]] = {}
    for job in jobs:
        if job.host:
            grouped.setdefault(job.host, []).append(job)
    return grouped


def next_requests(jobs: Sequence[Finished]) -> dict[str, str]:
    """Enough memory and disk for the largest job, and the cores that nine in ten kept busy.

    They are for one item. Of a job that ran several at once, each has an even share.
    """
    requests = {}
    spans = [(span, job) for job in jobs if job.succeeded and (span := job.summary.cpu) and span.seconds > 0]
    if cores := distribution([demand_cores(span) / job.parallel for span, job in spans]):
        requests["request_cpus"] = str(max(1, math.ceil(cores["p90"] - 0.3)))
    for command, name in (("request_memory", "peak_memory_bytes"), ("request_disk", "peak_disk_bytes")):
        if peaks := [peak / job.parallel for job in jobs if (peak := job.summary.get(name))]:
            requests[command] = memory_request(max(peaks))
    # Only a GPU that no job ever touched is surely not needed.
    if efficiency(jobs).get("gpu", 1) < GPU_IDLE_SHARE and max(figure(jobs, "max_gpus_busy"), default=1) == 0:
        requests["request_gpus"] = "0"
    return requests
