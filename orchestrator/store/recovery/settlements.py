"""Read a job as a case for recovery, and store what was decided."""

from collections.abc import Sequence
from dataclasses import fields

from sqlmodel import Session

from orchestrator.core.lifecycle.states import ItemState, NextStep
from orchestrator.core.recovery.orders import Order
from orchestrator.core.recovery.settling import ItemRecord, Note, Settlement, UndecidedJob
from orchestrator.store import counters, moves
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.tables import Item, Job, Sweep, Transition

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
        results=job.results,
        releases_itself=releases_itself,
    )


def apply(
    session: Session, sweep: Sweep, job: Job, its_items: Sequence[Item], settlement: Settlement, now: float
) -> None:
    for item, record in zip(its_items, settlement.items, strict=True):
        for name in _PLAIN_FIELDS:
            if getattr(item, name) != getattr(record, name):
                setattr(item, name, getattr(record, name))
        if record.state is ItemState.DONE and item.state is not ItemState.DONE:
            item.revision = job.revision
            item.done_by = job.id
        moves.item(session, item, record.state, record.cause, record.reason)
    if job.results:
        attempts.record(session, job, job.results.outcomes)
    attempts.erase(session, job, settlement.unstarted)
    for line in settlement.notes:
        note(session, job, line, now)
    for cause in settlement.retries:
        counters.count(session, "htco_retries_total", sweep.name, user=job.user, cause=cause)
    counters.count(session, "htco_resubmissions_total", sweep.name, settlement.resubmissions, user=job.user)
    if raised := {name: need for name, need in settlement.needs.items() if need > sweep.needs.get(name, 0)}:
        sweep.needs = sweep.needs | raised
    job.cause = settlement.cause
    if settlement.needs_edit is not None:
        job.needs_edit = settlement.needs_edit
    moves.care(session, job, settlement.care, settlement.order)


def give_order(session: Session, job: Job, order: Order, now: float) -> None:
    moves.care(session, job, NextStep.ORDERED, order)
    note(session, job, Note(order.action, order.cause, order.reason), now)


def note(session: Session, job: Job, line: Note, now: float) -> None:
    counters.append(
        session, Transition, job=job.id, time=now, old=job.state, new=job.state, host=None, **vars(line)
    )
