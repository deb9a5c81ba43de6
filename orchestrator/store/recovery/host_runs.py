"""How a sweep's latest jobs fared, for telling a bad host from a broken sweep."""

from collections.abc import Sequence

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import QUEUED_JOB_STATES, ItemState, JobState, NextStep
from orchestrator.core.recovery.host_runs import HostRun
from orchestrator.core.recovery.rules import HOST_FAULTS
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Attempt, Item, Job, Sweep

_RECENT_JOBS = 300


def recent(session: Session, sweep: Sweep) -> list[HostRun]:
    """Return the latest runs, oldest first, or none if no job had a failure that a host could cause."""
    mine = col(Job.sweep_id) == sweep.id
    at_fault = col(Job.cause).in_(HOST_FAULTS)
    # A black hole shows only once a job does well elsewhere, which may be long after its failures.
    causes = select(Job.cause).where(mine).order_by(col(Job.ended_at).desc().nulls_last()).limit(_RECENT_JOBS)
    if not jobs.open_jobs(session, sweep.schedd, mine, at_fault, step=NextStep.UNDECIDED) and not any(
        cause in HOST_FAULTS for cause in session.exec(causes)
    ):
        return []
    ended = select(Job).where(mine, col(Job.ended_at).is_not(None)).order_by(col(Job.ended_at).desc())
    queued = jobs.open_jobs(session, sweep.schedd, mine, states=QUEUED_JOB_STATES)
    telling = [
        job
        for job in (*session.exec(ended.limit(_RECENT_JOBS)), *queued)
        if job.state in (JobState.DONE, JobState.RUNNING) or job.cause in HOST_FAULTS
    ]
    theirs = col(Attempt.job).in_([job.id for job in telling])
    index_of = dict(session.exec(select(Attempt.job, Attempt.index).where(theirs)).all())
    return [_run(job, index_of.get(job.id)) for job in sorted(telling, key=lambda job: job.changed_at)]


def failed_and_running(session: Session, sweep: Sweep) -> tuple[list[HostRun], list[HostRun]]:
    """The last job of each failed item, and the jobs that are running."""
    last_attempts = session.exec(
        select(Attempt, Job)
        .join_from(Item, Attempt, items.OF_ATTEMPT & (col(Attempt.job) == attempts.last_job(started=False)))
        .join(Job, col(Job.id) == Attempt.job)
        .where(Item.sweep_id == sweep.id, Item.state == ItemState.FAILED)
        .limit(2000)
    )
    running = jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, states=[JobState.RUNNING])
    return [_failure(attempt, job) for attempt, job in last_attempts], [_run(job) for job in running]


def victims(session: Session, sweep: Sweep, host: str) -> Sequence[tuple[Job, Item]]:
    """Return the settled jobs that failed on the host since its last success, with each of their items."""
    there = (col(Job.sweep_id) == sweep.id, col(Job.host) == host)
    last_success = session.exec(
        select(func.max(Job.ended_at)).where(*there, Job.state == JobState.DONE)
    ).one()
    since = col(Job.ended_at) >= (last_success or 0)
    return session.exec(
        select(Job, Item)
        .join(Attempt, col(Attempt.job) == Job.id)
        .join(Item, items.OF_ATTEMPT)
        .where(*there, Job.next_step == NextStep.CLOSED, col(Job.cause).in_(HOST_FAULTS), since)
    ).all()


def _run(job: Job, index: int | None = None) -> HostRun:
    running = job.state is JobState.RUNNING
    return HostRun(
        host=job.host,
        started_at=job.started_at or job.changed_at,
        ended_at=None if running else job.changed_at,
        failure=None if running or job.state is JobState.DONE else f"{job.cause} {jobs.exit_of(job)}",
        item=index,
    )


def _failure(attempt: Attempt, job: Job) -> HostRun:
    if attempt.cause is None:
        return _run(job)
    return _run(job)._replace(failure=f"{attempt.cause} {jobs.exit_of(attempt)}")
