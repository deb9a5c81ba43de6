"""Replace spooled jobs whose inputs will never arrive."""

import logging
from collections.abc import Sequence

from orchestrator.core.lifecycle.states import Cause, JobState, NextStep, SweepState
from orchestrator.core.recovery import settling
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.recovery.settling import Terms
from orchestrator.core.submitting import spooling
from orchestrator.core.submitting.spooling import Transfer, Upload
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_BROKEN_OFF = "The upload of its inputs was broken off, so a new job replaces it."
_ONLY_IF_IDLE = (Guard.IDLE, Guard.NEVER_STARTED)
_NOT_THE_UPLOAD = (Cause.PERSON, Cause.CANCELLED, Cause.WITHDRAWN)


def tend(context: Context, unfinished: Sequence[Sweep]) -> None:
    """Under the schedd's lock, so that no upload is about to start."""
    uploads = {name: one for name, one in context.schedd.transfers().items() if spooling.is_upload(name)}
    if not uploads and not any(sweep.options.spool for sweep in unfinished):
        return
    with context.store.write() as session:
        spooled = jobs.open_jobs(session, context.name, only_spooled=True)
        lacking = [job for job in spooled if job.trace is None or job.trace.lacks_input]
        in_question = {jobs.batch_of(job.token) for job in lacking}
        for job in filter(_needs_a_look, lacking):
            _look_at(context, session, job, uploads.get(jobs.batch_of(job.token)))
    for name in uploads.keys() - in_question:
        if not uploads[name].is_running:
            context.schedd.forget_transfer(name)


def _needs_a_look(job: Job) -> bool:
    if not jobs.trace_of(job).lacks_input:
        return False  # no poll has seen it yet
    if job.state is JobState.REMOVED:  # by the schedd, as it does when an upload fails
        return job.care is NextStep.UNDECIDED and job.cause not in _NOT_THE_UPLOAD
    # To the schedd it is held, so an order to take back an idle job would never be carried out.
    is_in_vain = job.care is NextStep.ORDERED and job.order is not None and job.order.guard in _ONLY_IF_IDLE
    return job.state is JobState.IDLE and (job.care is NextStep.FOLLOWED or is_in_vain)


def _look_at(context: Context, session: Session, job: Job, upload: Transfer | None) -> None:
    now = context.clock()
    is_queued = job.state is JobState.IDLE
    verdict = spooling.judge_upload(upload, jobs.job_id(job), is_queued=is_queued, now=now)
    sweep = sweeps.by_id(session, job.sweep_id)
    if verdict is Upload.UNDER_WAY or sweep.state is SweepState.CANCELLING:
        return
    error = upload.error if upload else None
    if verdict is Upload.FAILED and not is_queued:
        job.cause = Cause.TRANSIENT_HOLD  # so it is tried a few more times, and then fails
        job.reason = f"Its inputs could not be spooled: {error}"
        return
    # Without an error we were killed. With one, the next upload may well meet it again.
    due = now + spooling.RETRY_SECONDS if error and not (upload and upload.errors) else 0
    if due:
        schedd = context.row(session)
        schedd.refusal = f"Inputs could not be spooled: {error}"
        schedd.refused_until = due
    its_items = items.of_jobs(session, [job.id])[job.id]
    case = settlements.case_of(job, its_items)
    reason = f"{_BROKEN_OFF} {error or ''}".strip()
    settlement = settling.excused(case, reason, Terms(now=now), guard=Guard.LACKS_INPUT)
    settlements.apply(session, sweep, job, its_items, settlement, now)
    log.info("sweep=%s job=%s %s", sweep.name, job.job_id, reason)
