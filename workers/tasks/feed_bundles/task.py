"""Look at the running bundles whose folder their node shares, and come back soon."""

import time
from collections import defaultdict
from contextlib import suppress

from orchestrator.core.lifecycle.states import JobState, PlanState, SweepState
from orchestrator.core.submitting import feeding
from orchestrator.core.submitting.feeding import HEARING_SECONDS
from orchestrator.files import bundle_folders
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.tables import Job, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks.feed_bundles import adding, hearing, steering
from workers.tasks.feed_bundles.running import RunningBundle
from workers.tasks.outputs.calls import BundlePack
from workers.tasks.top_up import bundling


def feed_bundles(context: Context) -> list[str]:
    """This task never calls the schedd, and needs no lock. It shares its worker with `deliver`."""
    began, now = time.monotonic(), context.clock()
    with context.store.read() as session:
        started = jobs.started_bundles(session, context.name)
    known: dict[int, RunningBundle] = context.memory.bundles
    for key in known.keys() - {job.id for job in started}:
        del known[key]
    by_sweep: dict[int | None, list[Job]] = defaultdict(list)
    for job in started:
        by_sweep[job.sweep_id].append(job)
    needs_top_up = False
    for sweep in (sweep for sweep in context.unfinished() if sweep.id in by_sweep) if started else ():
        with isolation.alone(context, sweep):
            if isolation.can_reach_folder(context, sweep):
                needs_top_up |= _serve(context, sweep, by_sweep[sweep.id])
    paces = [
        (bundle.item_seconds or 0) if (bundle := known.get(job.id)) else 0
        for job in started
        if job.state is JobState.RUNNING
        and (job.plan is not PlanState.UNHEARD or now - job.changed_at < HEARING_SECONDS)
    ]
    if paces:
        context.later("feed_bundles", feeding.rest_seconds(len(paces), time.monotonic() - began, min(paces)))
    return ["top_up"] * needs_top_up


def _serve(context: Context, sweep: Sweep, started: list[Job]) -> bool:
    """Returns whether the sweep's jobs are to be reconsidered."""
    heard = [bundle for job in started if (bundle := _look_at(context, sweep, job)).account.is_heard]
    with context.store.read() as session:
        asked = jobs.with_recalled_items(session, sweep.id)
        is_halted = sweep.state is SweepState.HALTED
        heard = [one for one in heard if is_halted or one.job.id in asked or _needs_care(one)]
        live = attempts.live_states(session, [bundle.job.id for bundle in heard])
    if not heard:
        return False
    for bundle in heard:
        bundle.live = live[bundle.job.id]
        bundle.account.keep_only(bundle.live)
    has_pending_again = hearing.settle(context, sweep, heard)
    adding.add(context, sweep, steering.steer(context, sweep, heard))
    with context.store.read() as session:
        return has_pending_again or bundling.has_spare_bundles(context, session, sweep)


def _look_at(context: Context, sweep: Sweep, job: Job) -> RunningBundle:
    known: dict[int, RunningBundle] = context.memory.bundles
    now = context.clock()
    if job.id not in known:
        folder = bundle_folders.of_job(context.home.id, sweep, job)
        known[job.id] = RunningBundle(job, folder, BundlePack(folder), now, now)
    bundle = known[job.id]
    bundle.follow(job)
    with suppress(OSError):  # `deliver` says what is wrong, if it lasts
        bundle.look(now)
    return bundle


def _needs_care(bundle: RunningBundle) -> bool:
    account, job = bundle.account, bundle.job
    is_unsettled = bool(account.lines or account.handed_back) or bundle.shown_since != job.changed_at
    return bundle.has_news or is_unsettled or job.plan is not PlanState.CLOSED
