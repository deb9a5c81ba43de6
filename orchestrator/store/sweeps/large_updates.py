"""An update takes effect whole or not at all, and yet no poll waits for a million items.

Its first changes go with its commit. The others are stored beforehand where nothing reads them, and applied
afterwards in slices. Until the last, the sweep neither submits nor ends, and the service can finish the work.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.sweeps.description import Description
from orchestrator.core.sweeps.updating import ItemEdit
from orchestrator.store import bulk
from orchestrator.store.database import Store
from orchestrator.store.sweeps import loading, sweeps, updates
from orchestrator.store.tables.sweeps import ItemChange, Sweep, Update

SLICE = 20_000  # changes in one transaction
_LEFT_ALONE_SECONDS = 30


def stage(store: Store, changes: Iterator[ItemEdit]) -> int | None:
    """Returns the update's id, or None if there are no changes."""
    key = None
    position = 0
    while some := list(islice(changes, SLICE)):
        with store.write() as session:
            if key is None:
                session.add(update := Update(author=loading.author_name()))
                session.flush()
                key = update.id
            rows = [(key, position + at, str(kind), *rest) for at, (kind, *rest) in enumerate(some)]
            bulk.insert(session, 'item_change (update_id, position, kind, "index", rank, "row")', rows)
        position += len(some)
        store.give_way()
    return key


def commit(
    session: Session,
    sweep: Sweep,
    key: int | None,
    earlier: Description,
    now: float,
) -> None:
    sweep.update_id = key
    if key is not None:
        update = session.get_one(Update, key)
        blocks = sweep.description.blocks
        update.blocks = len(blocks)
        sweep.description = replace(sweep.description, blocks=(*blocks, *earlier.blocks[len(blocks) :]))
        update.left_alone_until = now + _LEFT_ALONE_SECONDS


def finish(store: Store, sweep_id: int, clock: Callable[[], float]) -> None:
    """A command also calls this before it changes a sweep, in case an earlier one was broken off."""
    while True:
        with store.read() as session:
            if session.exec(select(Sweep.update_id).where(Sweep.id == sweep_id)).first() is None:
                return
        store.give_way()
        with store.write() as session:
            sweep = sweeps.by_id(session, sweep_id)
            if sweep.update_id is not None:
                session.get_one(Update, sweep.update_id).left_alone_until = clock() + _LEFT_ALONE_SECONDS
                apply_slice(session, sweep, clock())


def broken_off(session: Session, schedd: str, now: float) -> Sequence[Sweep]:
    """The sweeps whose update no command is applying any more."""
    query = select(Sweep).join(Update, col(Update.id) == Sweep.update_id)
    return session.exec(query.where(Sweep.schedd == schedd, Update.left_alone_until < now)).all()


def apply_slice(session: Session, sweep: Sweep, now: float) -> None:
    update = session.get_one(Update, sweep.update_id)
    updates.apply(session, sweep, _take_slice(session, update), now)
    if _is_spent(session, update):
        sweep.update_id = None
        sweep.description = replace(sweep.description, blocks=sweep.description.blocks[: update.blocks])
        session.delete(update)
    sweeps.conclude(session, sweep, now)


def discard(store: Store, key: int) -> None:
    """Erase what was staged, unless it has been committed."""
    while True:
        with store.write() as session:
            update = session.get(Update, key)
            if update is None or session.exec(select(Sweep.id).where(Sweep.update_id == key)).first():
                return
            _take_slice(session, update)
            if _is_spent(session, update):
                session.delete(update)
        store.give_way()


def discard_abandoned(store: Store) -> None:
    with store.read() as session:
        staged = session.exec(select(Update.id, Update.author)).all()
    for key, author in staged:
        if loading.has_died(author):
            discard(store, key)


def _take_slice(session: Session, update: Update) -> list[ItemEdit]:
    its = col(ItemChange.update_id) == update.id
    facts: Any = (ItemChange.position, ItemChange.kind, ItemChange.index, ItemChange.rank, ItemChange.row)
    rows = session.connection().execute(select(*facts).where(its).order_by(facts[0]).limit(SLICE)).all()
    if rows:
        session.exec(delete(ItemChange).where(its, col(ItemChange.position) <= rows[-1].position))
    return [ItemEdit._make(row[1:]) for row in rows]


def _is_spent(session: Session, update: Update) -> bool:
    left = select(ItemChange.position).where(ItemChange.update_id == update.id)
    return session.exec(left.limit(1)).first() is None
