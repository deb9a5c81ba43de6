"""One verdict for a job: it is computing, swapping, waiting for IO, or waiting for an event."""

from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Self

from orchestrator.core.units import KIB, MIB
from orchestrator.core.usage.samples import Source, Span, Summary


class Verdict(StrEnum):
    """A member has a value, a label for the status page and, if it is a trouble, the words for "3 jobs …"."""

    label: str
    trouble: str | None

    def __new__(cls, value: str, label: str = "", trouble: str | None = None) -> Self:
        verdict = str.__new__(cls, value)
        verdict._value_ = value
        verdict.label = label
        verdict.trouble = trouble
        return verdict

    HEALTHY = "healthy", "healthy"
    SWAPPING = "swapping", "swapping", "swapping"
    MEMORY_PRESSURE = "memory_pressure", "memory pressure", "near the memory limit"
    IO_BOUND = "io_bound", "IO-bound", "waiting for IO"
    STALLED = "stalled", "stalled", "stalled"
    OVERSUBSCRIBED = "oversubscribed", "oversubscribed", "using more cores than requested"
    UNUSED_CPUS = "unused_cpus", "unused CPUs", "leaving cores unused"
    STARVED = "starved", "starved", "starved of CPU"
    TRANSFER_BOUND = "transfer_bound", "transfer-bound", "mostly transferring files"
    GPU_IDLE = "gpu_idle", "GPU idle", "leaving GPUs idle"
    LOW_CPU = "low_cpu", "low CPU", "low on CPU"
    SUSPENDED = "suspended", "suspended", "suspended"
    HELD = "held", "held", "held"
    WAITING = "waiting", "waiting", "waiting"
    NOT_ENOUGH_DATA = "not_enough_data", "not enough data"


NORMAL_SHARE = 0.7  # of the requested cores
ALWAYS_RUNNABLE = 0.8  # cores: a thread that wants this much is not waiting for IO
OVERSUBSCRIBED_SHARE = 1.5
MEMORY_SHARE = 0.9
GROWING_MEMORY_SHARE = 0.7  # the limit for a job that will reach its request before it has run twice as long
EARLY_SAMPLES = 2
SWAPPING_FAULTS_PER_SECOND = 100
BUSY_BYTES_PER_SECOND = MIB
BUSY_OPS_PER_SECOND = 100
QUIET_CORES = 0.02
QUIET_WAIT_CORES = 0.1
QUIET_BYTES_PER_SECOND = 16 * KIB
QUIET_MEMORY_BYTES = 5 * MIB  # between the mean and the maximum
GPU_IDLE_SHARE = 0.15
SHORTEST_TRANSFER_SECONDS = 5
STRAGGLER_FACTOR = 3
MIN_SIBLINGS = 3


@dataclass(frozen=True, kw_only=True)
class Case:
    """What a verdict is drawn from."""

    window: Span | None  # the last period of a running job, or all of a finished one; None if shorter
    summary: Summary
    cpus: int
    gpus: int
    memory_bytes: float | None
    finished: bool
    killed_for_memory: bool
    period_seconds: float
    growth_bytes_per_second: float | None = None  # of a running job's memory, where that is steady

    @property
    def seconds_to_limit(self) -> float | None:
        """The time from the last sample until the job's memory reaches its request."""
        if not (self.growth_bytes_per_second and self.memory_bytes and self.memory_used_bytes):
            return None
        return max(0, self.memory_bytes - self.memory_used_bytes) / self.growth_bytes_per_second

    @property
    def is_probed(self) -> bool:
        return self.window is not None and self.window.source is Source.PROBE

    @property
    def out_of_memory(self) -> bool:
        return self.killed_for_memory or bool(self.summary.get("oom_kills"))

    @property
    def granted_cpus(self) -> float:
        """A job gets more cores than it requested where it has a whole machine, or a share of one."""
        return max(self.cpus, self.summary.get("granted_cpus") or 0)

    @property
    def memory_used_bytes(self) -> float | None:
        """A running job's recent maximum, or else the peak since the start, which is all that ads know."""
        recent = self.window.figures.get("max_memory_bytes") if self.window and not self.finished else None
        return self.summary.get("peak_memory_bytes") if recent is None else recent

    @property
    def gpu_share(self) -> float | None:
        busy = self.window.figures.get("gpus_busy") if self.window else None
        busy = self.summary.get("lifetime_gpus_busy") if busy is None else busy
        return None if busy is None or not self.gpus or self.summary.get("shared_gpus") else busy / self.gpus


def io_bytes_per_second(span: Span) -> float | None:
    """The larger of the rates through system calls and at the disk, since mapped files need no calls."""
    rates = [span.rate("read_bytes", "write_bytes"), span.rate("disk_read_bytes", "disk_write_bytes")]
    return max((rate for rate in rates if rate is not None), default=None)


def is_doing_io(span: Span) -> bool:
    return (io_bytes_per_second(span) or 0) >= BUSY_BYTES_PER_SECOND or (
        span.rate("read_ops", "write_ops") or 0
    ) >= BUSY_OPS_PER_SECOND


def blocked_share(span: Span) -> float:
    return span.figures.get("blocked_samples", 0) / max(1, span.figures.get("samples", 0))


def demand_cores(span: Span) -> float:
    """The cores that the job would use on an empty machine."""
    return (span.cpu_cores or 0) + (span.rate("cpu_wait_seconds") or 0)


def is_quiet(span: Span) -> bool:
    moved = io_bytes_per_second(span)
    return (
        moved is not None
        and moved < QUIET_BYTES_PER_SECOND
        and not is_doing_io(span)
        and (span.cpu_cores or 0) < QUIET_CORES
        and (span.rate("cpu_wait_seconds") or 0) < QUIET_WAIT_CORES
        and not is_memory_changing(span)
    )


def is_memory_changing(span: Span) -> bool:
    """Steady growth puts the mean at half the maximum or more; a brief peak before a long wait does not."""
    mean = span.figures.get("memory_bytes", 0)
    most = span.figures.get("max_memory_bytes", 0)
    return most / 4 <= mean <= most - QUIET_MEMORY_BYTES


def judge(case: Case) -> Verdict:
    """The first rule that fits gives the verdict."""
    window = case.window
    if case.finished and (case.out_of_memory or (window is None and _is_near_memory_limit(case))):
        return Verdict.MEMORY_PRESSURE
    if _is_transfer_bound(case):
        return Verdict.TRANSFER_BOUND
    if window is None or window.cpu_cores is None:
        return Verdict.NOT_ENOUGH_DATA
    cores = window.cpu_cores
    demand = demand_cores(window)
    normal = NORMAL_SHARE * case.cpus
    faults = window.rate("major_faults") or 0
    if cores < normal and window.figures.get("max_swap_bytes") and faults >= SWAPPING_FAULTS_PER_SECOND:
        return Verdict.SWAPPING
    if window.figures.get("oom_kills") or _is_near_memory_limit(case):
        return Verdict.MEMORY_PRESSURE
    gpu_share = case.gpu_share
    if demand > OVERSUBSCRIBED_SHARE * case.granted_cpus and not (cores < normal and _waits_for_io(window)):
        return Verdict.OVERSUBSCRIBED
    if gpu_share is not None and gpu_share >= GPU_IDLE_SHARE:
        return Verdict.HEALTHY  # its cores may well wait for the GPU
    if cores < normal and window.source is Source.PROBE:
        if _waits_for_io(window):
            return Verdict.IO_BOUND
        if is_quiet(window) and not case.growth_bytes_per_second:
            return Verdict.STALLED
    if gpu_share is not None:
        return Verdict.GPU_IDLE
    if cores >= normal:
        return Verdict.HEALTHY
    if demand >= normal:
        return Verdict.STARVED
    # Without the probe, only exactly one core's worth tells serial code from a crowded host.
    if demand >= NORMAL_SHARE and (window.source is Source.PROBE or abs(cores - 1) <= 0.15):
        return Verdict.UNUSED_CPUS
    return Verdict.LOW_CPU


def early_case(case: Case) -> Case | None:
    """Take the probe's samples so far as the window of a job that has not run for a whole period yet."""
    so_far = case.summary.holder("samples")
    if case.finished or case.window or so_far is None or so_far.figures["samples"] < EARLY_SAMPLES:
        return None
    return replace(case, window=so_far) if so_far.seconds < case.period_seconds else None


def _waits_for_io(window: Span) -> bool:
    if blocked_share(window) >= 0.5 and (io_bytes_per_second(window) or 0) >= QUIET_BYTES_PER_SECOND:
        return True
    in_kernel = window.figures.get("cpu_system_seconds", 0) > window.figures.get("cpu_user_seconds", 0)
    return is_doing_io(window) and (demand_cores(window) < ALWAYS_RUNNABLE or in_kernel)


def _is_near_memory_limit(case: Case) -> bool:
    used = case.memory_used_bytes
    requested = case.memory_bytes
    left = case.seconds_to_limit
    is_close = left is not None and case.summary.cpu is not None and left <= case.summary.cpu.seconds
    return bool(
        used and requested and used >= (GROWING_MEMORY_SHARE if is_close else MEMORY_SHARE) * requested
    )


def _is_transfer_bound(case: Case) -> bool:
    transfer = case.summary.get("transfer_seconds")
    cpu = case.summary.cpu
    if transfer is None or cpu is None or (case.window is None and not case.finished):
        return False
    return transfer >= max(cpu.seconds, SHORTEST_TRANSFER_SECONDS, case.period_seconds / 20)


def is_straggler(
    run_seconds: float, usual_seconds: float | None, period_seconds: float, intended_seconds: float = 0
) -> bool:
    """`usual_seconds` is the finished siblings' median. The period keeps the noise of short jobs out."""
    if usual_seconds is None:
        return False
    expected = max(usual_seconds, intended_seconds)
    return run_seconds > max(STRAGGLER_FACTOR * expected, expected + period_seconds)
