"""Find and count a sweep's items."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from typing import Any

from sqlalchemy import ColumnElement, Text, and_, bindparam, cast, exists, func, or_, update
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle import item_state
from orchestrator.core.lifecycle.states import LIVE_ATTEMPT_STATES, Demand, ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.store import bulk, counters
from orchestrator.store.database import Store
from orchestrator.store.tables import Attempt, Item, ItemCount
from orchestrator.store.tables.sweeps import Sweep

OF_ATTEMPT = and_(col(Item.sweep_id) == Attempt.sweep_id, col(Item.index) == Attempt.index)

# This uses OR, since a statement with IN could not be run for many rows at once.
IS_LIVE = or_(*(col(Attempt.state) == state for state in LIVE_ATTEMPT_STATES))
DROPPED = col(Item.demand) == Demand.DROPPED
AT_ONCE = 50_000  # items that one transaction may move, since the poll waits for it
_PAGE = 20_000


def at(session: Session, sweep_id: int, index: int) -> Item:
    return session.get_one(Item, (sweep_id, index))


def among(indexes: Sequence[int], column: Any = None) -> Iterator[ColumnElement[bool]]:
    """Conditions that together choose these items, each short enough for one statement."""
    column = col(Item.index) if column is None else column
    if isinstance(indexes, range) and indexes.step == 1:
        return iter([column.between(indexes.start, indexes.stop - 1)])
    return map(column.in_, bulk.of(indexes))


def params_of(
    session: Session, sweep_id: int, indexes: Sequence[int]
) -> Iterator[tuple[int, dict[str, str]]]:
    """The indexes must ascend. This is several times as fast as loading the rows."""
    query = (
        select(Item.index, cast(Item.row, Text)).where(Item.sweep_id == sweep_id).order_by(col(Item.index))
    )
    for where in among(indexes):
        for index, text in session.connection().execute(query.where(where)).all():
            yield index, json.loads(text).get("params", {})


def by_index(session: Session, sweep_id: int, indexes: Iterable[int]) -> dict[int, Item]:
    query = select(Item).where(Item.sweep_id == sweep_id)
    return {item.index: item for some in among(sorted(indexes)) for item in session.exec(query.where(some))}


def counts(session: Session, sweep_id: int) -> dict[ItemState, int]:
    counters.flush(session)
    rows = session.exec(select(ItemCount.state, ItemCount.count).where(ItemCount.sweep_id == sweep_id))
    return dict.fromkeys(ItemState, 0) | {ItemState(state): count for state, count in rows}


def total(session: Session, sweep_id: int) -> int:
    return sum(counts(session, sweep_id).values())


def without_dropped(session: Session, sweep_id: int, counts: dict[ItemState, int]) -> dict[ItemState, int]:
    """Items that an update dropped before they were done count for no outcome."""
    if not counts[ItemState.CANCELLED]:
        return counts
    dropped = (Item.sweep_id == sweep_id, Item.state == ItemState.CANCELLED, DROPPED)
    count = session.exec(select(func.count()).select_from(Item).where(*dropped)).one()
    return counts | {ItemState.CANCELLED: counts[ItemState.CANCELLED] - count}


def dropped_indexes(session: Session, sweep_id: int) -> set[int]:
    return set(session.exec(select(Item.index).where(Item.sweep_id == sweep_id, DROPPED)))


def dropped(session: Session, sweep_id: int, counts: dict[ItemState, int]) -> dict[ItemState, int]:
    """Count the dropped items by state, without the zeros."""
    its = (
        Item.sweep_id == sweep_id,
        col(Item.state).in_([state for state in counts if counts[state]]),
        DROPPED,
    )
    rows = session.exec(select(Item.state, func.count()).where(*its).group_by(col(Item.state)))
    return {ItemState(state): count for state, count in rows}


def pending(sweep_id: int, demand: Demand) -> ColumnElement[bool]:
    return and_(
        col(Item.sweep_id) == sweep_id, col(Item.state) == ItemState.PENDING, col(Item.demand) == demand
    )


def ready(sweep_id: int, now: float) -> ColumnElement[bool]:
    return pending(sweep_id, Demand.READY) & or_(col(Item.not_before).is_(None), col(Item.not_before) <= now)


def count_ready(session: Session, sweep_id: int, now: float, most: int) -> int:
    some = select(Item.index).where(ready(sweep_id, now)).limit(most).subquery()
    return session.exec(select(func.count()).select_from(some)).one()


def next_ready(
    session: Session, sweep_id: int, now: float, limit: int, *, alone: bool | None = None
) -> Sequence[Item]:
    query = select(Item).where(ready(sweep_id, now)).order_by(col(Item.rank)).limit(limit)
    return session.exec(query if alone is None else query.where(col(Item.alone) == alone)).all()


def next_to_feed(session: Session, sweep_id: int, now: float, limit: int, oldest_job: int) -> Sequence[Item]:
    """An item's last job is the one with the highest id, so it can go only to a newer job."""
    has_had_one = exists().where(OF_ATTEMPT, col(Attempt.job) >= oldest_job)
    fit = (~col(Item.alone), col(Item.avoid).is_(None), ~has_had_one)
    return session.exec(
        select(Item).where(ready(sweep_id, now), *fit).order_by(col(Item.rank)).limit(limit)
    ).all()


def next_alone_flags(session: Session, sweep_id: int, now: float, limit: int) -> Sequence[bool]:
    return session.exec(
        select(Item.alone).where(ready(sweep_id, now)).order_by(col(Item.rank)).limit(limit)
    ).all()


def first_in(session: Session, sweep_id: int, state: ItemState, limit: int) -> Sequence[Item]:
    """The items come in the order in which they are submitted."""
    query = select(Item).where(Item.sweep_id == sweep_id, Item.state == state)
    return session.exec(query.order_by(col(Item.demand), col(Item.rank)).limit(limit)).all()


def any_can_go(session: Session, sweep_id: int) -> bool:
    return (
        session.exec(select(Item.index).where(pending(sweep_id, Demand.READY)).limit(1)).first() is not None
    )


def any_waits(session: Session, sweep_id: int) -> bool:
    """Whether an item waits for its parents."""
    waiting = select(Item.index).where(pending(sweep_id, Demand.WAITING))
    return session.exec(waiting.limit(1)).first() is not None


def rows(store: Store, sweep_id: int) -> Iterator[list[tuple[int, Row]]]:
    """Yield every item's row, in pages that each have a short transaction of their own."""
    for first in range(0, 2**31 - _PAGE, _PAGE):
        with store.read() as session:
            within = col(Item.index).between(first, first + _PAGE - 1)
            query = select(Item.index, col(Item.row)).where(Item.sweep_id == sweep_id, within)
            page = list(session.exec(query.order_by(col(Item.index))))
        if not page:
            return
        yield page


def first_rows(session: Session, sweep_id: int, count: int) -> Sequence[tuple[int, Row]]:
    first = (Item.sweep_id == sweep_id, Item.index < count, ~DROPPED)
    return session.exec(select(Item.index, col(Item.row)).where(*first).order_by(col(Item.index))).all()


def set_ranks(session: Session, sweep_id: int, ranks: dict[int, float]) -> None:
    one = (col(Item.sweep_id) == sweep_id, col(Item.index) == bindparam("number"))
    statement = update(Item).where(*one).values(rank=bindparam("place"))
    session.connection().execute(
        statement, [{"number": index, "place": rank} for index, rank in ranks.items()]
    )


def fresh_start(sweep: Sweep) -> dict[str, Any]:
    """The values of items that go back to `pending`."""
    demand = item_state.fresh_demand(has_parents=bool(sweep.parent_ids))
    return {"demand": demand, "spent": None, "not_before": None, "avoid": None}


def keep_out_of_bundles(session: Session, sweep_id: int, indexes: Iterable[int]) -> None:
    for index in indexes:
        at(session, sweep_id, index).alone = True


def of_jobs(session: Session, jobs: Iterable[int]) -> dict[int, list[Item]]:
    """Return the items that each job is running, in the order in which it runs them."""
    found: dict[int, list[Item]] = defaultdict(list)
    for some in bulk.of(list(jobs)):
        rows = session.exec(
            select(Attempt.job, Item).join(Item, OF_ATTEMPT).where(col(Attempt.job).in_(some), IS_LIVE)
        )
        for job, item in rows:
            found[job].append(item)
    for items in found.values():
        items.sort(key=lambda item: (item.rank, item.index))
    return found


def of_first_jobs(session: Session, jobs: Sequence[int], enough: int) -> list[list[Item]]:
    """Return the items of each job in turn, stopping at the job that makes them `enough`."""
    sizes: dict[int, int] = {}
    for some in bulk.of(jobs):
        counted = (
            select(Attempt.job, func.count())
            .where(col(Attempt.job).in_(some), IS_LIVE)
            .group_by(col(Attempt.job))
        )
        sizes |= dict(session.exec(counted).all())
    before = accumulate((sizes.get(job, 0) for job in jobs), initial=0)
    first = [job for job, count in zip(jobs, before, strict=False) if count < enough]
    found = of_jobs(session, first)
    return [found[job] for job in first]
