"""Decide which of a sweep's ready items go in which job."""

from collections.abc import Sequence
from itertools import accumulate, takewhile

from sqlalchemy import case, func
from sqlmodel import Session, col, select

from orchestrator.condor.submit.bundle_rules import needs_cluster
from orchestrator.core import bundles
from orchestrator.core.bundles import Cut, Pace
from orchestrator.core.states import ItemState, JobState
from orchestrator.core.usage.report import most_at_once
from orchestrator.options import Options
from orchestrator.store import attempts, items, jobs, sweeps
from orchestrator.store.tables import Attempt, Item, Job, Sweep
from workers.runtime.context import Context

_BATCH_ITEMS = 3000  # bounds one transaction
_RECENT_JOBS = 200
_JOBS_TIMED = 16
_ITEMS_TO_LEARN = 3

Load = tuple[Sequence[Item], float | None]  # a job's items, and for how long it may start more of them


def jobs_ready(context: Context, session: Session, sweep: Sweep, limit: int) -> int:
    """How many jobs the sweep would submit now, up to `limit`."""
    if sweep.options.bundle == 1:
        return items.count_ready(session, sweep.id, context.clock(), limit)
    alone, cuts = _survey(context, session, sweep, limit)
    return min(limit, alone + len(cuts))


def next_loads(context: Context, session: Session, sweep: Sweep, limit: int) -> list[Load]:
    """Up to `limit` jobs that can share a cluster: all of them bundles, or none."""
    ready = select(Item).where(items.ready(sweep.id, context.clock())).order_by(col(Item.rank))
    if (options := sweep.options).bundle == 1:
        return _singly(sweep, session.exec(ready.limit(limit)).all())
    alone, cuts = _survey(context, session, sweep, limit)
    if alone:
        return _singly(sweep, session.exec(ready.where(col(Item.alone)).limit(alone)).all())
    wanted = max((end for end in accumulate(cut.items for cut in cuts) if end <= _BATCH_ITEMS), default=0)
    found = _alike(sweep, session.exec(ready.where(~col(Item.alone)).limit(wanted)).all())
    if found and sweep.first_cluster is None:
        block, changes = found[0].row.block, sweeps.changes_of(sweep, found[0])
        if needs_cluster(sweep.description, block, changes):
            return [(found[:1], None)]
    loads = bundles.fill(cuts, found, deal=options.longest_first is not None)
    alike = takewhile(lambda load: (len(load) > 1) == (len(loads[0]) > 1), loads)
    return [(load, cut.seconds) for load, cut in zip(alike, cuts, strict=False)]


def _singly(sweep: Sweep, ready: Sequence[Item]) -> list[Load]:
    return [([item], None) for item in _alike(sweep, ready)]


def _alike(sweep: Sweep, ready: Sequence[Item]) -> list[Item]:
    description = sweep.description
    kinds = [(description.cluster_key(item.row), item.changes) for item in ready]
    return [item for item, kind in zip(ready, kinds, strict=True) if kind == kinds[0]]


def _survey(context: Context, session: Session, sweep: Sweep, limit: int) -> tuple[int, list[Cut]]:
    """How many of the next items need a job to themselves, and how to cut up the others."""
    options = sweep.options
    ready = select(Item.alone).where(items.ready(sweep.id, context.clock())).order_by(col(Item.rank))
    flags = session.exec(ready.limit(limit)).all()
    if all(flags):
        return len(flags), []
    # Counting a million ready items would take long, and nearly all that are pending are ready.
    pending = (
        items.counts(session, sweep.id)[ItemState.PENDING] if len(flags) == limit else len(flags)
    ) - sum(flags)
    return sum(flags), _cuts(context, session, sweep, options, pending, limit)


def _cuts(
    context: Context, session: Session, sweep: Sweep, options: Options, pending: int, limit: int
) -> list[Cut]:
    if options.bundle != "auto":
        return bundles.cut_evenly(pending, options.bundle, limit)
    return bundles.cut_to_pace(
        pending,
        _pace(session, sweep, context.clock()),
        limit,
        job_seconds=options.bundle_seconds,
        ahead_seconds=2 * context.settings.poll_seconds,
    )


def _pace(session: Session, sweep: Sweep, now: float) -> Pace:
    recent = session.exec(
        select(Job.id, Job.state, Job.started_at, Job.ended_at)
        .where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
        .order_by(col(Job.ended_at).desc())
        .limit(_RECENT_JOBS)
    ).all()
    queued = jobs.open_jobs(session, sweep.schedd, col(Job.sweep_id) == sweep.id)
    running = [job for job in queued if job.state is JobState.RUNNING]
    spans = [(start, end or now) for _, _, start, end in recent if start]
    spans += [(job.started_at or now, now + 1) for job in running]
    done = [key for key, state, _, _ in recent if state is JobState.DONE][:_JOBS_TIMED]
    # A job's own times are whole seconds, so one that ran a single item counts for a second more.
    seconds = attempts.SECONDS + case((col(Job.bundled), 0), else_=1)
    timed, mean = session.exec(
        select(func.count(seconds), func.avg(seconds))
        .join_from(Attempt, Job, col(Job.id) == Attempt.job)
        .where(col(Job.id).in_(done), attempts.SUCCEEDED)
    ).one()
    return Pace(
        item_seconds=mean if timed >= _ITEMS_TO_LEARN else None,
        most_running=max(len(running), most_at_once(spans)),
        idle_jobs=sum(job.state is JobState.IDLE for job in queued),
        idle_items=items.counts(session, sweep.id)[ItemState.IDLE],
    )
