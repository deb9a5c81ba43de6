"""Jobs that stay in the queue for their items' checkpoints."""

from collections.abc import Collection, Sequence

from sqlalchemy import delete, func
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import NextStep
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery.rules import KEPT_NOTE
from orchestrator.store import counters
from orchestrator.store.polling import jobs
from orchestrator.store.records import records
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Attempt, Item, Job, KeptJob, Sweep

_LOST_NOTE = " Its job has since left the queue, with its checkpoint."
_OF_ITEM = (col(Item.sweep_id) == KeptJob.sweep_id) & (col(Item.index) == KeptJob.index)


def keep(session: Session, job: Job, item: Item) -> None:
    session.merge(KeptJob(sweep_id=item.sweep_id, index=item.index, job=job.id))


def let_go(session: Session, sweep_id: int, index: int) -> None:
    """The next poll removes the job, unless it has been resumed."""
    session.exec(delete(KeptJob).where(col(KeptJob.sweep_id) == sweep_id, col(KeptJob.index) == index))


def of_sweep(session: Session, sweep_id: int) -> Sequence[tuple[Item, Job]]:
    query = select(Item, Job).join(KeptJob, _OF_ITEM).join(Job, col(Job.id) == KeptJob.job)
    return session.exec(query.where(KeptJob.sweep_id == sweep_id)).all()


def of_schedd(session: Session, schedd: str) -> Sequence[Job]:
    return session.exec(select(Job).join(KeptJob).where(Job.schedd == schedd)).all()


def note_loss(session: Session, job: Job) -> None:
    for item in session.exec(select(Item).join(KeptJob, _OF_ITEM).where(KeptJob.job == job.id)).all():
        if item.reason and item.reason.endswith(KEPT_NOTE):
            item.reason = item.reason.removesuffix(KEPT_NOTE) + _LOST_NOTE
        let_go(session, item.sweep_id, item.index)


def count(session: Session, schedd: str) -> int:
    query = select(func.count()).select_from(KeptJob).join(Sweep).where(Sweep.schedd == schedd)
    return session.exec(query).one()


def next_to_resume(session: Session, sweep_id: int, now: float) -> tuple[Item, Job] | None:
    """An item that is to run again, with its kept job."""
    is_ready = select(Item.index).where(_OF_ITEM, items.ready(sweep_id, now)).exists()
    kept = session.exec(select(KeptJob).where(KeptJob.sweep_id == sweep_id, is_ready).limit(1)).first()
    return (items.at(session, sweep_id, kept.index), session.get_one(Job, kept.job)) if kept else None


def wanted(session: Session, schedd: str, job_ids: Collection[JobId]) -> set[JobId]:
    """Those jobs whose checkpoints can still serve, or whose end has yet to be settled."""
    of_a_live_sweep = (
        select(KeptJob.job)
        .join(Sweep)
        .join(Item, _OF_ITEM)
        .where(col(Sweep.replaced_at).is_(None), ~items.DROPPED)
    )
    query = select(Job).where(
        Job.schedd == schedd,
        col(Job.cluster).in_({job_id.cluster for job_id in job_ids}),
        col(Job.id).in_(of_a_live_sweep) | (col(Job.next_step) != NextStep.CLOSED),
    )
    return set(map(jobs.job_id, session.exec(query))) & set(job_ids)


def hand_on(session: Session, kept: Job, new: Job, index: int) -> None:
    """The new attempt goes on with the old one's work, so it is judged by what that started with."""
    counters.flush(session)
    old = session.get_one(Attempt, (kept.sweep_id, index, kept.id))
    facts = {"record": old.record, "own": old.own, "leftovers": old.leftovers}
    records.note_attempts(session, old.sweep_id, {index: facts})
    new.submitted_at = kept.submitted_at
    new.starts = kept.starts
    new.spooled = kept.spooled
    new.ad_edition = None
