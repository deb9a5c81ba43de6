"""A sweep's parents and children, and which of its items they let go."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import Text, case, cast, func, literal_column
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Demand, ItemState
from orchestrator.core.sweeps import naming, parents
from orchestrator.core.sweeps.parents import Parent, Stage
from orchestrator.errors import InputError
from orchestrator.options import Options
from orchestrator.store import moves
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Attempt, Item, Sweep


def linked(session: Session, child: Sweep) -> list[Sweep | None]:
    """Return the parents in the order of the child's options, with None for one that was forgotten."""
    found = (select(Sweep).where(Sweep.id == key, sweeps.VISIBLE) for key in child.parent_ids)
    return [session.exec(query).first() for query in found]


def linked_or_remade(session: Session, child: Sweep) -> list[Sweep | None]:
    """A forgotten parent is replaced by the sweep that now goes by its name in its folder."""
    found = linked(session, child)
    for at, name in enumerate(child.options.parents):
        if found[at] is None and (
            own := naming.own_name(name, child.parent_folders[at], sweeps.names(session))
        ):
            found[at] = sweeps.get(session, own)
    return found


def all_of(child: Sweep, found: Sequence[Sweep | None]) -> list[Sweep]:
    for name, folder, parent in zip(child.options.parents, child.parent_folders, found, strict=True):
        if parent is None:
            raise InputError(
                f"{child.name} comes after {name}, which was forgotten. Run {name} again in "
                f"{folder} and then the command of {child.name}, "
                "or start afresh with --again."
            )
    return list(filter(None, found))


def with_counts(session: Session, found: Sequence[Sweep]) -> list[Parent]:
    counted: list[Parent] = []
    for sweep in found:
        counts = items.counts(session, sweep.id)
        parent = Parent(
            id=sweep.id,
            name=sweep.name,
            has_ended=sweep.state.is_final,
            is_changing=sweep.update_id is not None or sweep.refresh_asked_at is not None,
            total=sum(counts.values()),
            counts=items.without_dropped(session, sweep.id, counts),
            offset=sum(earlier.total for earlier in counted),
        )
        counted.append(parent)
    return counted


def children(session: Session, parent: Sweep) -> list[Sweep]:
    """A record that `--again` has kept is nobody's child any more."""
    others = sweeps.all_visible(session)
    return [sweep for sweep in others if parent.id in sweep.parent_ids and not sweep.replaced_at]


def upstream(session: Session, last: Sweep) -> list[Sweep]:
    """Return the sweep and all that it comes after, each behind its own parents."""
    found: dict[int, Sweep] = {}
    seen = set()

    def add(sweep: Sweep) -> None:
        if sweep.id not in seen:
            seen.add(sweep.id)
            for parent in filter(None, linked_or_remade(session, sweep)):
                add(parent)
            found[sweep.id] = sweep

    add(last)
    return list(found.values())


def may_refresh(session: Session, sweep: Sweep) -> bool | None:
    found = upstream(session, sweep)
    strict = {key for child in found if not child.options.allow_partial for key in child.parent_ids}
    *earlier, own = (
        Stage(one.state, one.cause, one.refresh_asked_at is not None, one.id not in strict) for one in found
    )
    return parents.may_refresh(own, earlier)


def downstream_ids(session: Session, first: Sweep) -> set[int]:
    query = select(Sweep.id, col(Sweep.parent_ids)).where(cast(Sweep.parent_ids, Text) != "[]")
    others = session.exec(query).all()
    found = {first.id}
    while further := {key for key, its in others if found & set(its)} - found:
        found |= further
    return found - {first.id}


def hand_over(session: Session, old: Sweep, new: Sweep) -> None:
    for child in children(session, old):
        child.parent_ids = [new.id if key == old.id else key for key in child.parent_ids]


def releasable(session: Session, child: Sweep, found: Sequence[Parent], limit: int) -> Sequence[Item]:
    """The child's waiting items whose parent items are ready."""
    options = child.options
    blocking = parents.blocking_states(allow_partial=options.allow_partial)
    if (behind := parents.to_look_at(found, options.share, blocking)) is None:
        return []
    query = select(Item).where(items.pending(child.id, Demand.WAITING)).order_by(col(Item.rank)).limit(limit)
    share = options.share or 1
    for parent in behind:
        other = aliased(Item)
        first = col(Item.index) * share - parent.offset
        in_its_share = (
            col(other.sweep_id) == parent.id,
            col(other.index).between(first, first + share - 1),
            col(other.demand) != Demand.DROPPED,
        )
        # The concatenation hides the index by state, which would have every unready item read for each share.
        query = query.where(
            ~select(other.index).where(*in_its_share, col(other.state).concat("").in_(blocking)).exists()
        )
    if options.after_each and behind and not sweeps.by_id(session, behind[0].id).options.skip_existing:
        # This spares a look at each of a million items whose parents have not had their turn yet.
        reached = session.exec(select(func.max(Attempt.index)).where(Attempt.sweep_id == behind[0].id)).one()
        query = query.where(col(Item.rank) <= (-1 if reached is None else reached))
    return session.exec(query).all()


def release(session: Session, child: Sweep, basis_of: Mapping[int, str]) -> None:
    """`basis_of` maps the index of each item that may go to its basis."""
    by_basis = defaultdict(list)
    for index, basis in basis_of.items():
        by_basis[basis].append(index)
    for basis, indexes in by_basis.items():
        for among in items.among(indexes):
            moves.demands(session, child.id, Demand.READY, among, ~items.DROPPED, next_basis=basis)


def bases(session: Session, found: Sequence[Parent], options: Options, span: range) -> dict[int, str]:
    """For each of the child's items, a text that changes when the results of its share of the parents do.

    Items that are still awaited count too. A result without a record is known by its job, and a manifest also
    has the parents' parameters.
    """
    share = options.share
    made: Any = func.coalesce(Item.made, Item.done_by, 0)
    if not options.after_each:
        made += func.coalesce(Item.relabelled, 0)
    made = case((col(Item.state) == ItemState.DONE, made), else_=0)
    awaited = parents.blocking_states(allow_partial=options.allow_partial)
    marks: dict[int, str] = defaultdict(str)
    for parent in found:
        counted: list[Any] = [
            Item.sweep_id == parent.id,
            col(Item.state).concat("").in_([ItemState.DONE, *awaited]),
            ~items.DROPPED,
        ]
        whose: Any = literal_column("0") * Item.sweep_id
        if share is not None:
            # The numbers are written out, since PostgreSQL cannot match bound values in GROUP BY.
            whose = literal_column(f'(item."index" + {parent.offset:d}) / {share:d}')
            counted += items.among(parent.indexes_for(span, share))
        query = select(whose, func.count(), func.sum(made)).where(*counted).group_by(whose)
        for index, count, results in session.exec(query):
            marks[index] += f"{parent.id}:{count}:{results} "
    return {index: marks[0 if share is None else index] for index in span}
