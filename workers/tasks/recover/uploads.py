"""Replace spooled jobs whose inputs will never arrive."""

import logging
from collections.abc import Sequence

from orchestrator.core.lifecycle.states import JobState, SweepState
from orchestrator.core.recovery import settling
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.recovery.settling import Terms
from orchestrator.core.submitting import spooling
from orchestrator.core.submitting.spooling import AwaitingInputs, Transfer
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import conditions, items, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def tend(context: Context, unfinished: Sequence[Sweep]) -> None:
    """The caller holds the schedd's lock, so that no upload is about to start."""
    uploads = {name: one for name, one in context.schedd.transfers().items() if spooling.is_upload(name)}
    if not uploads and not any(sweep.options.spool for sweep in unfinished):
        return
    with context.store.write() as session:
        spooled = jobs.open_jobs(session, context.name, only_spooled=True)
        lacking = [job for job in spooled if job.trace is None or job.trace.lacks_input]
        in_question = {jobs.batch_of(job.token) for job in lacking}
        for job in spooled:
            if job.trace and job.trace.lacks_input:
                _look_at(context, session, job, uploads.get(jobs.batch_of(job.token)))
            elif (
                jobs.batch_of(job.token) in uploads.keys() - in_question and job.state is not JobState.REMOVED
            ):
                conditions.note_upload_fault(sweeps.by_id(session, job.sweep_id), None)
    for name in uploads.keys() - in_question:
        if not uploads[name].is_running:
            context.schedd.forget_transfer(name)


def _look_at(context: Context, session: Session, job: Job, upload: Transfer | None) -> None:
    now = context.clock()
    facts = AwaitingInputs(
        job_id=jobs.job_id(job), state=job.state, cause=job.cause, step=job.next_step, order=job.order
    )
    failure = spooling.judge_upload(facts, upload, now)
    sweep = sweeps.by_id(session, job.sweep_id)
    if failure is None or sweep.state is SweepState.CANCELLING:
        return
    if failure.is_its_own:
        settlements.blame_own_inputs(job, failure.reason)
        return
    its_items = items.of_jobs(session, [job.id])[job.id]
    undecided = settlements.case_of(job, its_items)
    settlement = settling.excused(undecided, failure.reason, Terms(now=now), guard=Guard.LACKS_INPUT)
    settlements.apply(session, sweep, job, its_items, settlement, now)
    log.info("sweep=%s job=%s %s", sweep.name, job.job_id, failure.reason)
    if failure.is_unexplained:
        fault = spooling.after_failed_upload(
            sweep.upload_fault, upload.error if upload else None, job.submitted_at, now
        )
        conditions.note_upload_fault(sweep, fault)
        moves.sweep(session, sweep, spooling.with_upload_fault(sweep.explained_state, fault), now)
