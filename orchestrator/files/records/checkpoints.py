"""Whether an item that runs again can go on from the checkpoint in its kept job."""

import logging
from contextlib import suppress
from functools import partial

from orchestrator.core.records import staleness
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.record import Dependencies
from orchestrator.core.submitting.batches import Resumption
from orchestrator.errors import InputError
from orchestrator.files.records.present import Now
from orchestrator.store.database import Session, Store
from orchestrator.store.polling import jobs
from orchestrator.store.records import records, results
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import revisions
from orchestrator.store.sweeps.shares import Shares
from orchestrator.store.tables import Item, Job, Sweep
from orchestrator.system.patience import patiently

log = logging.getLogger(__name__)


def resumption(session: Session, sweep: Sweep, item: Item, job: Job) -> Resumption:
    attempt = attempts.at(session, job, item.index)
    then = revisions.recipe_at(session, sweep, job.revision)
    return Resumption(jobs.job_id(job), then, (attempt and attempt.row) or item.row)


def why_afresh(session: Session, sweep: Sweep, item: Item, job: Job) -> str | None:
    """A checkpoint is of no use to other work. After a file's edit it is used, and the result is stale."""
    from orchestrator.files.records.commands import CommandChanges  # the bindings are slow to import

    if results.has_run_since(session, Shares.of_sweep(session, sweep).of(session, item.index), job.id):
        return "its parents have run again"
    kept = resumption(session, sweep, item, job)
    with suppress(InputError):  # the submit will say what is wrong
        changes = CommandChanges(kept.recipe, revisions.next_recipe(sweep, item.changes))
        return ", ".join(changes.of(item.index, kept.row, item.row)) or None
    return "its commands cannot be compared"


def warn_of_lost(store: Store, sweep: Sweep) -> None:
    with store.read() as session:
        kept = kept_jobs.of_sweep(session, sweep.id)
        reasons = {item.index: why for item, job in kept if (why := why_afresh(session, sweep, item, job))}
    if reasons:
        first = min(reasons)
        more = f" So will {len(reasons) - 1:,} more." * (len(reasons) > 1)
        log.warning(
            "%s:%d will start without its checkpoint, since %s.%s", sweep.name, first, reasons[first], more
        )


def outdated_in_spool(store: Store, sweep: Sweep, index: int, job: Job) -> str | None:
    """A schedd takes a job's files only once, so a spooled job would go on with the old ones."""
    with store.read() as session:
        attempt = attempts.at(session, job, index) if job.spooled else None
        record = attempt and records.find(session, attempt.record)
        written = records.written(session, sweep.id)
    if not (attempt and record):
        return None
    now = Now(sweep, sweep.description, written, OwnOutput(), is_for_the_caller=True)
    for then in filter(None, (record.dependencies, attempt.own)):
        packed = then.packages if sweep.description.cargo.environment else ()
        files = Dependencies(files=tuple(file for file in then.files if file.use.is_certain), packages=packed)
        for reason in patiently(partial(staleness.changes, files, now)):
            return (
                f"Its kept job would run with the files that were spooled at first, but {reason.text}. "
                f"`condor_rm {job.job_id}` gives up its checkpoint, and lets `htco retry` start afresh."
            )
    return None
