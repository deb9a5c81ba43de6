"""Judgements of a whole sweep: a bad host, a broken sweep, an expired credential."""

import logging
from dataclasses import replace

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator.condor.submit import credentials
from orchestrator.core import health
from orchestrator.core.health import Run
from orchestrator.core.recovery import HOST_FAULTS, OWN_RELEASE_SECONDS, Action, Budget
from orchestrator.core.states import Cause, ItemState, JobState, SweepState
from orchestrator.errors import InputError
from orchestrator.store import counters, items, jobs, sweeps
from orchestrator.store.tables import Attempt, AvoidedHost, Item, Job, Sweep

log = logging.getLogger(__name__)

_RECENT_JOBS = 300


def avoid_bad_hosts(session: Session, sweep: Sweep, now: float, avoid_seconds: float) -> None:
    mine = col(Job.sweep_id) == sweep.id
    news = jobs.open_jobs(
        session, sweep.schedd, mine, col(Job.undecided).is_(True), col(Job.cause).in_(HOST_FAULTS)
    )
    if not news and not _has_had_failures(session, sweep):
        return
    ended = select(Job).where(mine, col(Job.ended_at).is_not(None)).order_by(col(Job.ended_at).desc())
    queued = [job for job in jobs.open_jobs(session, sweep.schedd, mine) if not job.state.is_final]
    telling = [
        job
        for job in (*session.exec(ended.limit(_RECENT_JOBS)), *queued)
        if job.state in (JobState.DONE, JobState.RUNNING) or job.cause in HOST_FAULTS
    ]
    index_of = dict(
        session.exec(
            select(Attempt.job, Attempt.index).where(col(Attempt.job).in_([job.id for job in telling]))
        ).all()
    )
    runs = [_run(job, index_of.get(job.id)) for job in sorted(telling, key=lambda job: job.changed_at)]
    for host, failures in health.bad_hosts(runs, sweeps.avoided_hosts(session, sweep, now), now).items():
        reason = f"{failures} items in a row failed on {host}, while jobs do well elsewhere."
        log.warning("sweep=%s Avoiding a host. %s", sweep.name, reason)
        session.merge(AvoidedHost(sweep_id=sweep.id, host=host, until=now + avoid_seconds, reason=reason))
        for job in queued:
            job.needs_edit = True
            job.undecided |= job.host == host and job.state is JobState.HELD and job.cause in HOST_FAULTS
        _rerun_victims(session, sweep, host, now, reason)


def _has_had_failures(session: Session, sweep: Sweep) -> bool:
    """A black hole shows only once a job does well elsewhere, which may be long after its failures."""
    recent = select(Job.cause).where(Job.sweep_id == sweep.id).order_by(col(Job.ended_at).desc().nulls_last())
    return any(cause in HOST_FAULTS for cause in session.exec(recent.limit(_RECENT_JOBS)))


def _run(job: Job, index: int | None) -> Run:
    running = job.state is JobState.RUNNING
    return Run(
        host=job.host,
        started_at=job.started_at or job.changed_at,
        ended_at=None if running else job.changed_at,
        failure=None if running or job.state is JobState.DONE else f"{job.cause} {jobs.exit_of(job)}",
        item=index,
    )


def _failed_run(attempt: Attempt, job: Job) -> Run:
    if attempt.cause is None:
        return _run(job, None)
    return replace(_run(job, None), failure=f"{attempt.cause} {jobs.exit_of(attempt)}")


def _rerun_victims(session: Session, sweep: Sweep, host: str, now: float, reason: str) -> None:
    there = (col(Job.sweep_id) == sweep.id, col(Job.host) == host)
    last_success = session.exec(
        select(func.max(Job.ended_at)).where(*there, Job.state == JobState.DONE)
    ).one()
    victims = session.exec(
        select(Job, Item)
        .join(Attempt, col(Attempt.job) == Job.id)
        .join(Item, items.OF_ATTEMPT)
        .where(
            *there, ~col(Job.open), col(Job.cause).in_(HOST_FAULTS), col(Job.ended_at) >= (last_success or 0)
        )
    ).all()
    allowance = sweep.options.policy.allowance(Budget.BAD_HOSTS)
    for job, item in victims:
        job.cause, spent = Cause.BAD_HOST, item.spent or {}
        if item.state is ItemState.DONE or spent.get(Budget.BAD_HOSTS, 0) >= allowance:
            continue
        if item.state is ItemState.FAILED and item.cause in HOST_FAULTS:
            items.move(session, item, ItemState.PENDING, Cause.BAD_HOST, reason)
            spent = spent | {Budget.BAD_HOSTS.value: spent.get(Budget.BAD_HOSTS, 0) + 1}
            jobs.note_decision(session, job, now, Action.RESUBMIT, Cause.BAD_HOST, reason)
            counters.count(session, "htco_retries_total", sweep.name, user=job.user, cause=Cause.BAD_HOST)
            counters.count(session, "htco_resubmissions_total", sweep.name, user=job.user)
        elif spent.get(Budget.RETRIES):
            spent = spent | {Budget.RETRIES.value: spent[Budget.RETRIES] - 1}
        item.spent, item.not_before = spent, None


def halt_if_broken(session: Session, sweep: Sweep) -> None:
    counts, options = items.counts(session, sweep.id), sweep.options
    failures = counts[ItemState.FAILED]
    can_be_stopped = counts[ItemState.PENDING] + counts[ItemState.IDLE] > 0
    if sweep.state not in (SweepState.ACTIVE, SweepState.PAUSED) or not failures or not can_be_stopped:
        return
    if options.max_failures is not None and failures > options.max_failures:
        why = f"{failures} items have failed, which is more than --max-failures {options.max_failures}."
    elif not counts[ItemState.DONE] and failures >= options.halt_after and _failed_alike(session, sweep):
        why = f"Its first {options.halt_after} items all failed alike."
    else:
        return
    first = (
        select(Item).where(Item.sweep_id == sweep.id, Item.state == ItemState.FAILED).order_by(col(Item.rank))
    )
    item = session.exec(first.limit(1)).one()
    sweeps.halt(sweep, f"{why} Item {item.index}: {item.reason}")
    log.warning("sweep=%s Halted. %r", sweep.name, sweep.reason)


def _failed_alike(session: Session, sweep: Sweep) -> bool:
    failed = select(Item.index).where(Item.sweep_id == sweep.id, Item.state == ItemState.FAILED).limit(2000)
    last = (
        select(Attempt.index, func.max(Attempt.job).label("job"))
        .where(Attempt.sweep_id == sweep.id, col(Attempt.index).in_(failed))
        .group_by(col(Attempt.index))
        .subquery()
    )
    last_attempts = session.exec(
        select(Attempt, Job)
        .join(last, (last.c["index"] == Attempt.index) & (last.c.job == Attempt.job))
        .join(Job, col(Job.id) == Attempt.job)
        .where(Attempt.sweep_id == sweep.id)
    )
    running = jobs.open_jobs(
        session, sweep.schedd, col(Job.sweep_id) == sweep.id, col(Job.state) == JobState.RUNNING
    )
    return health.first_jobs_failed_alike(
        [_failed_run(attempt, job) for attempt, job in last_attempts],
        [_run(job, None) for job in running],
        sweep.options.halt_after,
    )


def reopen_long_holds(session: Session, sweep: Sweep, now: float) -> None:
    """A job that was left to its own periodic_release must not stay held for good if that never acts."""
    left_alone = (col(Job.state) == JobState.HELD, col(Job.order).is_(None), col(Job.cause) != Cause.PERSON)
    overdue = col(Job.changed_at) < now - OWN_RELEASE_SECONDS
    for job in jobs.open_jobs(session, sweep.schedd, col(Job.sweep_id) == sweep.id, overdue, *left_alone):
        job.undecided = True


def credential_expiry(sweep: Sweep) -> float | None:
    """Reads files and may run klist, so it belongs outside a transaction."""
    try:
        return credentials.expires_at(sweep.description, sweep.changes)
    except InputError:
        return None  # its submits will say why, and other sweeps must not wait for it


def follow_credential(session: Session, sweep: Sweep, expires_at: float | None, now: float) -> None:
    """Pause while the credential is known to have expired, or while jobs are held for one.

    Not every kind shows its expiry here. For those, a release after each back-off finds out.
    """
    held = jobs.open_jobs(
        session, sweep.schedd, col(Job.sweep_id) == sweep.id, col(Job.cause) == Cause.CREDENTIAL
    )
    if expires_at is not None and expires_at > max(now, sweep.credential_expires_at or 0):
        for job in held:
            if (order := job.order) and order.action is Action.PAUSE:
                job.order = replace(order, due=now)
    sweep.credential_expires_at = expires_at
    if expires_at is not None and expires_at <= now:
        trouble = "Its credential has expired, is about to, or is missing."
    else:
        trouble = f"Jobs are held for a credential: {held[0].reason}." if held else ""
    if trouble and sweep.state is SweepState.ACTIVE:
        sweep.state, sweep.cause = SweepState.PAUSED, Cause.CREDENTIAL
        sweep.reason = f"{trouble} Renew it (kinit, voms-proxy-init), and the sweep goes on by itself."
        log.warning("sweep=%s Paused. %r", sweep.name, sweep.reason)
    elif not trouble and sweep.state is SweepState.PAUSED and sweep.cause is Cause.CREDENTIAL:
        sweep.state, sweep.cause, sweep.reason = SweepState.ACTIVE, None, None
