"""Send the stored orders and edits to the schedd, many jobs a call. Callers hold the lock."""

import logging
from collections.abc import Collection
from dataclasses import replace

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.states import NextStep
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery import orders
from orchestrator.core.recovery.orders import Edit, Errand, ScheddCalls
from orchestrator.core.recovery.rules import Action
from orchestrator.core.recovery.settling import Note
from orchestrator.core.sweeps.description import checkpoints
from orchestrator.files import streams
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Job
from workers.runtime import isolation
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def send_orders(context: Context) -> None:
    now = context.clock()
    # Marked as sent first: after a crash, a second hold must not be taken for the first.
    with context.store.write() as session:
        waiting = {jobs.job_id(job): job for job in jobs.with_errands(session, context.name)}
        calls = orders.plan(
            _errands(session, waiting.values(), now), context.row(session).polled_at or 0, now
        )
        for job_id, order in calls.orders.items():
            moves.care(session, waiting[job_id], next_step.with_order(order), order)
        for job_id in calls.releases:
            waiting[job_id].trace = replace(jobs.trace_of(waiting[job_id]), released=True)
    kept_held = _edit(context, calls, waiting, now)
    for (guard, cause), job_ids in calls.removals.items():
        context.schedd.remove(job_ids, guard, cause)
    if calls.vacates:
        context.schedd.vacate(calls.vacates)
    if releases := [waiting[job_id] for job_id in calls.releases if job_id not in kept_held]:
        _release(context, releases, now)
    if calls.removals or calls.releases:
        context.wake()


def _errands(session: Session, waiting: Collection[Job], now: float) -> list[Errand]:
    items_of = items.of_jobs(session, (job.id for job in waiting if job.needs_edit))
    theirs = {sweep_id: sweeps.by_id(session, sweep_id) for sweep_id in {job.sweep_id for job in waiting}}
    avoided = {sweep.id: sweeps.avoided_hosts(session, sweep, now) for sweep in theirs.values()}
    errands = []
    for job in waiting:
        sweep = theirs[job.sweep_id]
        edit = None
        if job.needs_edit:
            avoid = sweeps.hosts_to_avoid(avoided[sweep.id], items_of[job.id][0], now)
            edit = Edit(avoid=avoid, priority=sweep.options.priority)
        order = job.order if job.care is NextStep.ORDERED else None
        errands.append(
            Errand(
                job_id=jobs.job_id(job),
                order=order,
                edit=edit,
                credential_expires_at=sweep.credential_expires_at,
            )
        )
    return errands


def _edit(context: Context, calls: ScheddCalls, waiting: dict[JobId, Job], now: float) -> set[JobId]:
    """Returns the jobs that must not be released, since they have not got their larger request."""
    sent: dict[int, tuple[Edit, bool]] = {}
    for edit, job_ids in calls.edits.items():
        if not (is_taken := context.schedd.edit(job_ids, edit)):
            log.warning(
                "The schedd %s refuses to change %d queued jobs: %s", context.name, len(job_ids), edit
            )
        sent |= {waiting[job_id].id: (edit, is_taken) for job_id in job_ids}
        if context.clock() - now > context.settings.schedd_timeout_seconds:
            break  # a slow schedd gets the rest in later passes, or this task would be killed each time
    kept_held = {job_id for ids in calls.edits.values() for job_id in ids if waiting[job_id].id not in sent}
    if not sent:
        return kept_held
    with context.store.write() as session:
        for job in jobs.by_ids(session, list(sent)):
            edit, is_taken = sent[job.id]
            if edit.avoid is not None:  # `set` does not take the lock, and may have been quicker
                job.needs_edit = sweeps.by_id(session, job.sweep_id).options.priority != edit.priority
            if not (job.order and jobs.job_id(job) in calls.releases and (edit.memory_mib or edit.disk_kib)):
                continue
            if is_taken:  # the job may end before a poll sees its ad again
                job.request_memory_mib = edit.memory_mib or job.request_memory_mib
                job.request_disk_kib = edit.disk_kib or job.request_disk_kib
            else:
                kept_held.add(jobs.job_id(job))
                replacement = orders.after_refused_request(job.order, bundled=job.bundled)
                settlements.give_order(session, job, replacement, now)
    return kept_held


def _release(context: Context, held: list[Job], now: float) -> None:
    _keep_stderr(context, held)
    keys = {jobs.job_id(job): job.id for job in held}
    stuck = context.schedd.release(list(keys))
    if not stuck:
        return
    log.warning("The schedd %s refuses to release %d jobs.", context.name, len(stuck))
    with context.store.write() as session:
        for job in jobs.by_ids(session, [keys[job_id] for job_id in stuck]):
            if job.order is None:
                continue
            has_checkpoints = checkpoints(sweeps.by_id(session, job.sweep_id).description)
            order = orders.after_refused_release(job.order, job.reason, checkpoints=has_checkpoints)
            if order.action is Action.LEAVE:
                job.reason = order.reason
                moves.care(session, job, NextStep.FOLLOWED)
                settlements.note(session, job, Note(order.action, order.cause, order.reason), now)
            else:
                settlements.give_order(session, job, order, now)


def _keep_stderr(context: Context, held: list[Job]) -> None:
    """A bundle does that itself, for those items that it runs again."""
    for sweep in context.unfinished():
        repeated = [job for job in held if job.sweep_id == sweep.id and job.starts and not job.bundled]
        if repeated and isolation.can_reach_folder(context, sweep):
            with isolation.alone(context, sweep):
                with context.store.read() as session:
                    items_of = items.of_jobs(session, (job.id for job in repeated))
                    runs = [streams.run_of(session, sweep, items_of[job.id][0], job) for job in repeated]
                streams.keep_stderr(runs)
