"""Our own event log: create it, and read it on from where the last poll stopped."""

import hashlib
import os
import re
import secrets
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import htcondor2

from orchestrator.condor import ads, usage
from orchestrator.core.evidence import Event, EventKind, Exit, Hold, JobId

TOKEN_NOTE = "htco-token="

_MAX_EVENTS = 50_000  # in one read, which bounds a poll's memory after a long outage
_FINGERPRINT_BYTES = 256

_Type = htcondor2.JobEventType
_KINDS = {
    _Type.SUBMIT: EventKind.SUBMITTED,
    _Type.EXECUTE: EventKind.STARTED,
    _Type.JOB_EVICTED: EventKind.VACATED,
    _Type.JOB_RECONNECT_FAILED: EventKind.MACHINE_LOST,
    _Type.JOB_TERMINATED: EventKind.TERMINATED,
    _Type.JOB_HELD: EventKind.HELD,
    _Type.JOB_RELEASED: EventKind.RELEASED,
    _Type.JOB_ABORTED: EventKind.REMOVED,
    _Type.GENERIC: EventKind.NOTE,
}


@dataclass(frozen=True)
class Cursor:
    path: str
    offset: int
    fingerprint: str


@dataclass(frozen=True)
class Tail:
    events: list[Event]
    cursor: Cursor
    intact: bool  # whether the file still began with what had been read before
    exhausted: bool


def create(folder: Path) -> Cursor:
    """Start a log with a random first event, so that even an unused log shows when it is emptied."""
    name = secrets.token_hex(8)
    path = folder / f"{name}.log"
    header = f"008 (000.000.000) 2000-01-01 00:00:00 htco event log {name}\n...\n".encode()
    folder.mkdir(parents=True, exist_ok=True)
    with path.open("xb") as file:
        file.write(header)
        file.flush()
        os.fsync(file.fileno())
    return Cursor(str(path), len(header), _fingerprint(str(path), len(header)))


def is_unchanged(cursor: Cursor) -> bool:
    same = _fingerprint(cursor.path, cursor.offset) == cursor.fingerprint
    return same and _size(cursor.path) == cursor.offset


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except FileNotFoundError:
        return 0


def read(cursor: Cursor) -> Tail:
    # The bindings take a truncated or replaced file for one without news.
    intact = _fingerprint(cursor.path, cursor.offset) == cursor.fingerprint
    offset = cursor.offset if intact else 0
    events: list[Event] = []
    size = _size(cursor.path)
    if size > offset:
        with htcondor2.JobEventLog(cursor.path) as log:
            log.__setstate__((log.__getstate__()[0], offset))  # the only way to seek
            # A damaged event ends an iteration early; the next one goes on behind it.
            while offset < size and len(events) < _MAX_EVENTS:
                try:
                    for raw in log.events(stop_after=0):
                        if (event := _parse(raw)) is not None:
                            events.append(event)
                        if len(events) >= _MAX_EVENTS:
                            break
                except (htcondor2.HTCondorException, UnicodeDecodeError):
                    intact = False
                before, offset = offset, log.__getstate__()[1]
                if offset == before:
                    break
    cursor = Cursor(cursor.path, offset, _fingerprint(cursor.path, offset))
    return Tail(events, cursor, intact, exhausted=len(events) < _MAX_EVENTS)


def _fingerprint(path: str, offset: int) -> str:
    start = max(0, offset - _FINGERPRINT_BYTES)
    try:
        with open(path, "rb") as file:
            file.seek(start)
            last = file.read(offset - start)
    except FileNotFoundError:
        last = b""
    return hashlib.sha256(last).hexdigest()[:16]


def _parse(raw: Any) -> Event | None:
    kind = _KINDS.get(raw.type)
    if kind is None or raw.cluster <= 0:
        return None
    fields: dict[str, Any] = {}
    match kind:
        case EventKind.SUBMITTED:
            token = re.search(rf"{TOKEN_NOTE}(\S+)", ads.text(raw, "LogNotes") or "")
            fields["text"] = token and token[1]
        case EventKind.STARTED:
            fields["host"] = _host(raw)
        case EventKind.VACATED if raw.get("TerminatedAndRequeued"):
            kind = EventKind.REQUEUED
        case EventKind.TERMINATED:
            normal = raw.get("TerminatedNormally")
            fields["exit"] = (
                Exit(code=raw["ReturnValue"]) if normal else Exit(signal=raw["TerminatedBySignal"])
            )
            fields["requests"] = ads.requests(raw)
        case EventKind.HELD:
            codes = (ads.number(raw, name) or 0 for name in ("HoldReasonCode", "HoldReasonSubCode"))
            fields["hold"] = Hold(next(codes), next(codes), ads.text(raw, "HoldReason") or "")
        case EventKind.REMOVED | EventKind.MACHINE_LOST:
            fields["text"] = ads.text(raw, "Reason")
        case EventKind.NOTE:
            note = ads.text(raw, "Info") or ""
            failure = usage.launch_failure(note)
            kind, fields["text"] = (EventKind.LAUNCH_FAILED, failure) if failure else (kind, note)
    job_id = JobId(raw.cluster, raw.proc)
    return Event(kind=kind, job_id=job_id, time=raw.timestamp, sample=usage.sample_from_event(raw), **fields)


def _host(raw: Any) -> str | None:
    # The alias is the startd's own name for its machine; the slot's name can carry another.
    alias = re.search(r"[?&]alias=([^&>]+)", ads.text(raw, "ExecuteHost") or "")
    return alias[1] if alias else (ads.text(raw, "SlotName") or "").rpartition("@")[2] or None
