"""The only writer of state. Each move passes the lifecycle's tables, and brings its story and counts."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, func, update
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle import transitions
from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, NextStep, SweepState
from orchestrator.core.lifecycle.sweep_state import ExplainedState
from orchestrator.core.lifecycle.transitions import IllegalMoveError, State
from orchestrator.core.polling.diff import Change
from orchestrator.core.recovery.orders import Order
from orchestrator.core.sweeps.selection import NOT_DONE
from orchestrator.store import counters
from orchestrator.store.sweeps import notices
from orchestrator.store.tables import Attempt, Item, Job, Sweep, SweepMove, Transition

ITEMS_READY = "item:ready"  # pending items have got what they needed of their parents
NOTICE_POSTED = "sweep:notice"
FOLDER_TIDIED = "sweep:tidied"


def _apply(session: Session, row: Sweep | Item | Job | None, old: State, new: State) -> None:
    """Every move goes through here. `row` must be in the state `old`; without one, SQL has checked that."""
    column = "care" if isinstance(new, NextStep) else "state"
    if row is not None and getattr(row, column) != old:
        raise IllegalMoveError(f"{transitions.label(old)} was expected, and {getattr(row, column)} found")
    transitions.check(old, new)
    if old != new:
        announce(session, transitions.label(new))
        if row is not None:
            setattr(row, column, new)


def announce(session: Session, move: str) -> None:
    """Tell the tasks that react to it, once the transaction has committed."""
    session.info.setdefault("moves", set()).add(move)


def sweep(session: Session, sweep: Sweep, course: ExplainedState, now: float) -> bool:
    """Returns whether anything has changed."""
    if course == sweep.course:
        return False
    old = sweep.state
    _apply(session, sweep, old, course.state)
    sweep.cause = course.cause
    sweep.reason = course.reason
    if old is not course.state:
        sweep.finished_at = now if course.state.is_final else None
        sweep.moved_at = None  # `recover` starts the clock again
        sweep.look = None
        session.add(
            SweepMove(
                sweep_id=sweep.id,
                time=now,
                old=old,
                new=course.state,
                cause=course.cause,
                reason=course.reason,
            )
        )
    if old is not course.state and notices.post(session, sweep):
        announce(session, NOTICE_POSTED)
    if course.state.is_final or course.state is SweepState.CANCELLING:
        sweep.paused = False
        sweep.unreachable = None
    return True


def item(
    session: Session, item: Item, state: ItemState, cause: Cause | None = None, reason: str | None = None
) -> None:
    """An item's story is that of its jobs. One that is no longer wanted gets no further job."""
    old = item.state
    if (item.dropped or item.cancel_asked) and state in (ItemState.PENDING, *NOT_DONE):
        state = ItemState.CANCELLED
        cause = Cause.DROPPED if item.dropped else Cause.CANCELLED
        reason = None
    _apply(session, item, old, state)
    item.cause = cause
    item.reason = reason
    _count_items(session, item.sweep_id, old, state, 1)


def items(
    session: Session,
    sweep_id: int,
    old: ItemState,
    new: ItemState,
    *where: ColumnElement[bool],
    **values: Any,
) -> int:
    """Move items without loading them; there may be millions. Returns how many."""
    transitions.check(old, new)
    session.flush()
    statement = (
        update(Item)
        .where(col(Item.sweep_id) == sweep_id, col(Item.state) == old, *where)
        .values({"state": new, "cause": None, "reason": None, **values})
    )
    moved = session.connection().execute(statement).rowcount
    if moved:
        _apply(session, None, old, new)
        _count_items(session, sweep_id, old, new, moved)
        for loaded in [row for row in session if isinstance(row, Item)]:
            session.expire(loaded)
    return moved


def _count_items(session: Session, sweep_id: int, old: ItemState, new: ItemState, amount: int) -> None:
    counters.count_items(session, sweep_id, old, -amount)
    counters.count_items(session, sweep_id, new, amount)


def job(session: Session, job: Job, changes: Sequence[Change], sweep_name: str | None) -> None:
    """The changes count under `sweep_name`, which is empty for a job of no sweep; with None, not at all."""
    for change in changes:
        _apply(session, job, change.old, change.new)
        facts = {name: value for name, value in vars(change).items() if name != "seconds"}
        counters.append(session, Transition, job=job.id, action=None, item=None, **facts)
        if sweep_name is not None:
            _count_change(session, job, sweep_name, change)


def name_host_of_start(session: Session, job: Job, host: str | None) -> None:
    """The schedd calls a job running a moment before its ad names the host, and a poll may fall between."""
    starts = (col(Transition.job) == job.id, col(Transition.new) == JobState.RUNNING)
    latest = (
        select(func.max(Transition.id)).where(*starts, col(Transition.action).is_(None)).scalar_subquery()
    )
    session.connection().execute(update(Transition).where(col(Transition.id) == latest).values(host=host))


def _count_change(session: Session, job: Job, sweep: str, change: Change) -> None:
    counters.count(session, "htco_transitions_total", sweep, user=job.user, state=change.new)
    if change.is_eviction:
        counters.count(session, "htco_evictions_total", sweep, user=job.user)
    if change.new.is_final and change.cause is not Cause.WITHDRAWN:
        counters.count(session, "htco_outcomes_total", sweep, user=job.user, outcome=change.new)
    if (change.old, change.new) == (JobState.IDLE, JobState.RUNNING):
        counters.observe(session, "htco_wait_seconds", change.seconds, sweep, user=job.user)
    if change.new in (JobState.DONE, JobState.FAILED) and job.started_at is not None:
        seconds = max(0, change.time - job.started_at)
        counters.observe(session, "htco_run_seconds", seconds, sweep, user=job.user)


def care(session: Session, job: Job, care: NextStep, order: Order | None = None) -> None:
    if (care is NextStep.ORDERED and order is None) or (
        care in (NextStep.FOLLOWED, NextStep.CLOSED) and order
    ):
        raise IllegalMoveError(f"{transitions.label(care)} does not go with the order {order}")
    _apply(session, job, job.care, care)
    job.order = order
    if care is NextStep.CLOSED:
        job.needs_edit = False
        job.trace = job.mark = job.event_log_id = job.token = job.results = job.recall = None
        if job.sweep_id is not None:
            session.connection().execute(update(Attempt).where(col(Attempt.job) == job.id).values(live=False))
