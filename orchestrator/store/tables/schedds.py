"""The tables of the service itself: its schedds, event logs and counters."""

from sqlmodel import Field, SQLModel

from orchestrator.store.tables.columns import BIG, COUNTS, typed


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
    held: int = 0  # the used places that held jobs take
    ended: int = 0  # the used places that ended jobs take by staying in the queue
    lingering: int = 0  # those of the ended jobs that are ours
    polled_at: float | None = None  # the last good poll
    poll_took: float = 0  # seconds
    passed_over: float | None = None  # the time of a poll that top-up found too old
    overdue_at: float = 0  # when another poll should have come
    error: str | None = None  # why the last poll failed
    errors_in_a_row: int = 0
    retry_at: float = 0
    refusal: str | None = None  # why the last submit failed, if not for the cap
    refusals_in_a_row: int = 0
    refused_until: float = 0
    stray: str | None = None  # a live job that carries our stamp and that no attempt accounts for
    anchor: str | None = None  # the last job of ours seen to leave; history that reaches it is complete
    # By a fallback's key, these hold when it was learnt, and how many submits in a row have needed it.
    fallbacks: dict[str, float] | None = Field(default=None, sa_type=typed(dict[str, float]))
    suspicions: dict[str, int] | None = Field(default=None, sa_type=COUNTS)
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


class Counter(SQLModel, table=True):
    """A Prometheus counter or histogram bucket, kept here so that it survives restarts."""

    name: str = Field(primary_key=True)
    sweep: str = Field(primary_key=True)  # empty for jobs of no sweep, and for the service's own counters
    labels: str = Field(primary_key=True)  # the other labels, as a JSON object
    value: float
