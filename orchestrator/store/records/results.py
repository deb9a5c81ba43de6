"""Items' last good results: read them to be judged, accept them, and give them back to their items."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Text, bindparam, case, cast, exists, func, select, true, update
from sqlalchemy.orm import aliased
from sqlmodel import Session, col

from orchestrator.core.lifecycle.states import NOT_DONE, UNFINISHED, Demand, ItemState, JobState
from orchestrator.core.records.record import Acceptance, Dependencies, ItemEntry
from orchestrator.core.sweeps.description import Row
from orchestrator.store import counters, moves
from orchestrator.store.records import records
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items
from orchestrator.store.sweeps.shares import Share
from orchestrator.store.tables import Attempt, Item, Job, Sweep, Transition

_SAMPLE = 900
ACCEPT = "accept"  # the action in a job's story
# The concatenation hides the index by state, which would have every done item read for each span.
_STATE = col(Item.state).concat("")
_IS_DONE = (_STATE == ItemState.DONE, ~items.DROPPED)
_CHANGES = cast(Item.changes, Text)
_IS_SPECIAL = col(Item.own).is_not(None) | col(Item.earlier_row).is_not(None)


class ResultKind(NamedTuple):
    """Items of one kind are judged as one, unless their commands have changed or they are special."""

    record: int | None
    revision: int
    changes: str | None  # as JSON
    is_special: bool  # they have dependencies of their own, or have got another row


class GoodResult(NamedTuple):
    number: int  # the item's index
    record: int | None
    revision: int
    own: Dependencies | None
    changes: dict[str, str] | None
    basis: str | None
    row: Row
    earlier_row: Row | None  # the row that it ran with, if the item has got another
    accepted: Acceptance | None

    @property
    def ran_row(self) -> Row:
        return self.accepted.row if self.accepted else self.earlier_row or self.row


def _within(sweep_id: int, span: range) -> tuple[ColumnElement[bool], ...]:
    return col(Item.sweep_id) == sweep_id, col(Item.index).between(span.start, span.stop - 1)


def kinds(session: Session, sweep_id: int, span: range) -> dict[ResultKind, int]:
    """Count the done items of each kind."""
    where = (*_within(sweep_id, span), *_IS_DONE)
    record = func.coalesce(Item.record, -col(Item.revision))
    # As a rule there is one plain kind, and seeing that takes a third of the time that grouping would.
    unusual = func.sum(case((_IS_SPECIAL | col(Item.changes).is_not(None), 1), else_=0))
    ends = (func.min(record), func.max(record), func.min(Item.revision), func.max(Item.revision))
    summary: Any = select(func.count(), unusual, *ends).where(*where)
    count, others, lowest, highest, first, last = session.connection().execute(summary).one()
    if not count or (not others and (lowest, first) == (highest, last)):
        return {ResultKind(lowest if lowest > 0 else None, first, None, False): count} if count else {}
    kind = (col(Item.record), col(Item.revision), _CHANGES, _IS_SPECIAL)
    rows = session.connection().execute(select(*kind, func.count()).where(*where).group_by(*kind))
    return {ResultKind._make(row[:4]): row[4] for row in rows}


def _of_kind(kind: ResultKind) -> tuple[ColumnElement[bool], ...]:
    return (
        col(Item.record).is_not_distinct_from(kind.record),
        col(Item.revision) == kind.revision,
        _CHANGES.is_not_distinct_from(kind.changes),
        _IS_SPECIAL if kind.is_special else ~_IS_SPECIAL,
    )


def indexes_of(session: Session, sweep_id: int, span: range, kind: ResultKind) -> Sequence[int]:
    query = select(col(Item.index)).where(*_within(sweep_id, span), *_IS_DONE, *_of_kind(kind))
    return session.connection().scalars(query).all()


def of_done(session: Session, sweep_id: int, span: range) -> list[GoodResult]:
    return _results(session, *_within(sweep_id, span), *_IS_DONE)


def of_dropped(session: Session, sweep_id: int, span: range) -> list[GoodResult]:
    return _results(session, *_within(sweep_id, span), _STATE == ItemState.DONE, items.DROPPED)


def of_item(session: Session, sweep_id: int, index: int) -> GoodResult:
    return _results(session, *_within(sweep_id, range(index, index + 1)))[0]


def _results(session: Session, *where: ColumnElement[bool]) -> list[GoodResult]:
    columns: Any = (Item.index, *(getattr(Item, name) for name in GoodResult._fields[1:]))
    query = select(*columns).where(*where).order_by(col(Item.index))
    return list(map(GoodResult._make, session.connection().execute(query)))


def started_at(session: Session, sweep_id: int, span: range) -> dict[int, float]:
    """When the job that got each item done started. An item that was skipped is left out."""
    query = select(col(Item.index), col(Job.started_at)).join(
        Job, col(Job.id) == attempts.last_job(started=True)
    )
    return {
        index: at for index, at in session.connection().execute(query.where(*_within(sweep_id, span))) if at
    }


def quiet_since(session: Session, sweep: Sweep, *, otherwise: float) -> float | None:
    """When the sweep's last job ended, or None if some may be running."""
    counts = items.counts(session, sweep.id)
    if any(counts[state] for state in UNFINISHED if state is not ItemState.PENDING):
        return None
    return session.scalar(select(func.max(Job.ended_at)).where(col(Job.sweep_id) == sweep.id)) or otherwise


class Kept(NamedTuple):
    """The good result of an item whose rerun has not succeeded."""

    result: GoodResult
    done_by: int | None
    outputs: list[str] | None
    failed: GoodResult | None  # the last attempt that has run since, as if it had a result


def _has_kept(sweep_id: int) -> tuple[ColumnElement[bool], ...]:
    return col(Item.sweep_id) == sweep_id, col(Item.revision).is_not(None), ~items.DROPPED


def first_kept(session: Session, sweep_id: int) -> int | None:
    query = select(func.min(Item.index)).where(*_has_kept(sweep_id), col(Item.state).in_(NOT_DONE))
    first: int | None = session.scalar(query)
    return first


def kept(session: Session, sweep_id: int, span: range) -> list[Kept]:
    where = (*_has_kept(sweep_id), *_within(sweep_id, span), _STATE.in_(NOT_DONE))
    good, last = aliased(Attempt), aliased(Attempt)

    def is_its(attempt: Any, job: Any) -> Any:
        return (attempt.sweep_id == Item.sweep_id) & (attempt.index == Item.index) & (attempt.job == job)

    columns: Any = (
        Item.done_by,
        Item.outputs,
        Item.next_basis,
        good.row,
        last.job,
        last.record,
        last.own,
        last.row,
        Job.revision,
    )
    query = (
        select(*columns)
        .select_from(Item)
        .outerjoin(good, is_its(good, Item.done_by))
        .outerjoin(last, is_its(last, attempts.last_job(started=True)))
        .outerjoin(Job, col(Job.id) == last.job)
    )
    rows = session.connection().execute(query.where(*where).order_by(col(Item.index))).all()
    found = []
    for result, (done_by, outputs, basis, good_row, job, record, own, row, revision) in zip(
        _results(session, *where), rows, strict=True
    ):
        failed = result._replace(
            record=record, revision=revision, own=own, basis=basis, earlier_row=row, accepted=None
        )
        ran = result._replace(earlier_row=good_row) if done_by else result
        found.append(Kept(ran, done_by, outputs, None if job in (None, done_by) else failed))
    return found


def reinstate(session: Session, sweep: Sweep, found: Sequence[GoodResult]) -> int:
    """Make items done again, with the results that they had. Returns how many still could be."""
    values = {"reason": "It has its earlier result again.", "demand": Demand.READY, "earlier_row": None}
    count = sum(
        moves.listed_items(session, sweep.id, state, ItemState.DONE, among, ~items.DROPPED, **values)
        for among in items.among([result.number for result in found])
        for state in NOT_DONE
    )
    if rows := [{"item": one.number, "earlier_row": one.earlier_row} for one in found if one.earlier_row]:
        its = (col(Item.sweep_id) == sweep.id, col(Item.index) == bindparam("item"), *_IS_DONE)
        session.connection().execute(update(Item).where(*its), rows)
    return count


def accept(
    session: Session,
    sweep: Sweep,
    entries: Mapping[int, ItemEntry],
    despite: Mapping[int, str],
    rows: Mapping[int, Row],
    now: float,
) -> int:
    """Give done items the records in `entries`. Returns how many of them were still done."""
    query: Any = select(Item).where(col(Item.sweep_id) == sweep.id, *_IS_DONE)
    found = [item for among in items.among(sorted(entries)) for item in session.scalars(query.where(among))]
    acceptances = {}
    reasons = {}
    for item in found:
        original = item.accepted or item
        acceptances[item.index] = Acceptance(
            at=now,
            despite=despite[item.index],
            row=rows[item.index],
            record=original.record,
            own=original.own,
        )
        reasons[item.index] = f"Accepted as it is, although {despite[item.index]}."
        if item.done_by:
            line = {"old": JobState.DONE, "new": JobState.DONE, "cause": None, "host": None}
            counters.append(
                session,
                Transition,
                job=item.done_by,
                time=now,
                action=ACCEPT,
                item=item.index,
                reason=reasons[item.index],
                **line,
            )
    # The items that come after one are still made from what it made, unless its files have changed.
    kept_entries = {
        item.index: replace(
            entry,
            harvests=item.harvests,
            made=item.made if item.outputs in (None, entry.outputs) else entry.made,
        )
        for item in found
        for entry in [entries[item.index]]
    }
    records.enter(session, sweep.id, kept_entries, accepted=acceptances, reason=reasons)
    return len(found)


def has_run_since(session: Session, share: Share, job: int) -> bool:
    """Whether any of these parent items is being run again, or was since its child's job was made."""
    is_later = (col(Item.done_by) > job) | (_STATE.in_(UNFINISHED) & col(Item.revision).is_not(None))
    return any(
        session.scalar(select(exists().where(col(Item.sweep_id) == parent.id, among, is_later)))
        for parent, indexes in share
        for among in items.among(indexes)
    )


def core_hours_each(session: Session, sweep_id: int, indexes: Sequence[int]) -> float | None:
    """The mean over these items' successes so far, or else over the sweep's first."""
    hours = attempts.SECONDS * func.coalesce(Job.request_cpus, 1) / 3600
    query = (
        select(hours)
        .join_from(Attempt, Job, col(Job.id) == Attempt.job)
        .where(col(Attempt.sweep_id) == sweep_id, attempts.SUCCEEDED, attempts.SECONDS.is_not(None))
    )
    for where in (col(Attempt.index).in_(indexes[:_SAMPLE]), true()):
        if found := session.connection().scalars(query.where(where).limit(_SAMPLE)).all():
            return float(sum(found) / len(found))
    return None
