"""Give running bundles more items. As with a submit, their attempts are committed first.

After a crash in between, the bundle never learns of them, and they are pending again when it has ended.
"""

import logging
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import chain, zip_longest

from orchestrator.condor.submit import item_plans
from orchestrator.core.records.record import Dependencies, Use
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import bundle_folders, streams
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.records import records
from orchestrator.store.status import attempts
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import items, revisions, sweeps
from orchestrator.store.tables import Item, Job, Sweep
from workers.runtime.context import Context
from workers.tasks.feed_bundles import steering
from workers.tasks.feed_bundles.running import FirstItem, RunningBundle
from workers.tasks.feed_bundles.steering import Helping
from workers.tasks.top_up import bundling, snapshots
from workers.tasks.top_up.snapshots import Rerun

log = logging.getLogger(__name__)


@dataclass
class _Taker:
    bundle: RunningBundle
    count: int
    model: FirstItem
    rows: list[tuple[int, Row]] = field(default_factory=list)


@dataclass(frozen=True)
class _Begun:
    takers: list[_Taker]
    recipe: Recipe
    revision: int
    reruns: dict[int, Rerun]
    retried: list[streams.Run]


def add(context: Context, known: Sweep, helpings: Sequence[Helping]) -> None:
    if not helpings:
        return
    with context.store.write() as session:
        begun = _begin(context, session, sweeps.by_id(session, known.id), helpings)
    if begun is None:
        return
    plans = _plans(context, known, begun) if begun.takers else {}
    served = [taker for taker in begun.takers if all(index in plans for index, _ in taker.rows)]
    streams.keep_stderr(run for run in begun.retried if run.index in plans)
    for taker in (taker for taker in served if taker.rows):
        with suppress(OSError):  # they may have arrived all the same
            line = ", ".join(plans[index] for index, _ in taker.rows)
            bundle_folders.tell(taker.bundle.folder, f'{{"items": [{line}]}}')
    kept = {taker.bundle.job.id for taker in served}
    steering.close(context, [bundle for bundle, _ in helpings if bundle.job.id not in kept])
    for taker in (taker for taker in begun.takers if taker.bundle.job.id not in kept):
        snapshots.put_back(begun.recipe, taker.rows, begun.reruns)
        with context.store.write() as session:
            submits.unassign(session, taker.bundle.job, [index for index, _ in taker.rows])


def _begin(context: Context, session: Session, sweep: Sweep, helpings: Sequence[Helping]) -> _Begun | None:
    now = context.clock()
    current = {job.id: job for job in jobs.by_ids(session, [bundle.job.id for bundle, _ in helpings])}
    wanted = min(bundling.BATCH_ITEMS, sum(count for _, count in helpings))
    chosen = bundling.like_the_first(sweep, items.next_to_feed(session, sweep.id, now, wanted, min(current)))
    if not chosen:
        return None
    recipe = revisions.next_recipe(sweep, chosen[0].changes)
    revision = revisions.keep(session, sweep, recipe, now)
    kind = sweep.description.cluster_key(chosen[0].row)
    takers = []
    for bundle, count in helpings:
        job = current[bundle.job.id]
        model = bundle.model = bundle.model or _model(session, sweep, job)
        is_alike = model and job.revision == revision and sweep.description.cluster_key(model.row) == kind
        if model and is_alike and steering.takes_more(sweep, job, now):
            takers.append(_Taker(bundle, count, model))
    loads = _share_out(
        chosen, [taker.count for taker in takers], deal=sweep.options.longest_first is not None
    )
    reruns, retried = snapshots.earlier_runs(session, sweep, list(chain(*loads)))
    for taker, load in zip(takers, loads, strict=True):
        taker.rows = [(item.index, item.row) for item in load]
    submits.assign(
        session, sweep, [(current[one.bundle.job.id], load) for one, load in zip(takers, loads, strict=True)]
    )
    return _Begun(takers, recipe, revision, reruns, retried)


def _model(session: Session, sweep: Sweep, job: Job) -> FirstItem | None:
    attempt = attempts.any_of(session, job)
    if not attempt or not (record := records.find(session, attempt.record)):
        return None
    row = attempt.row or items.at(session, sweep.id, attempt.index).row
    return FirstItem(attempt.index, row, record.dependencies)


def _share_out(chosen: Sequence[Item], counts: Sequence[int], *, deal: bool) -> list[list[Item]]:
    """If there are too few, all go short alike. Unless they are dealt, each gets items that follow on."""
    turns = zip_longest(*([at] * count for at, count in enumerate(counts)))
    owners = [at for turn in turns for at in turn if at is not None][: len(chosen)]
    loads: list[list[Item]] = [[] for _ in counts]
    for at, item in zip(owners if deal else sorted(owners), chosen, strict=False):
        loads[at].append(item)
    return loads


def _plans(context: Context, sweep: Sweep, begun: _Begun) -> dict[int, str]:
    """Each item's plan by index, unless it cannot go to its bundle. A submit will then say what is wrong."""
    rows = sorted((row for taker in begun.takers for row in taker.rows), key=lambda row: row[0])
    models = [(taker.model.number, taker.model.row) for taker in begun.takers]
    try:
        look = snapshots.take(context, sweep, begun.recipe, begun.revision, rows, begun.reruns)
        texts = item_plans.to_add(begun.recipe, models, rows)
    except (OSError, InputError) as error:
        log.info("sweep=%s Its running bundles get no more items. %s", sweep.name, error)
        return {}
    plans = dict(zip((index for index, _ in rows), texts, strict=True))
    return {
        index: plans[index]
        for taker in begun.takers
        if taker.rows and _is_unchanged(taker.model.shared, look.found[taker.rows[0][0]].shared)
        for index, _ in taker.rows
    }


def _is_unchanged(then: Dependencies, now: Dependencies) -> bool:
    """A job goes on with the image, the interpreter and the modules that it has loaded."""
    earlier = {file.path: file.fingerprint for file in then.files if file.use is not Use.MENTIONED}
    is_same = (
        file.fingerprint.means_the_same(earlier[file.path]) for file in now.files if file.path in earlier
    )
    return all(is_same) and set(now.packages) >= set(then.packages)
