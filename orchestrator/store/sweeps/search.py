"""Filter and page a sweep's items, in reads so short that no poll has to wait for one."""

import json
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Text, and_, cast, func, or_
from sqlmodel import col, select

from orchestrator import views
from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.selection import Condition
from orchestrator.store.database import Store
from orchestrator.store.status import queries
from orchestrator.store.tables import Item, Sweep

PAGE_ITEMS = 50
_WINDOW_ITEMS = 100_000
_CANDIDATES = 300


@dataclass(frozen=True, kw_only=True)
class Filter:
    state: ItemState | None = None
    cause: Cause | None = None
    text: str = ""  # tests as for --where; else part of the parameters or the reason

    def conditions(self) -> list[ColumnElement[bool]]:
        """Those of the tests only narrow the search, since parsing every row would take ten times as long."""
        # The casts hide the indexes on state and cause. Those are in another order, so that
        # every window would cost as much as the whole sweep.
        chosen = ((Item.state, self.state), (Item.cause, self.cause))
        where = [cast(col(column), Text) == str(value) for column, value in chosen if value]
        if tests := Condition.all_in(self.text):
            row = func.replace(cast(col(Item.row), Text), ".", "")
            return [*where, *(row.contains(test.telltale) for test in tests if test.telltale)]
        return [*where, _mentions(self.text)] if self.text else where


@dataclass(frozen=True, kw_only=True)
class Found:
    items: list[views.Item]
    searched: range  # the indexes of which `items` holds every match
    gave_up: bool  # for time, with the page not full


def find(
    store: Store,
    sweep: Sweep,
    wanted: Filter,
    among: range,
    *,
    backwards: bool = False,
    seconds: float = 0.5,
    narrow: Callable[[dict[int, Row]], Iterable[int]] = list,
) -> Found:
    """The first page of matches among these indexes, or the last. `narrow` is a further test, outside SQL."""
    deadline = time.monotonic() + seconds
    tests = Condition.all_in(wanted.text)
    indexes = list[int]()
    left = among
    order = col(Item.index).desc() if backwards else col(Item.index).asc()
    query = select(Item.index, col(Item.row)).where(Item.sweep_id == sweep.id, *wanted.conditions())
    while left and len(indexes) <= PAGE_ITEMS:
        if left is not among and time.monotonic() > deadline:
            break
        window = left[-_WINDOW_ITEMS:] if backwards else left[:_WINDOW_ITEMS]
        with store.read() as session:
            within = query.where(col(Item.index).between(window[0], window[-1]))
            rows = dict(session.exec(within.order_by(order).limit(_CANDIDATES)).all())
        if len(rows) == _CANDIDATES:
            window = range(min(rows), window.stop) if backwards else range(window.start, max(rows) + 1)
        left = left[: -len(window)] if backwards else left[len(window) :]
        indexes += narrow(
            {index: row for index, row in rows.items() if all(test.holds(row.params) for test in tests)}
        )
    shown = sorted(indexes[:PAGE_ITEMS])
    if is_full := len(indexes) > PAGE_ITEMS:
        searched = range(shown[0], among.stop) if backwards else range(among.start, shown[-1] + 1)
    elif left:
        searched = range(left.stop, among.stop) if backwards else range(among.start, left.start)
    else:
        searched = among
    with store.read() as session:
        page = select(Item).where(Item.sweep_id == sweep.id, col(Item.index).in_(shown))
        items = queries.with_attempts(session, sweep, session.exec(page.order_by(col(Item.index))).all())
    return Found(items=items, searched=searched, gave_up=bool(left) and not is_full)


def _mentions(text: str) -> ColumnElement[bool]:
    """The stored JSON is searched as text first, since parsing every row would take ten times as long."""
    row = cast(col(Item.row), Text)
    params = col(Item.row)["params"].as_string()
    in_reason = col(Item.reason).icontains(text, autoescape=True)
    part = json.dumps(text)[1:-1]
    return or_(and_(row.contains(part, autoescape=True), params.contains(part, autoescape=True)), in_reason)
