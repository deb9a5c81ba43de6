"""What we ask of the schedd, and how that becomes few calls.

An order is stored before it is sent, and sent until a poll shows its effect.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field, replace
from enum import StrEnum

from orchestrator.core.lifecycle.states import AttemptState, Cause, JobState
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery.rules import KEPT_NOTE, Action

_RESEND_SECONDS = 20  # after this, a poll that shows no effect means that the order was lost
_MAX_EDITS = 20  # kinds of edit in one pass; each is a call

_NO_RELEASE = "The schedd refuses to release it, as under SYSTEM_MAX_RELEASES"


class Guard(StrEnum):
    """The schedd checks this as it acts, so that a job that has moved on since our poll is spared."""

    ANY = "any"
    HELD = "held"  # held, but not by a person
    NOT_HELD = "not_held"
    IDLE = "idle"
    NEVER_STARTED = "never_started"
    LACKS_INPUT = "lacks_input"  # it is held until its files are spooled

    def admits(self, state: JobState, starts: int, cause: Cause | None) -> bool:
        return {
            Guard.ANY: True,
            Guard.HELD: state is JobState.HELD and cause is not Cause.PERSON,
            Guard.NOT_HELD: state is not JobState.HELD,
            Guard.IDLE: state is JobState.IDLE,
            Guard.NEVER_STARTED: state is JobState.IDLE and starts == 0,
            Guard.LACKS_INPUT: state is JobState.IDLE and starts == 0,
        }[self]


@dataclass(frozen=True, kw_only=True)
class Order:
    action: Action
    cause: Cause
    reason: str
    guard: Guard = Guard.ANY
    due: float = 0  # when to release the job, or to submit the one that replaces it
    memory_mib: int | None = None  # the new request, which is set before the release
    disk_kib: int | None = None
    split: bool = False  # a bundle's items that may be to blame go on in jobs of their own
    sent_at: float | None = None


@dataclass(frozen=True, kw_only=True)
class Edit:
    """New values for a queued job. None leaves one as it is."""

    memory_mib: int | None = None
    disk_kib: int | None = None
    priority: int | None = None
    keep_claim_seconds: int | None = None
    stops_sharing: bool = False  # it is then sent its common files by itself
    avoid: tuple[tuple[str, int], ...] | None = None  # hosts, each with the time until which it is avoided


CANCEL = Order(action=Action.CANCEL, cause=Cause.CANCELLED, reason="The sweep was cancelled.")
MAKE_ROOM = Order(
    action=Action.RESUBMIT,
    cause=Cause.WITHDRAWN,
    reason="Making room for another sweep.",
    guard=Guard.NEVER_STARTED,
)
NOTHING_LEFT = Order(action=Action.CANCEL, cause=Cause.WITHDRAWN, reason="All of its items have ended.")
SPARE = replace(MAKE_ROOM, reason="The bundles that are running will take its items.")
START_OVER = replace(MAKE_ROOM, reason="It has an addition of htco's that has just failed another job.")


@dataclass(frozen=True, kw_only=True)
class Errand:
    """A queued job that has an order, or needs an edit."""

    job_id: JobId
    order: Order | None
    edit: Edit | None  # changes its priority and the hosts that it avoids
    credential_expires_at: float | None = None


@dataclass
class ScheddCalls:
    edits: dict[Edit, list[JobId]] = field(default_factory=lambda: defaultdict(list))
    removals: dict[tuple[Guard, Cause], list[JobId]] = field(default_factory=lambda: defaultdict(list))
    keepings: dict[tuple[Guard, Cause], list[JobId]] = field(default_factory=lambda: defaultdict(list))
    releases: list[JobId] = field(default_factory=list)
    vacates: list[JobId] = field(default_factory=list)
    orders: dict[JobId, Order | None] = field(default_factory=dict)  # as they stand once they are sent


def plan(errands: Iterable[Errand], polled_at: float, now: float) -> ScheddCalls:
    calls = ScheddCalls()
    for errand in errands:
        job_id = errand.job_id
        order = errand.order if _is_due(errand, polled_at, now) else None
        edit = errand.edit or Edit()
        if order:
            edit = replace(edit, memory_mib=order.memory_mib, disk_kib=order.disk_kib)
        if edit != Edit():
            if edit not in calls.edits and len(calls.edits) >= _MAX_EDITS:
                continue
            calls.edits[edit].append(job_id)
        if order is None:
            continue
        calls.orders[job_id] = replace(order, sent_at=now)
        if order.action.ends_job:
            ends = calls.keepings if order.action is Action.KEEP else calls.removals
            ends[order.guard, order.cause].append(job_id)
        elif order.action is Action.VACATE:
            calls.vacates.append(job_id)
            calls.orders[job_id] = None  # A second vacate might hit the job's next run.
        else:
            calls.releases.append(job_id)
    return calls


def _is_due(errand: Errand, polled_at: float, now: float) -> bool:
    order, expires_at = errand.order, errand.credential_expires_at
    if order is None:
        return False
    if order.sent_at is not None:
        return polled_at - order.sent_at > _RESEND_SECONDS
    if order.action is Action.PAUSE and expires_at is not None and expires_at <= now:
        return False
    # A job that is to be replaced leaves at once. Its item waits out the back-off outside the cap.
    return order.action.ends_job or order.due <= now


def for_halt(*, checkpoints: bool) -> Order:
    """A job that has started before may have a checkpoint to lose."""
    guard = Guard.NEVER_STARTED if checkpoints else Guard.IDLE
    return Order(action=Action.RESUBMIT, cause=Cause.WITHDRAWN, reason="The sweep has halted.", guard=guard)


def for_recall(attempts: Collection[AttemptState]) -> Order:
    """A job with a cancelled item is always taken back, and an outdated one only before its start."""
    if AttemptState.CANCELLING not in attempts:
        return replace(MAKE_ROOM, reason="The sweep was updated.")
    if set(attempts) != {AttemptState.CANCELLING}:
        return replace(MAKE_ROOM, reason="An item of its bundle was cancelled.", guard=Guard.ANY)
    return replace(CANCEL, reason="The item was cancelled.")


def after_refused_release(order: Order, hold_reason: str | None, *, checkpoints: bool) -> Order:
    if checkpoints:
        reason = f"{_NO_RELEASE}. It stays held, since a new job would lose its checkpoint. {hold_reason}"
        return Order(action=Action.LEAVE, cause=order.cause, reason=reason)
    reason = f"{_NO_RELEASE}, so a new job replaces it."
    return Order(action=Action.RESUBMIT, cause=order.cause, reason=reason, guard=Guard.HELD)


def after_refused_keeping(order: Order) -> Order:
    reason = f"{order.reason.removesuffix(KEPT_NOTE)} It stays held, with its checkpoint."
    return Order(action=Action.LEAVE, cause=order.cause, reason=reason)


def after_refused_request(order: Order, *, checkpoints: bool) -> Order:
    """The job is not released, since with its old request it would run out again."""
    refusal = "The schedd does not let its request be changed"
    if checkpoints:
        reason = f"{refusal}. It stays held, since a new job would lose its checkpoint. {order.reason}"
        return Order(action=Action.LEAVE, cause=order.cause, reason=reason)
    reason = f"{refusal}, so a new job replaces it."
    return Order(action=Action.RESUBMIT, cause=order.cause, reason=reason, guard=Guard.HELD, split=True)
