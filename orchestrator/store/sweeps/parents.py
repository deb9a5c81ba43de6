"""A sweep's parents and children."""

from collections.abc import Sequence

from sqlalchemy import Text, cast
from sqlmodel import Session, col, select

from orchestrator.core.sweeps import naming, parents
from orchestrator.core.sweeps.parents import Parent, Stage
from orchestrator.errors import InputError
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Sweep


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


def pipeline(session: Session, sweep: Sweep) -> list[Sweep]:
    """Return all that the sweep comes after, itself, and all that come after it, each behind its parents."""
    later = select(Sweep).where(col(Sweep.id).in_(downstream_ids(session, sweep)), sweeps.VISIBLE)
    ends = [sweep, *(one for one in session.exec(later.order_by(col(Sweep.id))) if not one.replaced_at)]
    return list({stage.id: stage for end in ends for stage in upstream(session, end)}.values())
