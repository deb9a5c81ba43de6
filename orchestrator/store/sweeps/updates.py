"""Change a sweep's items to match its file, and its later stages' items to match its own."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from pydantic import TypeAdapter
from sqlalchemy import ColumnElement, Text, bindparam, cast, exists, func, true, update
from sqlmodel import Session, col, select

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.lifecycle import item_state
from orchestrator.core.lifecycle.states import (
    HEARD,
    UNFINISHED,
    AttemptState,
    Cause,
    Demand,
    ItemState,
    SweepState,
)
from orchestrator.core.records.record import ItemEntry, result_number
from orchestrator.core.records.staleness import is_same_basis
from orchestrator.core.sweeps.description import Row, without_parents
from orchestrator.core.sweeps.updating import EditKind, ItemEdit, Stored, as_text
from orchestrator.store import moves
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.records import records
from orchestrator.store.sweeps import done_items, edits, groups, items, loading, parents, sweeps
from orchestrator.store.sweeps.shares import Shares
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
    """The stages behind the sweep follow in the same transaction."""

    def of(*kinds: EditKind) -> list[ItemEdit]:
        return [change for change in changes if change.kind in kinds]

    def among(kind: EditKind) -> Iterator[ColumnElement[bool]]:
        return items.among([change.number for change in of(kind)])

    for where in among(EditKind.BACK):
        _bring_back(session, sweep, where)
    for where in among(EditKind.OVERWRITTEN):
        moves.items(session, sweep.id, ItemState.DONE, ItemState.PENDING, where, **items.fresh_start(sweep))
    if new := of(EditKind.NEW, EditKind.ADDED):
        texts = [(change.number, change.rank, change.text) for change in new]
        loading.insert_items(session, sweep, texts, added=new[0].kind == EditKind.ADDED)
    skip(
        session,
        sweep,
        {change.number: _ENTRY.validate_python(json.loads(change.text)) for change in of(EditKind.SKIPPED)},
    )
    rows = {change.number: Row(**json.loads(change.text)) for change in of(EditKind.REWRITTEN)}
    relabelled = _relabel(session, sweep, rows)
    rewrite(session, sweep, rows)
    # A merge that waits again gets back its $(ParentOutputs), which the new row lacks.
    for where in among(EditKind.REWRITTEN) if sweep.parent_ids else ():
        moves.demands(session, sweep.id, Demand.WAITING, where, ~items.DROPPED)
    for where in among(EditKind.GONE):
        _drop(session, sweep, where)
    _recall_outdated(session, sweep)
    edits.note_edit(sweep, now)
    pass_on(session, sweep, now, sorted({change.number for change in changes}), relabelled)


def _relabel(session: Session, sweep: Sweep, rows: Mapping[int, Row]) -> list[int]:
    """Return the items that these rows are about to give other parameters.

    A merge sees that in its basis, which is as before once the parameters are.
    """
    found = items.params_of(session, sweep.id, sorted(rows))
    old = {index: params for index, params in found if params != rows[index].params}
    if old:
        its = (col(Item.sweep_id) == sweep.id, col(Item.index) == bindparam("number"))
        session.connection().execute(
            update(Item).where(*its).values(relabelled=func.coalesce(Item.relabelled, 0) + bindparam("step")),
            [
                {
                    "number": index,
                    "step": result_number([index, rows[index].params]) - result_number([index, before]),
                }
                for index, before in old.items()
            ],
        )
    return list(old)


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
        moves.listed_items(session, sweep.id, ItemState.PENDING, ItemState.DONE, among, **values)
    of_record = {
        key: session.get_one(Record, key).revision for key in {one.record for one in entries.values()}
    }
    revisions = {index: of_record[entry.record] for index, entry in entries.items()}
    records.enter(session, sweep.id, entries, revision=revisions)


def recall_unstarted(session: Session, sweep: Sweep, *where: ColumnElement[bool]) -> None:
    """A running bundle that is heard gives back those of its items that it has not begun."""
    may_give_back = (col(Job.starts) == 0) | col(Job.plan).in_(HEARD)
    unstarted = select(Job.id).where(
        Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id, may_give_back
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


def pass_on(
    session: Session,
    parent: Sweep,
    now: float,
    indexes: Sequence[int] | None = None,
    relabelled: Sequence[int] = (),
) -> None:
    """Bring the stages behind a sweep in line, after a change to these items of it or to any.

    Those that are `relabelled` may have got other parameters.
    """
    for child in parents.children(session, parent):
        _follow(session, child, now, parent, indexes, relabelled)


def follow_parents(session: Session, child: Sweep, now: float) -> None:
    _follow(session, child, now, None, None, ())


def catch_up(session: Session, last: Sweep, now: float) -> None:
    """A `--fan-in` sweep that release 0.2.0 has stored may lack items for what its parents gained later."""
    for sweep in parents.upstream(session, last):
        if sweep.options.fan_in and not sweep.replaced_at:
            follow_parents(session, sweep, now)


def follow_new_parents(session: Session, child: Sweep, now: float) -> None:
    """A parent has been replaced, so any of its items may have other parameters."""
    groups.forget(session, child)
    first = sweeps.by_id(session, child.parent_ids[0])
    _follow(
        session,
        child,
        now,
        first,
        None,
        range(items.total(session, first.id) * bool(child.options.after_each)),
    )


def _follow(
    session: Session,
    child: Sweep,
    now: float,
    parent: Sweep | None,
    indexes: Sequence[int] | None,
    relabelled: Sequence[int],
) -> None:
    shares = Shares.of_sweep(session, child)
    if not shares.parents:
        return
    options = child.options
    has_changed = False
    if options.follows_parents:
        added = _add_items(session, child, shares, parent, relabelled)
        relabelled = _inherit(session, child, relabelled) if options.after_each else ()
        # An item can leave its group, and a parent's growth shifts the shares of those after it.
        is_local = indexes is not None and options.share and len(shares.parents) == 1
        indexes = sorted(shares.owners(session, shares.parents[0], indexes or ())) if is_local else None
        is_wanted = shares.is_wanted()
        moved = sum(
            _drop(session, child, where, ~is_wanted) + _bring_back(session, child, where, is_wanted)
            for where in ([true()] if indexes is None else items.among(indexes))
        )
        has_changed = bool(added or relabelled or moved)
    if _hold_back(session, child, shares) or has_changed:
        _recall_outdated(session, child)
        edits.note_edit(child, now)
    if has_changed:
        # A cancelled stage gets its new items too, or a retry would end without them.
        while child.state in (SweepState.CANCELLING, SweepState.CANCELLED) and sweeps.cancel_pending(
            session, child
        ):
            pass
        if child.state not in (SweepState.HALTED, SweepState.CANCELLING):
            sweeps.take_up(session, child, now)
        pass_on(session, child, now, indexes, relabelled)


def _add_items(
    session: Session, child: Sweep, shares: Shares, parent: Sweep | None, relabelled: Sequence[int]
) -> int:
    """Give the parents' new items their owners, and return how many of those are new."""
    options = child.options
    if options.group_by:
        found = groups.Groups(session, child)
        return sum(
            found.sort(session, place, page)
            for place, one in enumerate(shares.parents)
            for indexes in (
                relabelled if parent and parent.id == one.id else (),
                range(found.sorted_so_far(session, place), one.total),
            )
            for page in done_items.pages(indexes, _PAGE)
        )
    wanted = math.ceil(sum(one.total for one in shares.parents) / (options.share or 1))
    new = range(items.total(session, child.id), wanted)
    for page in done_items.pages(new, _PAGE):
        if options.after_each:
            rows = [
                Row(params=inherited(params))
                for _, params in items.params_of(session, shares.parents[0].id, page)
            ]
        else:
            rows = [without_parents(items.at(session, child.id, 0).row)] * len(page)
        loading.insert_items(
            session,
            child,
            [(index, float(index), as_text(row)) for index, row in zip(page, rows, strict=True)],
        )
    return len(new)


def _inherit(session: Session, child: Sweep, indexes: Sequence[int]) -> list[int]:
    """A pipeline's item N has the parameters of its parent's item N. Returns those that have got others."""
    changed = []
    for page in done_items.pages(indexes, _PAGE):
        theirs = {
            index: inherited(params) for index, params in items.params_of(session, child.parent_ids[0], page)
        }
        others = [
            index for index, params in items.params_of(session, child.id, page) if params != theirs[index]
        ]
        rows = {
            index: replace(item.row, params=theirs[index])
            for index, item in items.by_index(session, child.id, others).items()
        }
        changed += _relabel(session, child, rows)
        rewrite(session, child, rows)
    return changed


def _hold_back(session: Session, child: Sweep, shares: Shares) -> bool:
    """Items that were let go wait again if their shares have changed since. Returns whether any do."""
    query = select(Item.index, Item.next_basis).where(
        Item.sweep_id == child.id, col(Item.state).in_(UNFINISHED), Item.demand == Demand.READY
    )
    let_go = dict(session.exec(query).all())
    bases = shares.bases(session, sorted(let_go))
    outdated = [index for index, basis in let_go.items() if not is_same_basis(basis or "", bases[index])]
    for among in items.among(outdated):
        moves.demands(session, child.id, Demand.WAITING, among, ~items.DROPPED)
    for among in items.among(outdated, col(Attempt.index)):
        recall_unstarted(session, child, among)
    return bool(outdated)
