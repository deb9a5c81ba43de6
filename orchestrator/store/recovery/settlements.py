"""Read a job as a case for recovery, and store what was decided."""

from collections.abc import Mapping, Sequence
from dataclasses import fields

from sqlalchemy import delete
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.item_state import Fate
from orchestrator.core.lifecycle.states import AttemptState, Cause, ItemState, NextStep
from orchestrator.core.recovery.results import Outcome, Results
from orchestrator.core.recovery.settling import ItemRecord, Note, Settlement, UndecidedJob
from orchestrator.store import counters, moves
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Item, Job, Sweep, Transition
from orchestrator.store.tables.jobs import Attempt

_ITEM_FIELDS = [field.name for field in fields(ItemRecord)]
_PLAIN_FIELDS = [name for name in _ITEM_FIELDS if name not in ("index", "state", "cause", "reason")]


def record_of(item: Item) -> ItemRecord:
    return ItemRecord(**{name: getattr(item, name) for name in _ITEM_FIELDS})


def case_of(job: Job, its_items: Sequence[Item], *, releases_itself: bool = False) -> UndecidedJob:
    return UndecidedJob(
        state=job.state,
        items=list(map(record_of, its_items)),
        trace=jobs.trace_of(job),
        cause=job.cause,
        reason=job.reason,
        exit=jobs.exit_of(job),
        host=job.host,
        requests=jobs.requests(job),
        order=job.order,
        bundled=job.bundled,
        parallel=job.parallel,
        results=job.results or jobs.exit_results(job, [item.index for item in its_items]),
        releases_itself=releases_itself,
    )


def apply(
    session: Session, sweep: Sweep, job: Job, its_items: Sequence[Item], settlement: Settlement, now: float
) -> None:
    apply_to_items(session, sweep, job, its_items, settlement, now)
    job.cause = settlement.cause
    job.trace = settlement.trace or job.trace
    if settlement.keeps_checkpoint:
        kept_jobs.keep(session, job, its_items[0])
    if settlement.avoids_hosts:
        job.ad_edition = None
    moves.next_step(session, job, settlement.step, settlement.order)


def apply_to_items(
    session: Session, sweep: Sweep, job: Job, its_items: Sequence[Item], settlement: Settlement, now: float
) -> None:
    is_all_done = all(record.state is ItemState.DONE for record in settlement.items)
    cancelled = set() if is_all_done else attempts.cancelling(session, [job.id])
    for item, record in zip(its_items, settlement.items, strict=True):
        for name in _PLAIN_FIELDS:
            if getattr(item, name) != getattr(record, name):
                setattr(item, name, getattr(record, name))
        if record.state is ItemState.DONE and item.state is not ItemState.DONE:
            item.revision = job.revision
            item.done_by = job.id
        fate = Fate(record.state, record.cause, record.reason)
        moves.item(session, item, fate, is_cancelled=item.index in cancelled)
    moves.end_attempts(session, sweep.id, settlement.outcomes)
    if settlement.unstarted:
        handed_back = col(Attempt.index).in_(settlement.unstarted)
        session.exec(delete(Attempt).where(col(Attempt.job) == job.id, handed_back))
    if settlement.stopped:
        begun = col(Attempt.index).in_(settlement.stopped)
        moves.attempts(session, AttemptState.STOPPED, col(Attempt.job) == job.id, begun)
    for line in settlement.notes:
        note(session, job, line, now)
    for cause in settlement.retries:
        counters.count(session, "htco_retries_total", sweep.name, user=job.user, cause=cause)
    counters.count(session, "htco_resubmissions_total", sweep.name, settlement.resubmissions, user=job.user)
    if raised := {name: need for name, need in settlement.needs.items() if need > sweep.needs.get(name, 0)}:
        sweep.needs = sweep.needs | raised


def succeed(session: Session, sweep: Sweep, outcomes: Mapping[int, Outcome]) -> set[int]:
    """Settle the successes that have had no trouble, without loading them. Returns their indexes."""
    done = [index for index, outcome in outcomes.items() if outcome.cause is None]
    troubled = select(Item.index).where(Item.sweep_id == sweep.id, col(Item.spent).is_not(None))
    plain = set(done).difference(*(session.exec(troubled.where(among)) for among in items.among(done)))
    its_job = (
        select(Job)
        .join(Attempt, col(Attempt.job) == Job.id)
        .where(items.OF_ATTEMPT, items.IS_LIVE)
        .correlate(Item)
    )
    made_by = {
        name: its_job.with_only_columns(col(column)).scalar_subquery()
        for name, column in (("done_by", Job.id), ("revision", Job.revision))
    }
    for among in items.among(sorted(plain)):
        for state in (ItemState.IDLE, ItemState.RUNNING, ItemState.HELD):
            moves.listed_items(session, sweep.id, state, ItemState.DONE, among, **made_by)
    moves.end_attempts(session, sweep.id, {index: outcomes[index] for index in plain})
    return plain


def note_results(session: Session, job: Job, results: Results | None, step: NextStep) -> None:
    job.results = results
    moves.next_step(session, job, step, job.order)


def blame_own_inputs(job: Job, reason: str) -> None:
    """The job counts as a failed transfer, so its item is tried a few more times and then fails."""
    job.cause = Cause.TRANSIENT_HOLD
    job.reason = reason


def note(session: Session, job: Job, line: Note, now: float) -> None:
    counters.append(
        session, Transition, job=job.id, time=now, old=job.state, new=job.state, host=None, **vars(line)
    )
