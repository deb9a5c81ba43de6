"""Change a sweep's items to match its file, and its pipelines' items to match its own."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from sqlalchemy import ColumnElement, Text, bindparam, cast, exists, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.selection import NOT_DONE
from orchestrator.core.sweeps.updating import Stored, as_text
from orchestrator.store import bulk, moves
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items, loading, parents, sweeps
from orchestrator.store.tables import Attempt, Item, Job, Sweep

_PAGE = 20_000
_DROPPED = col(Item.dropped).is_(True)


def stored_rows(store: Store, sweep_id: int, total: int) -> Iterator[Stored]:
    """As text: parsing a million rows, only to find them unchanged, takes longer than storing them."""
    columns = select(Item.index, cast(Item.row, Text), Item.dropped, Item.added).where(
        Item.sweep_id == sweep_id
    )
    for first in range(0, total, _PAGE):
        within = col(Item.index).between(first, min(first + _PAGE, total) - 1)
        with store.read() as session:
            page = session.connection().execute(columns.where(within).order_by(col(Item.index))).all()
        yield from map(Stored._make, page)


def _among(indexes: Sequence[int]) -> Iterator[ColumnElement[bool]]:
    return map(col(Item.index).in_, bulk.of(indexes))


def _set(session: Session, sweep: Sweep, *where: ColumnElement[bool], **values: Any) -> int:
    statement = update(Item).where(col(Item.sweep_id) == sweep.id, *where).values(values)
    return session.connection().execute(statement).rowcount


def rewrite(session: Session, sweep: Sweep, rows: Iterable[tuple[int, Row]], **values: Any) -> None:
    """Give items other rows. Their attempts so far keep the old ones."""
    rows = iter(rows)
    its_item = (col(Item.sweep_id) == sweep.id, col(Item.index) == bindparam("number"))
    its_attempts = (col(Attempt.sweep_id) == sweep.id, col(Attempt.index) == bindparam("number"))
    old_row = select(col(Item.row)).where(*its_item).scalar_subquery()
    keep = update(Attempt).where(*its_attempts, col(Attempt.row).is_(None)).values(row=old_row)
    while chunk := list(islice(rows, _PAGE)):
        session.connection().execute(keep, [{"number": index} for index, _ in chunk])
        session.connection().execute(
            update(Item).where(*its_item).values(rewritten=True, **values),
            [{"number": index, "row": row} for index, row in chunk],
        )


def move_to_first_block(session: Session, sweep: Sweep, indexes: Sequence[int]) -> None:
    rewrite(
        session,
        sweep,
        [(index, replace(items.at(session, sweep.id, index).row, block=0)) for index in indexes],
    )


def drop(session: Session, sweep: Sweep, indexes: Sequence[int]) -> None:
    for among in _among(indexes):
        _drop(session, sweep, among)


def _drop(session: Session, sweep: Sweep, *where: ColumnElement[bool]) -> int:
    """Those that have a job are cancelled when it is gone, unless it gets them done."""
    count = _set(session, sweep, ~col(Item.dropped), *where, dropped=True)
    for state in (ItemState.CANCELLED, ItemState.PENDING, *NOT_DONE) if count else ():
        moves.items(session, sweep.id, state, ItemState.CANCELLED, _DROPPED, *where, cause=Cause.DROPPED)
    return count


def bring_back(session: Session, sweep: Sweep, indexes: Sequence[int]) -> None:
    for among in _among(indexes):
        _bring_back(session, sweep, among)


def _bring_back(session: Session, sweep: Sweep, *where: ColumnElement[bool]) -> int:
    fresh = parents.fresh_start(sweep)
    moves.items(session, sweep.id, ItemState.CANCELLED, ItemState.PENDING, _DROPPED, *where, **fresh)
    return _set(session, sweep, _DROPPED, *where, dropped=False)


def skip(session: Session, sweep: Sweep, revision: int, indexes: Sequence[int]) -> None:
    values = {"reason": "Its files were there already.", "waits": False, "revision": revision}
    for among in _among(indexes):
        moves.items(session, sweep.id, ItemState.PENDING, ItemState.DONE, among, **values)


def recall_outdated(session: Session, sweep: Sweep, *, all_of_them: bool) -> None:
    """Mark the jobs that have not started, and would run something that the sweep no longer asks for."""
    is_outdated = exists().where(
        col(Attempt.job) == Job.id, items.OF_ATTEMPT, col(Item.dropped) | col(Item.rewritten)
    )
    unstarted = (col(Job.starts) == 0, col(Job.recall).is_(None), *([] if all_of_them else [is_outdated]))
    for job in jobs.open_jobs(session, sweep.schedd, *unstarted, sweep=sweep.id):
        job.recall = Guard.NEVER_STARTED


def pass_on(session: Session, parent: Sweep, now: float) -> None:
    """Call after a change to its items, so that each pipeline behind it has the same ones."""
    for child in parents.children(session, parent.name):
        if child.options.after_each and child.state not in (SweepState.CANCELLING, SweepState.CANCELLED):
            follow_parent(session, child, now)


def follow_parent(session: Session, child: Sweep, now: float) -> None:
    """Its item N stands for its parent's item N."""
    parent = sweeps.get(session, str(child.options.after_each))
    first_new = items.total(session, child.id)
    total = items.total(session, parent.id)
    for first in range(first_new, total, _PAGE):
        within = col(Item.index).between(first, first + _PAGE - 1)
        page = session.exec(select(Item.index, col(Item.row)).where(Item.sweep_id == parent.id, within))
        new = [(index, float(index), as_text(Row(params=inherited(row.params)))) for index, row in page]
        loading.insert_items(session, child.id, new, waits=True)
    theirs = aliased(Item)
    counts = [col(theirs.sweep_id) == parent.id, col(theirs.index) == Item.index, ~col(theirs.dropped)]
    if child.options.allow_partial:
        # See `parents.releasable` for the concat.
        counts.append(col(theirs.state).concat("").not_in(NOT_DONE))
    changed = _drop(session, child, ~exists().where(*counts)) + _bring_back(
        session, child, exists().where(*counts)
    )
    if changed or total > first_new:
        recall_outdated(session, child, all_of_them=False)
        sweeps.note_edit(child, now)
        if child.state is not SweepState.HALTED:
            sweeps.take_up(session, child, now)
        pass_on(session, child, now)
