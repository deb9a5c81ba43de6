"""Filter and page a sweep's items, in reads so short that no poll has to wait for one."""

import json
import time
from dataclasses import dataclass

from sqlalchemy import ColumnElement, Text, and_, cast, func, or_
from sqlmodel import col, select

from orchestrator import views
from orchestrator.core.states import Cause, ItemState
from orchestrator.store import queries
from orchestrator.store.database import Store
from orchestrator.store.tables import Item, Sweep

PAGE_ITEMS = 50
_WINDOW_ITEMS = 100_000


@dataclass(frozen=True, kw_only=True)
class Filter:
    state: ItemState | None = None
    cause: Cause | None = None
    text: str = ""  # NAME=VALUE for a parameter's exact value; else part of the parameters or the reason

    def conditions(self) -> list[ColumnElement[bool]]:
        # The casts hide the indexes on state and cause. Those are in another order, so that
        # every window would cost as much as the whole sweep.
        chosen = ((Item.state, self.state), (Item.cause, self.cause))
        where = [cast(col(column), Text) == str(value) for column, value in chosen if value]
        return [*where, _mentions(self.text)] if self.text else where


@dataclass(frozen=True, kw_only=True)
class Found:
    items: list[views.Item]
    searched: range  # the indexes of which `items` holds every match
    gave_up: bool  # for time, with the page not full


def find(
    store: Store, sweep: Sweep, wanted: Filter, among: range, *, backwards: bool = False, seconds: float = 0.5
) -> Found:
    """The first page of matches among these indexes, or the last."""
    deadline = time.monotonic() + seconds
    indexes = list[int]()
    left = among
    order = col(Item.index).desc() if backwards else col(Item.index).asc()
    query = select(Item.index).where(Item.sweep_id == sweep.id, *wanted.conditions()).order_by(order)
    while left and len(indexes) <= PAGE_ITEMS:
        if left is not among and time.monotonic() > deadline:
            break
        window = left[-_WINDOW_ITEMS:] if backwards else left[:_WINDOW_ITEMS]
        left = left[:-_WINDOW_ITEMS] if backwards else left[_WINDOW_ITEMS:]
        with store.read() as session:
            within = query.where(col(Item.index).between(window[0], window[-1]))
            indexes += session.exec(within.limit(PAGE_ITEMS + 1 - len(indexes)))
    shown = sorted(indexes[:PAGE_ITEMS])
    if is_full := len(indexes) > PAGE_ITEMS:
        searched = range(shown[0], among.stop) if backwards else range(among.start, shown[-1] + 1)
    elif left:
        searched = range(left.stop, among.stop) if backwards else range(among.start, left.start)
    else:
        searched = among
    with store.read() as session:
        rows = select(Item).where(Item.sweep_id == sweep.id, col(Item.index).in_(shown))
        items = queries.with_attempts(session, sweep, session.exec(rows.order_by(col(Item.index))).all())
    return Found(items=items, searched=searched, gave_up=bool(left) and not is_full)


def _mentions(text: str) -> ColumnElement[bool]:
    """The stored JSON is searched as text first, since parsing every row would take ten times as long."""
    row = cast(col(Item.row), Text)
    params = col(Item.row)["params"].as_string()
    name, equals, value = text.partition("=")
    in_reason = col(Item.reason).icontains(text, autoescape=True)
    if equals:
        pair = json.dumps({name.strip(): value.strip()}, separators=(",", ":"))[1:-1]
        # LIKE ignores case in SQLite, and replace() does not.
        is_exact = func.replace(params, pair, "") != params
        return or_(and_(row.contains(pair, autoescape=True), is_exact), in_reason)
    part = json.dumps(text)[1:-1]
    return or_(and_(row.contains(part, autoescape=True), params.contains(part, autoescape=True)), in_reason)
