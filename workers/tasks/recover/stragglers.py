"""Move a job that is far behind its siblings, where its diagnosis says that another host would help."""

import logging

from orchestrator.core.lifecycle.states import JobState, NextStep, SweepState
from orchestrator.core.recovery import settling
from orchestrator.core.recovery.rules import Budget
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.errors import UnavailableError
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.store.usage.current import current_usage
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks.recover import sweep_health

log = logging.getLogger(__name__)

_BLAME = {Verdict.STARVED: "its host gives it too little CPU", Verdict.STALLED: "it has stalled"}


def restart_stragglers(context: Context, unfinished: list[Sweep]) -> None:
    """This only writes orders, which `dispatch` sends."""
    willing = [
        sweep for sweep in unfinished if sweep.state is SweepState.ACTIVE and sweep.options.restart_stragglers
    ]
    blamed = _blamed(context, {sweep.id for sweep in willing}) if willing else {}
    if not blamed:
        return
    try:
        machines = context.schedd.machines()
    except UnavailableError as error:
        log.info("Not moving stragglers, since the pool's machines are not known. %s", error)
        return
    for known in willing:
        with isolation.alone(context, known), context.store.write() as session:
            sweep = sweeps.by_id(session, known.id)
            terms = sweep_health.terms_of(context, session, sweep, machines)
            for job in jobs.by_ids(session, list(blamed)):
                if job.sweep_id != sweep.id:
                    continue
                its_items = items.of_jobs(session, [job.id])[job.id]
                if move := settling.for_straggler(settlements.case_of(job, its_items), blamed[job.id], terms):
                    settlements.apply(session, sweep, job, its_items, move, terms.now)


def _blamed(context: Context, sweep_ids: set[int]) -> dict[int, str]:
    """Return the blame by job. Jobs that were moved before are left out here, to spare the collector."""
    with context.store.read() as session:
        usage = current_usage(session, now=context.clock(), period_seconds=context.settings.period_seconds)
        behind = {job: now.verdict for job, now in usage.items() if now.straggler and now.verdict in _BLAME}
        free = jobs.open_jobs(session, context.name, step=NextStep.FOLLOWED, states=[JobState.RUNNING])
        its_items = items.of_jobs(
            session, (job.id for job in free if job.id in behind and job.sweep_id in sweep_ids)
        )
    return {
        job: _BLAME[behind[job]]
        for job, some in its_items.items()
        if not any(Budget.STRAGGLERS in (item.spent or {}) for item in some)
    }
