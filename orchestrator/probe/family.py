"""What the launcher and its measuring thread share: the children that have ended, and what they used."""

import _thread
import os
import time

from .procfs import IO_FIGURES, find_own_cgroup, numbers


class Family:
    """Create it just before the job is forked, or else pass the time of that as `clock_at_launch`."""

    def __init__(self, clock_at_launch: "float | None" = None) -> None:
        self.cgroup = find_own_cgroup()
        # A child starts as a copy of this process. Only a peak above that size is the job's own.
        self.peak_floor_bytes = numbers("/proc/self/status").get("VmHWM", 0) * 1024 * 1.25
        self.failure = ""
        self.helpers: set[int] = set()  # the probe's own children
        self.helper_cpu_seconds = 0.0
        self.peak_bytes = 0
        self.used = dict.fromkeys(("cpu_user_seconds", "cpu_system_seconds", "major_faults"), 0.0)
        self.foreign_io = reaped_io()  # the shell's children so far, and later the helpers
        self.lock = _thread.allocate_lock()
        self.ended = _thread.allocate_lock()
        self.reported = _thread.allocate_lock()
        self.ended.acquire()
        self.reported.acquire()
        self.clock_at_launch = clock_at_launch or time.monotonic()
        self.launched_at = time.time() - (time.monotonic() - self.clock_at_launch)

    def reap(self, job: int) -> "int | None":
        """Collect the children that have ended. Returns the job's wait status if it is one of them."""
        job_status = None
        with self.lock:
            while True:
                before = reaped_io() if self.helpers else {}
                try:
                    pid, status, usage = os.wait4(-1, os.WNOHANG)
                except ChildProcessError:
                    pid = 0
                if not pid:
                    return job_status
                if pid in self.helpers:
                    self.helpers.remove(pid)
                    self.helper_cpu_seconds += usage.ru_utime + usage.ru_stime
                    for name, value in reaped_io().items():
                        self.foreign_io[name] = self.foreign_io.get(name, 0) + value - before.get(name, 0)
                    continue
                self.used["cpu_user_seconds"] += usage.ru_utime
                self.used["cpu_system_seconds"] += usage.ru_stime
                self.used["major_faults"] += usage.ru_majflt
                if usage.ru_maxrss * 1024 > self.peak_floor_bytes:
                    self.peak_bytes = max(self.peak_bytes, usage.ru_maxrss * 1024)
                if pid == job:
                    job_status = status

    def reaped(self) -> "dict[str, float]":
        """The counters of the job's processes that the launcher has collected."""
        with self.lock:
            io = {name: max(0, value - self.foreign_io.get(name, 0)) for name, value in reaped_io().items()}
            return dict(self.used, **io)


def reaped_io() -> "dict[str, int]":
    """The kernel adds a reaped child's IO to its parent's; take our own threads' away."""
    total = numbers("/proc/self/io")
    if not total:
        return {}
    for thread in os.listdir("/proc/self/task"):
        for key, value in numbers(f"/proc/self/task/{thread}/io").items():
            total[key] -= value
    return {name: total[key] for key, name in IO_FIGURES.items() if key in total}
