"""Our event logs, and how far each has been read."""

from collections.abc import Collection

from sqlmodel import Session, col, select

from orchestrator.core.polling.log_times import ClockReading
from orchestrator.core.polling.polls import LogCursor
from orchestrator.store.polling import jobs
from orchestrator.store.tables import EventLog, Job


def of_schedd(session: Session, schedd: str) -> dict[int, EventLog]:
    """Return the schedd's event logs by id, oldest first."""
    query = select(EventLog).where(EventLog.schedd == schedd).order_by(col(EventLog.id))
    return {log.id: log for log in session.exec(query)}


def add(session: Session, schedd: str, cursor: LogCursor) -> EventLog:
    log = EventLog(schedd=schedd, path=cursor.path, offset=cursor.offset, fingerprint=cursor.fingerprint)
    session.add(log)
    session.flush()
    return log


def cursor_of(log: EventLog) -> LogCursor:
    clock = None if log.wall_time is None else ClockReading(log.wall_time, log.utc_offset or 0)
    return LogCursor(log.path, log.offset, log.fingerprint, clock)


def advance(session: Session, key: int, cursor: LogCursor, *, is_intact: bool) -> None:
    log = session.get_one(EventLog, key)
    log.offset = cursor.offset
    log.fingerprint = cursor.fingerprint
    log.intact &= is_intact
    if cursor.clock:
        log.wall_time = cursor.clock.wall
        log.utc_offset = cursor.clock.offset


def note_gap(session: Session, key: int) -> None:
    session.get_one(EventLog, key).intact = False


def drop_spent(session: Session, schedd: str, among: Collection[int]) -> list[str]:
    """Forget the logs that no job writes to any more, except the newest. Returns their files."""
    in_use = set(session.exec(select(Job.event_log_id).where(Job.schedd == schedd, jobs.OPEN).distinct()))
    spent = [session.get_one(EventLog, key) for key in among if key not in in_use and key != max(among)]
    for log in spent:
        session.delete(log)
    return [log.path for log in spent]
