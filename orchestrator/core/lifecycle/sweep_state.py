"""Which state a sweep takes next, and what it says of why."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from orchestrator.core import units
from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState
from orchestrator.core.sweeps.parents import Parent

Counts = Mapping[ItemState, int]

_CREDENTIAL_RETRY_SECONDS = 120


@dataclass(frozen=True)
class ExplainedState:
    state: SweepState
    cause: Cause | None = None  # why it is paused or waits; a halt keeps the cause of a person's pause
    reason: str | None = None

    @property
    def is_paused_by_a_person(self) -> bool:
        return self.cause is Cause.PERSON


ACTIVE = ExplainedState(SweepState.ACTIVE)
CANCELLING = ExplainedState(SweepState.CANCELLING)
GOING = (SweepState.ACTIVE, SweepState.WAITING)
STOPPABLE = (*GOING, SweepState.PAUSED)


def paused_by_a_person(name: str) -> ExplainedState:
    reason = f"Its queued jobs go on, and no more are submitted until `htco resume {name}`."
    return ExplainedState(SweepState.PAUSED, Cause.PERSON, reason)


def halted(present: ExplainedState, reason: str) -> ExplainedState:
    return ExplainedState(SweepState.HALTED, Cause.PERSON if present.is_paused_by_a_person else None, reason)


def with_new_work(present: ExplainedState, name: str) -> ExplainedState:
    """`retry` or an update has brought work. A person's pause stands, also where a halt has hidden it."""
    if present.is_paused_by_a_person:
        return paused_by_a_person(name)
    return present if present.state is SweepState.PAUSED else ACTIVE


def after_error(present: ExplainedState, name: str, error: str) -> ExplainedState:
    """An error that nobody foresaw stops this sweep alone."""
    if present.state not in STOPPABLE:
        return present
    return halted(
        present,
        f"htco failed on this sweep: {error.rstrip('.')}. Its log has the details. Once the cause is gone, "
        f"`htco resume {name}` goes on; `htco cancel {name}` ends the sweep.",
    )


def at_end(present: ExplainedState, counts: Counts) -> ExplainedState:
    """A sweep ends once every item has. `counts` leaves out the items that were dropped undone."""
    if any(count and not state.is_final for state, count in counts.items()):
        return present
    if counts[ItemState.DONE] == sum(counts.values()):
        return ExplainedState(SweepState.DONE)
    was_cancelled = present.state in (SweepState.CANCELLING, SweepState.CANCELLED)
    return ExplainedState(SweepState.CANCELLED if was_cancelled else SweepState.FAILED)


@dataclass(frozen=True)
class Fault:
    """Something that keeps failing for one sweep, and that is tried again after a pause."""

    reason: str
    tries: int
    retry_at: float

    @classmethod
    def after(cls, earlier: "Fault | None", reason: str, now: float) -> "Fault":
        tries = earlier.tries + 1 if earlier else 1
        return cls(reason, tries, now + min(2 ** min(tries, 10), _CREDENTIAL_RETRY_SECONDS))


def with_credential(
    present: ExplainedState, expires_at: float | None, hold: str | None, now: float, fault: str | None = None
) -> ExplainedState:
    """Pause while the credential has expired or cannot be stored, or while a job is held for one."""
    if expires_at is not None and expires_at <= now:
        trouble = "Its credential has expired, is about to, or is missing."
    elif fault and present.state is SweepState.ACTIVE:
        reason = f"{fault.rstrip('.!')}. htco keeps trying, and the sweep then goes on by itself."
        return ExplainedState(SweepState.PAUSED, Cause.CREDENTIAL, reason)
    elif fault:
        return present
    else:
        trouble = "" if hold is None else f"Jobs are held for a credential: {hold}."
    if trouble and present.state is SweepState.ACTIVE:
        reason = f"{trouble} Renew it (kinit, voms-proxy-init), and the sweep goes on by itself."
        return ExplainedState(SweepState.PAUSED, Cause.CREDENTIAL, reason)
    if not trouble and present.state is SweepState.PAUSED and present.cause is Cause.CREDENTIAL:
        return ACTIVE
    return present


def with_parents(
    present: ExplainedState,
    name: str,
    counts: Counts,
    parents: Sequence[Parent],
    *,
    can_go: bool,
    allow_partial: bool,
) -> ExplainedState:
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
        return ExplainedState(SweepState.WAITING, Cause.PARENT, reason)
    behind = ", ".join(parent.name for parent in parents if not parent.has_ended)
    return ExplainedState(
        SweepState.WAITING, reason=f"Waiting for {behind}." if behind else "Writing its manifest."
    )
