"""Turn the stored orders and edits into few calls to the schedd."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from orchestrator.core.evidence import JobId
from orchestrator.core.orders import Edit, Guard, Order
from orchestrator.core.rules import Action
from orchestrator.core.states import Cause

_RESEND_SECONDS = 20  # after which a poll that shows no effect means that the order was lost
_MAX_EDITS = 20  # kinds of edit in one pass; each is a call

CANCEL = Order(action=Action.CANCEL, cause=Cause.CANCELLED, reason="The sweep was cancelled.")
MAKE_ROOM = Order(
    action=Action.RESUBMIT,
    cause=Cause.WITHDRAWN,
    reason="Making room for another sweep.",
    guard=Guard.NEVER_STARTED,
)
_NO_RELEASE = "The schedd refuses to release it, as under SYSTEM_MAX_RELEASES"


@dataclass(frozen=True, kw_only=True)
class Errand:
    """A queued job that has an order, or needs an edit."""

    job_id: JobId
    order: Order | None
    edit: Edit | None  # of its priority and its hosts
    credential_expires_at: float | None = None


@dataclass
class Calls:
    edits: dict[Edit, list[JobId]] = field(default_factory=lambda: defaultdict(list))
    removals: dict[tuple[Guard, Cause], list[JobId]] = field(default_factory=lambda: defaultdict(list))
    releases: list[JobId] = field(default_factory=list)
    vacates: list[JobId] = field(default_factory=list)
    orders: dict[JobId, Order | None] = field(default_factory=dict)  # as they stand once they are sent


def plan(errands: Iterable[Errand], polled_at: float, now: float) -> Calls:
    calls = Calls()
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
            calls.removals[order.guard, order.cause].append(job_id)
        elif order.action is Action.VACATE:
            calls.vacates.append(job_id)
            calls.orders[job_id] = None  # once is enough: a second might hit its next run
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


def for_recall(guard: Guard, *, bundled: bool) -> Order:
    """Take back a job that an update has outdated or, with no guard, one that has a cancelled item."""
    if guard is not Guard.ANY:
        return Order(
            action=Action.RESUBMIT, cause=Cause.WITHDRAWN, reason="The sweep was updated.", guard=guard
        )
    if bundled:
        return Order(
            action=Action.RESUBMIT, cause=Cause.WITHDRAWN, reason="An item of its bundle was cancelled."
        )
    return replace(CANCEL, reason="The item was cancelled.")


def after_refused_release(order: Order, hold_reason: str | None, *, checkpoints: bool) -> Order:
    if checkpoints:
        reason = f"{_NO_RELEASE}. It stays held, since a new job would lose its checkpoint. {hold_reason}"
        return Order(action=Action.LEAVE, cause=order.cause, reason=reason)
    reason = f"{_NO_RELEASE}, so a new job replaces it."
    return Order(action=Action.RESUBMIT, cause=order.cause, reason=reason, guard=Guard.HELD)


def after_refused_request(order: Order, *, bundled: bool) -> Order:
    """Released with its old request, the job would run out again."""
    reason = "The schedd does not let its request be changed, so a new job replaces it."
    return Order(action=Action.RESUBMIT, cause=order.cause, reason=reason, guard=Guard.HELD, split=bundled)
