"""Send the stored orders and edits to the schedd, many jobs a call. Callers hold the lock."""

import logging

from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery import orders
from orchestrator.core.recovery.orders import Edit, Order, ScheddCalls
from orchestrator.core.recovery.rules import Action
from orchestrator.files import streams
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import orders as stored_orders
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Job
from orchestrator.store.tables.sweeps import Sweep
from workers.runtime import isolation
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def send_orders(context: Context) -> None:
    now = context.clock()
    with context.store.write() as session:
        waiting = {jobs.job_id(job): job for job in jobs.with_errands(session, context.name)}
        theirs = {key: sweeps.by_id(session, key) for key in {job.sweep_id for job in waiting.values()}}
        errands = stored_orders.errands(session, waiting.values(), theirs, now)
        calls = orders.plan(errands, context.row(session).polled_at or 0, now)
        stored_orders.note_sending(session, calls, waiting)
    kept_held = _edit(context, calls, waiting, theirs, now)
    for (guard, cause), job_ids in calls.removals.items():
        context.schedd.remove(job_ids, guard, cause)
    for (guard, cause), job_ids in calls.keepings.items():
        if not context.schedd.keep(job_ids, guard, cause):
            _leave_held(context, [waiting[job_id] for job_id in job_ids], now)
    if calls.vacates:
        context.schedd.vacate(calls.vacates)
    if releases := [waiting[job_id] for job_id in calls.releases if job_id not in kept_held]:
        _release(context, releases, now)
    if calls.removals or calls.keepings or calls.releases:
        context.wake()


def _edit(
    context: Context,
    calls: ScheddCalls,
    waiting: dict[JobId, Job],
    theirs: dict[int | None, Sweep],
    now: float,
) -> set[JobId]:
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
            stored_orders.note_edit(job, edit, theirs[job.sweep_id].ad_edition, is_taken=is_taken)
            is_for_release = jobs.job_id(job) in calls.releases and (edit.memory_mib or edit.disk_kib)
            if job.order and is_for_release and not is_taken:
                kept_held.add(jobs.job_id(job))
                has_checkpoints = sweeps.may_have_checkpoint(theirs[job.sweep_id], job)
                _replace_order(
                    session, job, orders.after_refused_request(job.order, checkpoints=has_checkpoints), now
                )
    return kept_held


def _leave_held(context: Context, refused: list[Job], now: float) -> None:
    with context.store.write() as session:
        for job in jobs.by_ids(session, [job.id for job in refused]):
            if job.order:
                stored_orders.leave_held(session, job, orders.after_refused_keeping(job.order), now)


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
            has_checkpoints = sweeps.may_have_checkpoint(sweeps.by_id(session, job.sweep_id), job)
            order = orders.after_refused_release(job.order, job.reason, checkpoints=has_checkpoints)
            _replace_order(session, job, order, now)


def _replace_order(session: Session, job: Job, order: Order, now: float) -> None:
    if order.action is Action.LEAVE:
        stored_orders.leave_held(session, job, order, now)
    else:
        stored_orders.give(session, job, order, now)


def _keep_stderr(context: Context, held: list[Job]) -> None:
    """Bundles are left out, since each keeps the stderr of the items that it runs again."""
    for sweep in context.unfinished():
        repeated = [job for job in held if job.sweep_id == sweep.id and job.starts and not job.bundled]
        if repeated and isolation.can_reach_folder(context, sweep):
            with isolation.alone(context, sweep):
                with context.store.read() as session:
                    items_of = items.of_jobs(session, (job.id for job in repeated))
                    runs = [streams.run_of(session, sweep, items_of[job.id][0], job) for job in repeated]
                streams.keep_stderr(runs)
