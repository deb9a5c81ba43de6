"""The two commits around a submit. Between them a job is `submitting`, and only evidence can say more."""

import logging
import secrets
from dataclasses import dataclass

from sqlmodel import Session, col, select

from orchestrator.condor import eventlog
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.control import outputs
from orchestrator.core.orders import Batch, NewJob, checkpoints, logs_xml
from orchestrator.core.states import ItemState, JobState, SweepState
from orchestrator.store import counters, items, jobs, sweeps
from orchestrator.store.tables import Attempt, EventLog, Job, Sweep
from workers.runtime.context import Context
from workers.tasks.deliver import bundle_results
from workers.tasks.top_up import bundling

log = logging.getLogger(__name__)

_LOG_BYTES = 4 * 2**20  # then new jobs get a new event log, and the old one goes with its last job


@dataclass(frozen=True)
class Begun:
    batch: Batch
    jobs: list[int]
    retried: list[outputs.Run]  # earlier runs, whose stderr these jobs would overwrite


def begin(context: Context, session: Session, sweep: Sweep, size: int) -> Begun | None:
    now = context.clock()
    loads = bundling.next_loads(context, session, sweep, size) if sweep.state is SweepState.ACTIVE else []
    if not loads:
        return None
    chosen = [item for load, _ in loads for item in load]
    options, description = sweep.options, sweep.description
    retried = outputs.last_runs(session, sweep, chosen)

    token, changes = context.home.id + secrets.token_hex(6), sweeps.changes_of(sweep, chosen[0])
    event_log = None if logs_xml(description, changes) else _event_log(context, session)
    new = [
        Job(
            schedd=context.name,
            sweep_id=sweep.id,
            user=sweep.user,
            token=f"{token}.{proc}",
            event_log_id=event_log.id if event_log else None,
            bundled=len(load) > 1,
            state=JobState.SUBMITTING,
            submitted_at=now,
            changed_at=now,
        )
        for proc, (load, _) in enumerate(loads)
    ]
    session.add_all(new)
    session.flush()
    for (load, _), job in zip(loads, new, strict=True):
        for item in load:
            counters.append(session, Attempt, sweep_id=sweep.id, index=item.index, job=job.id, live=True)
            items.move(session, item, ItemState.IDLE, item.cause, item.reason)
    schedd = context.row(session)
    schedd.used = (schedd.used or 0) + len(new)

    avoided = sweeps.avoided_hosts(session, sweep, now)
    batch = Batch(
        sweep=sweep.name,
        description=description,
        jobs=[
            NewJob(
                token=str(job.token),
                index=item.index,
                row=item.row,
                avoid=sweeps.hosts_to_avoid(avoided, item, now),
                further=[(other.index, other.row) for other in further],
                seconds=seconds,
            )
            for ((item, *further), seconds), job in zip(loads, new, strict=True)
        ],
        changes=changes,
        first_cluster=sweep.first_cluster,
        event_log=event_log.path if event_log else None,
        needs=sweep.needs,
        priority=options.priority,
        hold_on_failure=checkpoints(description) and options.retries > 0,
        probe=options.probe,
        bundle_folder=str(bundle_results.folder_of(context, sweep)) if new[0].bundled else None,
    )
    return Begun(batch, [job.id for job in new], retried)


def finish(context: Context, session: Session, begun: Begun, answer: Accepted | Refused | Rejected) -> None:
    batch = sorted(jobs.by_ids(session, begun.jobs), key=lambda job: job.id)
    if isinstance(answer, Accepted):
        jobs.confirm(session, batch, answer.cluster)
        first, last = begun.batch.jobs[0].index, begun.batch.jobs[-1].items[-1][0]
        log.info(
            "sweep=%s items=%d..%d Submitted %d as cluster %d",
            begun.batch.sweep,
            first,
            last,
            len(batch),
            answer.cluster,
        )
    else:
        jobs.take_back(session, batch)
        schedd = context.row(session)
        schedd.used = (schedd.used or 0) - len(batch)


def _event_log(context: Context, session: Session) -> EventLog | None:
    if not context.settings.event_log or context.row(session).forbids_event_log:
        return None
    newest = session.exec(
        select(EventLog).where(EventLog.schedd == context.name).order_by(col(EventLog.id).desc())
    ).first()
    if newest is None or not newest.intact or newest.offset > _LOG_BYTES:
        cursor = eventlog.create(context.folder)
        session.add(
            newest := EventLog(
                schedd=context.name, path=cursor.path, offset=cursor.offset, fingerprint=cursor.fingerprint
            )
        )
        session.flush()
    return newest
