"""Sweeps that wait for others. The parents' items, one sweep after another, form a single numbered list."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.core.course import ParentFacts
from orchestrator.core.description import Row
from orchestrator.core.states import ItemState
from orchestrator.options import Options
from orchestrator.store import items, sweeps
from orchestrator.store.tables import Item, Sweep


@dataclass(frozen=True)
class Parent:
    sweep: Sweep
    counts: dict[ItemState, int]
    offset: int  # of its first item in the list

    @property
    def total(self) -> int:
        return sum(self.counts.values())

    @property
    def lost(self) -> int:
        """Items that have ended without being done."""
        return sum(
            count for state, count in self.counts.items() if state.is_final and state is not ItemState.DONE
        )

    @property
    def facts(self) -> ParentFacts:
        return ParentFacts(self.sweep.name, self.sweep.state.is_final, self.lost)


class DoneItem(NamedTuple):
    index: int  # type: ignore[assignment]
    row: Row
    revision: int | None
    changes: dict[str, str] | None


def of(session: Session, names: Sequence[str]) -> list[Parent]:
    found: list[Parent] = []
    offset = 0
    for name in names:
        sweep = sweeps.get(session, name)
        found.append(Parent(sweep, items.counts(session, sweep.id), offset))
        offset += found[-1].total
    return found


def children(session: Session, name: str) -> list[Sweep]:
    return [
        sweep for sweep in session.exec(select(Sweep).where(sweeps.VISIBLE)) if name in sweep.options.after
    ]


def _unready(options: Options) -> list[ItemState]:
    return [
        state
        for state in ItemState
        if not (state.is_final if options.allow_partial else state is ItemState.DONE)
    ]


def releasable(session: Session, child: Sweep, parents: Sequence[Parent], limit: int) -> Sequence[Item]:
    """The child's waiting items whose parent items are ready."""
    options = child.options
    unready = _unready(options)
    behind = [parent for parent in parents if any(parent.counts[state] for state in unready)]
    query = select(Item).where(items.pending(child.id, waits=True)).order_by(col(Item.rank)).limit(limit)
    if options.fan_in is None:
        return [] if behind else session.exec(query).all()
    for parent in behind:
        other = aliased(Item)
        first = col(Item.index) * options.fan_in - parent.offset
        in_its_share = (
            col(other.sweep_id) == parent.sweep.id,
            col(other.index).between(first, first + options.fan_in - 1),
        )
        # The concatenation hides the index by state, which would have every unready item read for each share.
        query = query.where(
            ~select(other.index).where(*in_its_share, col(other.state).concat("").in_(unready)).exists()
        )
    return session.exec(query).all()


def shares(parents: Sequence[Parent], fan_in: int | None, index: int) -> Iterator[tuple[Parent, range]]:
    """The parent items that belong to one item of the child."""
    for parent in parents:
        first = 0 if fan_in is None else index * fan_in - parent.offset
        last = parent.total if fan_in is None else first + fan_in
        if span := range(max(0, first), min(parent.total, last)):
            yield parent, span


def done_items(session: Session, sweep_id: int, span: range) -> list[DoneItem]:
    query = select(Item.index, col(Item.row), Item.revision, col(Item.changes)).where(
        Item.sweep_id == sweep_id,
        col(Item.index).between(span.start, span.stop - 1),
        # The concatenation hides the index by state, which would have every done item read for each page.
        col(Item.state).concat("") == ItemState.DONE,
    )
    return [DoneItem(*row) for row in session.connection().execute(query.order_by(col(Item.index)))]
