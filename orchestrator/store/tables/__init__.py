"""The tables. Times are seconds since the epoch."""

from orchestrator.store.tables.group import (
    Feed,
    HandBatch,
    HistoryState,
    LedgerLine,
    MemberSweep,
    Meter,
    Review,
)
from orchestrator.store.tables.jobs import IS_OPEN, IS_RECALLED, Attempt, Job, KeptJob, Transition
from orchestrator.store.tables.records import Record, WrittenFiles
from orchestrator.store.tables.schedds import Counter, EventLog, Schedd
from orchestrator.store.tables.sweeps import (
    AvoidedHost,
    GroupMember,
    Item,
    ItemChange,
    ItemCount,
    Notice,
    Revision,
    Sweep,
    TrendPoint,
    Update,
)
from orchestrator.store.tables.usage import JobUsage, Latest, UsageGroup, UsageInbox, UsagePeriod

__all__ = [
    "IS_OPEN",
    "IS_RECALLED",
    "Attempt",
    "AvoidedHost",
    "Counter",
    "EventLog",
    "Feed",
    "GroupMember",
    "HandBatch",
    "HistoryState",
    "Item",
    "ItemChange",
    "ItemCount",
    "Job",
    "JobUsage",
    "KeptJob",
    "Latest",
    "LedgerLine",
    "MemberSweep",
    "Meter",
    "Notice",
    "Record",
    "Review",
    "Revision",
    "Schedd",
    "Sweep",
    "Transition",
    "TrendPoint",
    "Update",
    "UsageGroup",
    "UsageInbox",
    "UsagePeriod",
    "WrittenFiles",
]
