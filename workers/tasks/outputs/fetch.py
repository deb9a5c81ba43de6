"""Fetch the outputs of spooled jobs that have ended, and only then let their items be settled.

A transfer's own file keeps its outcome until SQL has it, and every step after it can be repeated.
"""

import logging
from collections.abc import Sequence

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.states import Cause, JobState, NextStep, SweepState
from orchestrator.core.submitting import spooling
from orchestrator.core.submitting.bundles import Results
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.store import moves
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Job, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks.outputs import user_log

log = logging.getLogger(__name__)

_EXITED = (JobState.DONE, JobState.FAILED)


def fetch(context: Context) -> None:
    """Needs no lock: no other task touches a job that is `fetching`. A sweep has one transfer at a time."""
    transfers = context.schedd.transfers()
    for sweep in context.unfinished():
        with isolation.alone(context, sweep):
            _serve(context, sweep, transfers.get(spooling.fetch_name(sweep.id)))


def _serve(context: Context, sweep: Sweep, last: Transfer | None) -> None:
    name = spooling.fetch_name(sweep.id)
    if last and last.is_running:
        return
    waiting = _waiting(context, sweep)
    if waiting and not isolation.can_reach_folder(context, sweep):
        if sweep.state is SweepState.CANCELLING:  # `cancel` must work without the folder
            _note(context, sweep, waiting, Transfer(error="The sweep's folder cannot be reached."))
        return
    if last:
        fetched = [job for job in waiting if job.job_id in last.fetched]
        if fetched:
            user_log.extend(context, sweep, fetched)
            context.schedd.let_fetched_jobs_leave(list(map(jobs.job_id, fetched)))
        _note(context, sweep, waiting, last)
        context.schedd.forget_transfer(name)
        waiting = _waiting(context, sweep)
    if due := [job for job in waiting if _is_due(job, context.clock())][: spooling.FETCH_JOBS]:
        exited = [jobs.job_id(job) for job in due if job.state in _EXITED]
        context.schedd.start_fetch(
            name, exited, [jobs.job_id(job) for job in due if job.state not in _EXITED]
        )


def _waiting(context: Context, sweep: Sweep) -> list[Job]:
    with context.store.read() as session:
        return jobs.open_jobs(session, context.name, sweep=sweep.id, care=NextStep.FETCHING)


def _is_due(job: Job, now: float) -> bool:
    return job.results is None or now - (job.results.missing_since or 0) >= spooling.RETRY_SECONDS


def _note(context: Context, sweep: Sweep, waiting: Sequence[Job], transfer: Transfer) -> None:
    with context.store.write() as session:
        for job in jobs.by_ids(session, [job.id for job in waiting]):
            if job.job_id in transfer.missing and job.state is JobState.DONE and not job.bundled:
                (item,) = items.of_jobs(session, [job.id])[job.id]
                reason = (
                    f"It exited with {job.exit_code}, but did not write {transfer.missing[str(job.job_id)]}."
                )
                outcome = jobs.outcome_of(job, Cause.MISSING_OUTPUT, reason)
                job.results = Results(outcomes={item.index: outcome}, complete=True)
                moves.care(session, job, NextStep.UNDECIDED, job.order)
            elif job.job_id in transfer.fetched:
                job.results = None
                onward = next_step.with_outputs_here(
                    job.state,
                    bundled=job.bundled,
                    expects_files=bool(sweep.options.expect),
                    is_call=bool(sweep.description.function),
                )
                moves.care(session, job, onward, job.order)
            elif job.job_id in transfer.lost:
                job.results = Results(outcomes={}, complaint=spooling.LOST)
                moves.care(session, job, NextStep.UNDECIDED, job.order)
            elif error := transfer.error or transfer.errors.get(str(job.job_id)):
                complaint = f"The outputs of job {job.job_id} cannot be fetched: {error.rstrip('.')}."
                if job.results is None and not transfer.error:
                    log.warning("sweep=%s %s", sweep.name, complaint)
                job.results = Results(outcomes={}, complaint=complaint, missing_since=context.clock())
                if sweep.state is SweepState.CANCELLING:  # they stay in the spool, for condor_transfer_data
                    moves.care(session, job, NextStep.UNDECIDED, job.order)
