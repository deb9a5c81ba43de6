"""Our own event log: create it, and read it on from where the last poll stopped."""

import calendar
import hashlib
import os
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import htcondor2

from orchestrator.condor import ads, usage
from orchestrator.core.polling import log_times
from orchestrator.core.polling.evidence import EventKind, Exit, Hold, JobId, LogEvent
from orchestrator.core.polling.polls import LogCursor

TOKEN_NOTE = "htco-token="

_MAX_BYTES = 16 * 2**20  # in one read, which bounds a poll's memory after a long outage
_END = b"\n...\n"
_HEADER = re.compile(rb" \(\d{3,}\.-?\d{2,}\.\d{3,}\) [\d/-]+[ T]\d\d:")
_OF_NO_JOB = re.compile(rb"\d+ \(\d+\.-")  # as for the transfer of a cluster's common files
_WALL_TIME = re.compile(rb"\) (?:(\d{4})-)?(\d\d)[/-](\d\d)[ T](\d\d):(\d\d):(\d\d)")
_NUMBER_BYTES = 3  # the event's type, in front of its header
_FINGERPRINT_BYTES = 256

_Type = htcondor2.JobEventType
_INPUT_STARTED = 2  # a kind of file transfer event
_KINDS = {
    _Type.SUBMIT: EventKind.SUBMITTED,
    _Type.EXECUTE: EventKind.STARTED,
    _Type.JOB_EVICTED: EventKind.VACATED,
    _Type.REMOTE_ERROR: EventKind.ERROR,
    _Type.SHADOW_EXCEPTION: EventKind.BROKEN_OFF,
    _Type.JOB_RECONNECT_FAILED: EventKind.MACHINE_LOST,
    _Type.JOB_TERMINATED: EventKind.TERMINATED,
    _Type.JOB_HELD: EventKind.HELD,
    _Type.JOB_RELEASED: EventKind.RELEASED,
    _Type.JOB_ABORTED: EventKind.REMOVED,
    _Type.GENERIC: EventKind.NOTE,
}


@dataclass(frozen=True)
class Tail:
    events: list[LogEvent]
    cursor: LogCursor
    intact: bool  # the file still began with what had been read before, and no event was damaged
    exhausted: bool


def create(folder: Path) -> LogCursor:
    """Start a log with a random first event, so that even an unused log shows when it is emptied."""
    name = secrets.token_hex(8)
    path = folder / f"{name}.log"
    header = f"008 (000.000.000) 2000-01-01 00:00:00 htco event log {name}\n...\n".encode()
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(header)
        file.flush()
        os.fsync(file.fileno())
    return LogCursor(str(path), len(header), _fingerprint(str(path), len(header)))


def is_unchanged(cursor: LogCursor) -> bool:
    same = _fingerprint(cursor.path, cursor.offset) == cursor.fingerprint
    return same and _size(cursor.path) == cursor.offset


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def read(cursor: LogCursor) -> Tail:
    # The bindings take a truncated or replaced file for one without news.
    intact = _fingerprint(cursor.path, cursor.offset) == cursor.fingerprint
    offset = cursor.offset if intact else 0
    data = _bytes(cursor.path, offset, _MAX_BYTES)
    exhausted = len(data) < _MAX_BYTES
    *records, rest = data.split(_END)  # the rest may still be being written
    raws = []
    walls = []
    if records:
        with htcondor2.JobEventLog(cursor.path) as log:
            for record in records:
                start = _last_event_in(record)
                intact &= start == 0
                try:
                    is_a_jobs = start is not None and not _OF_NO_JOB.match(record, start)
                    raw = _event_at(log, offset + (start or 0), record[start:]) if is_a_jobs else None
                    if raw is not None and raw.cluster > 0:
                        walls.append(_wall_time(record[start:], raw))
                        raws.append(raw)
                except (htcondor2.HTCondorException, StopIteration, ValueError):
                    intact = False
                offset += len(record) + len(_END)
    elif not exhausted:
        offset += len(rest)
        intact = False
    clock = _clock(cursor, walls[-1], is_last=exhausted) if walls else cursor.clock
    events = []
    for raw, at in zip(
        raws, log_times.true_times(walls, cursor.clock, clock.offset) if clock else [], strict=True
    ):
        try:
            if event := _parse(raw, at):
                events.append(event)
        except KeyError:
            intact = False
    return Tail(
        events, LogCursor(cursor.path, offset, _fingerprint(cursor.path, offset), clock), intact, exhausted
    )


def _wall_time(record: bytes, raw: Any) -> float:
    """The bindings would read the time in this process's zone. Old formats leave the year out."""
    written = _WALL_TIME.search(record)
    if written is None:
        raise ValueError("The event has no time.")
    year = int(written[1] or time.gmtime(raw.timestamp).tm_year)
    return calendar.timegm((year, *map(int, written.groups()[1:])))


def _clock(cursor: LogCursor, wall: float, *, is_last: bool) -> log_times.ClockReading:
    """The file was last written with its last event, which tells the schedd's zone."""
    offset = log_times.offset_of(wall, os.path.getmtime(cursor.path)) if is_last else None
    if offset is None:
        offset = cursor.clock.offset if cursor.clock else time.localtime().tm_gmtoff
    return log_times.ClockReading(wall, offset)


def _last_event_in(record: bytes) -> int | None:
    """A write that a full disk cut short runs into the next event.

    HTCondor's parser would swallow that one, and could take its text for the first one's reason.
    """
    starts = [header.start() - _NUMBER_BYTES for header in _HEADER.finditer(record)]
    return starts[-1] if starts and starts[-1] >= 0 else None


def _event_at(log: Any, offset: int, record: bytes) -> Any:
    mended = record.decode(errors="replace").encode()
    if mended != record:  # the bindings drop a whole event for one byte that is not UTF-8
        with open(os.memfd_create("event"), "wb", buffering=0) as copy:
            copy.write(mended + _END)
            with htcondor2.JobEventLog(f"/proc/self/fd/{copy.fileno()}") as one:
                return next(one.events(stop_after=0))
    state, position = log.__getstate__()
    if position != offset:
        log.__setstate__((state, offset))  # the only way to seek
    return next(log.events(stop_after=0))


def _bytes(path: str, offset: int, count: int) -> bytes:
    try:
        with open(path, "rb") as file:
            file.seek(offset)
            return file.read(count)
    except FileNotFoundError:
        return b""


def _fingerprint(path: str, offset: int) -> str:
    start = max(0, offset - _FINGERPRINT_BYTES)
    return hashlib.sha256(_bytes(path, start, offset - start)).hexdigest()[:16]


def _parse(raw: Any, at: float) -> LogEvent | None:
    is_sending = raw.type == _Type.FILE_TRANSFER and raw.get("Type") == _INPUT_STARTED
    kind = EventKind.SENDING if is_sending else _KINDS.get(raw.type)
    if kind is None or raw.get("CriticalError", True) in (0, False):
        return None
    fields: dict[str, Any] = {}
    match kind:
        case EventKind.SUBMITTED:
            # Notes are named by their line in the event, whoever wrote them, so the token may be in either.
            notes = " ".join(ads.text(raw, name) or "" for name in ("UserNotes", "LogNotes"))
            token = re.search(rf"{TOKEN_NOTE}(\S+)", notes)
            fields["text"] = token and token[1]
        case EventKind.STARTED:
            fields["host"] = _host(raw)
        case EventKind.VACATED if raw.get("TerminatedAndRequeued"):
            kind = EventKind.REQUEUED
            fields["exit"] = _exit(raw)
        case EventKind.ERROR:
            fields["text"] = " ".join((ads.text(raw, "ErrorMsg") or "").split())
            fields["host"] = (ads.text(raw, "ExecuteHost") or "").rpartition("@")[2] or None
            fields["hold"] = _hold(raw, fields["text"]) if ads.number(raw, "HoldReasonCode") else None
        case EventKind.BROKEN_OFF:
            fields["text"] = " ".join((ads.text(raw, "Message") or "").split())
        case EventKind.TERMINATED:
            fields["exit"] = _exit(raw)
            fields["requests"] = ads.requests(raw)
        case EventKind.HELD:
            fields["hold"] = _hold(raw, ads.text(raw, "HoldReason") or "")
        case EventKind.REMOVED | EventKind.MACHINE_LOST:
            fields["text"] = ads.text(raw, "Reason")
        case EventKind.NOTE:
            note = ads.text(raw, "Info") or ""
            failure = usage.launch_failure(note)
            kind, fields["text"] = (EventKind.LAUNCH_FAILED, failure) if failure else (kind, note)
    job_id = JobId(raw.cluster, raw.proc)
    return LogEvent(kind=kind, job_id=job_id, time=at, sample=usage.sample_from_event(raw, at), **fields)


def _hold(raw: Any, reason: str) -> Hold:
    return Hold(ads.number(raw, "HoldReasonCode") or 0, ads.number(raw, "HoldReasonSubCode") or 0, reason)


def _exit(raw: Any) -> Exit | None:
    if raw.get("TerminatedNormally"):
        return Exit(code=raw["ReturnValue"])
    return Exit(signal=raw["TerminatedBySignal"]) if "TerminatedBySignal" in raw else None


def _host(raw: Any) -> str | None:
    # The alias is the startd's own name for its machine; the slot's name can carry another.
    alias = re.search(r"[?&]alias=([^&>]+)", ads.text(raw, "ExecuteHost") or "")
    return alias[1] if alias else (ads.text(raw, "SlotName") or "").rpartition("@")[2] or None
