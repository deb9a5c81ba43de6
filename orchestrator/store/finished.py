"""A sweep's finished work, as `report` reads it."""

from collections.abc import Sequence

from sqlmodel import Session, col, select

from orchestrator.store import attempts
from orchestrator.store.tables import Attempt, Item, Job, Sweep


def latest_job_ids(session: Session, sweep: Sweep, limit: int) -> Sequence[int]:
    ended = select(Job.id).where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
    return session.exec(ended.order_by(col(Job.ended_at).desc()).limit(limit)).all()


def item_runs(session: Session, bundle_ids: Sequence[int]) -> dict[int, list[tuple[bool, float]]]:
    """For each bundle, whether each item that ended in it succeeded, and its seconds."""
    runs: dict[int, list[tuple[bool, float]]] = {job: [] for job in bundle_ids}
    for job, succeeded, seconds in session.exec(
        select(Attempt.job, attempts.SUCCEEDED, attempts.SECONDS)
        .join(Job, col(Job.id) == Attempt.job)
        .where(col(Job.id).in_(bundle_ids), col(Attempt.ended_at).is_not(None))
    ):
        runs[job].append((bool(succeeded), seconds))
    return runs


def first_and_last_items(session: Session, sweep: Sweep, each: int) -> list[Item]:
    query = select(Item).where(Item.sweep_id == sweep.id).limit(each)
    ends = (col(Item.index).asc(), col(Item.index).desc())
    return [item for order in ends for item in session.exec(query.order_by(order))]
