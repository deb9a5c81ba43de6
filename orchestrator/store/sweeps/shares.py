"""Which of its parents' items belong to each item of a sweep, and what follows from how those stand."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from sqlalchemy import ColumnElement, case, exists, func, literal_column, or_
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Demand, ItemState
from orchestrator.core.sweeps.parents import Parent, blocking_states, lacking_states, to_look_at
from orchestrator.core.sweeps.selection import as_ranges
from orchestrator.options import Options
from orchestrator.store import bulk, moves
from orchestrator.store.sweeps import items, parents, sweeps
from orchestrator.store.tables import Attempt, GroupMember, Item, Sweep

Share = list[tuple[Parent, Sequence[int]]]  # for each parent, the indexes of its items, which ascend


@dataclass(frozen=True)
class Shares:
    sweep_id: int
    options: Options
    parents: Sequence[Parent]

    @classmethod
    def of_sweep(
        cls, session: Session, sweep: Sweep, found: Iterable[Sweep | None] | None = None
    ) -> "Shares":
        """Once one parent is forgotten, the shares are not known, and the sweep counts as having none."""
        theirs = parents.linked(session, sweep) if found is None else list(found)
        counted = parents.with_counts(session, list(filter(None, theirs))) if all(theirs) else []
        return cls(sweep.id, sweep.options, counted)

    def of(self, session: Session, index: int) -> Share:
        found = [(parent, self._of_one(session, parent, index)) for parent in self.parents]
        return [(parent, indexes) for parent, indexes in found if indexes]

    def _of_one(self, session: Session, parent: Parent, index: int) -> Sequence[int]:
        if self.options.group_by:
            members = select(GroupMember.index).where(*self._members(parent), GroupMember.owner == index)
            return session.exec(members.order_by(col(GroupMember.index))).all()
        share = self.options.share
        return parent.indexes_for(range(index, index + 1), share) if share else range(parent.total)

    def owners(self, session: Session, parent: Parent, indexes: Sequence[int]) -> set[int]:
        """The sweep's items that have some of these items of a parent. The sweep must follow its parents."""
        if share := self.options.share:
            return {(index + parent.offset) // share for index in indexes}
        query = select(GroupMember.owner).where(*self._members(parent))
        among = (col(GroupMember.index).in_(some) for some in bulk.of(indexes))
        return {owner for where in among for owner in session.exec(query.where(where))}

    def _members(self, parent: Parent) -> tuple[Any, ...]:
        return GroupMember.sweep_id == self.sweep_id, GroupMember.place == self.parents.index(parent)

    def _has(self, parent: Parent, states: Sequence[ItemState]) -> ColumnElement[bool]:
        """Whether an item's share of this parent has an item in one of these states that is not dropped."""
        other = aliased(Item)
        fits = (
            col(other.sweep_id) == parent.id,
            col(other.demand) != Demand.DROPPED,
            # The concatenation hides the index by state, which would have all such items read for each share.
            col(other.state).concat("").in_(states),
        )
        if share := self.options.share:
            first = col(Item.index) * share - parent.offset
            return exists().where(*fits, col(other.index).between(first, first + share - 1))
        is_fit = exists().where(*fits, col(other.index) == GroupMember.index).correlate(GroupMember)
        members = select(GroupMember.index).where(
            *self._members(parent), GroupMember.owner == Item.index, is_fit
        )
        # A group's last item ends last, so a search from there stops at once.
        last = members.order_by(col(GroupMember.index).desc()).limit(1).correlate(Item)
        return last.scalar_subquery().is_not(None)

    def is_wanted(self) -> ColumnElement[bool]:
        """Whether an item has anything to work on. A merge goes on even if all of its share has failed."""
        lacking = lacking_states(allow_partial=self.options.allow_partial and bool(self.options.after_each))
        return or_(
            *(
                self._has(parent, [state for state in ItemState if state not in lacking])
                for parent in self.parents
            )
        )

    def releasable(self, session: Session, limit: int) -> Sequence[Item]:
        """The waiting items whose parent items are ready."""
        options = self.options
        blocking = blocking_states(allow_partial=options.allow_partial)
        if (behind := to_look_at(self.parents, blocking, has_shares=options.follows_parents)) is None:
            return []
        query = select(Item).where(items.pending(self.sweep_id, Demand.WAITING))
        query = query.where(*(~self._has(parent, blocking) for parent in behind))
        if options.after_each and behind and not sweeps.by_id(session, behind[0].id).options.skip_existing:
            # This spares a look at each of a million items whose parents have not had their turn yet.
            reached = session.exec(
                select(func.max(Attempt.index)).where(Attempt.sweep_id == behind[0].id)
            ).one()
            query = query.where(col(Item.rank) <= (-1 if reached is None else reached))
        return session.exec(query.order_by(col(Item.rank)).limit(limit)).all()

    def release(self, session: Session, basis_of: Mapping[int, str]) -> None:
        """`basis_of` maps the index of each item that may go to its basis."""
        by_basis = defaultdict(list)
        for index, basis in basis_of.items():
            by_basis[basis].append(index)
        for basis, indexes in by_basis.items():
            for among in items.among(indexes):
                moves.demands(session, self.sweep_id, Demand.READY, among, ~items.DROPPED, next_basis=basis)

    def bases(self, session: Session, indexes: Sequence[int]) -> dict[int, str]:
        """For each of these items, a text that changes when the results of its share do. They must ascend.

        Items that are still awaited count too. A result without a record is known by its job, and a manifest
        also has the parents' parameters.
        """
        if not (self.parents and indexes):
            return {}
        if not self.options.follows_parents:
            return dict.fromkeys(indexes, self._marks(session, range(1))[0])
        spans = [indexes] if isinstance(indexes, range) else as_ranges(indexes)
        found = ((span, self._marks(session, span)) for span in spans)
        return {index: marks[index] for span, marks in found for index in span}

    def _marks(self, session: Session, span: range) -> dict[int, str]:
        options = self.options
        made: Any = func.coalesce(Item.made, Item.done_by, 0)
        if not options.after_each:
            made += func.coalesce(Item.relabelled, 0)
        made = case((col(Item.state) == ItemState.DONE, made), else_=0)
        awaited = blocking_states(allow_partial=options.allow_partial)
        marks: dict[int, str] = defaultdict(str)
        for parent in self.parents:
            counted: list[Any] = [
                Item.sweep_id == parent.id,
                col(Item.state).concat("").in_([ItemState.DONE, *awaited]),
                ~items.DROPPED,
            ]
            whose: Any = literal_column("0") * Item.sweep_id
            if options.group_by:
                whose = col(GroupMember.owner)
                counted += (*self._members(parent), whose.between(span.start, span.stop - 1))
                # The sum keeps the database from starting at the parent's items, which may be a million.
                counted.append(col(Item.index) == col(GroupMember.index) + 0)
            elif options.share:
                # The numbers are written out, since PostgreSQL cannot match bound values in GROUP BY.
                whose = literal_column(f'(item."index" + {parent.offset:d}) / {options.share:d}')
                counted += items.among(parent.indexes_for(span, options.share))
            query = select(whose, func.count(), func.sum(made)).where(*counted).group_by(whose)
            for index, count, results in session.exec(query):
                marks[index] += f"{parent.id}:{count}:{results} "
        return marks
