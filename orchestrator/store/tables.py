"""The tables of sweeps, items, jobs and their story. Times are seconds since the epoch."""

from sqlalchemy import Index, false
from sqlmodel import Field, SQLModel

from orchestrator.core.bundles import Results
from orchestrator.core.course import Course, CredentialFault
from orchestrator.core.description import Description, Row
from orchestrator.core.diff import Trace
from orchestrator.core.notices import Message
from orchestrator.core.omissions import Launch
from orchestrator.core.orders import Guard, Order
from orchestrator.core.standstill import Look
from orchestrator.core.states import Care, Cause, ItemState, JobState, SweepState
from orchestrator.options import Options
from orchestrator.store.columns import BIG, SERIAL, by_value, partial, typed

IS_OPEN = "care != 'closed'"

_FALSE = {"server_default": false()}
_COMMANDS = typed(dict[str, str])
_COUNTS = typed(dict[str, int])


class Schedd(SQLModel, table=True):
    name: str = Field(primary_key=True)
    home: str  # the id of the state folder whose service polls it
    host: str  # where that service runs
    owner: str | None = None  # our account's name there, where it is not the Unix name
    owner_limit: int | None = None  # MAX_JOBS_PER_OWNER
    limit_read_at: float | None = None
    cap: int | None = None
    reserve: int = 0
    used: int | None = None  # the account's jobs at the last poll, and ours submitted since
    held: int = 0  # of those
    ended: int = 0  # of those, the ones that have ended and stay in the queue
    lingering: int = 0  # of those in turn, ours
    polled_at: float | None = None  # the last good poll
    poll_took: float = 0  # seconds
    passed_over: float | None = None  # the time of a poll that top-up found too old
    overdue_at: float = 0  # by then there should have been another
    error: str | None = None  # why the last poll failed
    errors_in_a_row: int = 0
    retry_at: float = 0
    refusal: str | None = None  # why the last submit failed, if not for the cap
    refusals_in_a_row: int = 0
    refused_until: float = 0
    stray: str | None = None  # a live job that carries our stamp and that no attempt accounts for
    anchor: str | None = None  # the last job of ours seen to leave; history that reaches it is complete
    lessons: dict[str, float] | None = Field(default=None, sa_type=typed(dict[str, float]))  # and when
    wants_recount: bool = False  # a job is idle again, and the schedd may not offer it
    recounted_at: float = 0
    needs_placeholder: bool = False
    has_placeholder: bool = False
    placeholder_not_before: float = 0


class EventLog(SQLModel, table=True):
    __tablename__ = "event_log"

    id: int = Field(default=None, primary_key=True)
    schedd: str = Field(foreign_key="schedd.name")
    path: str
    offset: int = Field(sa_type=BIG)
    fingerprint: str  # of the bytes before the offset, since the bindings do not notice truncation
    intact: bool = True
    wall_time: float | None = None  # of the last event read, on the schedd's clock
    utc_offset: float | None = None


class Sweep(SQLModel, table=True):
    __table_args__ = ({"sqlite_autoincrement": True},)

    id: int = Field(default=None, primary_key=True)
    name: str = Field(unique=True)
    schedd: str = Field(foreign_key="schedd.name")
    user: str
    state: SweepState = Field(sa_type=by_value(SweepState))
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))  # of a pause or halt that we decided
    reason: str | None = None
    description: Description = Field(sa_type=typed(Description))
    options: Options = Field(sa_type=typed(Options))
    changes: dict[str, str] = Field(default_factory=dict, sa_type=_COMMANDS)  # submit commands, from `set`
    needs: dict[str, int] = Field(default_factory=dict, sa_type=_COUNTS)  # requests that items proved to need
    first_cluster: int | None = None
    created_at: float
    finished_at: float | None = None
    credential_expires_at: float | None = None
    credential_fault: CredentialFault | None = Field(default=None, sa_type=typed(CredentialFault))
    moved_at: float | None = None  # when a job last ended, or the sweep was set going again
    look: Look | None = Field(default=None, sa_type=typed(Look))  # at the pool, for its idle jobs
    paused: bool = False  # by a person; it outlasts a halt
    unreachable: str | None = None  # why its folder cannot be read
    has_bundle_folder: bool = False  # also for a launcher; it does not end before that is tidied
    is_tidying: bool = False  # that folder is being removed, so no bundle may be packed into it
    edition: int = 0  # counts updates and reruns: what was merged from it before may be out of date
    edited_at: float | None = None

    @property
    def course(self) -> Course:
        return Course(self.state, self.cause, self.reason)


class SweepMove(SQLModel, table=True):
    """A line of a sweep's own story."""

    __tablename__ = "sweep_move"

    id: int = Field(default=None, primary_key=True)
    sweep_id: int = Field(foreign_key="sweep.id", index=True)
    time: float
    old: SweepState = Field(sa_type=by_value(SweepState))
    new: SweepState = Field(sa_type=by_value(SweepState))
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    reason: str | None = None


class Revision(SQLModel, table=True):
    """What some of a sweep's jobs were submitted with. It never changes."""

    __table_args__ = (Index("revision_by_digest", "sweep_id", "digest", unique=True),)

    id: int = Field(default=None, primary_key=True)
    sweep_id: int = Field(foreign_key="sweep.id")
    digest: str  # empty for the one that stands in for all jobs of the first release
    description: Description = Field(sa_type=typed(Description))
    changes: dict[str, str] = Field(sa_type=_COMMANDS)
    expect: list[str] | None = Field(default=None, sa_type=typed(list[str]))
    programs: dict[str, str] | None = Field(default=None, sa_type=_COMMANDS)  # fingerprints, by path
    created_at: float | None = None


class Notice(SQLModel, table=True):
    """A message that is still to be sent. It stands alone, since its sweep may be forgotten meanwhile."""

    id: int = Field(default=None, primary_key=True)
    schedd: str = Field(foreign_key="schedd.name")
    folder: str
    command: str | None = None
    url: str | None = None
    message: Message = Field(sa_type=typed(Message))
    tries: int = 0
    not_before: float = 0


class Item(SQLModel, table=True):
    __table_args__ = (
        Index("item_by_state", "sweep_id", "state", "waits", "rank"),
        partial("item_by_cause", "sweep_id", "state", "cause", "index", where="cause IS NOT NULL"),
        {"sqlite_with_rowid": False},
    )

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    index: int = Field(primary_key=True)
    rank: float  # pending items are submitted in this order
    waits: bool = Field(default=False, sa_column_kwargs=_FALSE)  # for its parents
    alone: bool = Field(default=False, sa_column_kwargs=_FALSE)  # never in a bundle
    row: Row = Field(sa_type=typed(Row, lean=True))
    state: ItemState = Field(sa_type=by_value(ItemState))
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    reason: str | None = None
    not_before: float | None = None
    # Submit commands for its next job.
    changes: dict[str, str] | None = Field(default=None, sa_type=_COMMANDS)
    spent: dict[str, int] | None = Field(default=None, sa_type=_COUNTS)  # retries used, by budget
    avoid: dict[str, int] | None = Field(default=None, sa_type=_COUNTS)  # hosts, and until when
    struck_after: float | None = None  # seconds of running, when a policy of the site last stopped it
    revision: int | None = None  # of the job that got it done
    done_by: int | None = Field(default=None, sa_type=BIG)  # that job
    basis: str | None = None  # stands for its parents' items, as they were when it was let go
    dropped: bool = Field(default=False, sa_column_kwargs=_FALSE)  # an update no longer lists it
    cancel_asked: bool = Field(default=False, sa_column_kwargs=_FALSE)  # while it had a job
    added: bool = Field(default=False, sa_column_kwargs=_FALSE)  # by `Sweep.add`
    # Whether its row has changed since its last job was submitted.
    rewritten: bool = Field(default=False, sa_column_kwargs=_FALSE)


class ItemCount(SQLModel, table=True):
    """Kept in step with `item`, so that status costs the same for ten items as for a million."""

    __tablename__ = "item_count"

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    state: ItemState = Field(primary_key=True, sa_type=by_value(ItemState))
    count: int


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
    spooled: bool = Field(default=False, sa_column_kwargs={"server_default": false()})
    launch: Launch | None = Field(default=None, sa_type=by_value(Launch))  # None if that is not known
    revision: int | None = None  # None if it is watched, or was submitted by the first release
    care: Care = Field(default=Care.FOLLOWED, sa_type=by_value(Care))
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
    batch_name: str | None = None  # this and the next: watched jobs only
    command: str | None = None
    stamped_sweep: str | None = None  # this and the next: a watched job that another htco submitted
    stamped_item: int | None = Field(default=None, sa_type=BIG)
    # The diff's memory, while open.
    trace: Trace | None = Field(default=None, sa_type=typed(Trace, lean=True))
    mark: str | None = None  # of the last ad that the diff saw
    recall: Guard | None = Field(default=None, sa_type=by_value(Guard))  # take it back, if that admits it
    needs_edit: bool = False  # its priority or the hosts to avoid have changed
    order: Order | None = Field(default=None, sa_type=typed(Order))  # what `recover` is doing about it
    results: Results | None = Field(default=None, sa_type=typed(Results))  # a bundle's, or a failed fetch's

    @property
    def open(self) -> bool:
        return self.care is not Care.CLOSED

    @property
    def job_id(self) -> str | None:
        return None if self.cluster is None else f"{self.cluster}.{self.proc}"


class Attempt(SQLModel, table=True):
    __table_args__ = (
        # The last line of defence for "at most one live job per item".
        partial("one_live_attempt", "sweep_id", "index", where="live", unique=True),
        Index("attempt_by_job", "job"),
        {"sqlite_with_rowid": False},
    )

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    index: int = Field(primary_key=True)
    job: int = Field(primary_key=True, foreign_key="job.id", sa_type=BIG)
    live: bool = True
    row: Row | None = Field(default=None, sa_type=typed(Row, lean=True))  # if the item's has changed since
    leftovers: dict[str, str] | None = Field(default=None, sa_type=_COMMANDS)  # expected files from before it
    # In a bundle, how the item itself ended. Elsewhere its job tells.
    cause: Cause | None = Field(default=None, sa_type=by_value(Cause))
    exit_code: int | None = None
    exit_signal: int | None = None
    started_at: float | None = None
    ended_at: float | None = None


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


class AvoidedHost(SQLModel, table=True):
    __tablename__ = "avoided_host"

    sweep_id: int = Field(primary_key=True, foreign_key="sweep.id")
    host: str = Field(primary_key=True)
    until: float
    reason: str


class Counter(SQLModel, table=True):
    """A Prometheus counter or histogram bucket, kept here so that it survives restarts."""

    name: str = Field(primary_key=True)
    sweep: str = Field(primary_key=True)  # empty for watched jobs and for the service's own
    labels: str = Field(primary_key=True)  # the others, as a JSON object
    value: float
