"""Samples the job until it ends, and reports several samples at a time."""

import time

from .family import Family
from .gpus import read_gpus
from .notes import MARK, Channel, usage_note
from .procfs import is_blocked, numbers
from .tree import Look, Tree

LOW_CORES = 0.1
SAMPLES_PER_REPORT = 10
CPU_SHARE = 0.004  # a job that is costly to look at is looked at less often


class Tally:
    """Counters run from the launch, so a lost report loses none. Means and maxima cover one report."""

    def __init__(self) -> None:
        self.counters = dict.fromkeys(("samples", "low_samples", "blocked_samples"), 0.0)
        self.levels: dict[str, list[float]] = {}
        self.lost: dict[str, float] = {}
        self.dropped: set[str] = set()
        self.seconds = self.cpu_seconds = self.peak_bytes = 0.0

    def add(self, look: Look, seconds: float, is_sample: bool) -> None:
        for name, value in look.counters.items():
            value += self.lost.get(name, 0)
            drop = self.counters.get(name, 0) - value
            # A counter that drops for one look only missed a process as it ended. If it stays down, a
            # process ended that no parent waited for, and took its counts along. Add those back, or
            # the job would look idle until it had caught up.
            if drop > 0 and name in self.dropped:
                self.lost[name] = self.lost.get(name, 0) + drop
            if drop > 0 and name not in self.dropped:
                self.dropped.add(name)
            else:
                self.dropped.discard(name)
            self.counters[name] = max(value, self.counters.get(name, 0))
        self.peak_bytes = max(self.peak_bytes, look.peak_bytes)
        if not is_sample:
            return
        cpu_seconds = self.counters["cpu_user_seconds"] + self.counters["cpu_system_seconds"]
        cores = (cpu_seconds - self.cpu_seconds) / (seconds - self.seconds)
        self.seconds = seconds
        self.cpu_seconds = cpu_seconds
        self.counters["samples"] += 1
        self.counters["low_samples"] += cores < LOW_CORES
        self.counters["blocked_samples"] += any(is_blocked(*wait) for wait in look.waits)
        for name, value in dict(look.levels, cpu_cores=cores).items():
            self.levels.setdefault(name, []).append(value)

    def take(self) -> "dict[str, float]":
        figures = dict(self.counters)
        for name, values in self.levels.items():
            figures[name] = sum(values) / len(values)
            figures["max_" + name] = max(values)
        figures.pop("cpu_cores", None)  # the service derives the mean from the CPU times
        if self.peak_bytes:
            figures["peak_memory_bytes"] = self.peak_bytes
        self.levels = {}
        return figures


def watch(config: str, family: Family) -> None:
    sample, period, route, folder = config.split(":", 3)
    sample_seconds = float(sample)
    period_seconds = float(period)
    # A whole number of reports to a period, so that none straddles two. It takes two to show a trend.
    report_seconds = period_seconds / max(2, -(-period_seconds // (SAMPLES_PER_REPORT * sample_seconds)))
    route, _, key = route.partition("+")
    channel = Channel(route == "log", folder, key)
    if family.failure:
        channel.send(f"{MARK} failed {family.failure}")
        return
    tree = Tree(family)
    tally = Tally()
    sample_at = sample_seconds
    report_at = min(2 * sample_seconds, report_seconds)
    while True:
        final = family.ended.acquire(timeout=max(0, family.clock_at_launch + sample_at - time.monotonic()))
        cost_before = cost_seconds(family)
        seconds = time.monotonic() - family.clock_at_launch
        look = tree.look()
        if not final:
            try:  # noqa: SIM105
                look.levels.update(read_gpus(family))
            except OSError:
                pass
        tally.add(look, seconds, is_sample=not final)
        if final or seconds >= report_at - sample_seconds / 2:
            figures = tally.take()
            figures["probe_cpu_seconds"] = cost_seconds(family)
            if channel.granted_cpus > 1:
                figures["granted_cpus"] = channel.granted_cpus
            memory_kib = numbers("/proc/self/status").get("VmHWM")
            if memory_kib:
                figures["probe_memory_bytes"] = memory_kib * 1024
            times = (channel.run, family.launched_at, seconds, final)
            channel.send(usage_note(times, figures, look.processes, look.waits))
            report_at = ((seconds + sample_seconds / 2) // report_seconds + 1) * report_seconds
        if final:
            return
        # Never past the next report, or one costly look would make the probe seem to have gone silent.
        rest = min((cost_seconds(family) - cost_before) / CPU_SHARE, report_seconds - sample_seconds / 2)
        pause = max(sample_seconds / 2, rest)
        sample_at = ((seconds + pause) // sample_seconds + 1) * sample_seconds


def cost_seconds(family: Family) -> float:
    return time.process_time() + family.helper_cpu_seconds
