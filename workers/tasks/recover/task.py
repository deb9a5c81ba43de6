"""Settle the jobs that ended, repair those in trouble, and judge each sweep as a whole."""

import logging
import os
import time
from collections.abc import Mapping
from pathlib import Path

from sqlmodel import Session, col

from orchestrator.core.bundles import Results
from orchestrator.core.evidence import Requests
from orchestrator.core.orders import Guard, Order, checkpoints
from orchestrator.core.recovery import OWN_RELEASE_SECONDS, Action
from orchestrator.core.states import QUEUED_JOB_STATES, Cause, JobState, SweepState
from orchestrator.errors import UnavailableError
from orchestrator.store import items, jobs, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime import dispatch, recounts
from workers.runtime.context import Context
from workers.tasks.deliver import bundle_results
from workers.tasks.recover import stragglers, sweep_health
from workers.tasks.recover.decisions import Decider, Outlook

log = logging.getLogger(__name__)

_COLLECT_SECONDS = 5  # a pass; polls wait meanwhile
_COLLECT_ITEMS = 5000  # bounds one transaction
_CANCEL = Order(action=Action.CANCEL, cause=Cause.CANCELLED, reason="The sweep was cancelled.")


def recover(context: Context) -> None:
    with context.lock():
        with context.store.read() as session:
            undecided = jobs.open_jobs(session, context.row(session).name, col(Job.undecided).is_(True))
            unfinished = sweeps.unfinished(session, context.name)
        expiries = {sweep.id: sweep_health.credential_expiry(sweep) for sweep in unfinished}
        folders = {sweep.id: bundle_results.folder_of(context, sweep) for sweep in unfinished}
        outlook = _outlook(context, undecided, _collect(context, undecided, folders))
        untidy = {sweep_id: folder for sweep_id, folder in folders.items() if os.path.isdir(folder)}
        with context.store.write() as session:
            with_news = {job.sweep_id for job in undecided}
            for sweep in sweeps.unfinished(session, context.name):
                _recover_sweep(context, session, sweep, outlook, has_news=sweep.id in with_news)
                if sweep.id not in untidy:
                    sweeps.conclude(session, sweep, context.clock())
                if sweep.id in expiries:
                    sweep_health.follow_credential(session, sweep, expiries[sweep.id], context.clock())
        for sweep_id, folder in untidy.items():
            _tidy_and_conclude(context, sweep_id, folder)
        stragglers.restart_stragglers(context, unfinished)
        dispatch.send_orders(context)
        recounts.tend(context)


def _collect(context: Context, undecided: list[Job], folders: Mapping[int, Path]) -> dict[int, Results]:
    """The results of bundles that have left the queue; of as many as one pass has time for."""
    results: dict[int, Results] = {}
    deadline, room = time.monotonic() + _COLLECT_SECONDS, _COLLECT_ITEMS
    for job in undecided:
        if job.bundled and job.state.is_final and (folder := folders.get(job.sweep_id or 0)):
            if room <= 0 or time.monotonic() > deadline:
                context.wake()
                break
            results[job.id] = bundle_results.collect(folder / str(job.token), job.state)
            room -= len(results[job.id].outcomes)
    return results


def _tidy_and_conclude(context: Context, sweep_id: int, folder: Path) -> None:
    """In that order, since nothing looks at a sweep again once it has ended."""
    with context.store.read() as session:
        bundles = jobs.open_jobs(
            session, context.name, col(Job.sweep_id) == sweep_id, col(Job.bundled).is_(True)
        )
    bundle_results.tidy(folder, {job.token for job in bundles})
    with context.store.write() as session:
        for sweep in sweeps.unfinished(session, context.name):
            if sweep.id == sweep_id:
                sweeps.conclude(session, sweep, context.clock())


def _outlook(context: Context, undecided: list[Job], results: dict[int, Results]) -> Outlook:
    """Ask the pool what a decision needs to know, since no transaction may span a call."""
    traces = {job.id: jobs.trace_of(job) for job in undecided}
    held = [job for job in undecided if job.state is JobState.HELD and traces[job.id].has_release_policy]
    held = [job for job in held if job.changed_at >= context.clock() - OWN_RELEASE_SECONDS]
    releasing = context.schedd.releasing_themselves(list(map(jobs.job_id, held))) if held else set()
    machines: dict[str, Requests] = {}
    troubled = (job for job in undecided if job.state is not JobState.DONE)
    if any(traces[job.id].troubled_hosts or job.cause in (Cause.MEMORY, Cause.DISK) for job in troubled):
        try:
            machines = context.schedd.machines()
        except UnavailableError as error:
            log.info("Not steering jobs off hosts, since the pool's machines are not known. %s", error)
    return Outlook(releasing, machines, results)


def _recover_sweep(
    context: Context, session: Session, sweep: Sweep, outlook: Outlook, *, has_news: bool
) -> None:
    now, mine = context.clock(), col(Job.sweep_id) == sweep.id
    if has_news:
        sweep_health.avoid_bad_hosts(session, sweep, now, context.settings.avoid_seconds)
        undecided = jobs.open_jobs(session, sweep.schedd, mine, col(Job.undecided).is_(True))
        items_of = items.of_jobs(session, (job.id for job in undecided))
        decider = Decider(session, sweep, outlook, now, context.settings.avoid_seconds)
        for job in undecided:
            decider.handle(job, items_of[job.id])
        sweep_health.halt_if_broken(session, sweep)
    sweep_health.reopen_long_holds(session, sweep, now)
    if sweep.moved_at is None or sweep.state is not SweepState.ACTIVE:
        sweep.moved_at = now if sweep.state is SweepState.ACTIVE else None

    if sweep.state is SweepState.CANCELLING:
        sweeps.cancel_pending(session, sweep)  # a retry or a failed submit may have added some
        for job in jobs.open_jobs(session, sweep.schedd, mine, col(Job.state).in_(QUEUED_JOB_STATES)):
            if (order := job.order) is None or order.action is not Action.CANCEL:
                jobs.give_order(session, job, _CANCEL, now)
    elif sweep.state is SweepState.HALTED:
        # A job that has started before may have a checkpoint to lose.
        guard = Guard.NEVER_STARTED if checkpoints(sweep.description) else Guard.IDLE
        order = Order(
            action=Action.RESUBMIT, cause=Cause.WITHDRAWN, reason="The sweep has halted.", guard=guard
        )
        for job in jobs.open_jobs(session, sweep.schedd, mine, col(Job.order).is_(None)):
            if guard.admits(job.state, job.starts, job.cause):
                jobs.give_order(session, job, order, now)
