"""Send ended items back to `pending`, and change items' own commands, without loading any item."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from sqlalchemy import ColumnElement, Text, cast, func, or_, true, update
from sqlmodel import Session, col, select

from orchestrator.core.states import Cause, ItemState
from orchestrator.store import moves, sweeps
from orchestrator.store.tables import Item, Sweep

_SPANS_AT_ONCE = 200  # SQLite takes no expression that is more than 1,000 deep
_INDEXES_AT_ONCE = 900  # nor, before 3.32, more than 999 values


def after_halt(session: Session, sweep: Sweep) -> int:
    """The failed items go last: if they are beyond repair, they must not halt the rest again."""
    pending = select(func.max(Item.rank)).where(Item.sweep_id == sweep.id, Item.state == ItemState.PENDING)
    return _send_back(session, sweep, ItemState.FAILED, rank=(session.exec(pending).one() or 0) + 1)


def chosen(
    session: Session,
    sweep: Sweep,
    states: Collection[ItemState],
    indexes: Collection[range],
    causes: Collection[Cause],
    changes: Mapping[str, str],
) -> int:
    of_cause = col(Item.cause).in_(causes) if causes else true()
    moved = 0
    for among in _among(session, sweep, indexes) if indexes else [true()]:
        if changes:
            where = (col(Item.state).in_(states), of_cause, among)
            rewrite_changes(session, sweep, lambda own: own | dict(changes), *where)
        moved += sum(_send_back(session, sweep, state, of_cause, among) for state in states)
    return moved


def _send_back(
    session: Session, sweep: Sweep, state: ItemState, *where: ColumnElement[bool], **values: Any
) -> int:
    # A merge waits for its parents again, and so gets a manifest that is up to date.
    fresh = {"spent": None, "not_before": None, "avoid": None, "waits": bool(sweep.options.after)}
    moved = moves.items(session, sweep.id, state, ItemState.PENDING, *where, **fresh, **values)
    sweep.reruns += bool(moved)
    return moved


def _among(session: Session, sweep: Sweep, indexes: Collection[range]) -> Iterator[ColumnElement[bool]]:
    """Conditions that together cover the indexes."""
    spans = list(filter(None, indexes))
    ends = [index for span in spans for index in (span[0], span[-1])]
    for index in (min(ends), max(ends)) if ends else ():
        sweeps.item(session, sweep, index)
    singles = [span[0] for span in spans if span[0] == span[-1]]
    longer = [
        col(Item.index).between(*sorted((span[0], span[-1])))
        & ((col(Item.index) - span[0]) % abs(span.step) == 0)
        for span in spans
        if span[0] != span[-1]
    ]
    for start in range(0, len(singles), _INDEXES_AT_ONCE):
        yield col(Item.index).in_(singles[start : start + _INDEXES_AT_ONCE])
    for start in range(0, len(longer), _SPANS_AT_ONCE):
        yield or_(*longer[start : start + _SPANS_AT_ONCE])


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


def drop_own_changes(session: Session, sweep: Sweep, is_dropped: Callable[[str], bool]) -> None:
    """Of the items that are not done."""
    rewrite_changes(
        session,
        sweep,
        lambda own: {name: text for name, text in own.items() if not is_dropped(name)},
        col(Item.state) != ItemState.DONE,
        col(Item.changes).is_not(None),
    )
