"""Small readers of /proc and /sys. A file that is gone or forbidden reads as empty."""

import os

IO_FIGURES = {
    "rchar": "read_bytes",
    "wchar": "write_bytes",
    "syscr": "read_ops",
    "syscw": "write_ops",
    "read_bytes": "disk_read_bytes",
    "write_bytes": "disk_write_bytes",
}
NETWORK_WAITS = ("cl_sync_io", "cl_lock", "ptlrpc", "osc_", "ldlm_", "obd_", "ll_", "request_wait_answer")
FIRST_PID_NAMESPACE = 0xEFFFFFFC  # the kernel gives it this inode on every machine


def read(path: str) -> str:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read().decode("ascii", "replace")
    except OSError:
        return ""


def numbers(path: str) -> "dict[str, int]":
    """The lines of the form `name: 123` or `name 123`."""
    rows = (line.split() for line in read(path).splitlines())
    return {row[0].rstrip(":"): int(row[1]) for row in rows if len(row) > 1 and row[1].isdigit()}


def proportional_kib(process: str) -> int:
    """Its memory, with each shared page divided among its users. Kernels before 4.14 list it by mapping."""
    lines = (read(process + "/smaps_rollup") or read(process + "/smaps")).splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith("Pss:"))


def is_blocked(state: str, reason: str) -> bool:
    """Whether a thread waits for storage. Lustre waits in state I, or in S on older kernels, as FUSE does."""
    return state in "DI" or reason.startswith(NETWORK_WAITS)


def find_own_cgroup(membership: str = "/proc/self/cgroup", root: str = "/sys/fs/cgroup") -> "str | None":
    """The folder of our memory cgroup, unless we share it."""
    ours = {str(os.getpid())} | ({"1"} if os.getppid() == 1 else set())
    for line in read(membership).splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        if controllers and is_in_pid_namespace():
            continue  # cgroup v1 hides the members that are outside it. v2 lists them as 0
        folder = f"{root}/{controllers}{path}"
        members = set(read(folder + "/cgroup.procs").split())
        if members and all(map(is_descendant, members - ours)) and read(folder + "/memory.stat"):
            return folder
    return None


def is_descendant(pid: str) -> bool:
    """A process that has ended meanwhile counts too, since a job's short processes do that."""
    parent = numbers(f"/proc/{pid}/status").get("PPid")
    if parent is None:
        return pid != "0" and not os.path.exists("/proc/" + pid) and os.path.exists("/proc/1")
    return parent == os.getpid() or is_descendant(str(parent))


def is_in_pid_namespace() -> bool:
    try:
        return os.stat("/proc/self/ns/pid").st_ino != FIRST_PID_NAMESPACE
    except OSError:
        return True


def read_cgroup(folder: str) -> "dict[str, float]":
    """Memory as HTCondor's limit counts it, page cache, swap and kills, from cgroup v2 or v1."""
    stat = numbers(folder + "/memory.stat")
    figures: dict[str, float] = {}
    for own, shared, files in (("anon", "shmem", "file"), ("total_rss", "total_shmem", "total_cache")):
        if own in stat and files in stat:
            figures["memory_bytes"] = stat[own] + stat.get(shared, 0)
            figures["cache_bytes"] = max(0, stat[files] - stat.get(shared, 0))
    swap = read(folder + "/memory.swap.current").strip() or stat.get("total_swap")
    if swap is not None:
        figures["swap_bytes"] = int(swap)
    events = numbers(folder + "/memory.events") or numbers(folder + "/memory.oom_control")
    if "oom_kill" in events:
        figures["oom_kills"] = events["oom_kill"]
    return figures
