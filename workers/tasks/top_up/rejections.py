"""Before an item is blamed for a rejection, try its job without what we have added, and spooled."""

from dataclasses import replace

from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import Alternative, Fallback, Omission
from orchestrator.core.submitting.batches import Batch
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import fallbacks as stored
from orchestrator.store.submitting import submits
from orchestrator.store.sweeps import edits, items, sweeps
from workers.runtime import left_out
from workers.runtime.context import Context
from workers.tasks.top_up import batches
from workers.tasks.top_up.batches import Begun


def after_rejection(context: Context, begun: Begun, rejection: Rejected) -> Accepted | Refused | Rejected:
    """The batch must have exactly one job."""
    batch = begun.batch
    ways = fallbacks.alternatives(
        batch.omitted,
        logged=batch.event_log is not None,
        launched=batch.is_launched,
        bundled=batch.bundle_folder is not None,
        spooled=batch.spool,
    )
    with context.store.read() as session:
        event_log_id = jobs.by_ids(session, begun.jobs)[0].event_log_id
    for way in ways:
        answer = context.schedd.submit(_rearrange(context, begun, way, event_log_id))
        if isinstance(answer, Accepted):
            _remember(context, begun, way)
        if not isinstance(answer, Rejected):
            return answer
        if answer.by == "schedd" and not way.spool and Omission.SHELL not in way.omitted:
            rejection = answer  # With less of ours in the job, the answer says more about the item.
    return rejection


def note_plain_acceptance(context: Context) -> None:
    """The schedd has taken jobs with all that we add, so our additions caused no earlier rejection."""
    with context.store.read() as session:
        if not context.row(session).suspicions:
            return
    with context.store.write() as session:
        stored.suspect(context.row(session), ())


def _rearrange(context: Context, begun: Begun, way: Alternative, event_log_id: int | None) -> Batch:
    """The new form is committed first, since the submit may be made and its answer lost."""
    is_logged = not way.spool and Omission.EVENT_LOG not in way.omitted
    batch = replace(
        begun.batch,
        event_log=begun.batch.event_log if is_logged else None,
        omitted=begun.batch.omitted | way.omitted,
        spool=begun.batch.spool or way.spool,
    )
    with context.store.write() as session:
        (job,) = jobs.by_ids(session, begun.jobs)
        submits.rearrange(job, event_log_id=event_log_id if is_logged else None, spooled=batch.spool)
        sweep = sweeps.by_id(session, job.sweep_id)
        first = items.at(session, sweep.id, batch.jobs[0].index)
        return batches.with_launcher_folder(context, session, sweep, first, batch)


def _remember(context: Context, begun: Begun, way: Alternative) -> None:
    with context.store.write() as session:
        # The rejection may have been a passing one, so this job alone proves nothing.
        for fallback in stored.suspect(context.row(session), list(map(Fallback, sorted(way.omitted)))):
            left_out.learn(context, session, fallback)
        if way.spool:
            sweep = sweeps.by_id(session, jobs.by_ids(session, begun.jobs)[0].sweep_id)
            edits.set_options(sweep, sweep.options.updated({"spool": True}))
            left_out.learn(context, session, Fallback(Omission.PLAIN_SUBMITS))
