"""What to do about each verdict."""

import re
from typing import assert_never

from orchestrator.core.units import MIB, counted, duration, size
from orchestrator.core.usage.diagnosis import (
    Case,
    Verdict,
    blocked_share,
    demand_cores,
    io_bytes_per_second,
    is_memory_changing,
    is_quiet,
)
from orchestrator.core.usage.explanation import (
    SOCKET_WAITS,
    Circumstances,
    memory_forecast,
    memory_growth,
    memory_request,
)
from orchestrator.core.usage.samples import Source


def advise(verdict: Verdict, case: Case, about: Circumstances) -> list[str]:
    window = case.window
    demand = demand_cores(window) if window else 0
    host = about.host or "its host"
    match verdict:
        case Verdict.HEALTHY:
            return [memory_forecast(case, about) or "Nothing to do: it uses what it asked for."]
        case Verdict.SWAPPING | Verdict.MEMORY_PRESSURE:
            swapped = window.figures.get("max_swap_bytes", 0) if window else 0
            need = max((case.memory_used_bytes or 0) + swapped, case.memory_bytes or 0)
            if verdict is Verdict.SWAPPING and need == case.memory_bytes:
                return [f"It is within its request, so {host} is short of memory. Tell the pool's admin."]
            lines = [f"Ask for more memory: {about.change(f'request_memory={memory_request(need * 1.25)}')}."]
            if forecast := memory_forecast(case, about):
                lines.insert(0, forecast)
            if forecast or memory_growth(about.periods):
                lines.append("Its memory keeps growing, so look for a leak first.")
            if window and is_quiet(window) and not case.finished:
                lines += ["It also does nothing, and may be stalled.", *_inspection_commands(about)]
            return lines
        case Verdict.IO_BOUND:
            calls = (window and window.rate("read_ops", "write_ops")) or 0
            each = ((window and io_bytes_per_second(window)) or 0) / max(calls, 1)
            small = [f"A call moves only {size(each)} on average: buffer reads and writes."] * (
                calls > 0 and each < 16_384
            )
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
                else "It spent its time waiting, without CPU or IO. That is right for a job that only sleeps."
                if case.finished
                else "It waits for an event that may never come. Its output shows what it did last."
            )
            reasons = " ".join(reason for _, reason, _ in about.picture.waits) if about.picture else ""
            if any(part in reasons for part in SOCKET_WAITS):
                first += " Network traffic is not measured, so rule out a slow download: `ss -tip`."
            return [first] if case.finished else [first, *_inspection_commands(about)]
        case Verdict.OVERSUBSCRIBED:
            return [
                f"It keeps {demand:.1f} threads busy. Ask for as many cores: "
                f"{about.change(f'request_cpus={round(demand)}')}.",
                f"Or limit it to {counted(case.cpus, 'thread')}, through its own option or OMP_NUM_THREADS.",
            ]
        case Verdict.UNUSED_CPUS:
            return [
                f"Ask for fewer cores, and it starts sooner: "
                f"{about.change(f'request_cpus={max(1, round(demand))}')}.",
                f"Or tell the program to use {counted(case.cpus, 'thread')}.",
            ]
        case Verdict.STARVED:
            return [
                f"It is ready to run, but {host} has too few free cores. Tell the pool's admin, "
                f'or keep off that host with `requirements = Machine != "{host}"`.'
            ]
        case Verdict.TRANSFER_BOUND:
            return [
                "Give each job more work, compress its files, or send large inputs only once with --stage."
            ]
        case Verdict.GPU_IDLE:
            return [
                "Check that the program sees the GPU (CUDA_VISIBLE_DEVICES, a build with CUDA), "
                "and that loading data keeps up with it.",
                f"If it needs none: {about.change('request_gpus=0')}.",
            ]
        case Verdict.LOW_CPU if window is not None and window.source is Source.PROBE:
            first = "It often waits, but not for files: look at timers, locks and the network."
            if forecast := memory_forecast(case, about):
                first = f"{forecast} {first}"
            elif case.growth_bytes_per_second:
                rate = size(60 * case.growth_bytes_per_second)
                first += f" Its memory grows by {rate} a minute, so it is not stuck."
            elif is_memory_changing(window):
                first += " Its memory changes, so it is not stuck."
            return [first] if case.finished else [first, *_inspection_commands(about)]
        case Verdict.LOW_CPU:
            why = about.no_probe or "it has stopped reporting"
            first = f"Ads cannot tell IO from a stall. The probe could, but is silent: {why}."
            return [first] if case.finished else [first, *_inspection_commands(about)]
        case Verdict.SUSPENDED:
            return [f"It keeps its slot. To undo a condor_suspend: `condor_continue {about.condor_id}`"]
        case Verdict.NOT_ENOUGH_DATA | Verdict.HELD | Verdict.WAITING:  # `diagnose` advises on the last two
            return _without_data(case, about)
    assert_never(verdict)


def after_memory_hold(case: Case, about: Circumstances, reason: str) -> list[str]:
    """For a job that nothing repairs. The reason often has a later peak than its ad."""
    told = re.search(r"(?i)(?:peak|last measured) usage: (\d{1,9}) ?m", reason)
    request = memory_request(
        1.25 * max(int(told[1]) * MIB if told else 0, case.memory_used_bytes or 0, case.memory_bytes or MIB)
    )
    job = about.condor_id
    return [
        f"Give it more memory: `condor_qedit {job} RequestMemory {request[:-1]} && condor_release {job}`",
        f"For the next jobs, {about.change(f'request_memory={request}')}.",
    ]


def _without_data(case: Case, about: Circumstances) -> list[str]:
    period = duration(case.period_seconds)
    if case.finished and case.summary.cpu is None:
        return ["Its run ended without a report. The probe, or htco's event log, would have given one."]
    if case.finished:
        return [
            f"It ran for less than one period ({period}). Lower `period_seconds` to judge such short jobs."
        ]
    if about.no_probe:
        return [
            f"A verdict needs {period} of recent samples, and ads can lag by 20 minutes. Ask again later.",
            f"The probe would be quicker, but is silent: {about.no_probe}.",
        ]
    return [f"A verdict needs {period} of recent samples. Ask again later, or lower `period_seconds`."]


def _inspection_commands(about: Circumstances) -> list[str]:
    """Without the probe's picture, the ids come from the variable that condor_ssh_to_job sets."""
    known = [str(process[0]) for process in about.picture.processes] if about.picture else []
    pids = known or ["${_CONDOR_JOB_PIDS%% *}"]
    listed = ",".join(pids)
    stacks = " ".join(f"/proc/{pid}/task/*/stack" for pid in pids)
    return [
        f"Open a shell beside it on {about.host or 'its host'}: `condor_ssh_to_job {about.condor_id}`",
        f"Threads and what they wait for: `ps -L -o pid,tid,stat,pcpu,wchan:32,args -p {listed}`",
        f"CPU and memory, live: `top -H -p {listed}`",
        f"IO, live (needs root): `iotop -p {' -p '.join(pids)}`",
        f"Kernel stacks (needs root): `cat {stacks}`",
        f"To start it afresh: `condor_vacate_job {about.condor_id}`",
    ]
