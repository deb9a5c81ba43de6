"""Sweeps that wait for others. The parents' items, one sweep after another, form a single numbered list."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import func, literal_column
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.lifecycle.sweep_state import ParentFacts
from orchestrator.core.sweeps.selection import NOT_DONE, UNFINISHED
from orchestrator.options import Options
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Attempt, Item, Sweep


@dataclass(frozen=True)
class Parent:
    sweep: Sweep
    total: int
    counts: dict[ItemState, int]  # without the items that were dropped undone
    offset: int  # of its first item in the list

    @property
    def lost(self) -> int:
        """Items that have ended without being done."""
        return sum(self.counts[state] for state in NOT_DONE)

    @property
    def facts(self) -> ParentFacts:
        return ParentFacts(self.sweep.name, self.sweep.state.is_final, self.lost)


def of(session: Session, names: Sequence[str]) -> list[Parent]:
    found: list[Parent] = []
    offset = 0
    for name in names:
        sweep = sweeps.get(session, name)
        counts = items.counts(session, sweep.id)
        found.append(
            Parent(sweep, sum(counts.values()), items.without_dropped(session, sweep.id, counts), offset)
        )
        offset += found[-1].total
    return found


def children(session: Session, name: str) -> list[Sweep]:
    return [sweep for sweep in sweeps.all_visible(session) if name in sweep.options.parents]


def fresh_start(sweep: Sweep) -> dict[str, Any]:
    """For items that go back to `pending`. A merge waits again, to get what its parents have now."""
    cleared = dict.fromkeys(("spent", "not_before", "avoid"))
    return cleared | {"cancel_asked": False, "waits": bool(sweep.options.parents)}


def _unready(options: Options) -> list[ItemState]:
    return list(UNFINISHED) if options.allow_partial else [*UNFINISHED, *NOT_DONE]


def releasable(session: Session, child: Sweep, parents: Sequence[Parent], limit: int) -> Sequence[Item]:
    """The child's waiting items whose parent items are ready."""
    options = child.options
    unready = _unready(options)
    behind = [parent for parent in parents if any(parent.counts[state] for state in unready)]
    query = select(Item).where(items.pending(child.id, waits=True)).order_by(col(Item.rank)).limit(limit)
    if options.share is None:
        return [] if behind else session.exec(query).all()
    for parent in behind:
        other = aliased(Item)
        first = col(Item.index) * options.share - parent.offset
        in_its_share = (
            col(other.sweep_id) == parent.sweep.id,
            col(other.index).between(first, first + options.share - 1),
            ~col(other.dropped),
        )
        # The concatenation hides the index by state, which would have every unready item read for each share.
        query = query.where(
            ~select(other.index).where(*in_its_share, col(other.state).concat("").in_(unready)).exists()
        )
    if options.after_each and behind and not behind[0].sweep.options.skip_existing:
        # Spares a look at each of a million items whose parents have not had their turn yet.
        reached = session.exec(
            select(func.max(Attempt.index)).where(Attempt.sweep_id == behind[0].sweep.id)
        ).one()
        query = query.where(col(Item.rank) <= (-1 if reached is None else reached))
    return session.exec(query).all()


def bases(session: Session, parents: Sequence[Parent], share: int | None, span: range) -> dict[int, str]:
    """For each of the child's items, a text that changes when a parent is replaced or its share reruns.

    Each rerun has a job with a higher id, so the sum of those ids rises.
    """
    marks: dict[int, str] = defaultdict(str)
    for parent in parents:
        done: list[Any] = [
            Item.sweep_id == parent.sweep.id,
            col(Item.state).concat("") == ItemState.DONE,
            ~col(Item.dropped),
        ]
        whose: Any = literal_column("0") * Item.sweep_id
        if share is not None:
            # Written out, since PostgreSQL does not take bound values for the same in GROUP BY.
            whose = literal_column(f'(item."index" + {parent.offset:d}) / {share:d}')
            done.append(
                col(Item.index).between(
                    span.start * share - parent.offset, span.stop * share - parent.offset - 1
                )
            )
        query = select(whose, func.count(), func.sum(Item.done_by)).where(*done).group_by(whose)
        for index, count, jobs in session.exec(query):
            marks[index] += f"{parent.sweep.id}:{count}:{jobs or 0} "
    return {index: marks[0 if share is None else index] for index in span}


def shares(parents: Sequence[Parent], share: int | None, index: int) -> Iterator[tuple[Parent, range]]:
    """The parent items that belong to one item of the child."""
    for parent in parents:
        first = 0 if share is None else index * share - parent.offset
        last = parent.total if share is None else first + share
        if span := range(max(0, first), min(parent.total, last)):
            yield parent, span
