"""Our event logs, and how far each has been read."""

from collections.abc import Collection

from sqlmodel import Session, col, select

from orchestrator.store.polling import jobs
from orchestrator.store.tables import EventLog, Job


def of_schedd(session: Session, schedd: str) -> dict[int, EventLog]:
    """By id, oldest first."""
    query = select(EventLog).where(EventLog.schedd == schedd).order_by(col(EventLog.id))
    return {log.id: log for log in session.exec(query)}


def add(session: Session, log: EventLog) -> EventLog:
    session.add(log)
    session.flush()
    return log


def drop_spent(session: Session, schedd: str, among: Collection[int]) -> list[str]:
    """Forget those that no job writes to any more, except the newest. Returns their files."""
    in_use = set(session.exec(select(Job.event_log_id).where(Job.schedd == schedd, jobs.OPEN).distinct()))
    spent = [session.get_one(EventLog, key) for key in among if key not in in_use and key != max(among)]
    for log in spent:
        session.delete(log)
    return [log.path for log in spent]
