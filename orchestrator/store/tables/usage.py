"""The tables of what jobs use."""

from sqlalchemy import Index
from sqlmodel import Field, SQLModel
from typing_extensions import TypedDict  # pydantic refuses the one in typing before Python 3.12

from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.core.usage.samples import Source
from orchestrator.store.tables.columns import BIG, SERIAL, by_value, partial, typed


class Latest(TypedDict):
    """A running job's newest figures. A dict, since a scrape parses thousands without validating them."""

    source: Source
    sampled_at: float
    trusted_until: float  # after that the source has gone silent, and the verdict no longer holds
    figures: dict[str, float]


class UsageInbox(SQLModel, table=True):
    """What a poll has seen and `record_usage` has not: a sample, or the unread text of a note."""

    __tablename__ = "usage_inbox"

    id: int = Field(default=None, primary_key=True, sa_type=SERIAL)
    job: int = Field(foreign_key="job.id", sa_type=BIG)
    received_at: float
    sample: str | None = None
    note: str | None = None


class JobUsage(SQLModel, table=True):
    """A job's current or last run."""

    __tablename__ = "usage"
    __table_args__ = (partial("usage_unsettled", "job", where="run IS NOT NULL"),)

    job: int = Field(primary_key=True, foreign_key="job.id", sa_type=SERIAL)
    verdict: Verdict = Field(sa_type=by_value(Verdict))
    summary: str | None = None  # packed, once the job is settled
    current: Latest | None = Field(default=None, sa_type=typed(Latest))  # for scrapes, until it is settled
    run: str | None = None  # a RunUsage as JSON, until it is settled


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
    stamped_sweep: str | None = None
    user: str
    updated_at: float
    cpu_seconds: float = 0
    requested_cpu_seconds: float = 0
    memory_bytes: float = 0
    requested_memory_bytes: float = 0
    # These are the run times of the latest successes.
    run_seconds: list[float] = Field(default_factory=list, sa_type=typed(list[float]))
    usual_seconds: float | None = None  # their median
