"""Ask the pool why idle jobs do not start: one look for all sweeps, and ever more rarely."""

import logging
from contextlib import suppress
from dataclasses import replace
from itertools import chain, zip_longest

from orchestrator.core.group import quotas
from orchestrator.core.lifecycle.states import JobState, SweepState
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.recovery.orders import Edit
from orchestrator.core.status import matching, standstill
from orchestrator.core.status.matching import Matches, Wait
from orchestrator.core.status.standstill import PoolLook, Why
from orchestrator.errors import UnavailableError
from orchestrator.store.status import standstill as stored
from orchestrator.store.submitting import room
from orchestrator.store.sweeps import conditions, sweeps
from orchestrator.store.tables import Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_MOST_JOBS = 1000


def look_at_pool(context: Context) -> None:
    """Its one edit decides nothing about a job, so this task needs no lock."""
    now = context.clock()
    waiting = _due(context, now)
    if not waiting:
        return
    # Sweeps take turns, so that each has its oldest job judged.
    job_ids = list(filter(None, chain.from_iterable(zip_longest(*waiting.values()))))[:_MOST_JOBS]
    found: dict[JobId, Matches] = {}
    unknown = "They are of a kind that the pool's machines do not explain. `condor_q -better-analyze` may."
    try:
        found = context.schedd.matches(job_ids)
    except UnavailableError as error:
        unknown = f"Whether any machine matches is not known. {error}"
    holders = None
    if any(matching.judge(one).wait is Wait.BUSY_POOL for one in found.values()):
        with suppress(UnavailableError):
            holders = quotas.who_holds(context.schedd.accounting().largest_holders())
    looping = []
    with context.store.write() as session:
        for sweep in sweeps.unfinished(session, context.name):
            if sweep.id in waiting:
                findings = {
                    key: matching.judge(found[job_id])
                    for job_id, key in waiting[sweep.id].items()
                    if job_id in found
                }
                last = sweep.look
                _note(sweep, findings, unknown, holders, now)
                looping += list(waiting[sweep.id]) if _may_fail_to_stage(sweep, last) else []
    if looping:
        context.schedd.edit(looping, Edit(stops_sharing=True))
        with context.store.write() as session:
            room.want_recount(context.row(session))  # the schedd may have stopped offering them


def _may_fail_to_stage(sweep: Sweep, last: PoolLook | None) -> bool:
    """A schedd notes on a scope's cluster that common files have failed, and then sends them with each job.

    Our scope is no cluster, so it tries for ever. All that shows is jobs that stay idle beside free slots.
    """
    cargo = sweep.description.cargo
    is_still_idle = (
        last is not None and sweep.look is not None and last.why is sweep.look.why is Why.NEGOTIATOR
    )
    return is_still_idle and bool(cargo.is_asked_for or cargo.images)


def _due(context: Context, now: float) -> dict[int, dict[JobId, int]]:
    """By sweep, the idle jobs to ask about, each with its row's id."""
    waiting = {}
    with context.store.read() as session:
        for sweep in sweeps.unfinished(session, context.name):
            queued = stored.open_jobs(session, sweep) if sweep.state is SweepState.ACTIVE else []
            idle = [job for job in queued if job.state is JobState.IDLE]
            if not idle:
                continue
            is_overtaken = any(job.state is JobState.RUNNING and job.id > idle[0].id for job in queued)
            facts = stored.sweep_facts(session, sweep, queued, now)
            if standstill.is_look_due(facts, is_overtaken=is_overtaken, now=now):
                waiting[sweep.id] = {JobId(job.cluster, job.proc): job.id for job in idle}
    return waiting


def _note(
    sweep: Sweep, findings: dict[int, matching.WhyIdle], unknown: str, holders: str | None, now: float
) -> None:
    last = sweep.look
    worst = min(findings.values(), key=lambda finding: list(Wait).index(finding.wait), default=None)
    why = Why(worst.wait) if worst else Why.UNKNOWN
    if worst and holders and worst.wait is Wait.BUSY_POOL:
        worst = replace(worst, evidence=f"{worst.evidence} {holders}")
    look = PoolLook(
        at=now,
        gap_seconds=standstill.next_gap(last, why),
        why=why,
        reason=f"{worst.evidence} {worst.advice}" if worst else unknown,
        unmatchable=tuple(key for key, finding in findings.items() if finding.wait is Wait.UNMATCHABLE),
    )
    if look.unmatchable and not (last and last.unmatchable):
        log.warning("sweep=%s %d jobs cannot start. %r", sweep.name, len(look.unmatchable), look.reason)
    conditions.note_look(sweep, look)
