"""Samples from job ads, slot ads, events and the probe's notes."""

import re
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from orchestrator.core.units import KIB, MIB
from orchestrator.core.usage.figures import NAMES
from orchestrator.core.usage.samples import Picture, Sample, Source
from orchestrator.probe.notes import ATTRIBUTE, FIGURES, MARK

# BlockRead* and BlockWrite* are left out on purpose: they read 0 whatever the job does.
AD_FIGURES = (
    ("RemoteUserCpu", "cpu_user_seconds", 1),
    ("RemoteSysCpu", "cpu_system_seconds", 1),
    ("ResidentSetSize_RAW", "peak_memory_bytes", KIB),
    ("DiskUsage_RAW", "peak_disk_bytes", KIB),
    ("CpusProvisioned", "granted_cpus", 1),
    ("GPUsAverageUsage", "lifetime_gpus_busy", 1),
    ("GPUsMemoryUsage", "max_gpu_memory_bytes", MIB),
)
EVENT_FIGURES = (
    ("MemoryUsage", "peak_memory_bytes", MIB),
    ("DiskUsage", "peak_disk_bytes", KIB),
    ("Cpus", "granted_cpus", 1),
    ("GPUsUsage", "lifetime_gpus_busy", 1),
    ("GPUsMemoryUsage", "max_gpu_memory_bytes", MIB),
    ("ReceivedBytes", "transfer_in_bytes", 1),
    ("SentBytes", "transfer_out_bytes", 1),
)
ATTRIBUTES: tuple[str, ...] = (
    *(attribute for attribute, _, _ in AD_FIGURES),
    "JobStatus",
    "JobCurrentStartDate",
    "JobCurrentStartExecutingDate",
    "StatsLifetimeStarter",
    "NumShadowStarts",
    "MemoryProvisioned",
    "BytesRecvd",
    "BytesSent",
    "TransferInStarted",
    "TransferInFinished",
    "TransferOutStarted",
    "TransferOutFinished",
    ATTRIBUTE,
)
# By default a run's first figures reach the queue after 900 s, and may be 300 s old by then.
FIRST_UPDATE_SECONDS = 1260
LEFT_THE_QUEUE = (3, 4)
LARGEST = 1e18

CPU_TIMES = re.compile(r"Usr (\d+) (\d+):(\d+):(\d+), Sys (\d+) (\d+):(\d+):(\d+)")
NUMBER = r"\d{1,18}(?:\.\d{1,6})?"
PROCESS = re.compile(r"(\d{1,10}):([\w.+-]{0,15}):([A-Za-z]):(\d{1,7})", re.ASCII)
WAIT = re.compile(r"([A-Za-z]):([\w.+-]{0,32}):(\d{1,7})", re.ASCII)
USAGE_NOTE = re.compile(
    rf"{MARK} usage (\d{{1,11}}) ({NUMBER}) ({NUMBER}) ([01]) ((?:{NUMBER})?(?:,(?:{NUMBER})?)*) (\S+) (\S+)"
    rf"(?: (\w+={NUMBER}(?:,\w+={NUMBER})*))?",
    re.ASCII,
)


def raw_value(ad: Mapping[str, Any], attribute: str) -> Any:
    try:
        return ad.get(attribute)
    except (UnicodeDecodeError, SystemError):  # text that is not UTF-8, alone or in a list
        return None


def number(ad: Mapping[str, Any], attribute: str) -> float | None:
    """A job's owner can set these attributes to anything."""
    value = raw_value(ad, attribute)
    return value if isinstance(value, int | float) and 0 <= value < LARGEST else None


def figures_in(ad: Mapping[str, Any], table: tuple[tuple[str, str, int], ...]) -> dict[str, float]:
    figures = {name: value * unit for key, name, unit in table if (value := number(ad, key)) is not None}
    if not figures.get("peak_memory_bytes"):
        figures.pop("peak_memory_bytes", None)  # the job ended before anyone looked
    if figures.get("granted_cpus") == 1:
        del figures["granted_cpus"]  # one core is the default, and every finished job would store it
    return figures


def sample_from_ad(ad: Mapping[str, Any]) -> Sample | None:
    """The ad's usage, dated by the starter's update, which may be 20 minutes older than the ad."""
    run = number(ad, "JobCurrentStartDate")
    if run is None:
        return None
    final = number(ad, "JobStatus") in LEFT_THE_QUEUE
    note = raw_value(ad, ATTRIBUTE)
    probed = sample_from_note(note) if isinstance(note, str) else None
    if probed and probed.run == run and probed.final >= final:
        if not final:
            return probed
        return replace(probed, figures=figures_in(ad, AD_FIGURES) | transfers_in(ad, run) | probed.figures)
    origin = number(ad, "JobCurrentStartExecutingDate")
    seconds = number(ad, "StatsLifetimeStarter")
    if origin is None or origin < run or not seconds:
        return None
    figures = figures_in(ad, AD_FIGURES)
    if not final and (number(ad, "NumShadowStarts") or 0) > 1:
        # A restart zeroes the CPU times, but the last run's lifetime lingers until the first update.
        age = time.time() - origin
        if seconds > age + 1 or (age < FIRST_UPDATE_SECONDS and not figures.get("cpu_user_seconds")):
            return None
    figures |= transfers_in(ad, run)
    # The default request is an expression that follows the usage, so it is no limit to compare with.
    if number(ad, "RequestMemory") is None and (granted := number(ad, "MemoryProvisioned")):
        figures["granted_memory_bytes"] = granted * MIB
    return Sample(
        source=Source.JOB_AD, time=origin + seconds, origin=origin, run=int(run), final=final, figures=figures
    )


def transfers_in(ad: Mapping[str, Any], run: float) -> dict[str, float]:
    figures: dict[str, float] = {}
    for way, size in (("In", "BytesRecvd"), ("Out", "BytesSent")):
        started = number(ad, f"Transfer{way}Started")
        finished = number(ad, f"Transfer{way}Finished")
        if started is None or finished is None or not run <= started <= finished:
            continue
        figures["transfer_seconds"] = figures.get("transfer_seconds", 0) + finished - started
        # The sizes add up over runs, so they describe only a first one.
        if number(ad, "NumShadowStarts") == 1 and (moved := number(ad, size)):
            figures[f"transfer_{way.lower()}_bytes"] = moved
    return figures


def sample_from_event(event: Any, end: float) -> Sample | None:
    """The totals of a run, from the event that ends it. None for every other event."""
    times = CPU_TIMES.fullmatch(str(event.get("RunRemoteUsage", "")))
    if times is None:
        return None
    parts = list(map(int, times.groups()))
    user, system = (((d * 24 + h) * 60 + m) * 60 + s for d, h, m, s in (parts[:4], parts[4:]))
    figures = figures_in(event, EVENT_FIGURES) | {"cpu_user_seconds": user, "cpu_system_seconds": system}
    executing = number(event, "TimeExecuteUsage")
    busy = number(event, "TimeSlotBusyUsage")
    if not figures.get("transfer_in_bytes") and not figures.get("transfer_out_bytes"):
        figures = {name: value for name, value in figures.items() if not name.startswith("transfer")}
    elif executing is not None and busy is not None and busy >= executing:
        figures["transfer_seconds"] = busy - executing  # with about a second of set-up
    origin = None if executing is None else end - executing
    return Sample(source=Source.EVENT_LOG, time=end, origin=origin, run=None, final=True, figures=figures)


def sample_from_note(note: str) -> Sample | None:
    """A job can write any note, so whatever is not exactly a report is ignored."""
    match = USAGE_NOTE.fullmatch(note.strip()) if len(note) <= 1024 else None
    if match is None:
        return None
    run, origin, seconds, final, cells, processes, waits, named = match.groups()
    figures = {name: float(cell) for name, cell in zip(FIGURES, cells.split(","), strict=False) if cell}
    for name, _, cell in (pair.partition("=") for pair in (named or "").split(",")):
        if name in NAMES:
            figures[name] = float(cell)
    picture = Picture(
        tuple((int(pid), name, state, int(count)) for pid, name, state, count in PROCESS.findall(processes)),
        tuple((state, reason, int(count)) for state, reason, count in WAIT.findall(waits)),
    )
    return Sample(
        source=Source.PROBE,
        time=float(origin) + float(seconds),
        origin=float(origin),
        run=int(run) or None,
        final=final == "1",
        figures=figures,
        picture=picture if picture.processes else None,
    )


def launch_failure(note: str) -> str | None:
    """Why the launcher could not execute the job's program, if the note says so."""
    head, found, text = note.strip().partition(f"{MARK} failed ")
    if head or not found:
        return None
    return "".join(c if c.isprintable() else "?" for c in text[:500])
