"""Put the outputs of ended jobs in place, check them, hand the results to `recover`, and tidy up."""

import logging
import shutil
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from orchestrator.condor.language import paths
from orchestrator.core.lifecycle.states import ItemState, JobState, NextStep, SweepState, WorkFolder
from orchestrator.core.recovery import results
from orchestrator.core.recovery.results import Results
from orchestrator.files import bundle_folders
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.records import records
from orchestrator.store.recovery import settlements
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import conditions, items, revisions, sweeps
from orchestrator.store.tables import Job, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context
from workers.tasks import usage
from workers.tasks.outputs import calls, checking, outbox
from workers.tasks.outputs.closing import Closer

log = logging.getLogger(__name__)

_SLICE_SECONDS = 2  # one sweep gets this long before the next has its turn
_ITEMS_AT_ONCE = 5000  # bounds one transaction


def deliver(context: Context) -> list[str]:
    """This task never calls the schedd, and needs no lock: no other touches a job that is `delivering`."""
    has_more = False
    with context.store.read() as session:
        waiting = {job.sweep_id for job in jobs.open_jobs(session, context.name, step=NextStep.DELIVERING)}
    for sweep in context.unfinished():
        if sweep.work_folder is not WorkFolder.NONE or sweep.id in waiting:
            has_more |= _serve(context, sweep)
    return ["deliver"] if has_more else []


def _serve(context: Context, sweep: Sweep) -> bool:
    is_cancelling = sweep.state is SweepState.CANCELLING
    with isolation.alone(context, sweep):
        if isolation.can_reach_folder(context, sweep):
            has_more = _collect(context, sweep, is_patient=not is_cancelling)
            if sweep.work_folder is not WorkFolder.NONE:
                _tidy(context, sweep)
            return has_more
    if is_cancelling:
        _abandon(context, sweep)
    return False


def _collect(context: Context, sweep: Sweep, *, is_patient: bool) -> bool:
    """Returns whether jobs are left for another go."""
    with context.store.read() as session:
        ended = jobs.open_jobs(session, context.name, sweep=sweep.id, step=NextStep.DELIVERING)
    if not ended:
        return False
    deadline = time.monotonic() + _SLICE_SECONDS
    closer = Closer(context, sweep)
    found: dict[int, Results] = {}
    room = _ITEMS_AT_ONCE
    grace = context.settings.output_grace_seconds
    # Jobs that were looked at before go last, or those that wait for a file could keep out all others.
    for job in sorted(ended, key=lambda job: job.results is not None):
        its = job.results if job.results and job.results.is_final else _results(context, sweep, job)
        if its.is_final or not (
            is_patient and results.may_yet_appear(its, job.ended_at or 0, grace, context.clock())
        ):
            its = replace(its, is_final=True)
            closer.close([(job, its)])
        found[job.id] = its
        room -= len(its.outcomes) or 1
        if room <= 0 or time.monotonic() > deadline:
            break
    # If the folder has gone meanwhile, files only seemed to be missing.
    if isolation.can_reach_folder(context, sweep):
        _hand_over(context, closer, [job for job in ended if job.id in found], found)
    return any(job.id not in found and job.results is None for job in ended)


def _hand_over(context: Context, closer: Closer, ended: Sequence[Job], found: Mapping[int, Results]) -> None:
    """Results are stored before earlier files come back, or a second look would take those for new ones."""
    final = [job for job in ended if found[job.id].is_final]
    unsettled = {job.id: job for job in final if closer.has_files_to_settle(job)}
    with context.store.write() as session:
        closer.store(session, [job for job in final if not (job.results and job.results.is_final)])
        for job in jobs.by_ids(session, list(found)):
            if room := found[job.id].room:
                conditions.note_room(sweeps.by_id(session, job.sweep_id), room)
            is_ready = found[job.id].is_final and job.id not in unsettled
            settlements.note_results(
                session, job, found[job.id], NextStep.UNDECIDED if is_ready else NextStep.DELIVERING
            )
    for job in final:
        closer.after_successes(job)
    for job in unsettled.values():
        closer.after_failures(job)
    if unsettled:
        with context.store.write() as session:
            for job in jobs.by_ids(session, list(unsettled)):
                settlements.note_results(session, job, found[job.id], NextStep.UNDECIDED)


def _results(context: Context, sweep: Sweep, job: Job) -> Results:
    """Each look at the job's files can only turn a success into a failure."""
    with context.store.read() as session:
        indexes = sorted(attempts.live_states(session, [job.id])[job.id])
        recipe = revisions.recipe_at(session, sweep, job.revision)
    since = (job.results.missing_since if job.results else None) or context.clock()
    try:
        if not job.bundled:
            return checking.with_files(
                context, sweep, recipe, job, jobs.exit_results(job, indexes), indexes, None
            )
        folder = bundle_folders.of_job(context.home.id, sweep, job)
        start = Path(sweep.description.folder)
        found = outbox.collect(folder, start, job.state, set(indexes), reruns=job.reruns)
        pack = calls.BundlePack(folder)
        ran = [*found.outcomes, *found.begun] if found.complete else indexes
        found = checking.with_files(context, sweep, recipe, job, found, ran, pack)
        if job.state is JobState.DONE and not found.complete:  # the end of its files is yet to show
            return replace(found, missing_since=since)
        pack.path.unlink(missing_ok=True)
        return found
    except OSError as error:
        lacks_room = outbox.lacks_room(error)
        complaint = (
            f"The results of job {job.job_id} cannot be {'stored' if lacks_room else 'read'}: {error}."
        )
        return Results(
            outcomes={},
            complaint=complaint,
            missing_since=since if job.starts else None,
            lacks_room=lacks_room,
        )


def _tidy(context: Context, known: Sweep) -> None:
    folder = bundle_folders.of_sweep(context.home.id, known)
    # The listing comes first: a bundle is committed before it is packed, so each listed one has its job.
    present = bundle_folders.bundles_in(folder)
    with context.store.write() as session:
        sweep = sweeps.by_id(session, known.id)
        # A plain job's launcher may lie there too.
        tokens = {job.token for job in jobs.open_jobs(session, context.name, sweep=sweep.id)}
        packs_more = sweep.state is SweepState.ACTIVE and items.counts(session, sweep.id)[ItemState.PENDING]
        is_tidying = not tokens and not packs_more
        moves.work_folder(session, sweep, WorkFolder.TIDYING if is_tidying else WorkFolder.IN_USE)
    usage.collect_note_files(context, folder)
    if is_tidying:
        present = bundle_folders.bundles_in(folder)
    ended = [bundle for bundle in present if bundle.name not in tokens]
    kept = list(filter(bundle_folders.may_hold_output, ended))
    for bundle in set(ended) - set(kept):
        shutil.rmtree(bundle, ignore_errors=True)
    if not is_tidying:
        return
    if kept:
        log.warning("sweep=%s %s is kept, since it holds files that were not delivered.", sweep.name, folder)
    else:
        shutil.rmtree(folder, ignore_errors=True)
        paths.drop_hidden(known.description.folder)
    with context.store.write() as session:
        _leave_folder(context, session, sweeps.by_id(session, known.id))


def _abandon(context: Context, known: Sweep) -> None:
    """`cancel` must work without the folder. Whatever is in there stays."""
    with context.store.write() as session:
        its_jobs = jobs.open_jobs(session, context.name, sweep=known.id)
        for job in its_jobs:
            if job.next_step is NextStep.DELIVERING:
                settlements.note_results(
                    session, job, _without_files(session, known, job), NextStep.UNDECIDED
                )
        if not its_jobs:
            _leave_folder(context, session, sweeps.by_id(session, known.id))


def _without_files(session: Session, sweep: Sweep, job: Job) -> Results:
    """A plain job's exit stands, but nothing tells what it has run with."""
    if job.results and job.results.is_final:
        return job.results
    if job.bundled or sweep.description.function or sweep.options.expect:
        return Results(outcomes={}, complaint="Its folder could not be read.")
    (attempt,) = attempts.live_in(session, job)
    found = jobs.exit_results(job, [attempt.index])
    if found.done:
        records.enter_unseen(session, attempt, "its folder could not be read when its job had ended")
    return found


def _leave_folder(context: Context, session: Session, sweep: Sweep) -> None:
    moves.work_folder(session, sweep, WorkFolder.NONE)
    if sweeps.if_unfinished(session, sweep.id):
        sweeps.conclude(session, sweep, context.clock())
