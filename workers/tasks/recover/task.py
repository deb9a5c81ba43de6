"""Settle the jobs that ended, repair those in trouble, and judge each sweep as a whole."""

import logging
from collections.abc import Callable
from dataclasses import dataclass

from orchestrator.core.lifecycle.states import HEARD, QUEUED_JOB_STATES, Cause, JobState, NextStep, SweepState
from orchestrator.core.polling.evidence import JobId, Requests
from orchestrator.core.recovery import orders, settling
from orchestrator.core.recovery.decisions import OWN_RELEASE_SECONDS
from orchestrator.core.recovery.rules import Action
from orchestrator.core.recovery.settling import Settlement, UndecidedJob
from orchestrator.errors import UnavailableError
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import orders as stored_orders
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import conditions, items, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime import dispatch, isolation, recounts
from workers.runtime.context import Context
from workers.tasks.recover import halting, own_faults, stragglers, sweep_health, uploads

log = logging.getLogger(__name__)

_ITEMS_AT_ONCE = 5000  # bounds one transaction


@dataclass(frozen=True)
class _Outlook:
    undecided: set[int]  # the other worker may add to these, but only they have been looked into
    releasing: set[JobId]  # held jobs that their own policy will release
    machines: dict[str, Requests]


def recover(context: Context) -> None:
    with context.lock():
        unfinished = context.unfinished()
        uploads.tend(context, unfinished)
        with context.store.read() as session:
            undecided = jobs.open_jobs(session, context.name, step=NextStep.UNDECIDED)
        outlook = _outlook(context, undecided)
        with_news = {job.sweep_id for job in undecided}
        for sweep in unfinished:
            if not _recover_sweep(context, sweep, outlook, has_news=sweep.id in with_news):
                with isolation.alone(context, sweep):
                    _wind_down(context, sweep, outlook)
        stragglers.restart_stragglers(context, unfinished)
        dispatch.send_orders(context)
        recounts.tend(context)


def _outlook(context: Context, undecided: list[Job]) -> _Outlook:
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
    return _Outlook(set(traces), releasing, machines)


def _recover_sweep(context: Context, known: Sweep, outlook: _Outlook, *, has_news: bool) -> bool:
    """Return False if an error has stopped the sweep's recovery."""
    with isolation.alone(context, known):
        is_checked = known.state is not SweepState.CANCELLING and isolation.can_reach_folder(context, known)
        if is_checked:
            sweep_health.retry_credentials(context, known)
        if has_news and known.state is not SweepState.CANCELLING:
            own_faults.excuse(context, known, reads_files=is_checked)
        expires_at = sweep_health.credential_expiry(context, known) if is_checked else None
        with context.store.write() as session:
            if sweep := sweeps.if_unfinished(session, known.id):
                now = context.clock()
                if has_news:
                    sweep_health.avoid_bad_hosts(session, sweep, now, context.settings.avoid_seconds)
                    terms = sweep_health.terms_of(context, session, sweep, outlook.machines)
                    _settle(context, session, sweep, lambda case: settling.settle(case, terms), outlook)
                    halting.halt_if_broken(session, sweep, now)
                sweep_health.reopen_long_holds(session, sweep, now)
                if is_checked:
                    sweep_health.follow_credential(session, sweep, expires_at, now)
                _act_on_state(session, sweep, now)
        if halting.judge_lone_host(context, known):
            _wind_down(context, known, outlook)
        return True
    return False


def _wind_down(context: Context, known: Sweep, outlook: _Outlook) -> None:
    """Even a sweep on which recovery fails must have its jobs removed."""
    with context.store.write() as session:
        if sweep := sweeps.if_unfinished(session, known.id):
            if sweep.state is SweepState.CANCELLING:
                _settle(context, session, sweep, settling.write_off, outlook)
            _act_on_state(session, sweep, context.clock())


def _settle(
    context: Context,
    session: Session,
    sweep: Sweep,
    decide: Callable[[UndecidedJob], Settlement],
    outlook: _Outlook,
) -> None:
    undecided = jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, step=NextStep.UNDECIDED)
    known = [job for job in undecided if job.id in outlook.undecided]
    chosen = items.of_first_jobs(session, [job.id for job in known], _ITEMS_AT_ONCE)
    if len(chosen) < len(undecided):
        context.wake()
    for job, its_items in zip(known, chosen, strict=False):
        releases_itself = job.state is JobState.HELD and jobs.job_id(job) in outlook.releasing
        settlement = decide(settlements.case_of(job, its_items, releases_itself=releases_itself))
        settlements.apply(session, sweep, job, its_items, settlement, context.clock())
        for note in settlement.notes:
            index = its_items[0].index if note.item is None else note.item
            log.info(
                "sweep=%s item=%d job=%s action=%s cause=%s %r",
                *(sweep.name, index, job.job_id, note.action, note.cause, note.reason),
            )


def _act_on_state(session: Session, sweep: Sweep, now: float) -> None:
    if sweep.state is SweepState.ACTIVE:
        conditions.start_quiet_clock(sweep, now)
    elif sweep.state is SweepState.CANCELLING:
        sweeps.cancel_pending(session, sweep)  # a retry or a failed submit may have added some
        for job in jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, states=QUEUED_JOB_STATES):
            if job.order is None or job.order.action is not Action.CANCEL:
                stored_orders.give(session, job, orders.CANCEL, now)
    elif sweep.state is SweepState.HALTED:
        for job in jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, step=NextStep.FOLLOWED):
            order = orders.for_halt(checkpoints=sweeps.may_have_checkpoint(sweep, job))
            if order.guard.admits(job.state, job.starts, job.cause):
                stored_orders.give(session, job, order, now)
    _recall(session, sweep, now)
    sweeps.conclude(session, sweep, now)


def _recall(session: Session, sweep: Sweep, now: float) -> None:
    """Commands only mark the attempts: without the lock, an order of theirs could cross a poll's news."""
    for job, states in jobs.recalled(session, sweep.id):
        if job.state is JobState.RUNNING and job.plan in HEARD and not sweep.unreachable:
            continue  # it stops the item itself
        order = orders.for_recall(states)
        if order.guard.admits(job.state, job.starts, job.cause) and not (
            job.order and job.order.action.ends_job
        ):
            stored_orders.give(session, job, order, now)
