"""How full a schedd's queue is, and how fast our jobs leave it."""

import math
from collections.abc import Sequence
from statistics import median
from typing import Any

from sqlalchemy import case, func, or_
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import HEARD, ItemState, JobState, PlanState, SweepState
from orchestrator.core.submitting.bundles import Pace
from orchestrator.core.submitting.feeding import HEARING_SECONDS
from orchestrator.core.submitting.shortness import SHORT_SECONDS
from orchestrator.core.usage.report import most_at_once
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Attempt, ItemCount, Job, Sweep

_RECENT_JOBS = 200
_JOBS_TIMED = 16
_ITEMS_TIMED = 1000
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


def of_sweep(session: Session, sweep: Sweep, now: float) -> Pace:
    facts: Any = (Job.id, Job.state, Job.started_at, Job.ended_at, Job.bundled, Job.plan)
    its = select(*facts).where(Job.sweep_id == sweep.id)
    ended = its.where(col(Job.ended_at).is_not(None)).order_by(col(Job.ended_at).desc()).limit(_RECENT_JOBS)
    recent = session.connection().execute(ended).all()
    queued = session.connection().execute(its.where(Job.schedd == sweep.schedd, jobs.OPEN)).all()
    running = [job for job in queued if job.state is JobState.RUNNING]
    idle = [job for job in queued if job.state is JobState.IDLE]
    spans = [(job.started_at, job.ended_at) for job in recent if job.started_at]
    spans += [(job.started_at or now, now + 1) for job in running]
    heard = [job for job in running if job.plan in HEARD]
    done = [job for job in recent if job.state is JobState.DONE]
    telling = [*heard, *(job for job in done if job.bundled)][:_JOBS_TIMED]
    each = _item_seconds(session, [job.id for job in (*heard, *done)][:_JOBS_TIMED])
    # The first items to end are the shortest. Those that are still running may show that most are not.
    lasting = [now - (job.started_at or now) if each is None or not job.bundled else 0 for job in running]
    if lasting and median(lasting) > SHORT_SECONDS:
        each = math.inf if each is None else max(each, median(lasting))
    is_new = {job.id: now - (job.started_at or now) < HEARING_SECONDS for job in running if job.bundled}
    return Pace(
        item_seconds=each,
        most_running=max(len(running), most_at_once(spans)),
        running_jobs=len(running),
        open_bundles=sum(
            job.plan is PlanState.OPEN or (job.plan is PlanState.UNHEARD and is_new.get(job.id, False))
            for job in running
        ),
        idle_jobs=len(idle),
        idle_bundles=sum(job.bundled for job in idle),
        unsettled_jobs=sum(job.state.is_final for job in queued),
        idle_items=items.counts(session, sweep.id)[ItemState.IDLE],
        are_heard=2 * sum(job.plan in HEARD for job in telling) >= len(telling),
    )


def _item_seconds(session: Session, job_keys: Sequence[int]) -> float | None:
    # A job's own times are whole seconds, so one that ran a single item may show none.
    seconds = (attempts.SECONDS + case((col(Job.bundled), 0), else_=0.5)).label("seconds")
    some = (
        select(seconds)
        .join_from(Attempt, Job, col(Job.id) == Attempt.job)
        .where(col(Attempt.job).in_(job_keys), attempts.SUCCEEDED)
        .limit(_ITEMS_TIMED)
        .subquery()
    )
    timed, mean = session.exec(select(func.count(some.c.seconds), func.avg(some.c.seconds))).one()
    return float(mean) if timed >= _ITEMS_TO_LEARN else None


def ends_with_kept_claims(
    session: Session, schedd: str, since: float, *, trusts_idle_jobs: bool
) -> Sequence[float]:
    """When jobs ended that may have left a slot idle.

    An idle job of the same sweep usually takes the slot, but it may not fit. Only a later start shows that.
    """
    keeping = select(Sweep.id).where(
        Sweep.schedd == schedd,
        col(Sweep.keeps_claims),
        or_(col(Sweep.finished_at).is_(None), col(Sweep.finished_at) >= since),
    )
    idle = func.sum(case((col(Job.state) == JobState.IDLE, 1), else_=0))
    last_start = func.max(case((col(Job.state) == JobState.RUNNING, Job.started_at)))
    ends: set[float | None] = set()
    for key in session.exec(keeping).all():
        its = (Job.schedd == schedd, jobs.OPEN, Job.sweep_id == key)
        waiting, started_at = session.exec(select(idle, last_start).where(*its)).one()
        if waiting and trusts_idle_jobs:
            continue
        first = max(since, started_at) if waiting and started_at else since
        ran = (Job.sweep_id == key, col(Job.ended_at) > first, col(Job.starts) > 0)
        ends.update(session.exec(select(Job.ended_at).where(*ran).distinct()))
    return sorted(filter(None, ends))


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
