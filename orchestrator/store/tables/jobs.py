"""The tables of jobs, their attempts and their story."""

from sqlalchemy import Index, false
from sqlmodel import Field, SQLModel

from orchestrator.core.lifecycle.states import AttemptState, Cause, JobState, NextStep, PlanState
from orchestrator.core.polling.diff import Trace
from orchestrator.core.polling.evidence import Role
from orchestrator.core.records.record import Dependencies
from orchestrator.core.recovery.fallbacks import Launch
from orchestrator.core.recovery.orders import Order
from orchestrator.core.recovery.repairs import Repair
from orchestrator.core.recovery.results import Results
from orchestrator.core.sweeps.description import Row
from orchestrator.store.tables.columns import BIG, SERIAL, TEXTS, by_value, partial, typed

IS_OPEN = "next_step != 'closed'"
IS_RECALLED = "state IN ('outdated', 'cancelling')"
_IS_LIVE = "state IN ('live', 'outdated', 'cancelling')"


class Job(SQLModel, table=True):
    """One of our jobs, or, without a sweep, a watched one."""

    __table_args__ = (
        Index("job_by_id", "cluster", "proc"),
        Index("job_by_sweep", "sweep_id", "ended_at"),
        partial("job_open", "schedd", "sweep_id", where=IS_OPEN),
        partial("job_by_token", "token", where=IS_OPEN, unique=True),
        {"sqlite_autoincrement": True},
    )

    id: int = Field(default=None, primary_key=True, sa_type=SERIAL)
    schedd: str = Field(foreign_key="schedd.name")
    sweep_id: int | None = Field(default=None, foreign_key="sweep.id")
    token: str | None = None
    event_log_id: int | None = None
    cluster: int | None = None
    proc: int | None = None
    bundled: bool = False  # it runs several items
    parallel: int = Field(default=1, sa_column_kwargs={"server_default": "1"})  # this many of them at once
    plan: PlanState = Field(
        default=PlanState.UNHEARD, sa_type=by_value(PlanState), sa_column_kwargs={"server_default": "unheard"}
    )
    spooled: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    reruns: bool = Field(
        default=False, sa_column_kwargs={"server_default": false()}
    )  # results were set aside
    launch: Launch | None = Field(default=None, sa_type=by_value(Launch))  # None if that is not known
    revision: int | None = None  # None if it is watched
    next_step: NextStep = Field(default=NextStep.FOLLOWED, sa_type=by_value(NextStep))
    state: JobState = Field(sa_type=by_value(JobState))
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    reason: str | None = None  # HTCondor's words for the hold or the removal
    exit_code: int | None = None
    exit_signal: int | None = None
    host: str | None = None
    starts: int = 0
    evictions: int = 0
    evicted_seconds: float = 0  # run time that evictions cut short
    submitted_at: float
    started_at: float | None = None  # of its current or last run
    changed_at: float  # when it entered its state
    ended_at: float | None = None
    request_cpus: int | None = Field(default=None, sa_type=BIG)
    request_gpus: int | None = Field(default=None, sa_type=BIG)
    request_memory_mib: int | None = Field(default=None, sa_type=BIG)
    request_disk_kib: int | None = Field(default=None, sa_type=BIG)
    user: str
    batch_name: str | None = None  # only a watched job has this and `command`
    command: str | None = None
    role: Role | None = Field(default=None, sa_type=by_value(Role))
    is_suspended: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    repair: Repair | None = Field(default=None, sa_type=typed(Repair, lean=True))  # see `repair_my_jobs`
    # This and `stamped_item` are set for a watched job that another htco submitted.
    stamped_sweep: str | None = None
    stamped_item: int | None = Field(default=None, sa_type=BIG)
    # The diff keeps its memory here while the job is open.
    trace: Trace | None = Field(default=None, sa_type=typed(Trace, lean=True))
    mark: str | None = None  # of the last ad that the diff saw
    # This is the sweep's `ad_edition` that the job's ad has, or None if the job's own hosts have changed.
    ad_edition: int | None = None
    order: Order | None = Field(default=None, sa_type=typed(Order))  # what `recover` is doing about it
    results: Results | None = Field(default=None, sa_type=typed(Results))  # once its files were read

    @property
    def open(self) -> bool:
        return self.next_step is not NextStep.CLOSED

    @property
    def job_id(self) -> str | None:
        return None if self.cluster is None else f"{self.cluster}.{self.proc}"


class Attempt(SQLModel, table=True):
    __table_args__ = (
        # The last line of defence for "at most one live job per item".
        partial("one_live_attempt", "sweep_id", "index", where=_IS_LIVE, unique=True),
        partial("attempt_recalled", "job", "state", where=IS_RECALLED),
        Index("attempt_by_job", "job", "state"),
        {"sqlite_with_rowid": False},
    )

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    index: int = Field(primary_key=True)
    job: int = Field(primary_key=True, foreign_key="job.id", sa_type=BIG)
    state: AttemptState = Field(default=AttemptState.LIVE, sa_type=by_value(AttemptState))
    # The row that it ran with is kept here if the item's has changed since.
    row: Row | None = Field(default=None, sa_type=typed(Row, lean=True))
    # These expected files were there before the submit, each with its signature.
    leftovers: dict[str, str] | None = Field(default=None, sa_type=TEXTS)
    # These are the dependencies before its submit. A success hands them on to the item, as they prove to be.
    record: int | None = None
    own: Dependencies | None = Field(default=None, sa_type=typed(Dependencies, lean=True))
    # How the item itself ended, which its job does not tell if it ran others or left a file missing.
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    exit_code: int | None = None
    exit_signal: int | None = None
    started_at: float | None = None
    ended_at: float | None = None


class KeptJob(SQLModel, table=True):
    """A job that was given up, and that stays in the queue with its item's checkpoint. It cannot start."""

    __tablename__ = "kept_job"

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id", ondelete="CASCADE")
    index: int = Field(primary_key=True)
    job: int = Field(foreign_key="job.id", ondelete="CASCADE", sa_type=BIG)


class Transition(SQLModel, table=True):
    """A line of a job's story: an observed change of state or, with an action, our decision."""

    __table_args__ = (Index("transition_by_job", "job"), {"sqlite_autoincrement": True})

    id: int = Field(default=None, primary_key=True, sa_type=SERIAL)
    time: float
    job: int = Field(foreign_key="job.id", sa_type=BIG)
    old: JobState = Field(sa_type=by_value(JobState))
    new: JobState = Field(sa_type=by_value(JobState))
    action: str | None = None
    item: int | None = None  # the index, if the decision is about one item of a bundle
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    reason: str | None = None
    host: str | None = None
