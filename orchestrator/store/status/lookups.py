"""From a job to its item, its sweep and its siblings, and back."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.recovery.orders import Order
from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.status import attempts
from orchestrator.store.tables import Attempt, Item, Job, Sweep
from orchestrator.store.usage.upkeep import KEPT_RUN_TIMES


def jobs_with_id(session: Session, cluster: int, proc: int) -> Sequence[Job]:
    """Several jobs can have one id, on different schedds or from different times."""
    return session.exec(select(Job).where(Job.cluster == cluster, Job.proc == proc)).all()


def sweep_of(session: Session, job: Job) -> Sweep | None:
    return None if job.sweep_id is None else session.get(Sweep, job.sweep_id)


def item_of(session: Session, job: Job, index: int | None = None) -> Item | None:
    """For a bundle, return the item with that index, or else the most telling one. A watched job has none."""
    chosen = attempts.at(session, job, index) if index is not None and job.sweep_id else None
    attempt = chosen or attempts.most_telling(session, job)
    return session.get(Item, (attempt.sweep_id, attempt.index)) if attempt else None


def item_at(session: Session, sweep: Sweep, index: int) -> Item | None:
    return session.get(Item, (sweep.id, index))


def submitted_jobs(session: Session, item: Item) -> Sequence[Job]:
    """The item's jobs that the schedd accepted, oldest first."""
    return session.exec(
        select(Job)
        .join(Attempt, col(Attempt.job) == Job.id)
        .where(Attempt.sweep_id == item.sweep_id, Attempt.index == item.index, col(Job.cluster).is_not(None))
        .order_by(col(Job.id))
    ).all()


def done_siblings(session: Session, job: Job) -> Sequence[Job]:
    """Return the latest done jobs of the same sweep or, for a watched job, the same batch or cluster."""
    if job.sweep_id is not None:
        return done_in_sweep(session, job.sweep_id, but=job)
    alike = (
        [col(Job.batch_name) == job.batch_name]
        if job.batch_name and not job.role
        else [col(Job.cluster) == job.cluster, col(Job.schedd) == job.schedd]
    )
    return _latest_done(session, job, col(Job.sweep_id).is_(None), col(Job.user) == job.user, *alike)


def done_in_sweep(session: Session, sweep_id: int, *, but: Job) -> Sequence[Job]:
    return _latest_done(session, but, col(Job.sweep_id) == sweep_id)


def _latest_done(session: Session, but: Job, *where: ColumnElement[bool]) -> Sequence[Job]:
    query = select(Job).where(
        *where, col(Job.ended_at).is_not(None), Job.state == JobState.DONE, Job.id != but.id
    )
    return session.exec(query.order_by(col(Job.ended_at).desc()).limit(KEPT_RUN_TIMES)).all()


def orders_under_way(session: Session, sweep: Sweep) -> list[Order]:
    """What recovery is still doing to the sweep's jobs."""
    query = select(Job).where(
        Job.schedd == sweep.schedd, OPEN, Job.sweep_id == sweep.id, col(Job.order).is_not(None)
    )
    return [job.order for job in session.exec(query) if job.order]


def indexes_in_job(session: Session, sweep: Sweep, cluster: int, proc: int) -> Sequence[int]:
    its = select(Job.id).where(Job.cluster == cluster, Job.proc == proc, col(Job.sweep_id) + 0 == sweep.id)
    return sorted(set(session.exec(select(Attempt.index).where(col(Attempt.job).in_(its)))))
