"""A sweep's course: which state it takes next, and what it says of why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.core import units
from orchestrator.core.states import Cause, ItemState, SweepState

Counts = Mapping[ItemState, int]


@dataclass(frozen=True)
class Course:
    state: SweepState
    cause: Cause | None = None  # of a pause or a wait that we decided
    reason: str | None = None


ACTIVE = Course(SweepState.ACTIVE)
CANCELLING = Course(SweepState.CANCELLING)
GOING = (SweepState.ACTIVE, SweepState.WAITING)
STOPPABLE = (*GOING, SweepState.PAUSED)


def paused_by_a_person(name: str) -> Course:
    reason = f"Its queued jobs go on, and no more are submitted until `htco resume {name}`."
    return Course(SweepState.PAUSED, reason=reason)


def halted(reason: str) -> Course:
    return Course(SweepState.HALTED, reason=reason)


def with_new_work(present: Course, name: str, *, is_paused: bool) -> Course:
    """After `retry` or an update. A person's pause stands, also where a halt has hidden it."""
    if is_paused:
        return paused_by_a_person(name)
    return present if present.state is SweepState.PAUSED else ACTIVE


def after_error(present: Course, name: str, error: str) -> Course:
    """An error that nobody foresaw stops this sweep alone."""
    if present.state not in STOPPABLE:
        return present
    return halted(
        f"htco failed on this sweep: {error.rstrip('.')}. Its log has the details. Once the cause is gone, "
        f"`htco resume {name}` goes on; `htco cancel {name}` ends the sweep."
    )


def at_end(present: Course, counts: Counts) -> Course:
    """The same, unless every item has ended. `counts` leaves out the items that were dropped undone."""
    if any(count and not state.is_final for state, count in counts.items()):
        return present
    if counts[ItemState.DONE] == sum(counts.values()):
        return Course(SweepState.DONE)
    return Course(SweepState.CANCELLED if present.state is SweepState.CANCELLING else SweepState.FAILED)


def with_credential(present: Course, expires_at: float | None, hold: str | None, now: float) -> Course:
    """Pause while the credential is known to have expired, or while a job is held for one."""
    if expires_at is not None and expires_at <= now:
        trouble = "Its credential has expired, is about to, or is missing."
    else:
        trouble = "" if hold is None else f"Jobs are held for a credential: {hold}."
    if trouble and present.state is SweepState.ACTIVE:
        reason = f"{trouble} Renew it (kinit, voms-proxy-init), and the sweep goes on by itself."
        return Course(SweepState.PAUSED, Cause.CREDENTIAL, reason)
    if not trouble and present.state is SweepState.PAUSED and present.cause is Cause.CREDENTIAL:
        return ACTIVE
    return present


@dataclass(frozen=True)
class ParentFacts:
    name: str
    has_ended: bool
    lost: int  # items that have ended without being done


def with_parents(
    present: Course,
    name: str,
    counts: Counts,
    parents: Sequence[ParentFacts],
    *,
    can_go: bool,
    allow_partial: bool,
) -> Course:
    """`can_go` says whether any pending item has all that it needs of its parents."""
    if present.state not in GOING:
        return present
    is_queued = any(counts[state] for state in (ItemState.IDLE, ItemState.RUNNING, ItemState.HELD))
    if is_queued or can_go or not counts[ItemState.PENDING]:
        return ACTIVE
    if not allow_partial and (parent := next((parent for parent in parents if parent.lost), None)):
        reason = (
            f"{units.counted(parent.lost, 'item')} of {parent.name} ended without being done. See "
            f"`htco failures {parent.name}`, and repair with `htco retry {parent.name}`. "
            f"To go on without them, run `htco set {name} --allow-partial`."
        )
        return Course(SweepState.WAITING, Cause.PARENT, reason)
    behind = ", ".join(parent.name for parent in parents if not parent.has_ended)
    return Course(SweepState.WAITING, reason=f"Waiting for {behind}." if behind else "Writing its manifest.")
