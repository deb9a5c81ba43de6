"""Tell running bundles to give items back, to stop one, or to expect no more."""

import json
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.core.lifecycle.states import (
    AttemptState,
    ItemState,
    JobState,
    NextStep,
    PlanState,
    SweepState,
)
from orchestrator.core.submitting import feeding
from orchestrator.core.submitting.feeding import Portion
from orchestrator.files import bundle_folders
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items, parents, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context
from workers.tasks.feed_bundles.running import RunningBundle
from workers.tasks.top_up import batches, bundling

Helping = tuple[RunningBundle, int]  # with the number of items that it is to get


def steer(context: Context, known: Sweep, heard: Sequence[RunningBundle]) -> list[Helping]:
    """Returns the bundles that want more."""
    now = context.clock()
    with context.store.read() as session:
        sweep = sweeps.by_id(session, known.id)
        fit = _fit_for_more(session, sweep, [one for one in heard if one.job.plan is PlanState.OPEN], now)
        pending = items.counts(session, sweep.id)[ItemState.PENDING]
        may_come_back = not pending and bool(fit) and jobs.any_bundle_never_started(session, sweep)
    cycle = max((bundle.cycle_seconds for bundle in fit), default=0)
    found = feeding.portions([one.facts(now) for one in fit], pending, sweep.options.bundle_seconds, cycle)
    portions = {bundle.job.id: portion for bundle, portion in zip(fit, found, strict=True)}
    lines = {}
    for bundle in heard:
        portion = portions.get(bundle.job.id, Portion(closes=True))
        is_last = not pending and not (may_come_back and (bundle.waiting or bundle.account.running))
        line = _wishes(bundle, portion.back, is_halted=sweep.state is SweepState.HALTED)
        if line or (bundle.job.plan is PlanState.OPEN and (portion.closes or is_last)):
            lines[bundle.job.id] = line
    _tell(context, [(bundle, lines[bundle.job.id]) for bundle in heard if bundle.job.id in lines])
    _give_up_on(context, [bundle for bundle in heard if _is_deaf(bundle, now)])
    return [(one, more) for one in fit if one.job.id not in lines and (more := portions[one.job.id].more)]


def close(context: Context, bundles: Sequence[RunningBundle]) -> None:
    _tell(context, [(bundle, {}) for bundle in bundles])


def takes_more(sweep: Sweep, job: Job, now: float) -> bool:
    """Items that run again after an edit go to newer jobs, which is how a merge tells that they have."""
    is_steady = job.state is JobState.RUNNING and job.starts == 1 and job.next_step is NextStep.FOLLOWED
    is_as_wanted = (
        bundling.is_paced(sweep) and job.parallel <= sweep.options.parallel and not sweep.options.spool
    )
    is_current = job.submitted_at >= (sweep.edited_at or 0) and batches.may_submit(sweep, now)
    return job.plan is PlanState.OPEN and is_steady and is_as_wanted and is_current


def _fit_for_more(
    session: Session, sweep: Sweep, bundles: Sequence[RunningBundle], now: float
) -> list[RunningBundle]:
    if not bundles:
        return []
    avoided = sweeps.avoided_hosts(session, sweep, now)
    # An item that a parent's later job has got done would seem to have run again under this one.
    edited = [parent.id for parent in parents.linked(session, sweep) if parent and parent.edited_at]
    newest = jobs.newest_after(session, edited, min(one.job.id for one in bundles)) if edited else 0
    return [
        one
        for one in bundles
        if takes_more(sweep, one.job, now)
        and not (one.is_troubled or one.account.has_ended or one.job.host in avoided or one.job.id < newest)
        and (one.item_seconds or 0) <= bundling.longest_item_seconds(sweep)
    ]


def _wishes(bundle: RunningBundle, back: int, *, is_halted: bool) -> dict[str, list[int]]:
    waiting, live = bundle.waiting, bundle.live
    spare = set(waiting if is_halted else waiting[len(waiting) - back :])
    wanted = {
        "recall": [index for index in waiting if index in spare or live[index] is AttemptState.OUTDATED],
        "stop": [
            index for index in (*waiting, *bundle.account.running) if live[index] is AttemptState.CANCELLING
        ],
    }
    new = {kind: [one for one in some if (kind, one) not in bundle.asked_at] for kind, some in wanted.items()}
    return {kind: indexes for kind, indexes in new.items() if indexes}


def _tell(context: Context, lines: Sequence[tuple[RunningBundle, dict[str, list[int]]]]) -> None:
    """The plan is closed in SQL first, so that an item which comes back cannot be added to it again."""
    if opened := [bundle.job.id for bundle, _ in lines if bundle.job.plan is PlanState.OPEN]:
        with context.store.write() as session:
            for job in jobs.by_ids(session, opened):
                moves.plan(session, job, PlanState.CLOSED)
    for bundle, line in lines:
        bundle.asked_at |= {(kind, index): context.clock() for kind, some in line.items() for index in some}
        with suppress(OSError):  # it ends by itself, or is taken for deaf
            bundle_folders.tell(bundle.folder, json.dumps({**line, "close": True}))


def _is_deaf(bundle: RunningBundle, now: float) -> bool:
    unanswered = {*bundle.waiting, *bundle.account.running}
    asked = (at for (kind, index), at in bundle.asked_at.items() if kind == "stop" and index in unanswered)
    return now - min(asked, default=now) > feeding.DEAF_SECONDS


def _give_up_on(context: Context, deaf: Sequence[RunningBundle]) -> None:
    if deaf:
        with context.store.write() as session:
            for job in jobs.by_ids(session, [bundle.job.id for bundle in deaf]):
                moves.plan(session, job, PlanState.DEAF)
