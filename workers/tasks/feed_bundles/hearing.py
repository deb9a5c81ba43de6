"""Settle the items that running bundles have ended or handed back."""

import logging
from collections.abc import Sequence
from dataclasses import replace

from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, PlanState
from orchestrator.core.recovery import settling
from orchestrator.core.recovery.results import Results
from orchestrator.core.sweeps.description import Recipe
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import settlements
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import conditions, items, revisions, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks.feed_bundles.running import RunningBundle
from workers.tasks.outputs import checking
from workers.tasks.outputs.closing import Closer
from workers.tasks.recover import halting, sweep_health

log = logging.getLogger(__name__)

_ITEMS_AT_ONCE = 5000  # bounds one transaction
_MOST_LACKING = 50  # items whose files have yet to appear; with more, a bundle gets no further ones


def settle(context: Context, known: Sweep, heard: Sequence[RunningBundle]) -> bool:
    """Returns whether any item is pending again."""
    found: dict[int, Results] = {}
    room = _ITEMS_AT_ONCE
    with context.store.read() as session:
        recipes = {
            key: revisions.recipe_at(session, known, key) for key in {one.job.revision for one in heard}
        }
    for bundle in sorted(heard, key=lambda bundle: -len(bundle.account.lines)):
        if room > 0 and (its := _results(context, known, recipes[bundle.job.revision], bundle)).settled:
            found[bundle.job.id] = its
            room -= len(its.settled)
    telling = [bundle.job for bundle in heard if bundle.job.id in found]
    closer = Closer(context, known) if telling else None
    if closer:
        closer.close([(job, found[job.id]) for job in telling])
        if not isolation.can_reach_folder(context, known):
            return False  # files only seemed to be missing
        # Once an item is settled, it may get its next job at any moment.
        for job in filter(closer.has_files_to_settle, telling):
            closer.after_failures(job)
    elif not any(one.has_news or one.shown_since != one.job.changed_at for one in heard):
        return False
    with context.store.write() as session:
        sweep = sweeps.by_id(session, known.id)
        current = {job.id: job for job in jobs.by_ids(session, [bundle.job.id for bundle in heard])}
        if closer:
            closer.store(session, telling)
        outcomes = {index: outcome for its in found.values() for index, outcome in its.outcomes.items()}
        done = settlements.succeed(session, sweep, outcomes)
        is_pending = [
            _apply(context, session, sweep, current[job.id], found[job.id], done) for job in telling
        ]
        _show(session, sweep, [(bundle, current[bundle.job.id]) for bundle in heard])
        if telling:
            conditions.note_progress(sweep, context.clock())
            halting.halt_if_broken(session, sweep, context.clock())
            sweeps.conclude(session, sweep, context.clock())
    for bundle in heard:
        if closer and bundle.job.id in found:
            closer.after_successes(bundle.job)
            for index in found[bundle.job.id].settled:
                del bundle.live[index]
            bundle.account.keep_only(bundle.live)
        bundle.follow(current[bundle.job.id])
        bundle.shown_since = bundle.job.changed_at
    return any(is_pending)


def _results(context: Context, sweep: Sweep, recipe: Recipe, bundle: RunningBundle) -> Results:
    """An item that lacks a file is left to its job's end, where it cannot be mistaken for done later."""
    found = bundle.account.results(bundle.account.certain())
    if not found.settled:
        return found
    ran = [*found.outcomes, *set(found.handed_back).intersection(found.begun)]
    try:
        found = checking.with_files(context, sweep, recipe, bundle.job, found, ran, bundle.pack)
    except OSError:
        bundle.is_troubled = True
        return Results(outcomes={})
    lacking = {index: one for index, one in found.outcomes.items() if one.cause is Cause.MISSING_OUTPUT}
    for index in lacking:
        since = bundle.lacking_since.setdefault(index, context.clock())
        bundle.is_troubled |= context.clock() - since >= context.settings.output_grace_seconds
    bundle.is_troubled |= len(lacking) > _MOST_LACKING
    return replace(
        found, outcomes={index: one for index, one in found.outcomes.items() if index not in lacking}
    )


def _apply(
    context: Context, session: Session, sweep: Sweep, job: Job, found: Results, done: set[int]
) -> bool:
    if not (rest := set(found.settled) - done):
        return False
    its_items = list(items.by_index(session, sweep.id, rest).values())
    case = replace(settlements.case_of(job, its_items), results=found)
    settlement = settling.settle_items(case, sweep_health.terms_of(context, session, sweep, {}))
    settlements.apply_to_items(session, sweep, job, its_items, settlement, context.clock())
    for note in settlement.notes:
        log.info(
            "sweep=%s item=%s job=%s action=%s cause=%s %r",
            *(sweep.name, note.item, job.job_id, note.action, note.cause, note.reason),
        )
    return any(item.state is ItemState.PENDING for item in its_items)


def _show(session: Session, sweep: Sweep, heard: Sequence[tuple[RunningBundle, Job]]) -> None:
    running: list[int] = []
    waiting: list[int] = []
    for bundle, job in heard:
        if job.plan is PlanState.UNHEARD:
            moves.plan(session, job, PlanState.OPEN if bundle.account.is_open else PlanState.CLOSED)
        if job.state is JobState.RUNNING:
            running += bundle.account.running
            waiting += bundle.waiting if bundle.shown_since != job.changed_at else []
    submits.show_progress(session, sweep.id, running, waiting)
