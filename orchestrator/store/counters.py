"""Counts and rows that are gathered during a transaction, and written in bulk with its commit."""

import json
from bisect import bisect_left
from collections import defaultdict
from typing import Any

from sqlmodel import Session, SQLModel

from orchestrator.core.lifecycle.states import ItemState
from orchestrator.store.bulk import upsert
from orchestrator.store.tables import Counter, ItemCount

_JOB_SECONDS = (1, 10, 30, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 24 * 3600, 72 * 3600)
BUCKETS: dict[str, tuple[float, ...]] = {
    "htco_wait_seconds": _JOB_SECONDS,
    "htco_run_seconds": _JOB_SECONDS,
    "htco_task_seconds": (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60),
}


def count(session: Session, name: str, sweep: str = "", amount: float = 1, **labels: str) -> None:
    _pending(session, "counters")[name, sweep, tuple(labels.items())] += amount


def observe(session: Session, name: str, value: float, sweep: str = "", **labels: str) -> None:
    """Add to a histogram: to `NAME_sum`, and only to the one `NAME_bucket` that the value falls in."""
    bounds = [*map(str, BUCKETS[name]), "+Inf"]
    count(session, f"{name}_bucket", sweep, 1, le=bounds[bisect_left(BUCKETS[name], value)], **labels)
    count(session, f"{name}_sum", sweep, value, **labels)


def count_items(session: Session, sweep_id: int, state: ItemState, amount: int) -> None:
    _pending(session, "items")[sweep_id, state] += amount


def append(session: Session, table: type[SQLModel], **values: Any) -> None:
    session.info.setdefault("rows", defaultdict(list))[table].append(values)


def flush(session: Session) -> None:
    for table, rows in session.info.pop("rows", {}).items():
        session.connection().execute(table.__table__.insert(), rows)
    amounts: dict[Any, float] = defaultdict(int)
    for (name, sweep, labels), amount in session.info.pop("counters", {}).items():
        amounts[name, sweep, json.dumps(dict(labels), sort_keys=True)] += amount
    _add(session, Counter, ("name", "sweep", "labels", "value"), amounts)
    _add(session, ItemCount, ("sweep_id", "state", "count"), session.info.pop("items", {}))


def _pending(session: Session, kind: str) -> dict[Any, float]:
    pending: dict[Any, float] = session.info.setdefault(kind, defaultdict(int))
    return pending


def _add(session: Session, table: Any, columns: tuple[str, ...], amounts: dict[Any, float]) -> None:
    rows = [dict(zip(columns, (*key, amount), strict=True)) for key, amount in amounts.items() if amount]
    upsert(session, table, rows, add=columns[-1:])
