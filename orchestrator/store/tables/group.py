"""The tables of a service that watches a group: feeds, the ledger, and how far history has been read."""

from sqlmodel import Field, SQLModel

from orchestrator.core.group import feed, ledger
from orchestrator.core.group.batches import BatchTally
from orchestrator.core.group.history import MOST_RECORDS, HistoryCursor
from orchestrator.core.group.quotas import Accounting
from orchestrator.core.group.review import Findings, JobLook
from orchestrator.store.tables.columns import BIG, typed


class Feed(SQLModel, table=True):
    """The last feed that was read from one state folder of a member."""

    user: str = Field(primary_key=True)
    service: str = Field(primary_key=True)
    version: str  # of its file; empty once that is gone or refused
    modified_at: float  # by the file system's clock
    heard_at: float  # by this service's clock
    is_silent: bool = False
    # The baseline outlives the file, since counters would otherwise jump.
    counted: feed.Baseline = Field(sa_type=typed(feed.Baseline))
    head: feed.Head | None = Field(default=None, sa_type=typed(feed.Head))
    jobs: str | None = None  # validated JSON. It is large, so it comes last and is read only on demand


class MemberSweep(SQLModel, table=True):
    """A sweep of another service, known from a feed or from its jobs' stamp."""

    __tablename__ = "member_sweep"

    user: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    seen_at: float


class HandBatch(SQLModel, table=True):
    """A DAG, a factory, or jobs with one batch name. Its queued jobs are counted from their own rows."""

    __tablename__ = "hand_batch"

    user: str = Field(primary_key=True)
    name: str = Field(primary_key=True)
    schedd: str
    moved_at: float  # when one of its jobs was last submitted, or ended
    is_managed: bool = False  # by DAGMan or a factory
    tally: BatchTally = Field(sa_type=typed(BatchTally))


class HistoryState(SQLModel, table=True):
    __tablename__ = "history_state"

    schedd: str = Field(primary_key=True, foreign_key="schedd.name")
    cursor: HistoryCursor | None = Field(default=None, sa_type=typed(HistoryCursor))
    started_at: float
    read_at: float | None = None  # None until the backfill is done
    complete_since: float = 0  # jobs that ended before then may be missing
    is_disabled: bool = False
    error: str | None = None
    not_before: float = 0
    most_records: int = MOST_RECORDS  # fewer while a schedd cannot send so many in time
    accrued_at: float = 0


class Meter(SQLModel, table=True):
    """What a job has been charged. It outlives the job's row, which `forget` and a narrower choice erase."""

    schedd: str = Field(primary_key=True)
    cluster: int = Field(primary_key=True)
    proc: int = Field(primary_key=True)
    submitted_at: int = Field(primary_key=True, sa_type=BIG)
    updated_at: float
    meter: ledger.Meter = Field(sa_type=typed(ledger.Meter))


class LedgerLine(SQLModel, table=True):
    """A `ledger.LineKey` with its `ledger.Amounts`. It is kept for good."""

    __tablename__ = "ledger_line"

    start: int = Field(primary_key=True, sa_type=BIG)
    user: str = Field(primary_key=True)
    group: str = Field(primary_key=True)
    sweep: str = Field(primary_key=True)
    batch: str = Field(primary_key=True)
    host: str = Field(primary_key=True)
    jobs: float
    failed: float
    evictions: float
    seconds: float
    core_seconds: float
    used_core_seconds: float
    gpu_seconds: float
    used_gpu_seconds: float
    measured_gpu_seconds: float
    gb_seconds: float
    used_gb_seconds: float


class Review(SQLModel, table=True):
    """One row, with what would cost a scrape too much to find out."""

    id: int = Field(default=1, primary_key=True)
    findings: Findings = Field(default=Findings(), sa_type=typed(Findings))
    accounting: Accounting = Field(default=Accounting(), sa_type=typed(Accounting))
    # What the pool has shown of watched jobs that wait, by schedd.
    looks: dict[str, list[JobLook]] = Field(
        default_factory=dict,
        sa_type=typed(dict[str, list[JobLook]]),
        sa_column_kwargs={"server_default": "{}"},
    )
    folder_error: str | None = None
    # Each refused feed's owner, and a sentence about it.
    refusals: list[tuple[str, str]] = Field(default_factory=list, sa_type=typed(list[tuple[str, str]]))
