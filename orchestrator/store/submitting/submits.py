"""The commits around a submit. Between them a job is `submitting`, and only evidence can say more."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import delete
from sqlmodel import Session, col

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.item_state import Fate
from orchestrator.core.lifecycle.states import ItemState, JobState, WorkFolder
from orchestrator.core.polling import absence
from orchestrator.core.polling.diff import Change, Diff, Trace
from orchestrator.core.recovery.fallbacks import Launch
from orchestrator.core.submitting.bundles import Cut
from orchestrator.store import counters, moves
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Attempt, Item, Job, Sweep


class Load(NamedTuple):
    """One job's items."""

    items: Sequence[Item]
    cut: Cut = Cut(1)

    @property
    def is_bundle(self) -> bool:
        return self.cut.is_bundle(len(self.items))


def begin(
    session: Session,
    sweep: Sweep,
    loads: Sequence[Load],
    *,
    token: str,
    revision: int,
    event_log_id: int | None,
    now: float,
    first_proc: int = 0,
) -> list[Job]:
    """Add one `submitting` job for each load of items. Only a kept job that is resumed has a `first_proc`."""
    new = [
        Job(
            schedd=sweep.schedd,
            sweep_id=sweep.id,
            user=sweep.user,
            token=f"{token}.{proc}",
            revision=revision,
            event_log_id=event_log_id,
            bundled=load.is_bundle,
            parallel=min(sweep.options.parallel, len(load.items)),
            reruns=sweep.replaces is not None,
            ad_edition=sweep.ad_edition,
            spooled=sweep.options.spool,
            state=JobState.SUBMITTING,
            submitted_at=now,
            changed_at=now,
        )
        for proc, load in enumerate(loads, first_proc)
    ]
    session.add_all(new)
    session.flush()
    assign(session, sweep, [(job, load.items) for job, load in zip(new, loads, strict=True)])
    if new[0].bundled:
        moves.work_folder(session, sweep, WorkFolder.IN_USE)
    return new


def assign(session: Session, sweep: Sweep, loads: Sequence[tuple[Job, Sequence[Item]]]) -> None:
    """The items are moved in SQL alone, so these objects go on showing them as they were."""
    for job, its_items in loads:
        job.reruns |= any(item.revision is not None for item in its_items)
        for item in its_items:
            counters.append(session, Attempt, sweep_id=sweep.id, index=item.index, job=job.id)
            session.expunge(item)
    kept = {"cause": Item.cause, "reason": Item.reason, "earlier_row": None}
    for among in items.among([item.index for _, its_items in loads for item in its_items]):
        moves.listed_items(session, sweep.id, ItemState.PENDING, ItemState.IDLE, among, **kept)


def unassign(session: Session, job: Job, indexes: Sequence[int]) -> None:
    """These items have certainly not been added to the bundle's plan."""
    cancelled = attempts.cancelling(session, [job.id])
    for item in items.by_index(session, job.sweep_id or 0, indexes).values():
        fate = Fate(ItemState.PENDING, item.cause, item.reason)
        moves.item(session, item, fate, is_cancelled=item.index in cancelled)
    session.exec(delete(Attempt).where(col(Attempt.job) == job.id, col(Attempt.index).in_(indexes)))


def rearrange(job: Job, *, event_log_id: int | None, spooled: bool) -> None:
    """The job was rejected, and is about to be submitted in another form."""
    job.event_log_id = event_log_id
    job.spooled = spooled


def confirm(session: Session, batch: Sequence[Job], cluster: int, launch: Launch | None = None) -> None:
    """A submit is atomic and numbers its jobs in order, so one of them tells the ids of all."""
    sweep = session.get_one(Sweep, batch[0].sweep_id)
    for job in batch:
        assert job.token is not None
        job.cluster = cluster
        job.proc = int(job.token.rpartition(".")[2])
        job.launch = launch
        # A kept job that is resumed has its starts already, and its submit was logged long ago.
        job.trace = (
            Trace(submit_logged=True, logged_starts=job.starts, resumed_after=job.starts)
            if job.starts
            else None
        )
        queued = Change(time=job.changed_at, old=JobState.SUBMITTING, new=JobState.IDLE, seconds=0, host=None)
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
    sweep = session.get_one(Sweep, job.sweep_id)
    moves.job(session, job, diff.changes, sweep.name)
    at_end = jobs.step_with_outputs_here(job, sweep)
    moves.next_step(
        session, job, *next_step.after_news(job.next_step, job.order, diff.job, diff.changes, at_end=at_end)
    )


def take_back(session: Session, batch: Sequence[Job]) -> None:
    """Forget jobs that certainly never reached the schedd. It costs their items nothing."""
    ids = [job.id for job in batch]
    cancelled = attempts.cancelling(session, ids)
    for running in items.of_jobs(session, ids).values():
        for item in running:
            fate = Fate(ItemState.PENDING, item.cause, item.reason)
            moves.item(session, item, fate, is_cancelled=item.index in cancelled)
    session.exec(delete(Attempt).where(col(Attempt.job).in_(ids)))
    session.exec(delete(Job).where(col(Job.id).in_(ids)))


def show_progress(session: Session, sweep_id: int, running: Sequence[int], waiting: Sequence[int]) -> None:
    """A poll takes all of a running bundle's items for running. One that is heard tells which are."""
    for indexes, old, new in (
        (waiting, ItemState.RUNNING, ItemState.IDLE),
        (running, ItemState.IDLE, ItemState.RUNNING),
    ):
        for among in items.among(indexes):
            moves.listed_items(session, sweep_id, old, new, among)
