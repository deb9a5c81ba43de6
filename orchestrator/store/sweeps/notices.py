"""Messages about a sweep. Each is committed with the move that it tells of, and deleted once it is sent."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.sweeps import notices
from orchestrator.store import counters
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Job, Notice, Sweep, Transition


def post(session: Session, sweep: Sweep) -> bool:
    """Return whether any notice was posted."""
    options = sweep.options
    sweep.notice_failure = None
    is_wanted = (options.on_finish or options.notify) and not sweep.replaced_at
    if not (is_wanted and notices.is_news(sweep.explained_state)):
        return False
    message = notices.message(sweep.name, sweep.explained_state, items.counts(session, sweep.id))
    alike: dict[str, Any] = {"schedd": sweep.schedd, "folder": sweep.description.folder, "message": message}
    if options.on_finish:
        session.add(Notice(command=options.on_finish, **alike))
    session.add_all(Notice(url=url, **alike) for url in options.notify)
    return True


def waiting(session: Session, schedd: str) -> Sequence[Notice]:
    return session.exec(select(Notice).where(Notice.schedd == schedd).order_by(col(Notice.id))).all()


def note_try(session: Session, key: int, now: float) -> None:
    notice = session.get_one(Notice, key)
    notice.tries += 1
    notice.not_before = now + notices.pause_after(notice.tries)


def is_command_under_way(session: Session, sweep: Sweep) -> bool:
    first_tries = (
        notice for notice in waiting(session, sweep.schedd) if notice.command and notice.tries <= 1
    )
    return any(notice.message.variables["SWEEP_NAME"] == sweep.name for notice in first_tries)


def note_failure(session: Session, sweep: Sweep, reason: str, now: float) -> None:
    """The story has only lines about jobs, so this one goes with the sweep's last."""
    sweep.notice_failure = reason
    last = select(Job).where(Job.sweep_id == sweep.id).order_by(col(Job.ended_at).desc()).limit(1)
    if job := session.exec(last).first():
        facts = dict.fromkeys(("host", "item", "cause")) | {"old": job.state, "new": job.state}
        counters.append(session, Transition, job=job.id, time=now, action="notify", reason=reason, **facts)


def close(session: Session, key: int) -> None:
    session.exec(delete(Notice).where(col(Notice.id) == key))
