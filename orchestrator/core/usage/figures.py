"""Every figure of a job's usage. How it merges, is stored, exported and shown follows from its row."""

from enum import Enum, auto
from typing import NamedTuple


class Kind(Enum):
    COUNTER = auto()  # a sample counts from its origin, and a span holds its own share
    MEAN = auto()  # over time
    MAXIMUM = auto()  # of two values the larger stands, which also suits a total so far


class Figure(NamedTuple):
    name: str  # ends in its unit, if that is _bytes or _seconds
    kind: Kind
    help: str | None = None  # with it, the figure is the metric htco_job_NAME, with _total for a counter
    label: str | None = None  # with it, `htco resources` gives the figure a row of its own


# Append only: a stored span names its figures by position.
FIGURES = (
    Figure("cpu_user_seconds", Kind.COUNTER, "CPU time in user mode."),
    Figure("cpu_system_seconds", Kind.COUNTER, "CPU time in the kernel."),
    Figure("peak_memory_bytes", Kind.MAXIMUM, "Peak memory."),
    Figure("peak_disk_bytes", Kind.MAXIMUM, "Peak size of its scratch folder."),
    Figure("transfer_in_bytes", Kind.MAXIMUM, "Input that HTCondor transferred.", label="Transferred in"),
    Figure("transfer_out_bytes", Kind.MAXIMUM, "Output that HTCondor transferred.", label="Transferred out"),
    Figure("transfer_seconds", Kind.MAXIMUM, "Time that those transfers took.", label="Transfer time"),
    Figure("read_bytes", Kind.COUNTER, "Bytes read, from cache too."),
    Figure("write_bytes", Kind.COUNTER, "Bytes written."),
    Figure("read_ops", Kind.COUNTER, "System calls that read."),
    Figure("write_ops", Kind.COUNTER, "System calls that wrote."),
    Figure("disk_read_bytes", Kind.COUNTER, "Bytes read from storage."),
    Figure("disk_write_bytes", Kind.COUNTER, "Bytes written to storage."),
    Figure("major_faults", Kind.COUNTER, "Page faults that needed the disk."),
    Figure("probe_cpu_seconds", Kind.COUNTER, "The probe's own CPU time."),
    Figure("probe_memory_bytes", Kind.MAXIMUM, "The probe's own memory."),
    Figure("samples", Kind.COUNTER, "Samples that the probe has taken."),
    Figure("low_samples", Kind.COUNTER, "Those with under 0.1 cores in use."),
    Figure("blocked_samples", Kind.COUNTER),  # with a thread that waits for storage
    Figure("cpu_wait_seconds", Kind.COUNTER, "Time that its threads were runnable but had no core."),
    Figure("max_cpu_cores", Kind.MAXIMUM),
    Figure("memory_bytes", Kind.MEAN, "Memory in use."),
    Figure("max_memory_bytes", Kind.MAXIMUM),
    Figure("swap_bytes", Kind.MEAN, "Swap in use."),
    Figure("max_swap_bytes", Kind.MAXIMUM),
    Figure("threads", Kind.MEAN, "Threads."),
    Figure("max_threads", Kind.MAXIMUM),
    Figure("cache_bytes", Kind.MEAN, "Page cache charged to its cgroup."),
    Figure("max_cache_bytes", Kind.MAXIMUM),
    Figure("oom_kills", Kind.COUNTER, "Its processes that were killed for lack of memory."),
    Figure("gpus_busy", Kind.MEAN, "GPU use, where 1 is one fully busy GPU."),
    Figure("max_gpus_busy", Kind.MAXIMUM),
    Figure("gpu_memory_bytes", Kind.MEAN, "GPU memory in use."),
    Figure("max_gpu_memory_bytes", Kind.MAXIMUM),
    Figure("lifetime_gpus_busy", Kind.MAXIMUM, "The mean of that over the run, from the site's GPU monitor."),
    Figure("cpu_cores", Kind.MEAN, "Cores in use lately. Steadier than a rate of CPU time from job ads."),
    Figure("granted_memory_bytes", Kind.MAXIMUM),
    Figure("granted_cpus", Kind.MAXIMUM),
    Figure("shared_gpus", Kind.MAXIMUM),  # slices of cards, whose use cannot be told from their neighbours'
)

NAMES = tuple(figure.name for figure in FIGURES)
COUNTERS = frozenset(figure.name for figure in FIGURES if figure.kind is Kind.COUNTER)
MEANS = frozenset(figure.name for figure in FIGURES if figure.kind is Kind.MEAN)
# These rates cover a running job's last step. The probe's counters move in steps, which mislead rate().
RATES = {"read_bytes": "read_bytes_per_second", "write_bytes": "write_bytes_per_second"}
