"""Stored jobs as the core's values, and the lines of their story."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import fields
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from sqlalchemy import ColumnElement, delete, func, insert, literal_column, text, update
from sqlalchemy import select as core_select
from sqlmodel import Session, col, select

from orchestrator.core import absence
from orchestrator.core.diff import Change, Diff, JobRecord, Trace
from orchestrator.core.evidence import Ad, Exit, JobId, Requests
from orchestrator.core.orders import Order
from orchestrator.core.recovery import Action
from orchestrator.core.states import QUEUED_JOB_STATES, Cause, ItemState, JobState
from orchestrator.store import counters, items, usage
from orchestrator.store.tables import Attempt, Job, Sweep, Transition

# Spelt as in the partial index: SQLite does not use it for `open = 1`.
OPEN: Any = text("open")

_RECORD_FIELDS = [field.name for field in fields(JobRecord) if field.name != "trace"]
_DEFAULTS = {name: field.default for name, field in Job.model_fields.items()}


def open_jobs(session: Session, schedd: str, *where: ColumnElement[bool]) -> list[Job]:
    found = session.exec(select(Job).where(Job.schedd == schedd, OPEN, *where))
    return sorted(found, key=lambda job: job.id)


def by_ids(session: Session, ids: Sequence[int]) -> list[Job]:
    chunks = (ids[start : start + 500] for start in range(0, len(ids), 500))
    return [job for chunk in chunks for job in session.exec(select(Job).where(col(Job.id).in_(chunk)))]


def glance(session: Session, schedd: str, *, watched: bool) -> Sequence[Any]:
    """Enough of each queued job to tell whether a poll has news of it."""
    columns = (Job.id, Job.cluster, Job.proc, Job.token, Job.submitted_at, Job.mark)
    where = [col(Job.schedd) == schedd, OPEN, col(Job.state).in_(QUEUED_JOB_STATES)]
    if not watched:
        where.append(col(Job.sweep_id).is_not(None))
    return session.connection().execute(core_select(*map(col, columns)).where(*where)).all()


class Tally(NamedTuple):
    state: JobState
    started: bool
    ordered: bool
    jobs: int


def tally(session: Session, schedd: str) -> dict[int, list[Tally]]:
    """Each sweep's open jobs, counted by kind."""
    kind = (col(Job.state), col(Job.starts) > literal_column("0"), col(Job.order).is_not(None))
    rows: Any = session.connection().execute(
        core_select(col(Job.sweep_id), *kind, func.count())
        .where(col(Job.schedd) == schedd, OPEN, col(Job.sweep_id).is_not(None))
        .group_by(col(Job.sweep_id), *kind)
    )
    tallies: dict[int, list[Tally]] = defaultdict(list)
    for sweep_id, *rest in rows:
        tallies[sweep_id or 0].append(Tally(*rest))
    return tallies


def draft_watched(schedd: str, ad: Ad) -> Job:
    """Stands in for a job until `insert_drafts`: the ORM would take ten seconds over a large queue."""
    draft = SimpleNamespace(**_DEFAULTS)
    draft.schedd, (draft.cluster, draft.proc), draft.state = schedd, ad.job_id, JobState.SUBMITTING
    draft.submitted_at = draft.changed_at = ad.submitted_at
    draft.user, draft.batch_name, draft.command = ad.owner, ad.batch_name, ad.command
    return cast(Job, draft)


def insert_drafts(session: Session, drafts: Sequence[Job]) -> None:
    if drafts:
        newest = session.exec(select(func.max(Job.id))).one() or 0
        rows = [{name: value for name, value in vars(draft).items() if name != "id"} for draft in drafts]
        session.connection().execute(insert(Job), rows)
        ids = session.exec(select(Job.id).where(Job.id > newest).order_by(col(Job.id)))
        for draft, key in zip(drafts, ids, strict=True):
            draft.id = key


def job_id(job: Job) -> JobId:
    assert job.cluster is not None
    assert job.proc is not None
    return JobId(job.cluster, job.proc)


def requests(job: Job) -> Requests:
    return Requests(job.request_cpus, job.request_gpus, job.request_memory_mib, job.request_disk_kib)


def exit_of(job: Job | Attempt) -> Exit | None:
    return None if job.exit_code is None and job.exit_signal is None else Exit(job.exit_code, job.exit_signal)


def trace_of(job: Job) -> Trace:
    return job.trace or Trace()


def record_of(job: Job) -> JobRecord:
    return JobRecord(trace=trace_of(job), **{name: getattr(job, name) for name in _RECORD_FIELDS})


def save_record(job: Job, record: JobRecord) -> None:
    for name in _RECORD_FIELDS:
        if getattr(job, name) != getattr(record, name):
            setattr(job, name, getattr(record, name))
    job.trace = record.trace


def give_order(session: Session, job: Job, order: Order, now: float) -> None:
    job.order = order
    note_decision(session, job, now, order.action, order.cause, order.reason)


def batch_of(token: str | None) -> str:
    """A job's token is its batch's, a dot and its number. A batch's begins with the service's id."""
    return (token or "").partition(".")[0]


def confirm(session: Session, batch: Sequence[Job], cluster: int) -> None:
    """A submit is atomic and numbers its jobs in order, so one of them tells the ids of all."""
    sweep = session.get_one(Sweep, batch[0].sweep_id)
    for job in batch:
        assert job.token is not None
        job.cluster, job.proc, job.state = cluster, int(job.token.rpartition(".")[2]), JobState.IDLE
        job.trace = None
        queued = Change(
            time=job.submitted_at, old=JobState.SUBMITTING, new=JobState.IDLE, seconds=0, host=None
        )
        note_change(session, job, sweep.name, queued)
    if sweep.first_cluster is None:
        sweep.first_cluster = cluster


def leave_unconfirmed(session: Session, job: Job, now: float, give_up: str | None) -> None:
    diff = Diff(record_of(job), now=now, log_intact=False)
    diff.left_queue()
    if absence.should_ask_history(diff.job.trace.history_asked_at, now):
        diff.job.trace.history_asked_at = now
    if give_up:
        diff.give_up(give_up)
        note_change(session, job, session.get_one(Sweep, job.sweep_id).name, diff.changes[0])
        job.undecided = True
    save_record(job, diff.job)


def take_back(session: Session, batch: Sequence[Job]) -> None:
    """Forget jobs that certainly never reached the schedd. It costs their items nothing."""
    ids = [job.id for job in batch]
    for running in items.of_jobs(session, ids).values():
        for item in running:
            items.move(session, item, ItemState.PENDING, item.cause, item.reason)
    session.exec(delete(Attempt).where(col(Attempt.job).in_(ids)))
    session.exec(delete(Job).where(col(Job.id).in_(ids)))


def close(session: Session, job: Job) -> None:
    """From here on, the job's items may have another."""
    job.open = job.undecided = job.needs_edit = False
    job.trace = job.order = job.mark = job.event_log_id = job.token = None
    if job.sweep_id is not None:
        session.connection().execute(update(Attempt).where(col(Attempt.job) == job.id).values(live=False))


def erase(session: Session, ids: Sequence[int]) -> None:
    usage.forget(session, select(Job.id).where(col(Job.id).in_(ids)))
    for table in (Transition, Attempt):
        session.exec(delete(table).where(col(table.job).in_(ids)))
    session.exec(delete(Job).where(col(Job.id).in_(ids)))


def expire_watched(session: Session, before: float) -> None:
    old = select(Job.id).where(col(Job.sweep_id).is_(None), col(Job.ended_at) < before).limit(2000)
    if ids := session.exec(old).all():
        erase(session, ids)


def note_change(session: Session, job: Job, sweep: str, change: Change) -> None:
    facts = {name: value for name, value in vars(change).items() if name != "seconds"}
    counters.append(session, Transition, job=job.id, action=None, item=None, **facts)
    counters.count(session, "htco_transitions_total", sweep, user=job.user, state=change.new)
    if change.is_eviction:
        counters.count(session, "htco_evictions_total", sweep, user=job.user)
    if change.new.is_final and change.cause is not Cause.WITHDRAWN:
        counters.count(session, "htco_outcomes_total", sweep, user=job.user, outcome=change.new)
    if (change.old, change.new) == (JobState.IDLE, JobState.RUNNING):
        counters.observe(session, "htco_wait_seconds", change.seconds, sweep, user=job.user)
    if change.new in (JobState.DONE, JobState.FAILED) and job.started_at is not None:
        seconds = max(0, change.time - job.started_at)
        counters.observe(session, "htco_run_seconds", seconds, sweep, user=job.user)


def note_decision(
    session: Session, job: Job, now: float, action: Action, cause: Cause, reason: str, item: int | None = None
) -> None:
    counters.append(
        session,
        Transition,
        job=job.id,
        action=action,
        item=item,
        time=now,
        old=job.state,
        new=job.state,
        host=None,
        cause=cause,
        reason=reason,
    )
