"""Make a batch of a sweep's next items, and store the schedd's answer to it."""

import logging
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from orchestrator.condor import eventlog
from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.condor.submit import containers
from orchestrator.core.lifecycle.states import SweepState, WorkFolder
from orchestrator.core.recovery.fallbacks import Omission
from orchestrator.core.submitting.batches import Batch, NewJob
from orchestrator.core.sweeps.description import Recipe, Row, checkpoints, logs_xml
from orchestrator.files import bundle_folders, streams
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import event_logs, jobs
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.submitting import room, submits
from orchestrator.store.submitting.submits import Load
from orchestrator.store.sweeps import revisions, sweeps
from orchestrator.store.tables import EventLog, Item, Sweep
from workers.runtime import left_out
from workers.runtime.context import Context
from workers.tasks.top_up import bundling, snapshots
from workers.tasks.top_up.snapshots import Rerun

log = logging.getLogger(__name__)

_LOG_BYTES = 4 * 2**20  # beyond this, new jobs get a new event log, and the old one goes with its last job


@dataclass(frozen=True)
class Begun:
    batch: Batch
    recipe: Recipe
    jobs: list[int]
    revision: int
    retried: list[streams.Run]  # earlier runs, whose stderr these jobs would overwrite
    reruns: dict[int, Rerun]  # by index

    @property
    def rows(self) -> list[tuple[int, Row]]:
        return [item for job in self.batch.jobs for item in job.items]


def may_submit(sweep: Sweep, now: float) -> bool:
    is_settled = sweep.work_folder is not WorkFolder.TIDYING and sweep.update_id is None
    is_resting = sweep.upload_fault is not None and now < sweep.upload_fault.retry_at
    return sweep.state is SweepState.ACTIVE and is_settled and not sweep.unreachable and not is_resting


def begin(context: Context, session: Session, sweep: Sweep, size: int, *, keeps_claims: bool) -> Begun | None:
    now = context.clock()
    # `retry` may just have brought back an item that has a kept job. It must not get a new one.
    if kept_jobs.next_to_resume(session, sweep.id, now):
        return None
    loads = bundling.next_loads(context, session, sweep, size) if may_submit(sweep, now) else []
    if not loads:
        return None
    room.take(context.row(session), len(loads))
    begun = of_loads(context, session, sweep, loads)
    return replace(begun, batch=replace(begun.batch, keeps_claims=keeps_claims))


def of_loads(
    context: Context, session: Session, sweep: Sweep, loads: Sequence[Load], first_proc: int = 0
) -> Begun:
    now = context.clock()
    chosen = [item for load, _ in loads for item in load]
    options, description = sweep.options, sweep.description
    reruns, retried = snapshots.earlier_runs(session, sweep, chosen)
    recipe = revisions.next_recipe(sweep, chosen[0].changes)
    changes = recipe.changes
    omitted = left_out.omitted_for(context, session, sweep, chosen[0])
    # A schedd that needs a job's files spooled cannot write to the state folder either.
    is_unlogged = options.spool or Omission.EVENT_LOG in omitted or logs_xml(description, changes)
    event_log = None if is_unlogged else _event_log(context, session)
    revision = revisions.keep(session, sweep, recipe, now)
    new = submits.begin(
        session,
        sweep,
        loads,
        token=context.home.id + secrets.token_hex(6),
        revision=revision,
        event_log_id=event_log.id if event_log else None,
        now=now,
        first_proc=first_proc,
    )

    avoided = sweeps.avoided_hosts(session, sweep, now)
    batch = Batch(
        sweep=sweep.name,
        description=description,
        jobs=[
            NewJob(
                token=str(job.token),
                index=item.index,
                row=item.row,
                key=job.id,
                avoid=sweeps.hosts_to_avoid(avoided, item.avoid, now),
                further=[(other.index, other.row) for other in further],
                cut=cut,
                parallel=job.parallel,
                reruns=job.reruns,
            )
            for ((item, *further), cut), job in zip(loads, new, strict=True)
        ],
        changes=changes,
        first_cluster=sweep.first_cluster,
        event_log=event_log.path if event_log else None,
        needs=sweep.needs,
        priority=options.priority,
        probe=options.probe,
        bundle_folder=str(bundle_folders.of_sweep(context.home.id, sweep)) if new[0].bundled else None,
        omitted=omitted,
        is_trial=bundling.is_on_trial(chosen[0]),
        spool=options.spool,
        expect=recipe.expect,
        is_unasked=sweep.bundles_unasked,
    )
    if description.cargo.has_dependencies and not checkpoints(description, changes):  # a kept job outlasts it
        moves.work_folder(session, sweep, WorkFolder.IN_USE)
        batch = replace(batch, work_folder=str(bundle_folders.of_sweep(context.home.id, sweep)))
    batch = with_launcher_folder(context, session, sweep, chosen[0], batch)
    return Begun(batch, recipe, [job.id for job in new], revision, retried, reruns)


def with_launcher_folder(
    context: Context, session: Session, sweep: Sweep, first: Item, batch: Batch
) -> Batch:
    """Put the launcher beside the user's files if need be. The sweep then has a folder to tidy."""
    is_out_of_reach = not batch.spool and (
        Omission.PROBE_FOLDER in batch.omitted
        or containers.sees_only_its_folder(left_out.commands_of(sweep, first))
    )
    is_plain = batch.is_launched and not batch.bundle_folder
    is_needed = is_plain and (is_out_of_reach or Omission.SHELL in batch.omitted)
    if is_needed:
        moves.work_folder(session, sweep, WorkFolder.IN_USE)
    return replace(
        batch, launcher_folder=str(bundle_folders.of_sweep(context.home.id, sweep)) if is_needed else None
    )


def finish(context: Context, session: Session, begun: Begun, answer: Accepted | Refused | Rejected) -> None:
    batch = jobs.by_ids(session, begun.jobs)
    if isinstance(answer, Accepted):
        is_first = sweeps.by_id(session, batch[0].sweep_id).first_cluster is None
        submits.confirm(session, batch, answer.cluster, answer.launch)
        span = f"{begun.batch.jobs[0].index}..{begun.batch.jobs[-1].items[-1][0]}"
        name = begun.batch.sweep
        log.info("sweep=%s items=%s Submitted %d as cluster %d", name, span, len(batch), answer.cluster)
        for warning in answer.warnings if is_first else ():
            log.warning("sweep=%s The schedd warns: %r", name, warning)
    else:
        submits.take_back(session, batch)
        room.give_back(context.row(session), len(batch))


def _event_log(context: Context, session: Session) -> EventLog | None:
    if not context.settings.event_log:
        return None
    newest = next(reversed(event_logs.of_schedd(session, context.name).values()), None)
    if newest and newest.intact and newest.offset <= _LOG_BYTES:
        return newest
    return event_logs.add(session, context.name, eventlog.create(context.folder))
