"""Find, rerun and cancel the items that a choice names, without loading them."""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, Text, and_, cast, exists, func, or_, true, update
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import AttemptState, Cause, ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.selection import Choice
from orchestrator.store import bulk, moves
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Attempt, Item, Job, Sweep

_SPANS_AT_ONCE = 200  # SQLite takes no expression that is more than 1,000 deep
# A shorter span's items are looked up one by one, while longer spans take a pass over the sweep.
_SHORT_SPAN = 50


class Candidate(NamedTuple):
    row: Row
    state: ItemState
    cause: Cause | None


def candidates(
    session: Session, sweep: Sweep, choice: Choice, span: range, most: int, *, backwards: bool
) -> dict[int, Candidate]:
    """Return by index the first or last items of the span that SQL cannot rule out."""
    facts: Any = (Item.index, Item.row, Item.state, Item.cause)
    query = select(*facts).where(Item.sweep_id == sweep.id, *items.among(span))
    # The concatenations hide the indexes by state and cause, which would have each span read the whole sweep.
    if choice.states:
        query = query.where(col(Item.state).concat("").in_(choice.states))
    if choice.causes:
        query = query.where(col(Item.cause).concat("").in_(choice.causes))
    if choice.shown_as:
        query = query.where(items.DROPPED if choice.shown_as == "dropped" else ~items.DROPPED)
    if choice.text:
        query = query.where(_mentions(choice.text))
    # This only narrows the search, since parsing every row would take ten times as long.
    without_points = func.replace(cast(col(Item.row), Text), ".", "")
    query = query.where(*(without_points.contains(test.telltale) for test in choice.where if test.telltale))
    order = col(Item.index).desc() if backwards else col(Item.index).asc()
    found = session.connection().execute(query.order_by(order).limit(most))
    return {index: Candidate(*rest) for index, *rest in found}


def _mentions(text: str) -> ColumnElement[bool]:
    """The stored JSON is searched as text first, since parsing every row would take ten times as long."""
    row = cast(col(Item.row), Text)
    params = col(Item.row)["params"].as_string()
    # A stored row may have its other letters escaped, or as they are.
    parts = {json.dumps(text, ensure_ascii=escapes)[1:-1] for escapes in (True, False)}
    in_params = (
        and_(row.contains(part, autoescape=True), params.contains(part, autoescape=True)) for part in parts
    )
    return or_(*in_params, col(Item.reason).icontains(text, autoescape=True))


def not_done_within(
    session: Session, sweep: Sweep, span: range
) -> Sequence[tuple[int, Row, ItemState, str | None]]:
    """The items that are neither done nor dropped, each with its reason."""
    query: Any = select(Item.index, col(Item.row), Item.state, Item.reason).where(
        Item.sweep_id == sweep.id, col(Item.index).between(span.start, span.stop - 1), ~items.DROPPED
    )
    return session.connection().execute(query.where(col(Item.state).concat("") != ItemState.DONE)).all()


def states_within(
    session: Session, sweep: Sweep, span: Sequence[int], states: Sequence[ItemState]
) -> dict[int, ItemState]:
    """The items in these states that were not dropped. `span` is a range, or has at most 900 indexes."""
    its: Any = (
        Item.sweep_id == sweep.id,
        *items.among(span),
        col(Item.state).concat("").in_(states),
        ~items.DROPPED,
    )
    return {
        index: ItemState(state) for index, state in session.exec(select(Item.index, Item.state).where(*its))
    }


def load(session: Session, sweep: Sweep, indexes: Sequence[int]) -> Sequence[Item]:
    query = select(Item).where(Item.sweep_id == sweep.id, col(Item.index).in_(indexes))
    return session.exec(query.order_by(col(Item.index))).all()


def ended_by_jobs(session: Session, sweep: Sweep, first_job: int) -> Sequence[int]:
    """Return the ended items that any job from `first_job` on has run."""
    ended = ~col(Item.state).concat("").in_([state for state in ItemState if not state.is_final])
    query = select(Attempt.index).join(Item, items.OF_ATTEMPT).where(Attempt.job >= first_job, ended)
    return session.exec(query.where(col(Attempt.sweep_id) + 0 == sweep.id).order_by(col(Attempt.job))).all()


def first_unsettled_job(session: Session, sweep: Sweep) -> int:
    """Return the id of the sweep's oldest open job or, without one, an id that no job has yet."""
    oldest = select(func.min(Job.id)).where(Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id)
    return session.exec(oldest).one() or next_job(session)


def next_job(session: Session) -> int:
    return (session.exec(select(func.max(Job.id))).one() or 0) + 1


def rerun_since(session: Session, sweep: Sweep, first_job: int, span: range) -> set[int]:
    """Return the items that have had a job from `first_job` on, and those of the span that are unfinished."""
    later = select(Attempt.index).where(Attempt.job >= first_job, col(Attempt.sweep_id) + 0 == sweep.id)
    unfinished = [state for state in ItemState if not state.is_final]
    return {*session.exec(later), *states_within(session, sweep, span, unfinished)}


def rerun_after_halt(session: Session, sweep: Sweep) -> int:
    """The failed items go last: if they are beyond repair, they must not halt the rest again."""
    pending = select(func.max(Item.rank)).where(Item.sweep_id == sweep.id, Item.state == ItemState.PENDING)
    # A pipeline's ranks are its indexes, which `parents.releasable` relies on.
    last = {} if sweep.options.after_each else {"rank": (session.exec(pending).one() or 0) + 1}
    return moves.items(
        session, sweep.id, ItemState.FAILED, ItemState.PENDING, **items.fresh_start(sweep), **last
    )


def rerun(session: Session, sweep: Sweep, choice: Choice, changes: Mapping[str, str]) -> int:
    states = choice.states_to_retry
    fresh = items.fresh_start(sweep)
    moved = 0
    for where in _conditions(session, sweep, choice):
        where = (*where, ~items.DROPPED)
        if changes:
            rewrite_changes(
                session, sweep, lambda own: own | dict(changes), col(Item.state).in_(states), *where
            )
        moved += sum(
            moves.items(session, sweep.id, state, ItemState.PENDING, *where, **fresh) for state in states
        )
    return moved


def cancel(session: Session, sweep: Sweep, choice: Choice) -> int:
    """An item that has a job is cancelled only when that job has been removed, or has stopped it."""
    states = choice.states_to_cancel
    queued = col(Item.state).in_([state for state in states if state is not ItemState.PENDING])
    its_jobs = select(Job.id).where(Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id)
    count = 0
    for where in _conditions(session, sweep, choice):
        is_chosen = exists().where(items.OF_ATTEMPT, queued, *where)
        count += moves.attempts(session, AttemptState.CANCELLING, col(Attempt.job).in_(its_jobs), is_chosen)
        if ItemState.PENDING in states:
            count += moves.items(
                session, sweep.id, ItemState.PENDING, ItemState.CANCELLED, *where, cause=Cause.CANCELLED
            )
    return count


def check_indexes(session: Session, sweep: Sweep, indexes: Collection[range]) -> None:
    ends = [index for span in indexes if span for index in (span[0], span[-1])]
    for index in (min(ends), max(ends)) if ends else ():
        sweeps.item(session, sweep, index)


def _conditions(session: Session, sweep: Sweep, choice: Choice) -> Iterator[tuple[ColumnElement[bool], ...]]:
    """Sets of conditions that together cover the chosen indexes and causes."""
    of_cause = col(Item.cause).in_(choice.causes) if choice.causes else true()
    if not choice.indexes:
        yield (of_cause,)
    check_indexes(session, sweep, choice.indexes)
    singles = sorted({index for span in choice.indexes if len(span) < _SHORT_SPAN for index in span})
    longer = [
        col(Item.index).between(min(span[0], span[-1]), max(span[0], span[-1]))
        & ((col(Item.index) - span[0]) % abs(span.step) == 0)
        for span in choice.indexes
        if len(span) >= _SHORT_SPAN
    ]
    for some in bulk.of(singles):
        yield of_cause, col(Item.index).in_(some)
    for start in range(0, len(longer), _SPANS_AT_ONCE):
        yield of_cause, or_(*longer[start : start + _SPANS_AT_ONCE])


def rewrite_changes(
    session: Session,
    sweep: Sweep,
    rewrite: Callable[[dict[str, str]], dict[str, str]],
    *where: ColumnElement[bool],
) -> None:
    """However many items there are, they have few different changes, so each of those is one statement.

    `rewrite` must leave its own results as they are, since one may equal a value whose turn is to come.
    """
    where = (col(Item.sweep_id) == sweep.id, *where)
    text = cast(Item.changes, Text)
    for kind, example in session.exec(select(text, func.min(Item.index)).where(*where).group_by(text)).all():
        query = select(col(Item.changes)).where(Item.sweep_id == sweep.id, Item.index == example)
        old = session.exec(query).one()
        if (new := rewrite(old or {}) or None) != old:
            alike = text.is_(None) if kind is None else text == kind
            session.connection().execute(update(Item).where(*where, alike).values(changes=new))


def drop_own_changes(session: Session, sweep: Sweep, is_dropped: Callable[[str], bool], span: range) -> None:
    rewrite_changes(
        session,
        sweep,
        lambda own: {name: text for name, text in own.items() if not is_dropped(name)},
        col(Item.changes).is_not(None),
        col(Item.index).between(span.start, span.stop - 1),
    )
