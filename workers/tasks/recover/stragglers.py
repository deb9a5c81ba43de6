"""Move a job that is far behind its siblings, where its diagnosis says that another host would help."""

from sqlmodel import Session, col

from orchestrator.core.orders import Guard, Order, checkpoints
from orchestrator.core.recovery import Action, Budget
from orchestrator.core.states import Cause, SweepState
from orchestrator.core.usage.diagnosis import Verdict
from orchestrator.store import counters, items, jobs
from orchestrator.store.tables import Job, Sweep
from orchestrator.store.usage_queries import current_usage
from workers.runtime.context import Context

_BLAME = {Verdict.STARVED: "its host gives it too little CPU", Verdict.STALLED: "it has stalled"}


def restart_stragglers(context: Context, unfinished: list[Sweep]) -> None:
    """Writes orders, for `dispatch` to send."""
    willing = {
        sweep.id: sweep
        for sweep in unfinished
        if sweep.state is SweepState.ACTIVE and sweep.options.restart_stragglers
    }
    if not willing:
        return
    with context.store.read() as session:
        usage = current_usage(session, now=context.clock(), period_seconds=context.settings.period_seconds)
        blamed = {
            job: _BLAME[now.verdict] for job, now in usage.items() if now.straggler and now.verdict in _BLAME
        }
        free = jobs.open_jobs(session, context.name, col(Job.sweep_id).in_(willing), col(Job.order).is_(None))
        its_items = items.of_jobs(session, (job.id for job in free if job.id in blamed))
    chosen = [
        job
        for job, some in its_items.items()
        if not any(Budget.STRAGGLERS in (item.spent or {}) for item in some)
    ]
    if not chosen:
        return
    machines = context.schedd.machines()
    with context.store.write() as session:
        for job in jobs.by_ids(session, chosen):
            if job.host and job.sweep_id and machines.keys() - {job.host}:
                _restart(context, session, willing[job.sweep_id], job, blamed[job.id])


def _restart(context: Context, session: Session, sweep: Sweep, job: Job, blame: str) -> None:
    now = context.clock()
    for item in items.of_jobs(session, [job.id])[job.id]:
        item.spent = (item.spent or {}) | {Budget.STRAGGLERS.value: 1}
        item.avoid = {str(job.host): int(now + context.settings.avoid_seconds)}
    in_place = checkpoints(sweep.description)
    job.needs_edit = in_place
    order = Order(
        action=Action.VACATE if in_place else Action.RESUBMIT,
        cause=Cause.STRAGGLER,
        reason=f"It is far behind its siblings, and {blame}. Moving it off {job.host}.",
        guard=Guard.NOT_HELD,
    )
    jobs.give_order(session, job, order, now)
    counters.count(session, "htco_retries_total", sweep.name, user=job.user, cause=order.cause)
