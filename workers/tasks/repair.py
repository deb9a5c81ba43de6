"""With repair_my_jobs, mend the account's jobs that were submitted by hand. None is ever removed."""

import logging
from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import cast

from orchestrator.core.group import review
from orchestrator.core.group.review import Siblings
from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.evidence import Checkpoint, JobId, Requests
from orchestrator.core.recovery import host_runs, orders, repairs
from orchestrator.core.recovery.decisions import Incident
from orchestrator.core.recovery.orders import Edit, Errand
from orchestrator.core.recovery.rules import Action
from orchestrator.core.recovery.settling import Note
from orchestrator.core.status import matching
from orchestrator.errors import UnavailableError
from orchestrator.store.database import Session
from orchestrator.store.group import review as stored_review
from orchestrator.store.polling import jobs
from orchestrator.store.recovery import repairs as stored
from orchestrator.store.recovery import settlements
from orchestrator.store.tables import Job
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_MOST_RUNS = 2000
_JOBS_AT_ONCE = 500


def repair(context: Context) -> None:
    with context.lock():
        now = context.clock()
        with context.store.read() as session:
            owner = context.row(session).owner or context.user
            held = stored.held(session, context.name, owner)
            runs = stored_review.runs(session, now - review.RECENT_SECONDS, _MOST_RUNS)
        undecided = [job.id for job in held if stored.of(job).held_at != job.changed_at][:_JOBS_AT_ONCE]
        bad = _bad_hosts(owner, runs, held, now)
        if not (undecided or bad or any(map(_errand, held))):
            return
        machines = _machines(context) if undecided else {}
        with context.store.write() as session:
            for job in jobs.by_ids(session, undecided):
                _decide(context, session, job, machines, bad.get(_siblings(job).name, ()))
            found = stored.held(session, context.name, owner)
            for batch, hosts in bad.items():
                for job in stored.next_to_start(session, context.name, owner, batch, _JOBS_AT_ONCE):
                    _avoid(context, session, job, hosts)
                    found.append(job)
            polled_at = context.row(session).polled_at or 0
            errands = [errand for job in found if (errand := _errand(job))]
            keys = {jobs.job_id(job): job.id for job in found}
        _send(context, owner, orders.plan(errands, polled_at, now), keys)


def _bad_hosts(owner: str, runs: list[host_runs.HostRun], held: list[Job], now: float) -> dict[str, set[str]]:
    """Return the bad hosts by the name of each batch that has failed there."""
    own = [run for run in runs if isinstance(run.siblings, Siblings) and run.siblings[:2] == (owner, "")]
    own += [_as_run(job) for job in held if job.cause in (Cause.TRANSIENT_HOLD, Cause.PERMANENT_HOLD)]
    own.sort(key=lambda run: run.ended_at or now)
    bad = host_runs.bad_hosts(own, (), now)
    by_batch: dict[str, set[str]] = defaultdict(set)
    for run in own:
        if run.failure and run.host and run.host in bad:
            by_batch[cast(Siblings, run.siblings).name].add(run.host)
    return by_batch


def _machines(context: Context) -> dict[str, Requests]:
    try:
        return context.schedd.machines()
    except UnavailableError:
        return {}


def _siblings(job: Job) -> Siblings:
    return Siblings.of(job.user, None, job.batch_name, job.command)


def _as_run(job: Job) -> host_runs.HostRun:
    return host_runs.HostRun(
        job.host, job.started_at or job.changed_at, job.changed_at, job.cause, siblings=_siblings(job)
    )


def _decide(
    context: Context, session: Session, job: Job, machines: dict[str, Requests], bad: Collection[str]
) -> None:
    trace, before, now = jobs.trace_of(job), stored.of(job), context.clock()
    incident = Incident(
        state=job.state,
        cause=job.cause or Cause.TRANSIENT_HOLD,
        reason=job.reason or "",
        requests=jobs.requests(job),
        spent=before.spent,
        troubles=len(trace.troubled_hosts),
        checkpoints=trace.checkpoint is not None,
        has_advanced=bool(
            trace.checkpoint
            and trace.checkpoint.is_beyond(before.checkpoint or Checkpoint(), trace.struck_after or 0)
        ),
        on_bad_host=job.host in bad,
        hold_code=trace.hold.code if trace.hold else None,
        struck_after=trace.struck_after,
        struck_before=before.struck_after,
        largest=matching.largest(machines.values()),
    )
    decision = repairs.decide(
        incident, context.settings.defaults.policy, has_release_policy=trace.has_release_policy
    )
    stored.save(
        job,
        replace(repairs.after(before, decision, incident, job.changed_at, now), checkpoint=trace.checkpoint),
    )
    _tell(session, job, Note(decision.action, decision.cause, decision.reason), now)
    hosts = {job.host} if decision.cause is Cause.BAD_HOST and job.host else set(trace.troubled_hosts)
    if decision.steer and machines.keys() - hosts:
        _avoid(context, session, job, hosts, decision.cause)


def _avoid(
    context: Context, session: Session, job: Job, hosts: set[str], cause: Cause = Cause.BAD_HOST
) -> None:
    now = context.clock()
    repair = repairs.avoiding(stored.of(job), hosts, int(now + context.settings.avoid_seconds), now)
    if repair != stored.of(job):
        stored.save(job, repair)
        _tell(
            session,
            job,
            Note(Action.RERUN, cause, f"Keeping it off {', '.join(sorted(hosts))}."),
            now,
        )


def _tell(session: Session, job: Job, note: Note, now: float) -> None:
    settlements.note(session, job, note, now)
    log.info("job=%s action=%s cause=%s %r", job.job_id, note.action, note.cause, note.reason)


def _errand(job: Job) -> Errand | None:
    repair = stored.of(job)
    order = repair.order if job.state is JobState.HELD and repair.held_at == job.changed_at else None
    edit = None if repair.is_steered else Edit(avoid=repair.avoid)
    return Errand(job_id=jobs.job_id(job), order=order, edit=edit) if order or edit else None


def _send(context: Context, owner: str, calls: orders.ScheddCalls, keys: dict[JobId, int]) -> None:
    """A job whose edit is refused is not released, since it would only be held again."""
    refused: set[JobId] = set()
    for edit, job_ids in calls.edits.items():
        if not context.schedd.edit(job_ids, edit, by_hand_of=owner):
            refused.update(job_ids)
    if releases := [job_id for job_id in calls.releases if job_id not in refused]:
        refused |= context.schedd.release(releases, by_hand_of=owner)
    edited = {job_id for job_ids in calls.edits.values() for job_id in job_ids}
    if not edited and not calls.orders:
        return
    with context.store.write() as session:
        for job in jobs.by_ids(session, [keys[job_id] for job_id in {*edited, *calls.orders}]):
            job_id, repair = jobs.job_id(job), stored.of(job)
            order = None if job_id in refused else calls.orders.get(job_id, repair.order)
            stored.save(job, replace(repair, order=order, is_steered=repair.is_steered or job_id in edited))
            if job_id in refused:
                reason = "The schedd refuses to change or release it."
                _tell(session, job, Note(Action.LEAVE, job.cause or Cause.BAD_HOST, reason), context.clock())
