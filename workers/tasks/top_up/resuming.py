"""Let an item that runs again go on from its checkpoint: its new attempt takes over the job that was kept."""

import logging
from contextlib import suppress

from orchestrator.condor.interface import Accepted, Rejected
from orchestrator.core.submitting.batches import Resumption
from orchestrator.core.submitting.strides import Remedy
from orchestrator.core.sweeps.parents import shares
from orchestrator.errors import InputError, UnavailableError
from orchestrator.files import streams
from orchestrator.files.records.commands import CommandChanges
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.records import results
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.status import attempts
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import parents, revisions, sweeps
from orchestrator.store.tables import Item, Job, Sweep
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
        attempt = attempts.at(session, job, item.index)
        then = revisions.recipe_at(session, sweep, job.revision)
        kept = Resumption(jobs.job_id(job), then, (attempt and attempt.row) or item.row)
        if why := _why_afresh(session, sweep, item, job, kept):
            log.info("sweep=%s item=%d It starts without its checkpoint: %s.", sweep.name, item.index, why)
            kept_jobs.let_go(session, sweep.id, item.index)
            return True
        begun = batches.of_loads(context, session, sweep, [([item], None)], kept.job_id.proc)
    if not submitter.prepare(context, sweep, begun):
        return False
    with context.store.write() as session:
        kept_jobs.hand_on(session, job, jobs.by_ids(session, begun.jobs)[0], item.index)
    streams.keep_stderr(begun.retried)
    try:
        answer = context.schedd.resume(begun.batch, kept)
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


def _why_afresh(session: Session, sweep: Sweep, item: Item, job: Job, kept: Resumption) -> str | None:
    """A checkpoint is of no use to other work. After a file's edit it is used, and the result is stale."""
    theirs = parents.with_counts(session, list(filter(None, parents.linked(session, sweep))))
    its = shares(theirs, sweep.options.share, item.index)
    if any(results.has_run_since(session, parent, span, job.id) for parent, span in its):
        return "its parents have run again"
    with suppress(InputError):  # the submit will say what is wrong
        changes = CommandChanges(kept.recipe, revisions.next_recipe(sweep, item.changes))
        return ", ".join(changes.of(item.index, kept.row, item.row)) or None
    return "its commands cannot be compared"
