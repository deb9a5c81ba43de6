"""The writes of `record_usage`: fold the inbox, settle finished jobs, expire old periods."""

from collections.abc import Sequence
from statistics import median
from typing import NamedTuple

from sqlalchemy import delete, or_
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import LIVE_JOB_STATES, JobState
from orchestrator.core.usage.diagnosis import MIN_SIBLINGS, judge
from orchestrator.core.usage.folding import condensed
from orchestrator.core.usage.samples import Source
from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.tables import Job, JobUsage, Latest, UsageGroup, UsageInbox, UsagePeriod
from orchestrator.store.usage.current import group_of
from orchestrator.store.usage.records import RUN, NoteReader, UsageRecord, load_records, pack

JOBS_PER_COMMIT = 200  # the poll waits for this commit
KEPT_RUN_TIMES = 51


def outstanding(session: Session) -> Sequence[int]:
    """Jobs with something in the inbox, or that have ended and are not settled."""
    waiting = session.exec(select(UsageInbox.job).order_by(col(UsageInbox.id)).limit(JOBS_PER_COMMIT)).all()
    ended = (
        select(JobUsage.job)
        .join(Job, col(Job.id) == JobUsage.job)
        .where(col(JobUsage.run).is_not(None), col(Job.state).not_in(LIVE_JOB_STATES))
    )
    return sorted(set(waiting)) or session.exec(ended.limit(JOBS_PER_COMMIT)).all()


def fold(session: Session, period_seconds: float, now: float, read_note: NoteReader) -> None:
    """Deal with some of what is outstanding."""
    ids = outstanding(session)
    jobs = session.exec(select(Job).where(col(Job.id).in_(ids))).all()
    rows = {row.job: row for row in session.exec(select(JobUsage).where(col(JobUsage.job).in_(ids)))}
    for record in load_records(session, jobs, period_seconds, read_note):
        if record.run.tracks:
            _save(session, record, rows.get(record.job.id), now)
    session.exec(delete(UsageInbox).where(col(UsageInbox.job).in_(ids)))


def _save(session: Session, record: UsageRecord, row: JobUsage | None, now: float) -> None:
    case = record.case(now)
    row = row or JobUsage(job=record.job.id, verdict=judge(case))
    row.verdict = judge(case)
    periods = record.closed
    if record.job.state.is_final:
        row.summary = pack(condensed(record.summary).spans)
        row.current = None
        row.run = None
        if record.settled is None:
            _count(session, record, now)
            if not record.run.is_one_period(record.period_seconds):
                periods += record.run.open_periods()
    else:
        row.run = RUN.dump_json(record.run, exclude_defaults=True).decode()
        if latest := record.run.latest(record.period_seconds):
            step, figures = latest
            row.current = Latest(
                source=step.source,
                sampled_at=step.end,
                trusted_until=record.run.trusted_until((case.window or step).source, record.period_seconds),
                figures=figures,
            )
    session.add(row)
    for period in periods:
        session.merge(UsagePeriod(job=row.job, ended_at=period.end, span=pack([period])))
        session.flush()  # The next merge must see this row.


def _count(session: Session, record: UsageRecord, now: float) -> None:
    job = record.job
    summary = record.summary
    key = group_of(job)
    group = session.get(UsageGroup, key) or UsageGroup(
        key=key, sweep_id=job.sweep_id, stamped_sweep=job.stamped_sweep, user=job.user, updated_at=now
    )
    group.updated_at = now
    if summary.cpu and summary.cpu.cpu_seconds is not None:
        group.cpu_seconds += summary.cpu.cpu_seconds
        group.requested_cpu_seconds += summary.cpu.seconds * record.cpus
    if (peak := summary.get("peak_memory_bytes")) and (limit := record.memory_limit_bytes):
        group.memory_bytes += peak
        group.requested_memory_bytes += limit
    if job.state is JobState.DONE and record.run_seconds is not None:
        group.run_seconds = [*group.run_seconds, round(record.run_seconds, 1)][-KEPT_RUN_TIMES:]
        if len(group.run_seconds) >= MIN_SIBLINGS:
            group.usual_seconds = median(group.run_seconds)
    session.add(group)


class Unprobed(NamedTuple):
    id: int
    job_id: str
    user: str
    started_at: float


def unprobed(session: Session, schedd: str, started_before: float) -> list[Unprobed]:
    """Running jobs that a slot ad could tell us more about."""
    source = col(JobUsage.current)["source"].as_string()
    query = (
        select(Job.id, Job.user, Job.started_at)
        .add_columns(col(Job.cluster), col(Job.proc))
        .outerjoin(JobUsage, col(JobUsage.job) == Job.id)
        .where(col(Job.schedd) == schedd, OPEN, col(Job.state) == JobState.RUNNING)
        .where(col(Job.started_at) < started_before, or_(source.is_(None), source != Source.PROBE))
        .where(col(Job.host).is_not(None) | col(Job.role).is_(None))
    )
    rows = session.connection().execute(query)
    return [Unprobed(job, f"{cluster}.{proc}", user, started) for job, user, started, cluster, proc in rows]


def open_job_ids(session: Session, schedd: str) -> set[int]:
    return set(session.exec(select(Job.id).where(Job.schedd == schedd, OPEN)))


def our_job_ids(session: Session, schedd: str, cluster: int, proc: int) -> Sequence[int]:
    """Several jobs match if the schedd lost its spool and numbered its jobs anew."""
    ours = select(Job.id).where(Job.schedd == schedd, col(Job.sweep_id).is_not(None))
    return session.exec(ours.where(Job.cluster == cluster, Job.proc == proc)).all()


def expire(session: Session, before: float) -> None:
    """Only periods and watched jobs' totals expire. A summary stays as long as its job."""
    session.exec(delete(UsagePeriod).where(col(UsagePeriod.ended_at) < before))
    session.exec(
        delete(UsageGroup).where(col(UsageGroup.sweep_id).is_(None), col(UsageGroup.updated_at) < before)
    )
