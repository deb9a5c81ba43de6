"""A verdict in words: the evidence for it."""

import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass

from orchestrator.core.units import MIB, counted, duration, size
from orchestrator.core.usage.diagnosis import (
    NORMAL_SHARE,
    QUIET_MEMORY_BYTES,
    Case,
    Verdict,
    blocked_share,
    io_bytes_per_second,
    is_doing_io,
    is_quiet,
)
from orchestrator.core.usage.samples import Picture, Source, Span

SOURCE_NAMES = {
    Source.PROBE: "the probe",
    Source.EVENT_LOG: "the event log",
    Source.JOB_AD: "job ads",
    Source.SLOT_AD: "slot ads",
}
STATES = {
    "R": "running",
    "S": "sleeping",
    **dict.fromkeys("DI", "blocked in the kernel"),
    "T": "stopped",
    "Z": "ended",
}
SOCKET_WAITS = ("sk_wait", "inet_", "unix_stream", "wait_woken", "skb_", "poll", "select")
# Parts of the kernel's wait reasons, whose full names change from release to release.
WAIT_REASONS = (
    (("nanosleep",), "a timer: the program sleeps"),
    (("wait_for_partner", "fifo_open"), "the other end of a named pipe to be opened"),
    (("pipe_",), "the other end of a pipe"),
    (("locks_", "flock", "setlk"), "a file lock that another process holds"),
    (("futex",), "another thread: a deadlock, if all of them do"),
    (("cl_sync_io", "cl_lock", "ptlrpc", "osc_", "ldlm_", "obd_"), "Lustre"),
    (("nfs", "rpc_", "ceph", "afs", "fuse", "request_wait_answer"), "a network file system"),
    (("folio_wait", "wait_on_page", "io_schedule", "jbd2", "submit_bio"), "storage"),
    (("poll", "select"), "a socket, a pipe or a timeout"),
    (SOCKET_WAITS, "data from a socket"),
    (("do_wait", "sigsuspend"), "a child process"),
)
WAITS = (Verdict.STALLED, Verdict.IO_BOUND, Verdict.LOW_CPU)
HEADROOM = 1.2
GROWING_PERIODS = 3


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What a verdict's evidence and advice need besides the figures."""

    job_id: str
    host: str | None
    schedd: str | None  # only where HTCondor's tools would not pick it themselves
    sweep: str | None  # only while it has jobs to submit
    no_probe: str | None  # why, if the probe has not reported
    periods: Sequence[Span] = ()
    picture: Picture | None = None
    now: float

    @property
    def condor_id(self) -> str:
        return f"-name {shlex.quote(self.schedd)} {self.job_id}" if self.schedd else self.job_id

    def change(self, line: str) -> str:
        if self.sweep is None:
            return f"put `{line.replace('=', ' = ')}` in the submit file"
        return f"`htco set {shlex.quote(self.sweep)} {line}`, for the jobs to come"


def memory_request(peak_bytes: float) -> str:
    """Add headroom, and round up to HTCondor's default steps of 128 MiB."""
    return f"{math.ceil(peak_bytes * HEADROOM / (128 * MIB)) * 128}M"


def evidence(verdict: Verdict, case: Case, about: Circumstances) -> list[str]:
    span = case.window or case.summary.cpu
    lines = ["It ran out of memory."] if case.out_of_memory else []
    if span is None or span.cpu_cores is None:
        return [*lines, "No usage has been reported for this run."]
    if span.seconds <= 0:
        return [*lines, f"The only sample, from {SOURCE_NAMES[span.source]}, has {span.cpu_cores:.2f} cores."]
    covered = "the whole run of" if case.finished else "the last"
    age = "" if case.finished else f", as of {duration(max(0, about.now - span.end))} ago"
    lines.append(f"Measured by {SOURCE_NAMES[span.source]} over {covered} {duration(span.seconds)}{age}.")
    granted = f" ({case.granted_cpus:.0f} granted)" if case.granted_cpus > case.cpus else ""
    lines.append(
        f"CPU: {span.cpu_cores:.2f} of {counted(case.cpus, 'requested core')}{granted}{_waiting(span)}."
    )
    if (used := case.memory_used_bytes) is not None:
        requested = f" of {size(case.memory_bytes)} requested" if case.memory_bytes else ""
        lines.append(f"Memory: up to {size(used)}{requested}.{memory_growth(about.periods)}")
    if forecast := memory_forecast(case, about):
        lines.append(forecast)
    if (swap := span.figures.get("max_swap_bytes")) is not None:
        faults = span.rate("major_faults") or 0
        lines.append(
            f"Swap: {size(swap)}, with {faults:,.0f} major page faults a second." if swap else "Swap: none."
        )
    waits = verdict in WAITS or is_quiet(span)  # a job near its memory limit may be stalled as well
    lines += _io(span, about.periods if waits else (), case.cpus)
    if (share := case.gpu_share) is not None:
        lines.append(f"GPU: {share:.0%} of {counted(case.gpus, 'requested GPU')}.")
    elif case.gpus:
        is_shared = case.summary.get("shared_gpus")
        why = "it shares its card, or has a MIG slice" if is_shared else "nvidia-smi has told nothing of it"
        lines.append(f"GPU: not known, since {why}. The verdict goes by CPU, memory and IO alone.")
    if verdict is Verdict.TRANSFER_BOUND:
        moved = sum(case.summary.get(f"transfer_{way}_bytes") or 0 for way in ("in", "out"))
        took = duration(case.summary.get("transfer_seconds") or 0)
        lines.append(
            f"File transfer took {took}{f' for {size(moved)}' if moved else ''}, longer than the job ran."
        )
    if waits and about.picture:
        lines += _picture(about.picture)
    return lines


def _waiting(span: Span) -> str:
    waiting = span.rate("cpu_wait_seconds") or 0
    threads = span.figures.get("max_threads") or 0
    text = f", with up to {threads:.0f} threads" if threads > 1 else ""
    return text + (f"; it would have used {waiting:.2f} more, had they been free" if waiting >= 0.05 else "")


def memory_forecast(case: Case, about: Circumstances) -> str | None:
    sampled = case.summary.holder("max_memory_bytes")
    if case.seconds_to_limit is None or sampled is None:
        return None
    left = case.seconds_to_limit - max(0, about.now - sampled.end)
    when = f"in about {duration(round(left))}" if left >= 1 else "any moment now"
    rate = size(60 * (case.growth_bytes_per_second or 0))
    return f"Its memory grows by {rate} a minute, and will reach its request {when} if that goes on."


def memory_growth(periods: Sequence[Span]) -> str:
    peaks = [peak for period in periods if (peak := period.figures.get("max_memory_bytes"))]
    first = len(peaks) - 1
    while first > 0 and peaks[first] >= peaks[first - 1] + QUIET_MEMORY_BYTES:
        first -= 1
    if len(peaks) - first < GROWING_PERIODS:
        return ""
    return (
        f" It grew from {size(peaks[first])} to {size(peaks[-1])} over the last {len(peaks) - first} periods."
    )


def _io(span: Span, periods: Sequence[Span], cpus: int) -> list[str]:
    moved = io_bytes_per_second(span)
    if moved is None:
        return ["IO and swap: not known, since only the probe measures them."]
    calls = span.rate("read_ops", "write_ops") or 0
    lines = [
        f"IO: {size(moved)}/s in {counted(round(calls), 'call')} a second; "
        f"blocked in the kernel in {blocked_share(span):.0%} of the samples."
    ]
    probed = [period for period in periods if period.source is Source.PROBE]
    low = [period for period in probed if (period.cpu_cores or 0) < NORMAL_SHARE * cpus]
    if len(probed) > 1 and low:
        counts = {"IO was high": sum(map(is_doing_io, low)), "nothing happened": sum(map(is_quiet, low))}
        details = "".join(f"; {what} in {count} of those" for what, count in counts.items() if count)
        lines.append(f"CPU was low in {len(low)} of {counted(len(probed), 'period')}{details}.")
        active = [period for period in probed if not is_quiet(period)]
        if active and active[-1] is not probed[-1]:
            lines.append(
                f"It last did something {duration(probed[-1].end - active[-1].end)} before the last sample."
            )
    return lines


def _picture(picture: Picture) -> list[str]:
    lines = [
        f"Process {pid} ({name}): {STATES.get(state, state)}, {counted(threads, 'thread')}."
        for pid, name, state, threads in picture.processes
    ]
    for state, reason, threads in picture.waits:
        meaning = next((text for parts, text in WAIT_REASONS if any(part in reason for part in parts)), None)
        where = f" in {reason}" if reason else ""
        why = f", waiting for {meaning}" if meaning else ""
        lines.append(f"{counted(threads, 'thread')} {STATES.get(state, state)} ({state}){where}{why}.")
    return lines
