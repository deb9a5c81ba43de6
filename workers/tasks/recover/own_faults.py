"""Find the jobs that failed for something that htco added, before their items are blamed for it."""

import logging
from dataclasses import replace

from orchestrator.core.lifecycle.states import Cause, JobState, NextStep
from orchestrator.core.recovery import fallbacks, orders, settling
from orchestrator.core.recovery.fallbacks import Blame, Fallback, JobTrouble, Launch, Omission
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.recovery.rules import Budget
from orchestrator.core.recovery.settling import Terms
from orchestrator.files import streams
from orchestrator.store.database import Session
from orchestrator.store.polling import event_logs, jobs
from orchestrator.store.recovery import fallbacks as stored
from orchestrator.store.recovery import orders as stored_orders
from orchestrator.store.recovery import settlements
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import conditions, items, sweeps
from orchestrator.store.tables import Job, Sweep
from orchestrator.store.tables.schedds import EventLog
from workers.runtime import left_out
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_STDERR_LINES = 20
# A schedd that cannot reach one of these cannot reach the other either.
_IN_THE_STATE_FOLDER = (Omission.EVENT_LOG, Omission.PROBE_FOLDER)


def excuse(context: Context, known: Sweep, *, reads_files: bool) -> None:
    with context.store.read() as session:
        undecided = jobs.open_jobs(session, context.name, sweep=known.id, step=NextStep.UNDECIDED)
        live = attempts.live_states(session, [job.id for job in undecided])
        logs = event_logs.of_schedd(session, context.name)
        known = sweeps.by_id(session, known.id)  # the other worker may have seen its folder return
    blames = {}
    for job in (job for job in undecided if live[job.id]):  # a bundle's items may all be settled
        facts = _facts(known, job, context.clock(), logs.get(job.event_log_id or 0))
        if (
            job.launch is Launch.TRIAL
            or (job.bundled and facts.stderr)
            or fallbacks.may_be_the_launcher(facts)
        ):
            facts = _look_closer(context, known, job, facts, reads_files=reads_files)
        if blame := fallbacks.judge(facts):
            blames[job.id] = blame
    if blames:
        with context.store.write() as session:
            sweep = sweeps.by_id(session, known.id)
            for job in jobs.by_ids(session, list(blames)):
                _act(context, session, sweep, job, blames[job.id])


def _facts(sweep: Sweep, job: Job, now: float, event_log: EventLog | None) -> JobTrouble:
    trace = jobs.trace_of(job)
    is_unlogged = event_log and event_log.intact and not trace.submit_logged and not trace.logged_starts
    return JobTrouble(
        launch=job.launch,
        bundled=job.bundled,
        is_done=job.state is JobState.DONE,
        cause=job.cause or trace.setback,
        reason=job.reason or trace.setback_reason or "",
        hold_code=trace.hold.code if trace.hold and job.state is JobState.HELD else None,
        exit=jobs.exit_of(job),
        run_seconds=job.changed_at - (job.started_at or job.changed_at),
        has_reported=trace.has_reported,
        unlogged_seconds=now - job.submitted_at if is_unlogged else None,
        stderr=job.results.complaint if job.results and job.bundled else None,
        log_is_empty=event_log is not None and event_log.wall_time is None,
        # To replace the job would delete its checkpoint.
        folder_was_away=conditions.was_folder_away(sweep, job.changed_at)
        and not sweeps.may_have_checkpoint(sweep, job),
    )


def _look_closer(
    context: Context, sweep: Sweep, job: Job, facts: JobTrouble, *, reads_files: bool
) -> JobTrouble:
    with context.store.read() as session:
        item = items.of_jobs(session, [job.id])[job.id][0]
        run = streams.run_of(session, sweep, item, job)
        if job.launch is Launch.TRIAL:
            facts = replace(facts, passed_trials=stored.passed_trials(session, sweep))
    # A success that took a retry does not show what the launcher had to do with the failure.
    is_done = facts.is_done and Budget.RETRIES not in (item.spent or {})
    facts = replace(facts, image=left_out.image_of(sweep, item), is_done=is_done)
    # A spooled job that is held still has its stderr in the spool.
    is_here = reads_files and not job.bundled and (job.state.is_final or not job.spooled)
    if is_here and facts.cause is Cause.EXIT_CODE and (path := run.path("error")):
        facts = replace(facts, stderr=streams.tail(path, _STDERR_LINES))
    return facts


def _act(context: Context, session: Session, sweep: Sweep, job: Job, blame: Blame) -> None:
    now = context.clock()
    # The other worker may have settled a bundle's last item meanwhile.
    if blame.excuse and (its_items := items.of_jobs(session, [job.id])[job.id]):
        settlement = settling.excused(
            settlements.case_of(job, its_items),
            blame.excuse,
            Terms(now=now),
            guard=Guard.HELD if job.state is JobState.HELD else Guard.NOT_HELD,
            wants_trial=blame.wants_trial,
        )
        settlements.apply(session, sweep, job, its_items, settlement, now)
        log.info("sweep=%s item=%d job=%s %s", sweep.name, its_items[0].index, job.job_id, blame.excuse)
    if blame.fallback and left_out.learn(context, session, blame.fallback):
        is_apart = context.settings.probe_folder or jobs.trace_of(job).submit_logged
        if blame.fallback.omission in _IN_THE_STATE_FOLDER and not is_apart:
            for omission in _IN_THE_STATE_FOLDER:
                left_out.learn(context, session, Fallback(omission))
        if blame.excuse or job.launch is Launch.TRIAL:
            _withdraw_doomed(session, sweep, now)


def _withdraw_doomed(session: Session, sweep: Sweep, now: float) -> None:
    """Each of these jobs would wait for a machine, only to fail there alike."""
    for job in jobs.open_jobs(
        session, sweep.schedd, sweep=sweep.id, step=NextStep.FOLLOWED, states=[JobState.IDLE]
    ):
        if not job.starts and job.launch is not Launch.TRIAL:
            stored_orders.give(session, job, orders.START_OVER, now)
