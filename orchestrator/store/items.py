"""Every change of an item's state goes through here, which keeps the counts true."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any

from sqlalchemy import ColumnElement, and_, func, or_, update
from sqlmodel import Session, col, select

from orchestrator.core.states import Cause, ItemState
from orchestrator.store import counters
from orchestrator.store.tables import Attempt, Item, ItemCount

OF_ATTEMPT = and_(col(Item.sweep_id) == Attempt.sweep_id, col(Item.index) == Attempt.index)


def move(
    session: Session, item: Item, state: ItemState, cause: Cause | None = None, reason: str | None = None
) -> None:
    counters.count_items(session, item.sweep_id, item.state, -1)
    counters.count_items(session, item.sweep_id, state, 1)
    item.state, item.cause, item.reason = state, cause, reason


def move_all(
    session: Session,
    sweep_id: int,
    old: ItemState,
    new: ItemState,
    *where: ColumnElement[bool],
    **values: Any,
) -> int:
    """Move items without loading them; there may be millions."""
    session.flush()
    statement = (
        update(Item)
        .where(col(Item.sweep_id) == sweep_id, col(Item.state) == old, *where)
        .values({"state": new, "cause": None, "reason": None, **values})
    )
    moved = session.connection().execute(statement).rowcount
    counters.count_items(session, sweep_id, old, -moved)
    counters.count_items(session, sweep_id, new, moved)
    for loaded in [row for row in session if isinstance(row, Item)]:
        session.expire(loaded)
    return moved


def counts(session: Session, sweep_id: int) -> dict[ItemState, int]:
    counters.flush(session)
    rows = session.exec(select(ItemCount.state, ItemCount.count).where(ItemCount.sweep_id == sweep_id))
    return dict.fromkeys(ItemState, 0) | {ItemState(state): count for state, count in rows}


def pending(sweep_id: int, *, waits: bool) -> ColumnElement[bool]:
    return and_(
        col(Item.sweep_id) == sweep_id, col(Item.state) == ItemState.PENDING, col(Item.waits) == waits
    )


def ready(sweep_id: int, now: float) -> ColumnElement[bool]:
    return pending(sweep_id, waits=False) & or_(col(Item.not_before).is_(None), col(Item.not_before) <= now)


def count_ready(session: Session, sweep_id: int, now: float, most: int) -> int:
    some = select(Item.index).where(ready(sweep_id, now)).limit(most).subquery()
    return session.exec(select(func.count()).select_from(some)).one()


def of_jobs(session: Session, jobs: Iterable[int]) -> dict[int, list[Item]]:
    """The items that each job is running, in its order."""
    found: dict[int, list[Item]] = defaultdict(list)
    jobs = list(jobs)
    for start in range(0, len(jobs), 500):
        rows = session.exec(
            select(Attempt.job, Item)
            .join(Item, OF_ATTEMPT)
            .where(col(Attempt.job).in_(jobs[start : start + 500]), col(Attempt.live))
        )
        for job, item in rows:
            found[job].append(item)
    for items in found.values():
        items.sort(key=lambda item: (item.rank, item.index))
    return found
