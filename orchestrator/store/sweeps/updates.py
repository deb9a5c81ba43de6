"""Change a sweep's items to match its file, and its pipelines' items to match its own."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Text, bindparam, cast, exists, func, true, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.lifecycle import item_state
from orchestrator.core.lifecycle.states import AttemptState, Cause, Demand, ItemState, SweepState
from orchestrator.core.records.record import ItemEntry, result_number
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.parents import follows, lacking_states
from orchestrator.core.sweeps.updating import EditKind, ItemEdit, Stored, as_text
from orchestrator.store import moves
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.records import records
from orchestrator.store.sweeps import edits, items, loading, parents, sweeps
from orchestrator.store.tables import Attempt, Item, Job, Record, Sweep

_PAGE = 20_000
_ENTRY = TypeAdapter(ItemEntry)


def stored_rows(store: Store, sweep_id: int, total: int) -> Iterator[Stored]:
    """The rows stay text: parsing a million, only to find them unchanged, takes longer than storing them."""
    columns = select(Item.index, cast(Item.row, Text), items.DROPPED, Item.added).where(
        Item.sweep_id == sweep_id
    )
    for first in range(0, total, _PAGE):
        within = col(Item.index).between(first, min(first + _PAGE, total) - 1)
        with store.read() as session:
            page = session.connection().execute(columns.where(within).order_by(col(Item.index))).all()
        yield from map(Stored._make, page)


def apply(session: Session, sweep: Sweep, changes: Sequence[ItemEdit], now: float) -> None:
    """The pipelines behind the sweep follow in the same transaction."""

    def of(*kinds: EditKind) -> list[ItemEdit]:
        return [change for change in changes if change.kind in kinds]

    def among(kind: EditKind) -> Iterator[ColumnElement[bool]]:
        return items.among([change.number for change in of(kind)])

    for where in among(EditKind.BACK):
        _bring_back(session, sweep, where)
    if new := of(EditKind.NEW, EditKind.ADDED):
        texts = [(change.number, change.rank, change.text) for change in new]
        loading.insert_items(session, sweep, texts, added=new[0].kind == EditKind.ADDED)
    skip(
        session,
        sweep,
        {change.number: _ENTRY.validate_python(json.loads(change.text)) for change in of(EditKind.SKIPPED)},
    )
    rows = {change.number: Row(**json.loads(change.text)) for change in of(EditKind.REWRITTEN)}
    _relabel(session, sweep, {index: row.params for index, row in rows.items()}, now)
    rewrite(session, sweep, rows)
    # A merge that waits again gets back its $(ParentOutputs), which the new row lacks.
    for where in among(EditKind.REWRITTEN) if sweep.parent_ids else ():
        moves.demands(session, sweep.id, Demand.WAITING, where, ~items.DROPPED)
    for where in among(EditKind.GONE):
        _drop(session, sweep, where)
    _recall_outdated(session, sweep)
    edits.note_edit(sweep, now)
    pass_on(session, sweep, now, sorted({change.number for change in changes}))


def _relabel(session: Session, sweep: Sweep, params: Mapping[int, dict[str, str]], now: float) -> None:
    """Let the sweeps that come after this one know of items that are about to get other parameters.

    A merge sees that in its basis, which is as before once the parameters are. A pipeline's rows follow.
    """
    query = select(Item.index, col(Item.row)).where(Item.sweep_id == sweep.id)
    found = (session.exec(query.where(among)) for among in items.among(sorted(params)))
    old = {index: row.params for some in found for index, row in some if row.params != params[index]}
    if not old:
        return
    its = (col(Item.sweep_id) == sweep.id, col(Item.index) == bindparam("number"))
    session.connection().execute(
        update(Item).where(*its).values(relabelled=func.coalesce(Item.relabelled, 0) + bindparam("step")),
        [
            {"number": index, "step": result_number([index, params[index]]) - result_number([index, before])}
            for index, before in old.items()
        ],
    )
    for child in (child for child in parents.children(session, sweep) if child.options.after_each):
        theirs = select(Item.index, col(Item.row)).where(Item.sweep_id == child.id)
        rows = {
            index: replace(row, params=inherited(params[index]))
            for among in items.among(sorted(old))
            for index, row in session.exec(theirs.where(among))
        }
        _relabel(session, child, {index: row.params for index, row in rows.items()}, now)
        rewrite(session, child, rows)
        _recall_outdated(session, child)
        edits.note_edit(child, now)


def rewrite(session: Session, sweep: Sweep, rows: Mapping[int, Row]) -> None:
    """Give items other rows. Their attempts so far keep the old ones."""
    if not rows:
        return
    its_item = (col(Item.sweep_id) == sweep.id, col(Item.index) == bindparam("number"))
    its_attempts = (col(Attempt.sweep_id) == sweep.id, col(Attempt.index) == bindparam("number"))
    old_row = select(col(Item.row)).where(*its_item).scalar_subquery()
    keep = update(Attempt).where(*its_attempts, col(Attempt.row).is_(None)).values(row=old_row)
    session.connection().execute(keep, [{"number": index} for index in rows])
    session.connection().execute(
        update(Item).where(*its_item).values(earlier_row=func.coalesce(Item.earlier_row, Item.row)),
        [{"number": index, "row": row} for index, row in rows.items()],
    )


def _drop(session: Session, sweep: Sweep, *where: ColumnElement[bool]) -> int:
    """An item that has a job is cancelled only when that job is gone, unless it gets done."""
    count = moves.demands(session, sweep.id, Demand.DROPPED, *where)
    for state in item_state.ENDED_BY_A_DROP if count else ():
        moves.items(session, sweep.id, state, ItemState.CANCELLED, items.DROPPED, *where, cause=Cause.DROPPED)
    return count


def _bring_back(session: Session, sweep: Sweep, *where: ColumnElement[bool]) -> int:
    fresh = items.fresh_start(sweep)
    for_the_drop = col(Item.cause) == Cause.DROPPED
    revived = moves.items(
        session, sweep.id, ItemState.CANCELLED, ItemState.PENDING, for_the_drop, *where, **fresh
    )
    return revived + moves.demands(session, sweep.id, fresh["demand"], items.DROPPED, *where)


def skipped(index: int, entry: ItemEntry) -> ItemEdit:
    return ItemEdit(
        EditKind.SKIPPED, index, text=json.dumps(_ENTRY.dump_python(entry, exclude_defaults=True))
    )


def skip(session: Session, sweep: Sweep, entries: Mapping[int, ItemEntry]) -> None:
    values = {"reason": "Its files were there already.", "demand": Demand.READY}
    for among in items.among(sorted(entries)):
        moves.items(session, sweep.id, ItemState.PENDING, ItemState.DONE, among, **values)
    of_record = {
        key: session.get_one(Record, key).revision for key in {one.record for one in entries.values()}
    }
    revisions = {index: of_record[entry.record] for index, entry in entries.items()}
    records.enter(session, sweep.id, entries, revision=revisions)


def recall_unstarted(session: Session, sweep: Sweep, *where: ColumnElement[bool]) -> None:
    unstarted = select(Job.id).where(
        Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id, Job.starts == 0
    )
    moves.attempts(session, AttemptState.OUTDATED, col(Attempt.job).in_(unstarted), *where)


def _recall_outdated(session: Session, sweep: Sweep) -> None:
    has_changed = items.DROPPED | col(Item.earlier_row).is_not(None)
    recall_unstarted(session, sweep, exists().where(items.OF_ATTEMPT, has_changed))


def after_reruns(session: Session, sweep: Sweep, now: float, indexes: Sequence[int] | None = None) -> None:
    """Some of its items have gone back to pending, or have got other results without a job."""
    sweeps.take_up(session, sweep, now)
    edits.note_edit(sweep, now)
    pass_on(session, sweep, now, indexes)


def pass_on(session: Session, parent: Sweep, now: float, indexes: Sequence[int] | None = None) -> None:
    """Bring the pipelines behind a sweep in line, after a change to these items of it or to any."""
    for child in parents.children(session, parent):
        if follows(child.state, is_pipeline=bool(child.options.after_each)):
            follow_parent(session, child, now, indexes)


def follow_parent(session: Session, child: Sweep, now: float, indexes: Sequence[int] | None = None) -> None:
    """A pipeline's item N stands for its parent's item N."""
    (parent,) = parents.all_of(child, parents.linked(session, child))
    first_new = items.total(session, child.id)
    total = items.total(session, parent.id)
    for first in range(first_new, total, _PAGE):
        within = col(Item.index).between(first, first + _PAGE - 1)
        page = session.exec(select(Item.index, col(Item.row)).where(Item.sweep_id == parent.id, within))
        new = [(index, float(index), as_text(Row(params=inherited(row.params)))) for index, row in page]
        loading.insert_items(session, child, new)
    theirs = aliased(Item)
    has_parent = exists().where(
        col(theirs.sweep_id) == parent.id,
        col(theirs.index) == Item.index,
        col(theirs.demand) != Demand.DROPPED,
        # The concatenation hides the index by state, which would be searched for each item.
        col(theirs.state).concat("").not_in(lacking_states(allow_partial=child.options.allow_partial)),
    )
    changed = max(0, total - first_new)
    for where in [true()] if indexes is None else items.among(indexes):
        changed += _drop(session, child, where, ~has_parent) + _bring_back(session, child, where, has_parent)
    if changed:
        _recall_outdated(session, child)
        edits.note_edit(child, now)
        if child.state is not SweepState.HALTED:
            sweeps.take_up(session, child, now)
        pass_on(session, child, now, indexes)
