"""Judgements of a whole sweep: a bad host, a long hold, an expired credential."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from orchestrator.condor.submit import credentials
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import (
    QUEUED_JOB_STATES,
    Cause,
    ItemState,
    JobState,
    NextStep,
    SweepState,
)
from orchestrator.core.lifecycle.sweep_state import Fault
from orchestrator.core.polling.evidence import Requests
from orchestrator.core.recovery import host_runs, settling
from orchestrator.core.recovery.decisions import OWN_RELEASE_SECONDS
from orchestrator.core.recovery.rules import HOST_FAULTS, Action
from orchestrator.core.recovery.settling import Terms
from orchestrator.core.sweeps.description import checkpoints
from orchestrator.errors import InputError, UnavailableError
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import host_runs as stored_runs
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import conditions, edits, items, sweeps
from orchestrator.store.tables import Item, Sweep
from workers.runtime.context import Context
from workers.tasks.recover import halting

log = logging.getLogger(__name__)


def terms_of(context: Context, session: Session, sweep: Sweep, machines: Mapping[str, Requests]) -> Terms:
    now = context.clock()
    return Terms(
        now=now,
        policy=sweep.options.policy,
        checkpoints=checkpoints(sweep.description, sweep.changes),
        is_cancelling=sweep.state is SweepState.CANCELLING,
        bad_hosts=sweeps.avoided_hosts(session, sweep, now),
        machines=machines,
        avoid_until=int(now + context.settings.avoid_seconds),
    )


def avoid_bad_hosts(session: Session, sweep: Sweep, now: float, avoid_seconds: float) -> None:
    avoided = sweeps.avoided_hosts(session, sweep, now).keys() - halting.suspects(session, sweep, now)
    for host, failures in host_runs.bad_hosts(stored_runs.recent(session, sweep), avoided, now).items():
        reason = f"{failures} items in a row failed on {host}, while jobs do well elsewhere."
        log.warning("sweep=%s Avoiding a host. %s", sweep.name, reason)
        sweeps.avoid_host(session, sweep, host, now + avoid_seconds, reason)
        for job in jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, states=QUEUED_JOB_STATES):
            if job.host == host and job.state is JobState.HELD and job.cause in HOST_FAULTS:
                moves.next_step(session, job, NextStep.UNDECIDED, job.order)
        for job, item in stored_runs.victims(session, sweep, host):
            amends = settling.after_bad_host(settlements.record_of(item), reason, sweep.options.policy)
            settlements.apply(session, sweep, job, [item], amends, now)
            if amends.resubmissions:
                edits.note_edit(sweep, now)


def reopen_long_holds(session: Session, sweep: Sweep, now: float) -> None:
    """A job that was left to its own periodic_release must not stay held for good if that never acts."""
    for job in jobs.open_jobs(
        session, sweep.schedd, sweep=sweep.id, step=NextStep.FOLLOWED, states=[JobState.HELD]
    ):
        is_left_for_good = job.cause is Cause.PERSON or not jobs.trace_of(job).has_release_policy
        if not is_left_for_good and job.changed_at < now - OWN_RELEASE_SECONDS:
            moves.next_step(session, job, NextStep.UNDECIDED)


def credential_expiry(context: Context, sweep: Sweep, of: Item | None = None) -> float | None:
    """This reads files and may run klist, so it belongs outside a transaction.

    Where items have proxies of their own, that of the item `of` counts, or else that of the next pending one.
    """
    with context.store.read() as session:
        chosen = [of] if of else items.first_in(session, sweep.id, ItemState.PENDING, 1)
    item = (chosen[0].index, chosen[0].row) if chosen else None
    try:
        return credentials.expires_at(sweep.description, sweep.changes, item)
    except InputError:
        return None  # its submits will say why


def retry_credentials(context: Context, known: Sweep) -> None:
    """Try again to store credentials that the credd has not taken. After `resume` that happens at once."""
    fault = known.credential_fault
    if fault is None:
        return
    is_due = known.cause is Cause.CREDENTIAL and fault.retry_at <= context.clock()
    if not is_due and known.state is not SweepState.ACTIVE:
        return
    with context.store.read() as session:
        item = next(iter(items.first_in(session, known.id, ItemState.PENDING, 1)), None)
    try:
        error = item and context.schedd.store_credentials(known.description, item.row, known.changes)
    except UnavailableError as problem:
        error = str(problem)
    with context.store.write() as session:
        if sweep := sweeps.if_unfinished(session, known.id):
            conditions.note_credential_fault(
                sweep, Fault.after(fault, error, context.clock()) if error else None
            )


def follow_credential(session: Session, sweep: Sweep, expires_at: float | None, now: float) -> None:
    """Not every kind of credential shows its expiry. For the others, a release after each back-off tells."""
    held = jobs.open_jobs(session, sweep.schedd, sweep=sweep.id, states=[JobState.HELD])
    held = [job for job in held if job.cause is Cause.CREDENTIAL]
    if expires_at is not None and expires_at > max(now, sweep.credential_expires_at or 0):
        for job in held:
            if job.order and job.order.action is Action.PAUSE:
                moves.next_step(session, job, job.next_step, replace(job.order, due=now))
    conditions.note_credential_expiry(sweep, expires_at)
    hold = (held[0].reason or "") if held else None
    fault = sweep.credential_fault.reason if sweep.credential_fault else None
    onward = sweep_state.with_credential(sweep.explained_state, expires_at, hold, now, fault)
    if moves.sweep(session, sweep, onward, now) and sweep.state is SweepState.PAUSED:
        log.warning("sweep=%s Paused. %r", sweep.name, sweep.reason)
