"""The facts from which the core tells why a sweep is not moving."""

from typing import Any

from sqlalchemy import func
from sqlalchemy import select as core_select
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Demand, ItemState, JobState, NextStep, SweepState
from orchestrator.core.status import standstill
from orchestrator.core.status.standstill import (
    FIRST_LOOK_SECONDS,
    QUIET_SECONDS,
    RESTARTS,
    ScheddFacts,
    Standstill,
    SweepFacts,
    Why,
)
from orchestrator.store.database import SERVICE_FAULT
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Item, Job, Schedd, Sweep

_START_SECONDS = 120  # a service has this long to take up a new sweep


def of_all(session: Session, now: float) -> dict[tuple[str, str], Why]:
    """Return why each active sweep that is not moving stands still, by user and name."""
    active = session.exec(select(Sweep).where(Sweep.state == SweepState.ACTIVE)).all()
    found = {(sweep.user, sweep.name): of_sweep(session, sweep, now) for sweep in active}
    return {whose: stuck.why for whose, stuck in found.items() if stuck}


def of_sweep(session: Session, sweep: Sweep, now: float) -> Standstill | None:
    if sweep.state.is_final:
        return None
    schedd = session.get_one(Schedd, sweep.schedd)
    queued = open_jobs(session, sweep)
    is_overdue = now > max(schedd.overdue_at, sweep.created_at + _START_SECONDS)
    facts = ScheddFacts(
        name=schedd.name,
        host=schedd.host,
        error=schedd.error,
        is_overdue=is_overdue,
        service_fault=session.info[SERVICE_FAULT]() if is_overdue and SERVICE_FAULT in session.info else None,
        poll_took=schedd.poll_took,
        stray=schedd.stray,
        refusal=schedd.refusal,
        count_lags=schedd.refusals_in_a_row > 0,
        can_recount=schedd.has_placeholder or not schedd.needs_placeholder,
        cap=schedd.cap,
        is_full=schedd.cap is not None and (schedd.used or 0) >= schedd.cap - schedd.reserve,
        others=(schedd.used or 0) - len(queued) - schedd.has_placeholder,
        held=schedd.held,
        ended=schedd.ended,
        kept=kept_jobs.count(session, schedd.name),
    )
    return standstill.explain(facts, sweep_facts(session, sweep, queued, now))


def open_jobs(session: Session, sweep: Sweep) -> list[Any]:
    """Return the sweep's open jobs, oldest first, with only the columns that matter here."""
    columns = (
        Job.id,
        Job.cluster,
        Job.proc,
        Job.state,
        Job.changed_at,
        Job.starts,
        Job.reason,
        Job.next_step,
        Job.results,
    )
    mine = (col(Job.schedd) == sweep.schedd, jobs.OPEN, col(Job.sweep_id) == sweep.id)
    return sorted(
        session.connection().execute(core_select(*map(col, columns)).where(*mine)), key=lambda job: job.id
    )


def sweep_facts(session: Session, sweep: Sweep, queued: list[Any], now: float) -> SweepFacts:
    idle = [job for job in queued if job.state is JobState.IDLE]
    held = sorted((job for job in queued if job.state is JobState.HELD), key=lambda job: job.changed_at)
    going_round = [
        job
        for job in queued
        if job.starts >= RESTARTS
        and now - job.changed_at < QUIET_SECONDS
        and job.state in (JobState.IDLE, JobState.RUNNING)
    ]
    advancing = {
        job.id
        for job in jobs.by_ids(session, [job.id for job in going_round])
        if jobs.trace_of(job).has_advanced
    }
    going_round = [job for job in going_round if job.id not in advancing]
    at_work = {job.id for job in queued if job.state not in (JobState.IDLE, JobState.HELD)}
    undelivered = [
        job
        for job in queued
        if job.next_step in (NextStep.FETCHING, NextStep.DELIVERING)
        and job.results
        and job.results.missing_since
    ]
    look = sweep.look
    pending = items.counts(session, sweep.id)[ItemState.PENDING]
    quiet_seconds = now - (sweep.moved_at or now)
    may_back_off = pending and not queued and quiet_seconds >= QUIET_SECONDS
    may_upload = sweep.options.spool and idle and quiet_seconds >= FIRST_LOOK_SECONDS
    return SweepFacts(
        name=sweep.name,
        is_active=sweep.state is SweepState.ACTIVE,
        quiet_seconds=quiet_seconds,
        pending=pending,
        working=len(at_work - {job.id for job in going_round}),
        idle=len(idle),
        idle_seconds=now - min((job.changed_at for job in idle), default=now),
        uploading=_count_uploading(session, sweep) if may_upload else 0,
        held=len(held),
        hold=next((f"Job {job.cluster}.{job.proc}: {(job.reason or '').rstrip('.')}." for job in held), None),
        held_seconds=now - held[0].changed_at if held else 0,
        restarting=next(
            (f"{job.cluster}.{job.proc} has started {job.starts} times" for job in going_round), None
        ),
        backoff_seconds=_backoff_seconds(session, sweep, now) if may_back_off else None,
        unmatchable=len({job.id for job in idle} & set(look.unmatchable)) if look else 0,
        look=look,
        upload_fault=fault.reason if (fault := sweep.upload_fault) and now < fault.retry_at else None,
        unreachable=sweep.unreachable or next((job.results.complaint for job in undelivered), None),
    )


def _count_uploading(session: Session, sweep: Sweep) -> int:
    idle = jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, states=[JobState.IDLE], only_spooled=True)
    return sum(jobs.trace_of(job).lacks_input for job in idle)


def _backoff_seconds(session: Session, sweep: Sweep, now: float) -> float | None:
    if items.count_ready(session, sweep.id, now, 1):
        return None
    first = session.exec(select(func.min(Item.not_before)).where(items.pending(sweep.id, Demand.READY))).one()
    return None if first is None else first - now
