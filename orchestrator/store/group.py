"""The watched jobs, summed up by user."""

from collections import defaultdict
from dataclasses import dataclass, field

from sqlalchemy import case, func, or_, select
from sqlmodel import Session, col

from orchestrator.core.states import Cause, JobState
from orchestrator.store.snapshot import JobRow, Snapshot, take_snapshot
from orchestrator.store.tables import Job

_ENDED_SECONDS = 86400
_STATES = [state for state in JobState if state != JobState.SUBMITTING]


@dataclass(frozen=True, kw_only=True)
class Trouble:
    """Jobs that are in trouble alike, and the oldest of them."""

    kind: str  # "held", "slow" or a verdict
    cause: Cause | None  # of a hold
    count: int
    schedd: str
    job_id: str

    @property
    def job(self) -> str:
        """As commands take it."""
        return f"{self.job_id}@{self.schedd}"


@dataclass(kw_only=True)
class WatchedUser:
    user: str
    # Jobs in the queue, and those that ended in the last day.
    counts: dict[JobState, int] = field(default_factory=lambda: dict.fromkeys(_STATES, 0))
    idle_since: float | None = None  # of the job that has waited longest
    troubles: list[Trouble] = field(default_factory=list)


def watched_users(session: Session, *, now: float, period_seconds: float) -> list[WatchedUser]:
    return users_of(session, take_snapshot(session, now=now, period_seconds=period_seconds), now)


def troubles_by_owner(snapshot: Snapshot) -> defaultdict[int | str, list[Trouble]]:
    """By the id of a sweep, or the name of a watched user."""
    alike: dict[tuple[int | str, str, Cause | None], list[JobRow]] = defaultdict(list)
    for job in snapshot.jobs:
        for kind, cause in snapshot.troubles(job):
            alike[job.sweep_id or job.user, kind, cause].append(job)
    troubles = defaultdict(list)
    for (owner, kind, cause), jobs in alike.items():
        troubles[owner].append(
            Trouble(kind=kind, cause=cause, count=len(jobs), schedd=jobs[0].schedd, job_id=jobs[0].job_id)
        )
    return troubles


def users_of(session: Session, snapshot: Snapshot, now: float) -> list[WatchedUser]:
    users: dict[str, WatchedUser] = {}

    def add(name: str, state: JobState, jobs: int) -> WatchedUser:
        user = users.get(name) or users.setdefault(name, WatchedUser(user=name))
        user.counts[state] += jobs
        return user

    for idle in snapshot.idle:
        if idle.sweep_id is None:
            user = add(idle.user, JobState.IDLE, idle.jobs)
            user.idle_since = min(idle.oldest_since, user.idle_since or idle.oldest_since)
    troubles = troubles_by_owner(snapshot)
    for job in snapshot.jobs:
        if job.sweep_id is None:
            add(job.user, job.state, 1).troubles = troubles[job.user]
    ended = (
        select(col(Job.user), col(Job.state), func.count())
        .where(col(Job.sweep_id).is_(None), col(Job.ended_at) > now - _ENDED_SECONDS)
        .group_by(col(Job.user), col(Job.state))
    )
    for name, state, count in session.connection().execute(ended):
        add(name, state, count)
    return [users[name] for name in sorted(users)]


def jobs_of(
    session: Session, snapshot: Snapshot, user: str, state: JobState | None, *, now: float, limit: int
) -> list[Job]:
    """Troubled jobs, then running ones, then the rest of the queue, then those that ended in the last day."""
    theirs = (job for job in reversed(snapshot.jobs) if job.sweep_id is None and job.user == user)
    troubled = [job.id for job in theirs if state in (None, job.state) and snapshot.troubles(job)][:limit]
    rank = case(
        (col(Job.id).in_(troubled), 0),
        (col(Job.state) == JobState.RUNNING, 1),
        (col(Job.ended_at).is_(None), 2),
        else_=3,
    )
    query = select(Job).where(
        col(Job.sweep_id).is_(None),
        col(Job.user) == user,
        or_(col(Job.ended_at).is_(None), col(Job.ended_at) > now - _ENDED_SECONDS),
        col(Job.state).in_([state] if state else _STATES),
    )
    return list(session.scalars(query.order_by(rank, col(Job.id).desc()).limit(limit)))
