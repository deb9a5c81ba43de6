"""What the queue, the event log and history say about a job, as typed values."""

from dataclasses import dataclass
from enum import Enum, StrEnum, auto
from signal import Signals
from typing import NamedTuple

from orchestrator.core.usage.samples import Sample


class JobId(NamedTuple):
    cluster: int
    proc: int

    def __str__(self) -> str:
        return f"{self.cluster}.{self.proc}"


class Exit(NamedTuple):
    code: int | None = None
    signal: int | None = None

    @property
    def is_success(self) -> bool:
        return self.code == 0

    def __str__(self) -> str:
        if self.signal is None:
            return f"exit code {self.code}"
        known = self.signal in set(Signals)
        return f"signal {self.signal}" + (f" ({Signals(self.signal).name})" if known else "")


class Hold(NamedTuple):
    code: int
    subcode: int = 0
    reason: str = ""


class Phase(Enum):
    """A job's status in its ad. Suspended and transferring jobs count as running."""

    IDLE = auto()
    RUNNING = auto()
    HELD = auto()
    REMOVED = auto()
    FINISHED = auto()


class Requests(NamedTuple):
    cpus: int | None = None
    gpus: int | None = None
    memory_mib: int | None = None
    disk_kib: int | None = None


class Spent(NamedTuple):
    """What a job has had over all its runs. New fields go at the end, since meters store them by position."""

    seconds: float = 0  # the length of the runs that are over
    last_run_seconds: float = 0  # the length of the last of those runs, or 0 while it is running again
    running_since: float | None = None
    evictions: int = 0
    cpus: float = 0  # cores, GPUs and memory are as requested, or else as granted
    gpus: float = 0
    memory_bytes: float = 0
    cpu_seconds: float = 0
    peak_memory_bytes: float = 0
    gpus_busy: float | None = None


class Checkpoint(NamedTuple):
    """A job's latest checkpoint."""

    steps: int = 0  # its checkpoint exits; a job that saves only when it is evicted has none
    saved_seconds: int = 0  # the run time that ended in checkpoints which reached the schedd
    is_spooled: bool = False  # HTCondor has it, and deletes it with the job

    def is_beyond(self, earlier: "Checkpoint", run_seconds: float) -> bool:
        """Uploads that fail are counted too, but save no time. Nor do steps of less than a second."""
        steps = self.steps - earlier.steps
        has_arrived = self.saved_seconds > earlier.saved_seconds or 2 * steps > run_seconds
        return steps > 0 and (has_arrived or not self.is_spooled)


class Role(StrEnum):
    """What sets a watched job apart from a plain one."""

    MANAGER = "manager"  # it runs beside the schedd and manages other jobs, as DAGMan does
    LOCAL = "local"  # it does its work on the access point
    NODE = "node"  # of a DAG

    @property
    def takes_no_slot(self) -> bool:
        return self is not Role.NODE


class DagProgress(NamedTuple):
    """A DAG's nodes, as DAGMan last told the schedd."""

    total: int | None = None
    done: int = 0
    failed: int = 0
    futile: int = 0  # they cannot run, since an ancestor has failed
    queued: int = 0
    status: int = 0


class Factory(NamedTuple):
    """A cluster whose jobs the schedd makes a few at a time."""

    total: int
    made: int
    pause: str | None = None  # why it makes no more


@dataclass(frozen=True, kw_only=True)  # no slots, which would slow the pickling of a large queue
class Ad:
    """A job as the queue or history shows it."""

    job_id: JobId
    owner: str
    phase: Phase
    since: float  # when it entered that phase
    submitted_at: float
    token: str | None = None
    watched: bool = False
    host: str | None = None
    claimed_at: float | None = None  # its inputs are sent between this and its start
    started_at: float | None = None
    starts: int = 0
    tries: int = 0  # starts, and set-ups that failed
    holds: int = 0
    vacated_at: float | None = None  # by an eviction, a hold or a removal
    error: Hold | None = None  # what sent an idle job back, if that was no eviction
    exit: Exit | None = None  # stale unless the job has finished or was held on its way out
    hold: Hold | None = None  # for a removed job, the hold that it was removed from
    remove_reason: str | None = None
    has_release_policy: bool = False
    raises_requests: bool = False  # its own policy does that after an eviction, as retry_request_memory does
    allowed_seconds: int | None = None  # for one run
    checkpoint: Checkpoint | None = None
    is_kept: bool = False  # we gave up on it, and it stays only for its checkpoint; it counts as removed
    routed_from: JobId | None = None  # set if it is a job router's copy of that job
    is_routed: bool = False  # a router's copy runs in its place
    stays: bool = False  # it has ended, and leave_in_queue keeps it there
    lacks_input: bool = False  # we spool it, and its files have not arrived; it counts as idle meanwhile
    awaits_fetch: bool = False  # we spooled it, and it has ended and stopped
    placeholder_of: str | None = None  # a service's id, if this is no job but its placeholder
    requests: Requests = Requests()  # noqa: RUF009 (a tuple)
    batch_name: str | None = None
    command: str | None = None
    sample: Sample | None = None
    success_code: int = 0
    group: str | None = None  # its accounting group
    sweep: str | None = None  # the sweep and the item come from the stamp of whichever htco submitted it
    item: int | None = None
    spent: Spent | None = None  # None until it has run
    role: Role | None = None
    is_suspended: bool = False
    dag: DagProgress | None = None  # set if it is the DAGMan of a DAG that is no part of another
    factory: Factory | None = None  # set if a factory has made it

    @property
    def is_cluster(self) -> bool:
        """Whether this is no job, but a factory's own ad."""
        return self.job_id.proc < 0

    @property
    def mark(self) -> str:
        """Changes whenever the diff has something to look at, so that a poll can skip the rest."""
        return (
            f"{self.phase.value} {self.since:.0f} {self.starts} {self.tries} {self.holds} {self.vacated_at} "
            f"{self.sample and self.sample.time} {self.requests.memory_mib} {self.requests.disk_kib} "
            f"{self.spent and self.spent.seconds}{' in' * self.lacks_input}"
            f"{self.checkpoint.steps if self.checkpoint else ''}{self.host if self.is_routed else ''}"
            f"{' suspended' * self.is_suspended}{list(self.dag) if self.dag else ''}"
        )


class EventKind(Enum):
    SUBMITTED = auto()
    SENDING = auto()  # its input files have begun to go to a machine
    STARTED = auto()
    VACATED = auto()  # an eviction, unless a hold or a removal follows
    ERROR = auto()  # the machine reports one, and a hold or a vacate follows
    BROKEN_OFF = auto()  # the shadow had an error; the job is idle again, unless a hold follows
    REQUEUED = auto()  # it exited, and its own policy runs it again
    MACHINE_LOST = auto()
    TERMINATED = auto()
    HELD = auto()
    RELEASED = auto()
    REMOVED = auto()
    LAUNCH_FAILED = auto()  # our launcher could not start the executable
    NOTE = auto()


@dataclass(frozen=True, kw_only=True, slots=True)
class LogEvent:
    kind: EventKind
    job_id: JobId
    time: float
    host: str | None = None
    exit: Exit | None = None
    hold: Hold | None = None
    text: str | None = None  # the token of a submit, the reason of a removal, an error, or a note
    requests: Requests | None = None
    sample: Sample | None = None
