"""Decide which of a sweep's ready items go in which job."""

from collections.abc import Sequence
from itertools import accumulate, takewhile

from orchestrator.condor.submit.bundle_rules import needs_cluster
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.rules import Budget
from orchestrator.core.submitting import bundles
from orchestrator.core.submitting.bundles import Cut
from orchestrator.options import Options
from orchestrator.store.database import Session
from orchestrator.store.submitting import pace
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Item, Sweep
from workers.runtime import left_out
from workers.runtime.context import Context

_BATCH_ITEMS = 3000  # bounds one transaction

Load = tuple[Sequence[Item], float | None]  # a job's items, and for how long it may start more of them


def jobs_ready(context: Context, session: Session, sweep: Sweep, limit: int) -> int:
    """How many jobs the sweep would submit now, up to `limit`."""
    if not _bundles(context, session, sweep):
        return items.count_ready(session, sweep.id, context.clock(), limit)
    alone, cuts = _survey(context, session, sweep, limit)
    return min(limit, alone + len(cuts))


def next_loads(context: Context, session: Session, sweep: Sweep, limit: int) -> list[Load]:
    """Up to `limit` jobs that can share a cluster: all of them bundles, or none."""
    now = context.clock()
    options = sweep.options
    if not _bundles(context, session, sweep):
        return _singly(sweep, items.next_ready(session, sweep.id, now, limit))
    alone, cuts = _survey(context, session, sweep, limit)
    if alone:
        return _singly(sweep, items.next_ready(session, sweep.id, now, alone, alone=True))
    wanted = max((end for end in accumulate(cut.items for cut in cuts) if end <= _BATCH_ITEMS), default=0)
    found = _alike(sweep, items.next_ready(session, sweep.id, now, wanted, alone=False))
    if found and sweep.first_cluster is None:
        block, changes = found[0].row.block, sweeps.changes_of(sweep, found[0])
        if needs_cluster(sweep.description, block, changes):
            return [(found[:1], None)]
    loads = bundles.fill(cuts, found, deal=options.longest_first is not None)
    alike = takewhile(lambda load: (len(load) > 1) == (len(loads[0]) > 1), loads)
    return [(load, cut.seconds) for load, cut in zip(alike, cuts, strict=False)]


def is_on_trial(item: Item) -> bool:
    return Budget.TRIALS in (item.spent or {})


def _bundles(context: Context, session: Session, sweep: Sweep) -> bool:
    if sweep.options.bundle == 1:
        return False
    return fallbacks.allows_bundles(
        left_out.omitted_for(context, session, sweep, items.at(session, sweep.id, 0))
    )


def _singly(sweep: Sweep, ready: Sequence[Item]) -> list[Load]:
    return [([item], None) for item in _alike(sweep, ready)]


def _alike(sweep: Sweep, ready: Sequence[Item]) -> list[Item]:
    description = sweep.description
    kinds = [(description.cluster_key(item.row), item.changes, is_on_trial(item)) for item in ready]
    return [item for item, kind in zip(ready, kinds, strict=True) if kind == kinds[0]]


def _survey(context: Context, session: Session, sweep: Sweep, limit: int) -> tuple[int, list[Cut]]:
    """How many of the next items need a job to themselves, and how to cut up the others."""
    options = sweep.options
    flags = items.next_alone_flags(session, sweep.id, context.clock(), limit)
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
        pace.of_bundles(session, sweep, context.clock()),
        limit,
        job_seconds=options.bundle_seconds,
        ahead_seconds=2 * context.settings.poll_seconds,
    )
