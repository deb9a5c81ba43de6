"""The commits around a submit. Between them a job is `submitting`, and only evidence can say more."""

from collections.abc import Sequence

from sqlalchemy import delete
from sqlmodel import Session, col

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.states import ItemState, JobState
from orchestrator.core.polling import absence
from orchestrator.core.polling.diff import Change, Diff
from orchestrator.store import counters, moves
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Attempt, Item, Job, Sweep


def begin(
    session: Session,
    sweep: Sweep,
    loads: Sequence[Sequence[Item]],
    *,
    token: str,
    revision: int,
    event_log_id: int | None,
    now: float,
) -> list[Job]:
    """One job for each load of items."""
    new = [
        Job(
            schedd=sweep.schedd,
            sweep_id=sweep.id,
            user=sweep.user,
            token=f"{token}.{proc}",
            revision=revision,
            event_log_id=event_log_id,
            bundled=len(load) > 1,
            spooled=sweep.options.spool,
            state=JobState.SUBMITTING,
            submitted_at=now,
            changed_at=now,
        )
        for proc, load in enumerate(loads)
    ]
    session.add_all(new)
    session.flush()
    for load, job in zip(loads, new, strict=True):
        for item in load:
            counters.append(session, Attempt, sweep_id=sweep.id, index=item.index, job=job.id, live=True)
            item.rewritten = False
            moves.item(session, item, ItemState.IDLE, item.cause, item.reason)
    sweep.has_bundle_folder |= new[0].bundled
    return new


def confirm(session: Session, batch: Sequence[Job], cluster: int) -> None:
    """A submit is atomic and numbers its jobs in order, so one of them tells the ids of all."""
    sweep = session.get_one(Sweep, batch[0].sweep_id)
    for job in batch:
        assert job.token is not None
        job.cluster = cluster
        job.proc = int(job.token.rpartition(".")[2])
        job.trace = None
        queued = Change(
            time=job.submitted_at, old=JobState.SUBMITTING, new=JobState.IDLE, seconds=0, host=None
        )
        moves.job(session, job, [queued], sweep.name)
    if sweep.first_cluster is None:
        sweep.first_cluster = cluster


def leave_unconfirmed(session: Session, job: Job, now: float, give_up: str | None) -> None:
    diff = Diff(jobs.record_of(job), now=now, log_intact=False)
    diff.left_queue()
    if absence.should_ask_history(diff.job.trace.history_asked_at, now):
        diff.job.trace.history_asked_at = now
    if give_up:
        diff.give_up(give_up)
    jobs.save_facts(job, diff.job)
    moves.job(session, job, diff.changes, session.get_one(Sweep, job.sweep_id).name)
    at_end = next_step.with_outputs_here(job.state, bundled=job.bundled, expects_files=False)
    moves.care(
        session, job, *next_step.after_news(job.care, job.order, diff.job, diff.changes, at_end=at_end)
    )


def take_back(session: Session, batch: Sequence[Job]) -> None:
    """Forget jobs that certainly never reached the schedd. It costs their items nothing."""
    ids = [job.id for job in batch]
    for running in items.of_jobs(session, ids).values():
        for item in running:
            moves.item(session, item, ItemState.PENDING, item.cause, item.reason)
    session.exec(delete(Attempt).where(col(Attempt.job).in_(ids)))
    session.exec(delete(Job).where(col(Job.id).in_(ids)))
