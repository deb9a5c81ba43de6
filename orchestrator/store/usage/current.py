"""What scrapes and pages read: each running job's usage, and efficiency by sweep and user."""

from collections.abc import Container
from dataclasses import dataclass

from pydantic_core import from_json
from sqlalchemy import ColumnElement, Text, cast, func
from sqlmodel import Session, col, select

from orchestrator.core.group.feed_overlay import CurrentUsage
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Role
from orchestrator.core.usage.diagnosis import Verdict, is_straggler
from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.tables import Job, JobUsage, Sweep, UsageGroup


@dataclass(frozen=True, kw_only=True)
class Efficiency:
    """Sums over finished jobs. Memory is each job's peak."""

    sweep: str | None  # None for jobs of no sweep
    is_ours: bool
    user: str
    cpu_seconds: float
    requested_cpu_seconds: float
    memory_bytes: float
    requested_memory_bytes: float

    @property
    def cpu_ratio(self) -> float | None:
        return self.cpu_seconds / self.requested_cpu_seconds if self.requested_cpu_seconds else None

    @property
    def memory_ratio(self) -> float | None:
        return self.memory_bytes / self.requested_memory_bytes if self.requested_memory_bytes else None


def group_key(
    sweep_id: int | None,
    schedd: str,
    user: str,
    batch_name: str | None,
    cluster: int | None,
    role: Role | None,
) -> str:
    """A DAG's nodes share a batch name, and need have nothing else in common."""
    if sweep_id is not None:
        return str(sweep_id)
    return f"{user} batch {batch_name}" if batch_name and not role else f"{user} cluster {cluster} {schedd}"


def group_of(job: Job) -> str:
    return group_key(job.sweep_id, job.schedd, job.user, job.batch_name, job.cluster, job.role)


def current_usage(
    session: Session, *where: ColumnElement[bool], now: float, period_seconds: float, but: Container[int] = ()
) -> dict[int, CurrentUsage]:
    """Return the usage of every running job, by `Job.id`."""
    usual = dict(session.exec(select(UsageGroup.key, UsageGroup.usual_seconds)).all())
    bundling = select(Job.sweep_id).where(OPEN, col(Job.bundled))
    intended = {
        sweep.id: sweep.options.intended_job_seconds
        for sweep in session.exec(select(Sweep).where(col(Sweep.id).in_(bundling)))
    }
    columns = (Job.id, Job.started_at, Job.is_suspended, JobUsage.verdict, cast(col(JobUsage.current), Text))
    group = (Job.sweep_id, Job.schedd, Job.user, Job.batch_name, Job.cluster, Job.role)
    query = (
        select(*columns, *group)  # type: ignore[call-overload]
        .outerjoin(JobUsage, col(JobUsage.job) == Job.id)
        .where(OPEN, Job.state == JobState.RUNNING, *where)
    )
    found = {}
    for job, started_at, is_suspended, verdict, text, *siblings in session.connection().execute(query):
        if job in but:
            continue
        current = from_json(text) if text else None  # several times faster than the column's own decoding
        if not current or current["sampled_at"] < (started_at or 0):  # nothing yet of this run
            verdict = Verdict.NOT_ENOUGH_DATA
            current = {}
        elif now > current["trusted_until"]:
            verdict = Verdict.NOT_ENOUGH_DATA
        usual_seconds = usual.get(group_key(*siblings))
        found[job] = CurrentUsage(
            verdict=Verdict.SUSPENDED if is_suspended else verdict,
            source=current.get("source"),
            sampled_at=current.get("sampled_at"),
            trusted_until=current.get("trusted_until"),
            usual_seconds=usual_seconds,
            straggler=not is_suspended
            and is_straggler(
                now - (started_at or now), usual_seconds, period_seconds, intended.get(siblings[0], 0)
            ),
            figures=current.get("figures", {}),
        )
    return found


def efficiency(session: Session) -> list[Efficiency]:
    names = ("cpu_seconds", "requested_cpu_seconds", "memory_bytes", "requested_memory_bytes")
    sums = [func.sum(getattr(UsageGroup, name)).label(name) for name in names]
    sweep = func.coalesce(Sweep.name, UsageGroup.stamped_sweep)
    is_ours = col(Sweep.name).is_not(None)
    query = (
        select(sweep.label("sweep"), is_ours.label("is_ours"), UsageGroup.user)
        .add_columns(*sums)
        .select_from(UsageGroup)
        .outerjoin(Sweep, col(Sweep.id) == UsageGroup.sweep_id)
        .group_by(sweep, is_ours, col(UsageGroup.user))
    )
    return [Efficiency(**row) for row in session.connection().execute(query).mappings()]
