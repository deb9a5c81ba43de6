"""Find and count stored jobs, and read them as the core's values."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import fields
from itertools import chain
from types import SimpleNamespace
from typing import Any, NamedTuple, cast

from sqlalchemy import (
    ColumnElement,
    Select,
    case,
    delete,
    func,
    insert,
    literal_column,
    or_,
    text,
    type_coerce,
)
from sqlalchemy import select as core_select
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle import next_step
from orchestrator.core.lifecycle.states import (
    LIVE_ATTEMPT_STATES,
    QUEUED_JOB_STATES,
    AttemptState,
    JobState,
    NextStep,
    PlanState,
)
from orchestrator.core.polling.diff import JobRecord, Trace
from orchestrator.core.polling.evidence import Ad, Exit, JobId, Requests
from orchestrator.core.recovery import results
from orchestrator.core.recovery.fallbacks import Launch
from orchestrator.core.recovery.results import Results
from orchestrator.store import bulk
from orchestrator.store.tables import IS_OPEN, Attempt, Job, Transition
from orchestrator.store.tables.jobs import IS_RECALLED
from orchestrator.store.tables.sweeps import Sweep
from orchestrator.store.usage import inbox

# This is spelt as in the partial index, which SQLite would not use for a bound parameter.
OPEN: Any = text(IS_OPEN)

# A member's job may exit well and still fail its item, which their feed then tells.
OUTCOME: Any = type_coerce(
    case(
        (
            (col(Job.state) == JobState.DONE)
            & col(Job.stamped_sweep).is_not(None)
            & col(Job.cause).is_not(None),
            JobState.FAILED.value,
        ),
        else_=col(Job.state),
    ),
    col(Job.state).type,  # type: ignore[attr-defined]
)

_AD_IS_OUTDATED = col(Job.ad_edition).is_distinct_from(
    select(Sweep.ad_edition).where(Sweep.id == Job.sweep_id).scalar_subquery()
)
_RECORD_FIELDS = [field.name for field in fields(JobRecord) if field.name != "trace"]
_DEFAULTS = {name: field.default for name, field in Job.model_fields.items()}


def open_jobs(
    session: Session,
    schedd: str,
    *where: ColumnElement[bool],
    sweep: int | None = None,
    step: NextStep | None = None,
    states: Collection[JobState] = (),
    only_spooled: bool = False,
) -> list[Job]:
    """Return the jobs that are not closed, oldest first."""
    query = select(Job).where(Job.schedd == schedd, OPEN, *where)
    if sweep is not None:
        query = query.where(Job.sweep_id == sweep)
    if step is not None:
        query = query.where(Job.next_step == step)
    if only_spooled:
        query = query.where(col(Job.spooled))
    if states:
        query = query.where(col(Job.state).in_(states))
    return sorted(session.exec(query), key=lambda job: job.id)


def with_errands(session: Session, schedd: str) -> list[Job]:
    """Return our queued jobs for which there is something to tell the schedd."""
    wanted = or_(_AD_IS_OUTDATED, col(Job.next_step) == NextStep.ORDERED)
    return open_jobs(session, schedd, col(Job.sweep_id).is_not(None), wanted, states=QUEUED_JOB_STATES)


def next_steps(session: Session, schedd: str) -> set[NextStep]:
    """Return the steps that our open jobs are at. One that is to be edited or recalled counts as ordered."""
    ours = select(Job.next_step).where(Job.schedd == schedd, OPEN, col(Job.sweep_id).is_not(None))
    queued = ours.where(col(Job.state).in_(QUEUED_JOB_STATES))
    has_errand = session.exec(queued.where(_AD_IS_OUTDATED | col(Job.id).in_(_recalled())).limit(1)).first()
    return {*map(NextStep, session.exec(ours.distinct())), *([NextStep.ORDERED] if has_errand else [])}


def recalled(session: Session, sweep_id: int) -> list[tuple[Job, set[AttemptState]]]:
    """The queued jobs that are to be taken back, each with the states of its live attempts."""
    keys = _recalled().where(col(Job.sweep_id) + 0 == sweep_id)
    states: dict[int, set[AttemptState]] = defaultdict(set)
    live = (col(Attempt.job).in_(keys), col(Attempt.state).in_(LIVE_ATTEMPT_STATES))
    for key, state in session.exec(select(Attempt.job, Attempt.state).where(*live).distinct()):
        states[key].add(AttemptState(state))
    return [(job, states[job.id]) for job in by_ids(session, list(states)) if job.state in QUEUED_JOB_STATES]


def with_recalled_items(session: Session, sweep_id: int) -> set[int]:
    """The ids of the jobs that have an item which is cancelled or outdated."""
    its = select(Attempt.job).where(text(f"attempt.{IS_RECALLED}"), col(Attempt.sweep_id) + 0 == sweep_id)
    return set(session.exec(its.distinct()))


def _recalled() -> Any:
    can_be_taken_back = (col(Attempt.state) == AttemptState.CANCELLING) | (col(Job.starts) == 0)
    asking = core_select(col(Attempt.job)).join(Job, col(Job.id) == Attempt.job)
    return asking.where(text(f"attempt.{IS_RECALLED}"), can_be_taken_back).correlate(None)


def started_bundles(session: Session, schedd: str) -> list[Job]:
    """The queued bundles that have started, and whose folder their node may share."""
    is_apart = col(Job.spooled) | col(Job.launch).is_not_distinct_from(Launch.CARRIED)
    may_be_heard: Any = (col(Job.bundled), col(Job.starts) > 0, col(Job.plan) != PlanState.DEAF, ~is_apart)
    return open_jobs(session, schedd, *may_be_heard, states=QUEUED_JOB_STATES)


def any_bundle_never_started(session: Session, sweep: Sweep) -> bool:
    its = select(Job.id).where(Job.schedd == sweep.schedd, OPEN, Job.sweep_id == sweep.id)
    return session.exec(its.where(col(Job.bundled), Job.starts == 0).limit(1)).first() is not None


def newest_after(session: Session, sweep_ids: Sequence[int], key: int) -> int:
    """The id of these sweeps' newest job, if that is above `key`."""
    later = select(func.max(Job.id)).where(Job.id > key, (col(Job.sweep_id) + 0).in_(sweep_ids))
    return session.exec(later).one() or key


def first_start(session: Session, sweep: Sweep) -> float | None:
    """When the first of the sweep's open jobs started. One that has started twice counts from its submit."""
    start = case((col(Job.starts) > 1, Job.submitted_at), else_=Job.started_at)
    first: float | None = session.scalar(
        select(func.min(start)).where(Job.schedd == sweep.schedd, OPEN, Job.sweep_id == sweep.id)
    )
    return first


def any_awaits_first_start(session: Session, schedd: str) -> bool:
    waiting = (col(Job.state) == JobState.IDLE, col(Job.host).is_(None), col(Job.sweep_id).is_not(None))
    return session.exec(select(Job.id).where(Job.schedd == schedd, OPEN, *waiting)).first() is not None


def by_ids(session: Session, ids: Sequence[int]) -> list[Job]:
    found = (session.exec(select(Job).where(col(Job.id).in_(some))) for some in bulk.of(ids))
    return sorted(chain.from_iterable(found), key=lambda job: job.id)


def in_clusters(session: Session, schedd: str, clusters: Collection[int]) -> dict[JobId, JobState]:
    query = select(Job.cluster, Job.proc, Job.state).where(
        Job.schedd == schedd, col(Job.cluster).in_(clusters)
    )
    found = session.exec(query.order_by(col(Job.id)))  # ids start over when a schedd loses its spool
    return {JobId(cluster or 0, proc or 0): JobState(state) for cluster, proc, state in found}


def outlines(session: Session, schedd: str, *, watched: bool) -> Sequence[Any]:
    """Read just enough of each queued job to tell whether a poll has news of it."""
    columns = (Job.id, Job.cluster, Job.proc, Job.token, Job.submitted_at, Job.mark)
    where = [col(Job.schedd) == schedd, OPEN, col(Job.state).in_(QUEUED_JOB_STATES)]
    if not watched:
        where.append(col(Job.sweep_id).is_not(None))
    return session.connection().execute(core_select(*map(col, columns)).where(*where)).all()


class JobCount(NamedTuple):
    state: JobState
    started: bool
    step: NextStep
    has_results: bool  # its files have been looked at
    jobs: int


def tally(session: Session, schedd: str) -> dict[int, list[JobCount]]:
    """Each sweep's open jobs, counted by kind."""
    kind = (
        col(Job.state),
        col(Job.starts) > literal_column("0"),
        col(Job.next_step),
        col(Job.results).is_not(None),
    )
    rows: Any = session.connection().execute(
        core_select(col(Job.sweep_id), *kind, func.count())
        .where(col(Job.schedd) == schedd, OPEN, col(Job.sweep_id).is_not(None))
        .group_by(col(Job.sweep_id), *kind)
    )
    tallies: dict[int, list[JobCount]] = defaultdict(list)
    for sweep_id, *rest in rows:
        tallies[sweep_id or 0].append(JobCount(*rest))
    return tallies


def draft_watched(schedd: str, ad: Ad) -> Job:
    """A draft stands in for a job until `insert_drafts`: the ORM would take 10 s over a large queue."""
    known = {
        "schedd": schedd,
        "cluster": ad.job_id.cluster,
        "proc": ad.job_id.proc,
        "state": JobState.SUBMITTING,
        "submitted_at": ad.submitted_at,
        "changed_at": ad.submitted_at,
        "user": ad.owner,
        "batch_name": ad.batch_name,
        "command": ad.command,
        "role": ad.role,
        "stamped_sweep": ad.sweep,
        "stamped_item": ad.item,
    }
    return cast(Job, SimpleNamespace(**_DEFAULTS | known))


def number_drafts(session: Session, drafts: Sequence[Job]) -> None:
    """The drafts' story needs their ids before `insert_drafts` stores them."""
    if not drafts:
        return
    connection = session.connection()
    if connection.dialect.name == "sqlite":
        highest = connection.scalar(text("SELECT seq FROM sqlite_sequence WHERE name = 'job'")) or 0
        ids: Sequence[int] = range(highest + 1, highest + 1 + len(drafts))
    else:
        numbers = text("SELECT nextval(pg_get_serial_sequence('job', 'id')) FROM generate_series(1, :count)")
        ids = sorted(connection.scalars(numbers, {"count": len(drafts)}))
    for draft, key in zip(drafts, ids, strict=True):
        draft.id = key


def insert_drafts(session: Session, drafts: Sequence[Job]) -> None:
    if drafts:
        session.connection().execute(insert(Job), list(map(vars, drafts)))


def job_id(job: Job) -> JobId:
    assert job.cluster is not None
    assert job.proc is not None
    return JobId(job.cluster, job.proc)


def requests(job: Job) -> Requests:
    return Requests(job.request_cpus, job.request_gpus, job.request_memory_mib, job.request_disk_kib)


def save_requests(job: Job, requests: Requests) -> None:
    job.request_cpus, job.request_gpus, job.request_memory_mib, job.request_disk_kib = requests


def exit_of(job: Job | Attempt) -> Exit | None:
    return None if job.exit_code is None and job.exit_signal is None else Exit(job.exit_code, job.exit_signal)


def trace_of(job: Job) -> Trace:
    return job.trace or Trace()


def record_of(job: Job) -> JobRecord:
    return JobRecord(trace=trace_of(job), **{name: getattr(job, name) for name in _RECORD_FIELDS})


def exit_results(job: Job, indexes: Collection[int]) -> Results:
    """Return what a job's exit tells of its items, before any of its files are read."""
    return results.of_exit(record_of(job), () if job.bundled else indexes)


def step_with_outputs_here(job: Job, sweep: Sweep) -> NextStep:
    has_files = job.bundled or job.reruns or bool(sweep.description.function)
    return next_step.with_outputs_here(job.state, has_started=job.starts > 0, has_files=has_files)


def save_facts(job: Job, record: JobRecord) -> None:
    """The job's state is not saved here, since only `moves` writes states."""
    for name in _RECORD_FIELDS:
        if name != "state" and getattr(job, name) != getattr(record, name):
            setattr(job, name, getattr(record, name))
    job.trace = record.trace


def batch_of(token: str | None) -> str:
    """A job's token is its batch's, a dot and its number. A batch's begins with the service's id."""
    return (token or "").partition(".")[0]


def erase(session: Session, ids: Sequence[int] | Select[Any]) -> None:
    inbox.forget(session, select(Job.id).where(col(Job.id).in_(ids)))
    for table in (Transition, Attempt):
        session.exec(delete(table).where(col(table.job).in_(ids)))
    session.exec(delete(Job).where(col(Job.id).in_(ids)))


def expire_watched(session: Session, before: float) -> None:
    old = select(Job.id).where(col(Job.sweep_id).is_(None), col(Job.ended_at) < before).limit(2000)
    if ids := session.exec(old).all():
        erase(session, ids)
