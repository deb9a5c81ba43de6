"""All that a scrape or the group's status reads. Its cost follows the queue, not the number of items."""

import json
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, or_, select
from sqlmodel import Session, col

from orchestrator.core.states import Cause, ItemState, JobState, SweepState
from orchestrator.store.jobs import OPEN
from orchestrator.store.tables import Attempt, AvoidedHost, Counter, ItemCount, Job, Schedd, Sweep
from orchestrator.store.usage_queries import Current, Efficiency, current_usage, efficiency

FINISHED_SWEEP_SECONDS = 7 * 86400  # how long a finished sweep stays in the metrics
# With `+ 0`, SQLite uses the small index of open jobs, not the index of all jobs that a sweep ever had.
_SWEEP_OF_JOB = col(Job.sweep_id) + 0


class SweepRow(NamedTuple):
    id: int
    name: str
    schedd: str
    user: str
    state: SweepState
    credential_expires_at: float | None


class JobRow(NamedTuple):
    id: int
    schedd: str
    sweep_id: int | None
    user: str
    cluster: int
    proc: int
    state: JobState
    cause: Cause | None
    host: str | None
    batch_name: str | None
    started_at: float | None
    request_cpus: int | None
    request_gpus: int | None
    request_memory_mib: int | None

    @property
    def job_id(self) -> str:
        return f"{self.cluster}.{self.proc}"


class IdleJobs(NamedTuple):
    schedd: str
    sweep_id: int | None
    user: str
    jobs: int
    oldest_since: float


class Count(NamedTuple):
    name: str
    labels: dict[str, str]  # `sweep` among them
    value: float


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    schedds: list[Schedd]
    sweeps: dict[int, SweepRow]
    items: dict[tuple[int, ItemState], int]
    avoided: list[tuple[int, str]]  # a sweep's id and a host
    idle: list[IdleJobs]
    jobs: list[JobRow]  # running and held, oldest first
    first_items: dict[int, int]  # by JobRow.id
    usage: dict[int, Current]  # by JobRow.id
    efficiency: list[Efficiency]
    counts: list[Count]

    def troubles(self, job: JobRow) -> tuple[tuple[str, Cause | None], ...]:
        """What is wrong with the job: a hold with its cause, or a bad verdict, being slow, or both."""
        usage = self.usage.get(job.id)
        if usage is None:
            return (("held", job.cause),)
        bad_verdict = ((usage.verdict, None),) if usage.verdict.trouble else ()
        return (*bad_verdict, ("slow", None)) if usage.straggler else bad_verdict


def take_snapshot(
    session: Session,
    *,
    now: float,
    period_seconds: float,
    sweep_id: int | None = None,
    user: str | None = None,
) -> Snapshot:
    """`sweep_id` and `user` narrow the jobs."""
    only: list[ColumnElement[bool]] = []
    if sweep_id is not None:
        only.append(_SWEEP_OF_JOB.in_([sweep_id]))
    if user is not None:
        only.append(col(Job.user) == user)
    rows = session.connection().execute
    recent = or_(col(Sweep.finished_at).is_(None), col(Sweep.finished_at) > now - FINISHED_SWEEP_SECONDS)
    shown = select(*(getattr(Sweep, name) for name in SweepRow._fields)).where(
        col(Sweep.state) != SweepState.LOADING, recent
    )
    ids, names = (shown.with_only_columns(column) for column in (col(Sweep.id), col(Sweep.name)))
    queued = (OPEN, or_(_SWEEP_OF_JOB.is_(None), _SWEEP_OF_JOB.in_(ids)), *only)
    group = (col(Job.schedd), col(Job.sweep_id), col(Job.user))

    items = select(col(ItemCount.sweep_id), col(ItemCount.state), col(ItemCount.count))
    avoided = select(col(AvoidedHost.sweep_id), col(AvoidedHost.host)).where(col(AvoidedHost.until) > now)
    idle = select(*group, func.count(), func.min(Job.changed_at)).where(
        *queued, col(Job.state) == JobState.IDLE
    )
    jobs = select(*(getattr(Job, name) for name in JobRow._fields)).where(
        *queued, col(Job.state).in_([JobState.RUNNING, JobState.HELD])
    )
    first_items = select(col(Attempt.job), func.min(Attempt.index)).where(
        col(Attempt.job).in_(select(col(Job.id)).where(OPEN))
    )
    counts = select(Counter).where(or_(col(Counter.sweep) == "", col(Counter.sweep).in_(names)))
    return Snapshot(
        schedds=list(session.scalars(select(Schedd))),
        sweeps={row.id: SweepRow(*row) for row in rows(shown)},
        items={(sweep, state): n for sweep, state, n in rows(items.where(col(ItemCount.sweep_id).in_(ids)))},
        avoided=[(sweep, host) for sweep, host in rows(avoided.where(col(AvoidedHost.sweep_id).in_(ids)))],
        idle=[IdleJobs(*row) for row in rows(idle.group_by(*group))],
        jobs=sorted(map(JobRow._make, rows(jobs))),
        first_items=dict(rows(first_items.group_by(col(Attempt.job))).all()),
        usage=current_usage(session, *only, now=now, period_seconds=period_seconds),
        efficiency=efficiency(session),
        counts=[
            Count(row.name, json.loads(row.labels) | {"sweep": row.sweep}, row.value) for row in rows(counts)
        ],
    )
