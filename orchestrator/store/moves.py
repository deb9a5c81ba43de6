"""The only writer of state. Each move passes the lifecycle's tables, and brings its story and counts."""

from collections.abc import Mapping, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Text, bindparam, cast, func, update
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle import item_state, transitions
from orchestrator.core.lifecycle.item_state import Fate
from orchestrator.core.lifecycle.states import (
    AttemptState,
    Cause,
    Demand,
    ItemState,
    JobState,
    NextStep,
    PlanState,
    SweepState,
    WorkFolder,
)
from orchestrator.core.lifecycle.sweep_state import ExplainedState
from orchestrator.core.lifecycle.transitions import IllegalMoveError, State
from orchestrator.core.polling.diff import Change
from orchestrator.core.recovery.orders import Order
from orchestrator.core.recovery.results import Outcome
from orchestrator.store import counters
from orchestrator.store.sweeps import notices
from orchestrator.store.sweeps.items import IS_LIVE
from orchestrator.store.tables import Attempt, Item, Job, Sweep, Transition

NOTICE_POSTED = "sweep:notice"
_COLUMNS: dict[type, str] = {NextStep: "next_step", WorkFolder: "work_folder", PlanState: "plan"}


def _apply(session: Session, row: Sweep | Item | Job | None, old: State, new: State) -> None:
    """Every move goes through here. `row` must be in the state `old`; without one, SQL has checked that."""
    column = _COLUMNS.get(type(new), "state")
    if row is not None and getattr(row, column) != old:
        raise IllegalMoveError(f"{transitions.label(old)} was expected, and {getattr(row, column)} found")
    transitions.check(old, new)
    if old != new:
        announce(session, transitions.label(new))
        if row is not None:
            setattr(row, column, new)


def announce(session: Session, move: str) -> None:
    """The tasks that react to the move hear of it once the transaction has committed."""
    session.info.setdefault("moves", set()).add(move)


def sweep(session: Session, sweep: Sweep, explained: ExplainedState, now: float) -> bool:
    """Returns whether anything has changed."""
    if explained == sweep.explained_state:
        return False
    old = sweep.state
    _apply(session, sweep, old, explained.state)
    sweep.cause = explained.cause
    sweep.reason = explained.reason
    if old is not explained.state:
        sweep.resumed_at = now if old.is_final and not explained.state.is_final else sweep.resumed_at
        sweep.finished_at = now if explained.state.is_final else None
        sweep.moved_at = None  # `recover` starts the clock again
        sweep.look = None
        if old is SweepState.HALTED:
            sweep.upload_fault = None
    if old is not explained.state and notices.post(session, sweep):
        announce(session, NOTICE_POSTED)
    if explained.state.is_final or explained.state is SweepState.CANCELLING:
        sweep.unreachable = None
    return True


def work_folder(session: Session, sweep: Sweep, state: WorkFolder) -> None:
    _apply(session, sweep, sweep.work_folder, state)


def plan(session: Session, job: Job, state: PlanState) -> None:
    _apply(session, job, job.plan, state)


def item(session: Session, item: Item, fate: Fate, *, is_cancelled: bool = False) -> None:
    """An item's move writes no story of its own, since its jobs' story tells it."""
    old = item.state
    state, item.cause, item.reason = item_state.unless_unwanted(fate, item.demand, is_cancelled=is_cancelled)
    _apply(session, item, old, state)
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
    return _move_items(session, sweep_id, old, new, [col(Item.state) == old, *where], values)


def listed_items(
    session: Session,
    sweep_id: int,
    old: ItemState,
    new: ItemState,
    *where: ColumnElement[bool],
    **values: Any,
) -> int:
    """The same where a condition lists the items. SQLite would look through all in that state instead."""
    return _move_items(
        session, sweep_id, old, new, [cast(Item.state, Text).concat("") == old.value, *where], values
    )


def _move_items(
    session: Session,
    sweep_id: int,
    old: ItemState,
    new: ItemState,
    where: list[ColumnElement[bool]],
    values: dict[str, Any],
) -> int:
    transitions.check(old, new)
    session.flush()
    statement = (
        update(Item)
        .where(col(Item.sweep_id) == sweep_id, *where)
        .values({"state": new, "cause": None, "reason": None, **values})
    )
    moved = session.connection().execute(statement).rowcount
    if moved:
        _apply(session, None, old, new)
        _count_items(session, sweep_id, old, new, moved)
        _expire(session, Item)
    return moved


def demands(session: Session, sweep_id: int, new: Demand, *where: ColumnElement[bool], **values: Any) -> int:
    return _move_all(session, Item, "demand", new, col(Item.sweep_id) == sweep_id, *where, **values)


def attempts(session: Session, new: AttemptState, *where: ColumnElement[bool], **values: Any) -> int:
    return _move_all(session, Attempt, "state", new, *where, **values)


def _move_all(
    session: Session, table: Any, column: str, new: State, *where: ColumnElement[bool], **values: Any
) -> int:
    """Move the rows that may make this move, and pass over the others. Returns how many have."""
    session.flush()
    olds = [old for old in type(new) if old is not new and transitions.allows(old, new)]
    statement = update(table).where(getattr(table, column).in_(olds), *where).values({column: new, **values})
    if moved := session.connection().execute(statement).rowcount:
        announce(session, transitions.label(new))
        _expire(session, table)
    return moved


def _expire(session: Session, table: type) -> None:
    for loaded in [row for row in session if isinstance(row, table)]:
        session.expire(loaded)


def end_attempts(session: Session, sweep_id: int, outcomes: Mapping[int, Outcome]) -> None:
    """End these items' live attempts. `outcomes` is keyed by index."""
    rows = [
        {
            "item": index,
            "state": AttemptState.FAILED if outcome.cause else AttemptState.DONE,
            "cause": outcome.cause,
            "exit_code": outcome.exit and outcome.exit.code,
            "exit_signal": outcome.exit and outcome.exit.signal,
            "started_at": outcome.started_at,
            "ended_at": outcome.ended_at,
        }
        for index, outcome in outcomes.items()
    ]
    if rows:
        its = (col(Attempt.sweep_id) == sweep_id, IS_LIVE)
        session.connection().execute(
            update(Attempt).where(*its, col(Attempt.index) == bindparam("item")), rows
        )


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


def next_step(session: Session, job: Job, step: NextStep, order: Order | None = None) -> None:
    if (step is NextStep.ORDERED and order is None) or (
        step in (NextStep.FOLLOWED, NextStep.CLOSED) and order
    ):
        raise IllegalMoveError(f"{transitions.label(step)} does not go with the order {order}")
    _apply(session, job, job.next_step, step)
    job.order = order
    if step is NextStep.CLOSED:
        job.trace = job.mark = job.event_log_id = job.token = job.results = job.ad_edition = None
        if job.sweep_id is not None:
            # A bundle's times say nothing of any one of its items.
            times = {} if job.bundled else {"started_at": job.started_at, "ended_at": job.ended_at}
            rest = update(Attempt).where(col(Attempt.job) == job.id, IS_LIVE)
            session.connection().execute(rest.values(state=AttemptState.STOPPED, **times))
