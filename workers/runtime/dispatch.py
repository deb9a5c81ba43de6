"""Send the stored orders and edits to the schedd, many jobs a call. Callers hold the lock."""

import logging
from collections import defaultdict
from dataclasses import dataclass, field, replace
from itertools import chain

from sqlalchemy import or_
from sqlmodel import Session, col

from orchestrator.control import outputs
from orchestrator.core.evidence import JobId
from orchestrator.core.orders import Edit, Guard, Order, checkpoints
from orchestrator.core.recovery import Action
from orchestrator.core.states import QUEUED_JOB_STATES, Cause
from orchestrator.store import items, jobs, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_RESEND_SECONDS = 20  # after which a poll that shows no effect means that the order was lost
_MAX_EDITS = 20  # kinds of edit in one pass; each is a call


@dataclass
class _Calls:
    edits: dict[Edit, list[JobId]] = field(default_factory=lambda: defaultdict(list))
    removals: dict[tuple[Guard, Cause], list[JobId]] = field(default_factory=lambda: defaultdict(list))
    releases: dict[JobId, list[outputs.Run]] = field(default_factory=dict)  # with the runs that they repeat
    keys: dict[JobId, int] = field(default_factory=dict)  # of the jobs' rows
    vacates: list[JobId] = field(default_factory=list)
    edited: dict[JobId, int | None] = field(default_factory=dict)  # each with its sweep's priority then


def send_orders(context: Context) -> None:
    now = context.clock()
    # Marked as sent first: after a crash, a second hold must not be taken for the first.
    with context.store.write() as session:
        calls = _gather(session, context.name, context.row(session).polled_at or 0, now)
    refused: set[JobId] = set()
    unsent = dict(calls.edits)
    for edit, job_ids in calls.edits.items():
        if not context.schedd.edit(job_ids, edit):
            log.warning(
                "The schedd %s refuses to change %d queued jobs: %s", context.name, len(job_ids), edit
            )
            refused.update(job_ids)
        del unsent[edit]
        if context.clock() - now > context.settings.schedd_timeout_seconds:
            break  # a slow schedd gets the rest in later passes, or this task would be killed each time
    for job_id in chain.from_iterable(unsent.values()):
        del calls.edited[job_id]
        calls.releases.pop(job_id, None)
    if calls.edited:
        with context.store.write() as session:
            _note_edits(session, calls, refused, now)
    for (guard, cause), job_ids in calls.removals.items():
        context.schedd.remove(job_ids, guard, cause)
    if calls.vacates:
        context.schedd.vacate(calls.vacates)
    if calls.releases:
        outputs.keep_stderr(chain.from_iterable(calls.releases.values()))
        if stuck := context.schedd.release(list(calls.releases)):
            log.warning("The schedd %s refuses to release %d jobs.", context.name, len(stuck))
            with context.store.write() as session:
                for job in jobs.by_ids(session, [calls.keys[job_id] for job_id in stuck]):
                    _give_up_releasing(session, job, now)
    if calls.removals or calls.releases or refused:
        context.wake()


def _give_up_releasing(session: Session, job: Job, now: float) -> None:
    order = job.order
    if order is None:
        return
    lead = "The schedd refuses to release it, as under SYSTEM_MAX_RELEASES"
    if checkpoints(session.get_one(Sweep, job.sweep_id).description):
        job.reason = f"{lead}. It stays held, since a new job would lose its checkpoint. {job.reason}"
        job.order = None
        jobs.note_decision(session, job, now, Action.LEAVE, order.cause, job.reason)
    else:
        reason = f"{lead}, so a new job replaces it."
        replacement = Order(action=Action.RESUBMIT, cause=order.cause, reason=reason, guard=Guard.HELD)
        jobs.give_order(session, job, replacement, now)


def _note_edits(session: Session, calls: _Calls, refused: set[JobId], now: float) -> None:
    edited = jobs.by_ids(session, [calls.keys[job_id] for job_id in calls.edited])
    priorities = {
        sweep_id: session.get_one(Sweep, sweep_id).options.priority
        for sweep_id in {job.sweep_id for job in edited}
    }
    for job in edited:
        job_id, order = jobs.job_id(job), job.order
        job.needs_edit = priorities[job.sweep_id] != calls.edited[job_id]  # `set` does not take the lock
        if not (job_id in calls.releases and order and (order.memory_mib or order.disk_kib)):
            continue
        if job_id in refused:
            del calls.releases[job_id]  # it would run out again
            replacement = Order(
                action=Action.RESUBMIT,
                cause=order.cause,
                reason="The schedd does not let its request be changed, so a new job replaces it.",
                guard=Guard.HELD,
                split=job.bundled,
            )
            jobs.give_order(session, job, replacement, now)
        else:  # the job may end before a poll sees its ad again
            job.request_memory_mib = order.memory_mib or job.request_memory_mib
            job.request_disk_kib = order.disk_kib or job.request_disk_kib


def _gather(session: Session, schedd: str, polled_at: float, now: float) -> _Calls:
    calls = _Calls()
    wanted = or_(col(Job.needs_edit), col(Job.order).is_not(None))
    waiting = jobs.open_jobs(
        session, schedd, col(Job.sweep_id).is_not(None), col(Job.state).in_(QUEUED_JOB_STATES), wanted
    )
    items_of = items.of_jobs(session, (job.id for job in waiting))
    by_id = {sweep_id: session.get_one(Sweep, sweep_id) for sweep_id in {job.sweep_id for job in waiting}}
    avoided = {sweep.id: sweeps.avoided_hosts(session, sweep, now) for sweep in by_id.values()}
    priorities = {sweep.id: sweep.options.priority for sweep in by_id.values()}
    for job in waiting:
        sweep, job_id, order = by_id[job.sweep_id], jobs.job_id(job), job.order
        calls.keys[job_id] = job.id
        if order and not _is_due(order, sweep, polled_at, now):
            order = None
        edit = Edit(memory_mib=order.memory_mib, disk_kib=order.disk_kib) if order else Edit()
        if job.needs_edit:
            avoid = sweeps.hosts_to_avoid(avoided[sweep.id], items_of[job.id][0], now)
            edit = replace(edit, avoid=avoid, priority=priorities[sweep.id])
        if edit != Edit():
            if edit not in calls.edits and len(calls.edits) >= _MAX_EDITS:
                continue
            calls.edits[edit].append(job_id)
            calls.edited[job_id] = priorities[sweep.id]
        if order is None:
            continue
        job.order = replace(order, sent_at=now)
        if order.action.ends_job:
            calls.removals[order.guard, order.cause].append(job_id)
        elif order.action is Action.VACATE:
            calls.vacates.append(job_id)
            job.order = None  # once is enough: a second might hit its next run
        else:
            calls.releases[job_id] = []
            if job.starts and not job.bundled:  # a bundle keeps the stderr of those items that it runs again
                calls.releases[job_id] = [outputs.run_of(sweep, item, job) for item in items_of[job.id]]
            job.trace = replace(jobs.trace_of(job), released=True)
    return calls


def _is_due(order: Order, sweep: Sweep, polled_at: float, now: float) -> bool:
    if order.sent_at is not None:
        return polled_at - order.sent_at > _RESEND_SECONDS
    expires_at = sweep.credential_expires_at
    if order.action is Action.PAUSE and expires_at is not None and expires_at <= now:
        return False
    # A job that is to be replaced leaves at once. Its item waits out the back-off outside the cap.
    return order.action.ends_job or order.due <= now
