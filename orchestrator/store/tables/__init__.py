"""The tables. Times are seconds since the epoch."""

from orchestrator.store.tables.group import Feed, HistoryState, LedgerLine, MemberSweep, Meter, Review
from orchestrator.store.tables.jobs import IS_OPEN, Attempt, Job, Transition
from orchestrator.store.tables.schedds import Counter, EventLog, Schedd
from orchestrator.store.tables.sweeps import (
    AvoidedHost,
    Item,
    ItemCount,
    Notice,
    Revision,
    Sweep,
    SweepMove,
    TrendPoint,
)
from orchestrator.store.tables.usage import JobUsage, Latest, UsageGroup, UsageInbox, UsagePeriod

__all__ = [
    "IS_OPEN",
    "Attempt",
    "AvoidedHost",
    "Counter",
    "EventLog",
    "Feed",
    "HistoryState",
    "Item",
    "ItemCount",
    "Job",
    "JobUsage",
    "Latest",
    "LedgerLine",
    "MemberSweep",
    "Meter",
    "Notice",
    "Review",
    "Revision",
    "Schedd",
    "Sweep",
    "SweepMove",
    "Transition",
    "TrendPoint",
    "UsageGroup",
    "UsageInbox",
    "UsagePeriod",
]
