"""Live jobs that carry our stamp, and that no open attempt accounts for."""

import logging
from collections.abc import Sequence
from contextlib import suppress

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.causes import of_hold
from orchestrator.core.polling.evidence import Ad
from orchestrator.core.recovery.orders import Guard
from orchestrator.errors import UnavailableError
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import kept_jobs
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_ENDED = (JobState.DONE, JobState.FAILED, JobState.REMOVED)


def free_checkpoints(context: Context, kept: Sequence[Ad]) -> None:
    """Remove the kept jobs that no item can use any more, and forget those that somebody else has removed."""
    job_ids = {ad.job_id for ad in kept}
    with context.store.read() as session:
        gone = [job for job in kept_jobs.of_schedd(session, context.name) if jobs.job_id(job) not in job_ids]
        unwanted = job_ids and job_ids - kept_jobs.wanted(session, context.name, job_ids)
    if gone:
        with context.store.write() as session:
            for job in gone:
                kept_jobs.note_loss(session, job)
    if unwanted:
        with suppress(UnavailableError):  # the next poll finds them again
            context.schedd.remove(unwanted, Guard.ANY, Cause.WITHDRAWN)


def clear(context: Context, strays: Sequence[Ad]) -> str | None:
    """Remove the strays that had ended. Returns the id of one that bars further submits, if any does.

    A schedd that crashes can forget a job's end, and bring the job back.
    """
    if not strays:
        return None
    with context.store.read() as session:
        known = jobs.in_clusters(session, context.name, {ad.job_id.cluster for ad in strays})
    ended = {job_id: state for job_id, state in known.items() if state in _ENDED}
    # A job that was done may be writing its output again, and is left to finish that.
    unwanted = [
        ad.job_id
        for ad in strays
        if ad.job_id in ended
        and (of_hold(ad.hold, None) is not Cause.PERSON if ad.hold else ended[ad.job_id] is not JobState.DONE)
    ]
    if unwanted:
        log.warning("job=%s Removing %d that came back after their end.", unwanted[0], len(unwanted))
        with suppress(UnavailableError):  # the next poll finds them again
            context.schedd.remove(unwanted, Guard.ANY, Cause.WITHDRAWN)
    return next((str(ad.job_id) for ad in strays if ad.job_id not in ended), None)
