"""Decide which of a sweep's ready items go in which job."""

from collections.abc import Hashable, Sequence
from itertools import accumulate, takewhile

from orchestrator.condor.submit import bundle_rules, containers
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import Omission
from orchestrator.core.recovery.rules import Budget
from orchestrator.core.submitting import bundles, shortness
from orchestrator.core.submitting.bundles import MAX_ITEMS, Cut, Sizing
from orchestrator.store.database import Session
from orchestrator.store.submitting import pace
from orchestrator.store.submitting.submits import Load
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Item, Sweep
from workers.runtime import left_out
from workers.runtime.context import Context

BATCH_ITEMS = 3000  # bounds one transaction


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
    wanted = max((end for end in accumulate(cut.items for cut in cuts) if end <= BATCH_ITEMS), default=0)
    found = like_the_first(sweep, items.next_ready(session, sweep.id, now, wanted, alone=False))
    if found and sweep.first_cluster is None:
        block, changes = found[0].row.block, sweeps.changes_of(sweep, found[0])
        if bundle_rules.needs_cluster(sweep.description, block, changes):
            return [Load(found[:1])]
    loads = list(map(Load, bundles.fill(cuts, found, deal=options.longest_first is not None), cuts))
    return list(takewhile(lambda load: load.is_bundle == loads[0].is_bundle, loads))


def has_spare_bundles(context: Context, session: Session, sweep: Sweep) -> bool:
    """Whether its idle bundles had better leave their items to those that are running."""
    if not is_paced(sweep) or not (found := pace.of_sweep(session, sweep, context.clock())).idle_bundles:
        return False
    pending = items.counts(session, sweep.id)[ItemState.PENDING]
    return found.are_heard and bundles.are_idle_bundles_spare(
        pending, found, _sizing(context, session, sweep)
    )


def is_paced(sweep: Sweep) -> bool:
    """Whether it runs in bundles whose size is left to us."""
    options = sweep.options
    return (options.asks_for_bundles and not isinstance(options.bundle, int)) or sweep.bundles_unasked


def job_seconds(sweep: Sweep) -> float:
    return bundles.job_seconds(sweep.options.bundle_seconds, sweep.description.cargo.setup_seconds)


def longest_item_seconds(sweep: Sweep) -> float:
    """Items that have proved short must get twice as long before they go singly again."""
    most = job_seconds(sweep) / 2
    return (
        min(most, 2 * sweep.shortness.longest_seconds) if sweep.bundles_unasked and sweep.shortness else most
    )


def may_bundle_unasked(context: Context, session: Session, sweep: Sweep) -> Item | None:
    """Return the next item, if nothing in its commands or at its site stands against that."""
    for item in items.next_ready(session, sweep.id, context.clock(), 1, alone=False):
        changes = sweeps.changes_of(sweep, item)
        if (
            sweep.options.probe
            and fallbacks.allows_bundles(left_out.omitted_for(context, session, sweep, item))
            and bundle_rules.would_go_unnoticed(sweep.description, item.index, item.row, changes)
        ):
            return item
    return None


def is_on_trial(item: Item) -> bool:
    return Budget.TRIALS in (item.spent or {})


def like_the_first(sweep: Sweep, ready: Sequence[Item]) -> list[Item]:
    def kind(item: Item) -> tuple[Hashable, dict[str, str] | None, bool]:
        return sweep.description.cluster_key(item.row), item.changes, is_on_trial(item)

    first = kind(ready[0]) if ready else None
    return [item for item in ready if kind(item) == first]


def _bundles(context: Context, session: Session, sweep: Sweep) -> bool:
    if sweep.bundles_unasked:
        return may_bundle_unasked(context, session, sweep) is not None
    return sweep.options.asks_for_bundles and fallbacks.allows_bundles(
        left_out.omitted_for(context, session, sweep, items.at(session, sweep.id, 0))
    )


def _singly(sweep: Sweep, ready: Sequence[Item]) -> list[Load]:
    return [Load([item]) for item in like_the_first(sweep, ready)]


def _survey(context: Context, session: Session, sweep: Sweep, limit: int) -> tuple[int, list[Cut]]:
    """How many of the next items need a job to themselves, and how to cut up the others."""
    flags = items.next_alone_flags(session, sweep.id, context.clock(), limit)
    if all(flags):
        return len(flags), []
    # Counting a million ready items would take long, and nearly all that are pending are ready.
    pending = (
        items.counts(session, sweep.id)[ItemState.PENDING] if len(flags) == limit else len(flags)
    ) - sum(flags)
    if isinstance(size := sweep.options.bundle, int):
        return sum(flags), bundles.cut_evenly(pending, size, limit)
    found = pace.of_sweep(session, sweep, context.clock())
    return sum(flags), bundles.cut_to_pace(pending, found, _sizing(context, session, sweep), limit)


def _sizing(context: Context, session: Session, sweep: Sweep) -> Sizing:
    options, schedd = sweep.options, context.row(session)
    first = items.at(session, sweep.id, 0)
    is_carried = (
        options.spool
        or containers.transfer_mode(left_out.commands_of(sweep, first)) == "yes"
        or Omission.SHARED_BUNDLES in left_out.omitted_for(context, session, sweep, first)
    )
    limits = (options.most_queued, sweep.description.max_queued, max(1, (schedd.cap or 0) - schedd.reserve))
    cargo = sweep.description.cargo
    learnt = sweep.shortness.most_items if sweep.bundles_unasked and sweep.shortness else MAX_ITEMS
    return Sizing(
        job_seconds=job_seconds(sweep),
        longest_item_seconds=longest_item_seconds(sweep),
        ahead_seconds=2 * context.settings.poll_seconds,
        most_jobs=min(filter(None, limits)),
        most_items=min(learnt, shortness.most_items(cargo.own_bytes)),
        parallel=options.parallel,
        may_feed=not is_carried,
        setup_seconds=cargo.setup_seconds if is_carried or cargo.environment else 0,
        pool_slots=cargo.slots and max(1, cargo.slots // options.parallel),
    )
