"""Find, rerun and cancel the items that a choice names, without loading them."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, exists, func, or_, true, update
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.selection import Choice
from orchestrator.store import bulk, moves
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items, parents, sweeps
from orchestrator.store.tables import Attempt, Item, Job, Sweep

_SPANS_AT_ONCE = 200  # SQLite takes no expression that is more than 1,000 deep
_SHORT_SPAN = 50  # its items are looked up one by one, while longer spans take a pass over the sweep


def within(
    session: Session, sweep: Sweep, choice: Choice, span: range
) -> Sequence[tuple[int, Row, ItemState, Cause | None]]:
    """Those in the span that have the chosen states and causes."""
    query: Any = select(Item.index, col(Item.row), Item.state, Item.cause).where(
        Item.sweep_id == sweep.id, col(Item.index).between(span.start, span.stop - 1)
    )
    # The concatenations hide the indexes by state and cause, which would have each page read the whole sweep.
    if choice.states:
        query = query.where(col(Item.state).concat("").in_(choice.states))
    if choice.causes:
        query = query.where(col(Item.cause).concat("").in_(choice.causes))
    return session.connection().execute(query.order_by(col(Item.index))).all()


def facts_within(
    session: Session, sweep: Sweep, span: range
) -> Sequence[tuple[int, Row, ItemState, str | None]]:
    """Of the items that were not dropped, with each one's reason."""
    query: Any = select(Item.index, col(Item.row), Item.state, Item.reason).where(
        Item.sweep_id == sweep.id, col(Item.index).between(span.start, span.stop - 1), ~col(Item.dropped)
    )
    return session.connection().execute(query.order_by(col(Item.index))).all()


def load(session: Session, sweep: Sweep, indexes: Sequence[int]) -> Sequence[Item]:
    query = select(Item).where(Item.sweep_id == sweep.id, col(Item.index).in_(indexes))
    return session.exec(query.order_by(col(Item.index))).all()


def ended_by_jobs(session: Session, sweep: Sweep, first_job: int) -> Sequence[int]:
    """The items that have ended, of those that any job from that one on has run."""
    ended = ~col(Item.state).concat("").in_([state for state in ItemState if not state.is_final])
    query = select(Attempt.index).join(Item, items.OF_ATTEMPT).where(Attempt.job >= first_job, ended)
    return session.exec(query.where(col(Attempt.sweep_id) + 0 == sweep.id).order_by(col(Attempt.job))).all()


def first_unsettled_job(session: Session, sweep: Sweep) -> int:
    """The id of its oldest open job or, without one, an id that no job has yet."""
    oldest = select(func.min(Job.id)).where(Job.schedd == sweep.schedd, jobs.OPEN, Job.sweep_id == sweep.id)
    return session.exec(oldest).one() or (session.exec(select(func.max(Job.id))).one() or 0) + 1


def rerun_after_halt(session: Session, sweep: Sweep) -> int:
    """The failed items go last: if they are beyond repair, they must not halt the rest again."""
    pending = select(func.max(Item.rank)).where(Item.sweep_id == sweep.id, Item.state == ItemState.PENDING)
    # A pipeline's ranks are its indexes, which `parents.releasable` relies on.
    last = {} if sweep.options.after_each else {"rank": (session.exec(pending).one() or 0) + 1}
    return moves.items(
        session, sweep.id, ItemState.FAILED, ItemState.PENDING, **parents.fresh_start(sweep), **last
    )


def rerun(session: Session, sweep: Sweep, choice: Choice, changes: Mapping[str, str]) -> int:
    states = choice.states_to_retry
    fresh = parents.fresh_start(sweep)
    moved = 0
    for where in _conditions(session, sweep, choice):
        where = (*where, ~col(Item.dropped))
        if changes:
            rewrite_changes(
                session, sweep, lambda own: own | dict(changes), col(Item.state).in_(states), *where
            )
        moved += sum(
            moves.items(session, sweep.id, state, ItemState.PENDING, *where, **fresh) for state in states
        )
    return moved


def cancel(session: Session, sweep: Sweep, choice: Choice) -> int:
    """Those that have a job are cancelled when `recover` has removed it."""
    states = choice.states_to_cancel
    queued = col(Item.state).in_([state for state in states if state is not ItemState.PENDING])
    count = 0
    for where in _conditions(session, sweep, choice):
        asked = update(Item).where(col(Item.sweep_id) == sweep.id, queued, *where).values(cancel_asked=True)
        count += session.connection().execute(asked).rowcount
        if ItemState.PENDING in states:
            count += moves.items(
                session, sweep.id, ItemState.PENDING, ItemState.CANCELLED, *where, cause=Cause.CANCELLED
            )
    has_one = exists().where(col(Attempt.job) == Job.id, items.OF_ATTEMPT, col(Item.cancel_asked))
    for job in jobs.open_jobs(session, sweep.schedd, has_one, sweep=sweep.id):
        job.recall = Guard.ANY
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
    """Except where they are all that tells what a job of the first release ran."""
    rewrite_changes(
        session,
        sweep,
        lambda own: {name: text for name, text in own.items() if not is_dropped(name)},
        (col(Item.state) != ItemState.DONE) | col(Item.revision).is_not(None),
        col(Item.changes).is_not(None),
        col(Item.index).between(span.start, span.stop - 1),
    )
