"""Let an item that runs again go on from its checkpoint: its new attempt takes over the job that was kept."""

import logging

from orchestrator.condor.interface import Accepted, Rejected
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.recovery.rules import Action
from orchestrator.core.recovery.settling import Note
from orchestrator.core.submitting.strides import Remedy
from orchestrator.errors import UnavailableError
from orchestrator.files import streams
from orchestrator.files.records import checkpoints
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import kept_jobs, settlements
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Sweep
from workers.runtime.context import Context
from workers.tasks.top_up import batches, snapshots, submitter

log = logging.getLogger(__name__)


def resume(context: Context, known: Sweep, most: int, deadline: float) -> None:
    """Kept jobs are queued already, so they need no room under the cap."""
    for _ in range(most):
        if not _resume_next(context, known) or context.clock() > deadline:
            return


def _resume_next(context: Context, known: Sweep) -> bool:
    now = context.clock()
    with context.store.write() as session:
        sweep = sweeps.by_id(session, known.id)
        found = kept_jobs.next_to_resume(session, sweep.id, now) if batches.may_submit(sweep, now) else None
        if found is None:
            return False
        item, job = found
        kept = checkpoints.resumption(session, sweep, item, job)
        if why := checkpoints.why_afresh(session, sweep, item, job):
            reason = f"It starts without its checkpoint, since {why}."
            log.info("sweep=%s item=%d %s", sweep.name, item.index, reason)
            settlements.note(session, job, Note(Action.RESUBMIT, Cause.WITHDRAWN, reason), now)
            kept_jobs.let_go(session, sweep.id, item.index)
            return True
        begun = batches.of_loads(context, session, sweep, [submits.Load([item])], kept.job_id.proc)
    if not submitter.prepare(context, sweep, begun):
        return False
    with context.store.write() as session:
        kept_jobs.hand_on(session, job, jobs.by_ids(session, begun.jobs)[0], item.index)
    streams.keep_stderr(begun.retried)
    outdated = checkpoints.outdated_in_spool(context.store, sweep, item.index, job)
    try:
        answer = Rejected(outdated, "submitter") if outdated else context.schedd.resume(begun.batch, kept)
    except UnavailableError as error:
        log.warning("sweep=%s A poll will show whether job %s was resumed. %s", sweep.name, job.job_id, error)
        context.wake()
        return False
    if not isinstance(answer, Accepted):
        snapshots.put_back(begun.recipe, begun.rows, begun.reruns)
    with context.store.write() as session:
        new = jobs.by_ids(session, begun.jobs)
        if isinstance(answer, Accepted):
            submits.confirm(session, new, answer.cluster, job.launch)
            log.info(
                "sweep=%s item=%d job=%s Resumed from its checkpoint.", sweep.name, item.index, job.job_id
            )
        else:
            submits.take_back(session, new)
        if isinstance(answer, Rejected):
            current = sweeps.by_id(session, sweep.id)
            submitter.fail(session, current, item.index, answer.reason, Remedy.FAIL, context.clock())
        else:
            kept_jobs.let_go(session, sweep.id, item.index)
    return True
