"""Fetch the outputs of spooled jobs that have ended, and only then let their items be settled.

A transfer's own file keeps its outcome until SQL has it, and every step after it can be repeated.
"""

import logging
from collections.abc import Sequence

from orchestrator.core.lifecycle.states import JobState, NextStep, SweepState
from orchestrator.core.submitting import spooling
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.status import attempts
from orchestrator.store.tables import Job, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks.outputs import user_log

log = logging.getLogger(__name__)

_EXITED = (JobState.DONE, JobState.FAILED)


def fetch(context: Context) -> None:
    """No lock is needed: no other task touches a `fetching` job. A sweep has one transfer at a time."""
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
    if due := [job for job in waiting if spooling.is_fetch_due(job.results, context.clock())][
        : spooling.FETCH_JOBS
    ]:
        exited = [jobs.job_id(job) for job in due if job.state in _EXITED]
        context.schedd.start_fetch(
            name, exited, [jobs.job_id(job) for job in due if job.state not in _EXITED]
        )


def _waiting(context: Context, sweep: Sweep) -> list[Job]:
    with context.store.read() as session:
        return jobs.open_jobs(session, context.name, sweep=sweep.id, step=NextStep.FETCHING)


def _note(context: Context, sweep: Sweep, waiting: Sequence[Job], transfer: Transfer) -> None:
    is_cancelling = sweep.state is SweepState.CANCELLING
    with context.store.write() as session:
        for job in jobs.by_ids(session, [job.id for job in waiting]):
            exited = jobs.exit_results(job, [attempt.index for attempt in attempts.live_in(session, job)])
            fetched = spooling.after_fetch(
                str(job.job_id), exited, transfer, context.clock(), is_cancelling=is_cancelling
            )
            if fetched is None:
                continue
            if fetched.results and job.job_id in transfer.errors and job.results is None:
                log.warning("sweep=%s %s", sweep.name, fetched.results.complaint)
            step = fetched.step or jobs.step_with_outputs_here(job, sweep)
            settlements.note_results(session, job, fetched.results, step)
