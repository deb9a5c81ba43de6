"""Messages about a sweep. Each is committed with the move that it tells of, and deleted once it is sent."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.sweeps import notices
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Notice, Sweep


def post(session: Session, sweep: Sweep) -> bool:
    """Return whether any notice was posted."""
    options = sweep.options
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


def close(session: Session, key: int) -> None:
    session.exec(delete(Notice).where(col(Notice.id) == key))
