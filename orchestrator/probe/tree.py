"""One look at the job's living processes."""

import os

from .family import Family
from .procfs import IO_FIGURES, numbers, proportional_kib, read, read_cgroup

TICKS = os.sysconf("SC_CLK_TCK")


class Look:
    def __init__(self, counters: "dict[str, float]") -> None:
        self.counters = counters
        self.levels: dict[str, float] = {}
        self.peak_bytes = 0.0
        self.processes: list[tuple[int, str, str, int]] = []  # id, name, state, threads
        self.waits: dict[tuple[str, str], int] = {}  # threads by state and kernel wait reason
        self.complete = True  # false if a process ended while it was being read


class Tree:
    def __init__(self, family: Family) -> None:
        self.family = family
        self.waited: dict[str, int] = {}  # nanoseconds without a core, by living thread
        self.waited_seconds: float | None = None
        self.lists_children = os.path.exists(f"/proc/self/task/{os.getpid()}/children")

    def look(self) -> Look:
        # A process that ends meanwhile is missed once, which would show as a dip and then a spike.
        look = self._walk()
        if not look.complete:
            look = self._walk()
        if self.waited_seconds is not None:
            look.counters["cpu_wait_seconds"] = self.waited_seconds
        if self.family.cgroup:
            figures = read_cgroup(self.family.cgroup)
            if "oom_kills" in figures:
                look.counters["oom_kills"] = figures.pop("oom_kills")
            if look.processes:
                look.levels.update(figures)
        look.peak_bytes = max(look.peak_bytes, self.family.peak_bytes, look.levels.get("memory_bytes", 0))
        return look

    def _walk(self) -> Look:
        """Parents are read before their children, so that none is counted both dead and alive."""
        look = Look(self.family.reaped())
        everyone = None if self.lists_children else children_by_parent()
        me = str(os.getpid())
        waited = {}
        pids = [pid for pid in children(me, threads_of(me), everyone) if int(pid) not in self.family.helpers]
        resident = {}
        for pid in pids:
            head, _, tail = read(f"/proc/{pid}/stat").rpartition(")")
            stat = tail.split()
            threads = threads_of(pid)
            if not stat or not threads:
                look.complete = False
                continue
            look.processes.append((int(pid), head.partition("(")[2], stat[0], len(threads)))
            look.counters["cpu_user_seconds"] += (int(stat[11]) + int(stat[13])) / TICKS
            look.counters["cpu_system_seconds"] += (int(stat[12]) + int(stat[14])) / TICKS
            look.counters["major_faults"] += int(stat[9]) + int(stat[10])
            for key, value in numbers(f"/proc/{pid}/io").items():
                if IO_FIGURES.get(key) in look.counters:
                    look.counters[IO_FIGURES[key]] += value
            status = numbers(f"/proc/{pid}/status")
            resident[pid] = status.get("VmRSS", 0)
            look.peak_bytes = max(look.peak_bytes, status.get("VmHWM", 0) * 1024)
            if "VmSwap" in status:
                look.levels["swap_bytes"] = look.levels.get("swap_bytes", 0) + status["VmSwap"] * 1024
            waited.update(self._read_threads(pid, threads, look))
            pids.extend(children(pid, threads, everyone))
        if waited:
            grown = sum(max(0, total - self.waited.get(thread, 0)) for thread, total in waited.items())
            self.waited = waited
            self.waited_seconds = (self.waited_seconds or 0) + grown / 1e9
        if any(resident.values()):
            if len(resident) > 1 and not self.family.cgroup:  # count shared pages once
                for pid in resident:
                    resident[pid] = proportional_kib(f"/proc/{pid}") or resident[pid]
            look.levels["memory_bytes"] = sum(resident.values()) * 1024
            look.levels["threads"] = sum(look.waits.values())
        return look

    def _read_threads(self, pid: str, threads: "list[str]", look: Look) -> "dict[str, int]":
        waited = {}
        for thread in threads:
            folder = f"/proc/{pid}/task/{thread}/"
            state = read(folder + "stat").rpartition(")")[2][1:2]
            if not state:
                continue
            reason = read(folder + "wchan") if state in "SDI" else ""
            wait = (state, "" if reason == "0" else reason)
            look.waits[wait] = look.waits.get(wait, 0) + 1
            schedule = read(folder + "schedstat").split()
            if len(schedule) > 1:
                waited[thread] = int(schedule[1])
        return waited


def threads_of(pid: str) -> "list[str]":
    try:
        return os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []


def children(pid: str, threads: "list[str]", everyone: "dict[str, list[str]] | None") -> "list[str]":
    if everyone is not None:
        return everyone.get(pid, [])
    return [child for thread in threads for child in read(f"/proc/{pid}/task/{thread}/children").split()]


def children_by_parent() -> "dict[str, list[str]]":
    """For kernels that do not list a thread's children."""
    found: dict[str, list[str]] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        stat = read(f"/proc/{pid}/stat").rpartition(")")[2].split()
        if stat:
            found.setdefault(stat[1], []).append(pid)
    return found
