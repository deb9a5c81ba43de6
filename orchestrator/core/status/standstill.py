"""Why a sweep is not moving, and what would help."""

from dataclasses import dataclass
from enum import StrEnum

from orchestrator.core.status.matching import Wait
from orchestrator.core.units import counted, duration

QUIET_SECONDS = 120  # an ordinary wait is reported only after this long without progress
SLOW_POLL_SECONDS = 10
RESTARTS = 5  # a job that has started this often is going round, unless its run lasts
FIRST_LOOK_SECONDS = 30  # the collector is asked about a job only once it has waited this long
_LONGEST_GAP_SECONDS = 1800


class Why(StrEnum):
    """The reasons are a closed set, so that they can be a metric label."""

    SCHEDD_ERROR = "schedd_error"
    SLOW_SCHEDD = "slow_schedd"
    NOT_POLLED = "not_polled"
    STRAY_JOB = "stray_job"
    FOLDER = "folder"
    REFUSED = "refused"
    CAP_FULL = "cap_full"
    HELD = "held"
    RESTARTING = "restarting"
    BACKOFF = "backoff"
    SPOOLING = "spooling"
    UNMATCHABLE = Wait.UNMATCHABLE.value
    LIMIT = Wait.LIMIT.value
    BUSY_POOL = Wait.BUSY_POOL.value
    NEGOTIATOR = Wait.NEGOTIATOR.value
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Standstill:
    why: Why
    reason: str


@dataclass(frozen=True, kw_only=True)
class PoolLook:
    """What the pool showed of a sweep's idle jobs."""

    at: float
    gap_seconds: float  # until the next look
    why: Why
    reason: str
    unmatchable: tuple[int, ...] = ()  # the jobs, by their rows' ids


@dataclass(frozen=True, kw_only=True)
class ScheddFacts:
    name: str
    host: str
    error: str | None = None
    is_overdue: bool = False
    service_fault: str | None = None  # why that is, if its service is running
    poll_took: float = 0
    stray: str | None = None
    refusal: str | None = None
    count_lags: bool = False  # it refuses jobs that the queue has room for
    can_recount: bool = True
    cap: int | None = None
    is_full: bool = False
    others: int = 0  # the account's jobs that are not this sweep's
    held: int = 0
    ended: int = 0
    kept: int = 0  # they stay for the checkpoints of failed items


@dataclass(frozen=True, kw_only=True)
class SweepFacts:
    name: str
    is_active: bool = True
    quiet_seconds: float = 0  # since a job last ended
    pending: int = 0  # items
    working: int = 0  # running jobs that are not going round
    idle: int = 0
    idle_seconds: float = 0  # of the job that has waited longest
    uploading: int = 0  # of the idle jobs, those whose inputs have not reached the spool
    held: int = 0
    hold: str | None = None  # the id and the hold reason of the job that has been held longest
    held_seconds: float = 0
    restarting: str | None = None  # a job that is going round, in words
    backoff_seconds: float | None = None  # until the first pending item may go, if all must wait
    unmatchable: int = 0  # jobs that the last look found unmatchable, and that are still idle
    look: PoolLook | None = None
    upload_fault: str | None = None  # set while a failed upload waits to be tried again
    unreachable: str | None = None  # why its folder, or a bundle's results, cannot be read

    @property
    def is_quiet(self) -> bool:
        return not self.working and self.quiet_seconds >= QUIET_SECONDS


def explain(schedd: ScheddFacts, sweep: SweepFacts) -> Standstill | None:
    """Faults are reported at once, and ordinary waits after a couple of minutes."""
    if schedd.error:
        return Standstill(Why.SCHEDD_ERROR, f"{schedd.error} Nothing is lost; htco keeps trying.")
    if sweep.unreachable:
        advice = f"Nothing is lost, and it goes on when that is back. Else run `htco cancel {sweep.name}`."
        return Standstill(Why.FOLDER, f"{sweep.unreachable} {advice}")
    if not sweep.is_active:
        return None
    if schedd.is_overdue:
        start = f"Start the service on {schedd.host}, with `htco wait {sweep.name}`."
        return Standstill(Why.NOT_POLLED, schedd.service_fault or f"Nothing polls {schedd.name}. {start}")
    return (sweep.pending and _cannot_submit(schedd, sweep)) or _cannot_start(sweep) or _waits(schedd, sweep)


def _cannot_submit(schedd: ScheddFacts, sweep: SweepFacts) -> Standstill | None:
    if schedd.stray:
        return Standstill(
            Why.STRAY_JOB,
            f"Job {schedd.stray} is this service's, but the database does not know it, as after a restored "
            "backup. Nothing is submitted until all such jobs have ended or were removed.",
        )
    if sweep.upload_fault:
        return Standstill(Why.SPOOLING, f"{sweep.upload_fault} It is tried again shortly.")
    if schedd.refusal:
        return Standstill(Why.REFUSED, f"The last submit failed, and will be tried again. {schedd.refusal}")
    if sweep.working or sweep.idle or sweep.held or sweep.restarting or not schedd.is_full:
        return None
    others = counted(schedd.others, "other job")
    reason = f"Waiting for room: you have {others} queued, under a cap of {schedd.cap}."
    if schedd.held:
        reason += f" {schedd.held} are held: release or remove them (`condor_q -hold`)."
    if schedd.kept:
        reason += (
            f" {schedd.kept} hold failed items' checkpoints: `htco retry` those, or `condor_rm` the jobs."
        )
    if schedd.ended:
        reason += (
            f" {schedd.ended} have ended, and stay for leave_in_queue or for their spooled output. "
            "htco lets its own go; fetch the others with `condor_transfer_data`, or remove them."
        )
    return Standstill(Why.CAP_FULL, reason)


def _cannot_start(sweep: SweepFacts) -> Standstill | None:
    look = sweep.look
    if look and sweep.unmatchable:
        return Standstill(Why.UNMATCHABLE, f"{counted(sweep.unmatchable, 'job')} cannot start. {look.reason}")
    if (
        look
        and look.why is Why.LIMIT
        and sweep.idle
        and not sweep.working
        and sweep.quiet_seconds >= FIRST_LOOK_SECONDS
    ):
        return Standstill(look.why, look.reason)
    return None


def _waits(schedd: ScheddFacts, sweep: SweepFacts) -> Standstill | None:
    if not sweep.is_quiet:
        return None
    if sweep.restarting:
        advice = f"`htco events {sweep.name}` shows why. Shorter jobs or checkpoints withstand evictions."
        return Standstill(Why.RESTARTING, f"Its jobs start over without ending: {sweep.restarting}. {advice}")
    if sweep.uploading and sweep.idle_seconds >= QUIET_SECONDS:
        whose = counted(sweep.uploading, "job")
        advice = "Large inputs start sooner from a URL or from shared storage."
        return Standstill(Why.SPOOLING, f"The inputs of {whose} are still being sent to the spool. {advice}")
    if sweep.idle:
        if sweep.idle_seconds < QUIET_SECONDS or sweep.look is None or sweep.look.why is Why.UNMATCHABLE:
            return None
        return Standstill(sweep.look.why, f"{counted(sweep.idle, 'job')} idle. {sweep.look.reason}")
    if sweep.held:
        if sweep.held_seconds < QUIET_SECONDS:
            return None
        full = ", which fill the cap" if schedd.is_full and sweep.pending else ""
        advice = f"`htco items {sweep.name} --state held` lists them; `condor_release` lets one go on."
        return Standstill(Why.HELD, f"It has only held jobs{full}. {sweep.hold} {advice}")
    if sweep.backoff_seconds is not None:
        wait = duration(max(1, round(sweep.backoff_seconds)))
        return Standstill(Why.BACKOFF, f"Its items wait before a retry, the first for {wait} more.")
    if schedd.count_lags:
        advice = (
            "Jobs of yours that htco cannot see may count too: compare `condor_q` with MAX_JOBS_PER_OWNER."
            if schedd.can_recount
            else "It takes no placeholder job that would make it recount, and does so every few minutes."
        )
        return Standstill(Why.REFUSED, f"The schedd refuses more jobs, although the queue has room. {advice}")
    if schedd.poll_took > SLOW_POLL_SECONDS:
        slow = f"The schedd {schedd.name} is slow: a poll takes {duration(schedd.poll_took)}."
        return Standstill(
            Why.SLOW_SCHEDD, f"{slow} The sweep goes on at that pace; tell the site if it lasts."
        )
    return Standstill(
        Why.UNKNOWN, "It has no job in the queue, and htco does not know why. `htco doctor` looks for causes."
    )


def is_look_due(sweep: SweepFacts, *, is_overtaken: bool, now: float) -> bool:
    """While jobs keep ending, the pool is asked about an idle one only if a later one has overtaken it."""
    patience = QUIET_SECONDS if sweep.working else FIRST_LOOK_SECONDS
    if sweep.idle_seconds < patience or not (is_overtaken or sweep.quiet_seconds >= patience):
        return False
    if sweep.uploading == sweep.idle:  # the pool has nothing to say of jobs that lack their inputs
        return False
    return sweep.look is None or now >= sweep.look.at + sweep.look.gap_seconds


def next_gap(last: PoolLook | None, why: Why) -> float:
    """The collector serves the whole pool, so the same answer is asked for ever less often."""
    return min(2 * last.gap_seconds, _LONGEST_GAP_SECONDS) if last and last.why is why else 60
