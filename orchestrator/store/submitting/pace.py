"""How full a schedd's queue is, and how fast our jobs leave it."""

from sqlalchemy import case, func, or_
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import ItemState, JobState, SweepState
from orchestrator.core.submitting.bundles import Pace
from orchestrator.core.usage.report import most_at_once
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Attempt, ItemCount, Job, Sweep

_RECENT_JOBS = 200
_JOBS_TIMED = 16
_ITEMS_TO_LEARN = 3


def ended_since(session: Session, schedd: str, since: float) -> dict[int, int]:
    """How many jobs of each sweep have ended."""
    recent = select(Sweep.id).where(
        Sweep.schedd == schedd, or_(col(Sweep.finished_at).is_(None), col(Sweep.finished_at) >= since)
    )
    counts = session.exec(
        select(Job.sweep_id, func.count())
        .where(col(Job.sweep_id).in_(recent), col(Job.ended_at) >= since)
        .group_by(col(Job.sweep_id))
    )
    return {sweep_id: count for sweep_id, count in counts if sweep_id}


def sweep_at_work(session: Session, schedd: str) -> Sweep | None:
    """Return a sweep that submits or has jobs, preferring one that is active and can reach its folder."""
    has_jobs = select(Job.id).where(Job.schedd == schedd, jobs.OPEN, Job.sweep_id == Sweep.id).exists()
    at_work = or_(col(Sweep.state) == SweepState.ACTIVE, has_jobs)
    query = select(Sweep).where(Sweep.schedd == schedd, sweeps.UNFINISHED, at_work)
    soundest = (col(Sweep.unreachable).is_not(None), col(Sweep.state) != SweepState.ACTIVE)
    return session.exec(query.order_by(*soundest)).first()


def has_work(session: Session, schedd: str) -> bool:
    return sweep_at_work(session, schedd) is not None


def has_pending_items(session: Session, schedd: str) -> bool:
    counts = (
        select(ItemCount.count).join(Sweep).where(Sweep.schedd == schedd, Sweep.state == SweepState.ACTIVE)
    )
    return any(session.exec(counts.where(ItemCount.state == ItemState.PENDING)))


def of_bundles(session: Session, sweep: Sweep, now: float) -> Pace:
    recent = session.exec(
        select(Job.id, Job.state, Job.started_at, Job.ended_at)
        .where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
        .order_by(col(Job.ended_at).desc())
        .limit(_RECENT_JOBS)
    ).all()
    queued = jobs.open_jobs(session, sweep.schedd, sweep=sweep.id)
    running = [job for job in queued if job.state is JobState.RUNNING]
    spans = [(start, end or now) for _, _, start, end in recent if start]
    spans += [(job.started_at or now, now + 1) for job in running]
    done = [key for key, state, _, _ in recent if state is JobState.DONE][:_JOBS_TIMED]
    # A job's own times are whole seconds, so one that ran a single item counts for a second more.
    seconds = attempts.SECONDS + case((col(Job.bundled), 0), else_=1)
    timed, mean = session.exec(
        select(func.count(seconds), func.avg(seconds))
        .join_from(Attempt, Job, col(Job.id) == Attempt.job)
        .where(col(Job.id).in_(done), attempts.SUCCEEDED)
    ).one()
    return Pace(
        item_seconds=mean if timed >= _ITEMS_TO_LEARN else None,
        most_running=max(len(running), most_at_once(spans)),
        idle_jobs=sum(job.state is JobState.IDLE for job in queued),
        unsettled_jobs=sum(job.state.is_final for job in queued),
        idle_items=items.counts(session, sweep.id)[ItemState.IDLE],
    )


def idle_since_and_last_start(session: Session, schedd: str) -> tuple[float | None, float | None]:
    """Return since when our oldest idle job has waited, and when a job of ours last started.

    A short job may have come and gone, so an end counts as a start.
    """
    idle_since = func.min(case((col(Job.state) == JobState.IDLE, Job.changed_at)))
    ours = (Job.schedd == schedd, jobs.OPEN, col(Job.sweep_id).is_not(None))
    first_idle, last_start = session.exec(select(idle_since, func.max(Job.started_at)).where(*ours)).one()
    newest_end = select(func.max(Job.ended_at)).where(Job.sweep_id == Sweep.id).scalar_subquery()
    last_end = session.exec(
        select(func.max(newest_end)).where(Sweep.schedd == schedd, sweeps.UNFINISHED)
    ).one()
    return first_idle, max(filter(None, (last_start, last_end)), default=None)
