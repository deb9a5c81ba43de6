"""The latest runs of everybody's jobs, and what was found in them."""

from collections.abc import Collection
from typing import Any, cast

from sqlalchemy import ColumnElement, func, select
from sqlmodel import Session, col

from orchestrator.core.group.quotas import Accounting
from orchestrator.core.group.review import Findings, JobLook, Siblings
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import JobId, Role
from orchestrator.core.recovery.host_runs import HostRun
from orchestrator.store.polling.jobs import OPEN, OUTCOME, by_ids
from orchestrator.store.tables import Job, Review, Sweep
from orchestrator.views import Unmatchable


def current(session: Session) -> Review:
    """A review that is made here is saved only if the session writes."""
    review = session.get(Review, 1)
    if review is None:
        session.add(review := Review())
    return review


def note_findings(session: Session, findings: Findings) -> None:
    current(session).findings = findings


def note_accounting(session: Session, accounting: Accounting) -> None:
    current(session).accounting = accounting


def note_folder_error(session: Session, error: str) -> None:
    current(session).folder_error = error


def note_refusals(session: Session, refusals: list[tuple[str, str]]) -> list[str]:
    """Store the refusals of a successful read of the folder. Returns the sentences that are new."""
    review = current(session)
    new = [sentence for _, sentence in set(refusals) - set(review.refusals)]
    review.refusals = refusals
    review.folder_error = None
    return new


def runs(session: Session, since: float, most: int) -> list[HostRun]:
    """Return the jobs that have exited since then, by end, and then the running jobs of users who failed."""
    exited = (col(Job.ended_at) >= since, col(Job.state).in_((JobState.DONE, JobState.FAILED)))
    # Watched jobs and sweeps' jobs are read apart, so that each query can use the index by sweep and end.
    kinds = (col(Job.sweep_id).is_(None), col(Job.sweep_id).in_(select(col(Sweep.id))))
    ended = [run for kind in kinds for run in _runs(session, most, kind, *exited)]
    ended.sort(key=lambda run: run.ended_at or 0)
    users = {cast(Siblings, run.siblings).user for run in ended if run.failure}
    running = (OPEN, col(Job.state) == JobState.RUNNING, col(Job.user).in_(users))
    return ended + (_runs(session, most, *running) if users else [])


def _runs(session: Session, most: int, *where: ColumnElement[bool]) -> list[HostRun]:
    whose: list[Any] = [Job.user, func.coalesce(Sweep.name, Job.stamped_sweep), Job.batch_name, Job.command]
    query = (
        select(*whose, col(Job.host), col(Job.started_at), col(Job.ended_at), OUTCOME)
        .outerjoin(Sweep, col(Sweep.id) == Job.sweep_id)
        .where(*where, col(Job.role).is_distinct_from(Role.MANAGER))
        .order_by(col(Job.ended_at).desc())
        .limit(most)
    )
    return [
        HostRun(
            host,
            started_at or ended_at or 0,
            ended_at,
            state if state is JobState.FAILED else None,
            siblings=Siblings.of(*batch),
        )
        for *batch, host, started_at, ended_at, state in session.connection().execute(query)
    ]


def waiting_by_hand(session: Session, schedd: str, since: float) -> dict[int, JobId]:
    """Of each kind of watched job that has been idle since then, return the oldest, by its row."""
    kind: Any = (
        Job.user,
        Job.batch_name,
        Job.command,
        Job.request_cpus,
        Job.request_gpus,
        Job.request_memory_mib,
    )
    idle = (OPEN, col(Job.schedd) == schedd, col(Job.state) == JobState.IDLE, col(Job.changed_at) <= since)
    by_hand = ((col(Job.sweep_id) + 0).is_(None), col(Job.stamped_sweep).is_(None))
    oldest = select(func.min(Job.id)).where(*idle, *by_hand).group_by(*kind).correlate(None)
    found = select(col(Job.id), col(Job.cluster), col(Job.proc)).where(col(Job.id).in_(oldest))
    return {key: JobId(cluster or 0, proc or 0) for key, cluster, proc in session.connection().execute(found)}


def note_looks(session: Session, schedd: str, looks: list[JobLook]) -> None:
    review = current(session)
    review.looks = review.looks | {schedd: looks}


def unmatchable(session: Session, user: str | None = None) -> list[Unmatchable]:
    reasons = {
        look.job: look.why_never for its in current(session).looks.values() for look in its if look.why_never
    }
    return [
        Unmatchable(user=job.user, schedd=job.schedd, job_id=job.job_id or "", reason=reasons[job.id])
        for job in by_ids(session, list(reasons))
        if job.state is JobState.IDLE and user in (None, job.user)
    ]


def queued_users(session: Session) -> Collection[str]:
    return session.scalars(select(col(Job.user)).where(OPEN).distinct()).all()
