"""The tables of what jobs use."""

from typing import Any

from sqlalchemy import JSON, Index
from sqlmodel import Field, SQLModel

from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.store.columns import BIG, SERIAL, by_value, partial

NULLABLE_JSON: Any = JSON(none_as_null=True)


class UsageInbox(SQLModel, table=True):
    """What a poll has seen and `record_usage` has not: a sample, or the unread text of a note."""

    __tablename__ = "usage_inbox"

    id: int = Field(default=None, primary_key=True, sa_type=SERIAL)
    job: int = Field(foreign_key="job.id", sa_type=BIG)
    received_at: float
    sample: str | None = None
    note: str | None = None


class Usage(SQLModel, table=True):
    """A job's current or last run."""

    __table_args__ = (partial("usage_unsettled", "job", where="run IS NOT NULL"),)

    job: int = Field(primary_key=True, foreign_key="job.id", sa_type=SERIAL)
    verdict: Verdict = Field(sa_type=by_value(Verdict))
    summary: str | None = None  # packed, once the job is settled
    current: dict[str, Any] | None = Field(default=None, sa_type=NULLABLE_JSON)  # for scrapes, until then
    run: str | None = None  # the fold's memory, until then


class UsagePeriod(SQLModel, table=True):
    """A closed period. A run of only one has none, since its summary says the same."""

    __tablename__ = "usage_period"
    __table_args__ = (Index("usage_period_by_age", "ended_at"), {"sqlite_with_rowid": False})

    job: int = Field(primary_key=True, foreign_key="job.id", sa_type=BIG)
    ended_at: float = Field(primary_key=True)
    span: str  # packed


class UsageGroup(SQLModel, table=True):
    """Running totals over finished siblings: a sweep's jobs, or watched jobs of one owner and batch."""

    __tablename__ = "usage_group"

    key: str = Field(primary_key=True)
    sweep_id: int | None = None
    user: str
    updated_at: float
    cpu_seconds: float = 0
    requested_cpu_seconds: float = 0
    memory_bytes: float = 0
    requested_memory_bytes: float = 0
    run_seconds: list[float] = Field(default_factory=list, sa_type=JSON)  # of the latest successes
    usual_seconds: float | None = None  # their median
