"""Halt a sweep whose items fail, once it is clear that no single host is to blame.

A broken host ends jobs so quickly that it can take all the first ones, before any other host has had one.
"""

import logging
from contextlib import suppress

from orchestrator.calls import CANNOT_START
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import ItemState, JobState, SweepState
from orchestrator.core.polling.evidence import Exit, JobId
from orchestrator.core.recovery import host_runs
from orchestrator.core.recovery.host_runs import Halt
from orchestrator.errors import UnavailableError
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import host_runs as stored_runs
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_SUSPECT_SECONDS = 300  # a few negotiation cycles, after which no other host has wanted the jobs
_SUSPECT = "All failures so far were on this host, so others are tried before the sweep halts."


def suspects(session: Session, sweep: Sweep, now: float) -> set[str]:
    """These hosts are avoided without a verdict."""
    return {host for host, why in sweeps.why_avoided(session, sweep, now).items() if why == _SUSPECT}


def halt_if_broken(session: Session, sweep: Sweep, now: float) -> None:
    if (halt := _halt_for(session, sweep)) and not halt.lone_host:
        _halt(session, sweep, halt, now)


def judge_lone_host(context: Context, known: Sweep) -> bool:
    """Give other hosts their turn, or halt if they have had it or there are none. True means halted."""
    with context.store.read() as session:
        halt = _halt_for(session, sweeps.by_id(session, known.id))
        if not halt or not halt.lone_host:
            return False
        is_suspected = bool(suspects(session, known, context.clock()))
        is_first = not sweeps.has_ever_avoided(session, known)
        idle = jobs.open_jobs(session, context.name, sweep=known.id, states=[JobState.IDLE])
    if is_suspected and not (idle and _fits_nowhere(context, jobs.job_id(idle[-1]))):
        return False
    has_others = is_first and _has_other_hosts(context, halt.lone_host)
    with context.store.write() as session:
        sweep = sweeps.by_id(session, known.id)
        if _halt_for(session, sweep) != halt:
            return False
        if has_others:
            log.info("sweep=%s host=%s %s", sweep.name, halt.lone_host, _SUSPECT)
            sweeps.avoid_host(session, sweep, halt.lone_host, context.clock() + _SUSPECT_SECONDS, _SUSPECT)
        else:
            _halt(session, sweep, halt, context.clock())
    return not has_others


def _has_other_hosts(context: Context, host: str) -> bool:
    try:
        return bool(context.schedd.machines().keys() - {host})
    except UnavailableError:
        return False


def _fits_nowhere(context: Context, job_id: JobId) -> bool:
    """The job avoids the suspect, so this says that the sweep's requirements admit no other host."""
    with suppress(UnavailableError):
        return any(not one.willing for one in context.schedd.matches([job_id]).values())
    return False


def _halt_for(session: Session, sweep: Sweep) -> Halt | None:
    if sweep.state not in (SweepState.ACTIVE, SweepState.PAUSED):
        return None
    if not (counts := items.counts(session, sweep.id))[ItemState.FAILED]:
        return None
    first = next(iter(items.first_in(session, sweep.id, ItemState.FAILED, 1)), None)
    halt = first and host_runs.halt_for(
        counts,
        sweep.options.max_failures,
        sweep.options.halt_after,
        lambda: stored_runs.failed_and_running(session, sweep),
        python_is_unfit=bool(sweep.description.function)
        and (first.reason or "").startswith(f"{Exit(CANNOT_START)}"),
    )
    return (
        halt._replace(reason=f"{halt.reason} Item {first.index}: {first.reason}") if first and halt else None
    )


def _halt(session: Session, sweep: Sweep, halt: Halt, now: float) -> None:
    for host in suspects(session, sweep, now):
        sweeps.avoid_host(session, sweep, host, now, _SUSPECT)
    moves.sweep(session, sweep, sweep_state.halted(sweep.explained_state, halt.reason), now)
    log.warning("sweep=%s Halted. %r", sweep.name, sweep.reason)
