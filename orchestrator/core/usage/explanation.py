"""A verdict in words: the evidence for it, and what to do about it."""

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
    demand_cores,
    io_bytes_per_second,
    is_doing_io,
    is_memory_changing,
    is_quiet,
)
from orchestrator.core.usage.samples import Picture, Source, Span

SOURCE_NAMES = {
    Source.PROBE: "the probe",
    Source.EVENT_LOG: "the event log",
    Source.JOB_AD: "job ads",
    Source.SLOT_AD: "slot ads",
}
STATES = {"R": "running", "S": "sleeping", "D": "blocked in the kernel", "T": "stopped", "Z": "ended"}
SOCKET_WAITS = ("sk_wait", "inet_", "unix_stream", "wait_woken", "skb_", "poll", "select")
# Parts of the kernel's wait reasons, whose full names change from release to release.
WAIT_REASONS = (
    (("nanosleep",), "a timer: the program sleeps"),
    (("wait_for_partner", "fifo_open"), "the other end of a named pipe to be opened"),
    (("pipe_",), "the other end of a pipe"),
    (("locks_", "flock", "setlk"), "a file lock that another process holds"),
    (("futex",), "another thread: a deadlock, if all of them do"),
    (("nfs", "rpc_", "ptlrpc", "ceph", "afs", "fuse", "request_wait_answer"), "a network file system"),
    (("folio_wait", "wait_on_page", "io_schedule", "jbd2", "submit_bio"), "storage"),
    (("poll", "select"), "a socket, a pipe or a timeout"),
    (SOCKET_WAITS, "data from a socket"),
    (("do_wait", "sigsuspend"), "a child process"),
)
WAITS = (Verdict.STALLED, Verdict.IO_BOUND, Verdict.LOW_CPU)
HEADROOM = 1.2
GROWING_PERIODS = 3


@dataclass(frozen=True, kw_only=True)
class Setting:
    """What the words need besides the figures."""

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
    """With headroom, in HTCondor's default steps of 128 MiB."""
    return f"{math.ceil(peak_bytes * HEADROOM / (128 * MIB)) * 128}M"


def evidence(verdict: Verdict, case: Case, setting: Setting) -> list[str]:
    span = case.window or case.summary.cpu
    lines = ["It ran out of memory."] if case.out_of_memory else []
    if span is None or span.cpu_cores is None:
        return [*lines, "No usage has been reported for this run."]
    if span.seconds <= 0:
        return [*lines, f"The only sample, from {SOURCE_NAMES[span.source]}, has {span.cpu_cores:.2f} cores."]
    covered = "the whole run of" if case.finished else "the last"
    age = "" if case.finished else f", as of {duration(max(0, setting.now - span.end))} ago"
    lines.append(f"Measured by {SOURCE_NAMES[span.source]} over {covered} {duration(span.seconds)}{age}.")
    granted = f" ({case.granted_cpus:.0f} granted)" if case.granted_cpus > case.cpus else ""
    lines.append(
        f"CPU: {span.cpu_cores:.2f} of {counted(case.cpus, 'requested core')}{granted}{_waiting(span)}."
    )
    if (used := case.memory_used_bytes) is not None:
        requested = f" of {size(case.memory_bytes)} requested" if case.memory_bytes else ""
        lines.append(f"Memory: up to {size(used)}{requested}.{_growth(setting.periods)}")
    if (swap := span.figures.get("max_swap_bytes")) is not None:
        faults = span.rate("major_faults") or 0
        lines.append(
            f"Swap: {size(swap)}, with {faults:,.0f} major page faults a second." if swap else "Swap: none."
        )
    waits = verdict in WAITS or is_quiet(span)  # a job near its memory limit may be stalled as well
    lines += _io(span, setting.periods if waits else (), case.cpus)
    if (share := case.gpu_share) is not None:
        lines.append(f"GPU: {share:.0%} of {counted(case.gpus, 'requested GPU')}.")
    if verdict is Verdict.TRANSFER_BOUND:
        moved = sum(case.summary.get(f"transfer_{way}_bytes") or 0 for way in ("in", "out"))
        took = duration(case.summary.get("transfer_seconds") or 0)
        lines.append(
            f"File transfer took {took}{f' for {size(moved)}' if moved else ''}, longer than the job ran."
        )
    if waits and setting.picture:
        lines += _picture(setting.picture)
    return lines


def _waiting(span: Span) -> str:
    waiting, threads = span.rate("cpu_wait_seconds") or 0, span.figures.get("max_threads") or 0
    text = f", with up to {threads:.0f} threads" if threads > 1 else ""
    return text + (f"; it would have used {waiting:.2f} more, had they been free" if waiting >= 0.05 else "")


def _growth(periods: Sequence[Span]) -> str:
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


def advice(verdict: Verdict, case: Case, setting: Setting) -> list[str]:
    window = case.window
    demand = demand_cores(window) if window else 0
    host = setting.host or "its host"
    match verdict:
        case Verdict.HEALTHY:
            return ["Nothing to do: it uses what it asked for."]
        case Verdict.SWAPPING | Verdict.MEMORY_PRESSURE:
            swapped = window.figures.get("max_swap_bytes", 0) if window else 0
            need = max((case.memory_used_bytes or 0) + swapped, case.memory_bytes or 0)
            if verdict is Verdict.SWAPPING and need == case.memory_bytes:
                return [f"It is within its request, so {host} is short of memory. Tell the pool's admin."]
            lines = [
                f"Ask for more memory: {setting.change(f'request_memory={memory_request(need * 1.25)}')}."
            ]
            if _growth(setting.periods):
                lines.append("Its memory keeps growing, so look for a leak first.")
            if window and is_quiet(window) and not case.finished:
                lines += ["It also does nothing, and may be stalled.", *_ways_in(setting)]
            return lines
        case Verdict.IO_BOUND:
            calls = (window and window.rate("read_ops", "write_ops")) or 0
            each = ((window and io_bytes_per_second(window)) or 0) / max(calls, 1)
            small = [f"A call moves only {size(each)} on average: buffer reads and writes."] * (each < 16_384)
            return [
                *small,
                "If its files are on shared storage, work in the node's own $_CONDOR_SCRATCH_DIR instead.",
                "Run fewer such jobs at once: --max-running spares shared storage, and --per-host a node's "
                "disk. More cores will not help.",
            ]
        case Verdict.STALLED:
            hangs = window is not None and blocked_share(window) >= 0.5
            first = (
                f"It is blocked in the kernel, so a file system on {host} probably hangs. "
                "Tell the pool's admin."
                if hangs
                else "It waits for an event that may never come. Its output shows what it did last."
            )
            reasons = " ".join(reason for _, reason, _ in setting.picture.waits) if setting.picture else ""
            if any(part in reasons for part in SOCKET_WAITS):
                first += " Network traffic is not measured, so rule out a slow download: `ss -tip`."
            return [first] if case.finished else [first, *_ways_in(setting)]
        case Verdict.OVERSUBSCRIBED:
            return [
                f"It keeps {demand:.1f} threads busy. Ask for as many cores: "
                f"{setting.change(f'request_cpus={round(demand)}')}.",
                f"Or limit it to {counted(case.cpus, 'thread')}, through its own option or OMP_NUM_THREADS.",
            ]
        case Verdict.UNUSED_CPUS:
            return [
                f"Ask for fewer cores, and it starts sooner: "
                f"{setting.change(f'request_cpus={max(1, round(demand))}')}.",
                f"Or tell the program to use {counted(case.cpus, 'thread')}.",
            ]
        case Verdict.STARVED:
            return [
                f"It is ready to run, but {host} has too few free cores. Tell the pool's admin, "
                f'or keep off that host with `requirements = Machine != "{host}"`.'
            ]
        case Verdict.TRANSFER_BOUND:
            return [
                "Give each job more work, compress its files, or stage large inputs once on storage that "
                "the nodes can read."
            ]
        case Verdict.GPU_IDLE:
            return [
                "Check that the program sees the GPU (CUDA_VISIBLE_DEVICES, a build with CUDA), "
                "and that loading data keeps up with it.",
                f"If it needs none: {setting.change('request_gpus=0')}.",
            ]
        case Verdict.LOW_CPU if window is not None and window.source is Source.PROBE:
            first = "It often waits, but not for files: look at timers, locks and the network."
            if is_memory_changing(window):
                first += " Its memory changes, so it is not stuck."
            return [first] if case.finished else [first, *_ways_in(setting)]
        case Verdict.LOW_CPU:
            why = setting.no_probe or "it has stopped reporting"
            first = f"Ads cannot tell IO from a stall. The probe could, but is silent: {why}."
            return [first] if case.finished else [first, *_ways_in(setting)]
    period = duration(case.period_seconds)
    if case.finished and case.summary.cpu is None:
        return ["Its run ended without a report. The probe, or htco's event log, would have given one."]
    if case.finished:
        return [
            f"It ran for less than one period ({period}). Lower `period_seconds` to judge such short jobs."
        ]
    if setting.no_probe:
        return [
            f"A verdict needs {period} of recent samples, and ads can lag by 20 minutes. Ask again later.",
            f"The probe would be quicker, but is silent: {setting.no_probe}.",
        ]
    return [f"A verdict needs {period} of recent samples. Ask again later, or lower `period_seconds`."]


def _ways_in(setting: Setting) -> list[str]:
    """Without the probe's picture, the ids come from the variable that condor_ssh_to_job sets."""
    known = [str(process[0]) for process in setting.picture.processes] if setting.picture else []
    pids = known or ["${_CONDOR_JOB_PIDS%% *}"]
    listed, stacks = ",".join(pids), " ".join(f"/proc/{pid}/task/*/stack" for pid in pids)
    return [
        f"Open a shell beside it on {setting.host or 'its host'}: `condor_ssh_to_job {setting.condor_id}`",
        f"Threads and what they wait for: `ps -L -o pid,tid,stat,pcpu,wchan:32,args -p {listed}`",
        f"CPU and memory, live: `top -H -p {listed}`",
        f"IO, live (needs root): `iotop -p {' -p '.join(pids)}`",
        f"Kernel stacks (needs root): `cat {stacks}`",
        f"To start it afresh: `condor_vacate_job {setting.condor_id}`",
    ]
