"""Orders and edits on their way to the schedd."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from sqlmodel import Session

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.states import NextStep
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery.orders import Edit, Errand, Order, ScheddCalls
from orchestrator.core.recovery.settling import Note
from orchestrator.core.submitting import claims
from orchestrator.store import moves
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables.jobs import Job
from orchestrator.store.tables.sweeps import Sweep


def give(session: Session, job: Job, order: Order, now: float) -> None:
    moves.next_step(session, job, NextStep.ORDERED, order)
    settlements.note(session, job, Note(order.action, order.cause, order.reason), now)


def errands(
    session: Session, waiting: Collection[Job], theirs: Mapping[int | None, Sweep], now: float
) -> list[Errand]:
    outdated = {job.id for job in waiting if job.ad_edition != theirs[job.sweep_id].ad_edition}
    items_of = items.of_jobs(session, outdated)
    avoided = {key: sweeps.avoided_hosts(session, sweep, now) for key, sweep in theirs.items()}
    found = []
    for job in waiting:
        sweep = theirs[job.sweep_id]
        edit = None
        if job.id in outdated:
            own = next((item.avoid for item in items_of[job.id]), None)
            edit = Edit(
                avoid=sweeps.hosts_to_avoid(avoided[sweep.id], own, now),
                priority=sweep.options.priority,
                # The schedd reads it as the job starts.
                keep_claim_seconds=claims.KEEP_SECONDS if sweep.is_awaited and not job.starts else None,
            )
        found.append(
            Errand(
                job_id=jobs.job_id(job),
                order=job.order if job.next_step is NextStep.ORDERED else None,
                edit=edit,
                credential_expires_at=sweep.credential_expires_at,
            )
        )
    return found


def note_sending(session: Session, calls: ScheddCalls, waiting: Mapping[JobId, Job]) -> None:
    """Orders are noted before they are sent: after a crash, a second hold must not pass for the first."""
    for job_id, order in calls.orders.items():
        moves.next_step(session, waiting[job_id], next_step.with_order(order), order)
    for job_id in calls.releases:
        waiting[job_id].trace = replace(jobs.trace_of(waiting[job_id]), released=True)


def note_edit(job: Job, edit: Edit, edition: int, *, is_taken: bool) -> None:
    """`edition` is the sweep's `ad_edition` when the edit was planned, since `set` may have raised it."""
    if edit.avoid is not None:
        job.ad_edition = edition
    if is_taken:  # the job may end before a poll sees its ad again
        job.request_memory_mib = edit.memory_mib or job.request_memory_mib
        job.request_disk_kib = edit.disk_kib or job.request_disk_kib


def leave_held(session: Session, job: Job, order: Order, now: float) -> None:
    job.reason = order.reason
    moves.next_step(session, job, NextStep.FOLLOWED)
    settlements.note(session, job, Note(order.action, order.cause, order.reason), now)
