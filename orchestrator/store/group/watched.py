"""The watched jobs, summed up by user."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection

from sqlalchemy import case, func, or_, select
from sqlmodel import Session, col

from orchestrator.core.group.feed_overlay import JobRow
from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.evidence import Role
from orchestrator.store.group import feeds, review
from orchestrator.store.group.selection import TheirJobs
from orchestrator.store.group.snapshot import Snapshot
from orchestrator.store.polling.jobs import OPEN, OUTCOME, erase
from orchestrator.store.tables import Job, Schedd
from orchestrator.views import MemberSweep, Trouble, WatchedUser

_ENDED_SECONDS = 86400
_ERASED_AT_ONCE = 2000
_MOST_RANKED = 900  # values in one statement
_IS_NO_MANAGER = col(Job.role).is_distinct_from(Role.MANAGER)
_STATES = [state for state in JobState if state != JobState.SUBMITTING]


def troubles_by_owner(snapshot: Snapshot) -> defaultdict[int | str, list[Trouble]]:
    """The key is the id of a sweep, or the name of a watched user."""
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
        if name not in users:
            users[name] = WatchedUser(user=name, counts=dict.fromkeys(_STATES, 0))
        user = users[name]
        user.counts[state] += jobs
        return user

    for idle in snapshot.idle:
        if idle.sweep_id is None:
            waiting = add(idle.user, JobState.IDLE, idle.jobs)
            waiting.idle_since = min(idle.oldest_since, waiting.idle_since or idle.oldest_since)
    troubles = troubles_by_owner(snapshot)
    for job in snapshot.jobs:
        if job.sweep_id is None:
            add(job.user, job.state, 1).troubles = troubles[job.user]
    ended = (
        select(col(Job.user), OUTCOME.label("outcome"), func.count())
        .where(col(Job.sweep_id).is_(None), col(Job.ended_at) > now - _ENDED_SECONDS, _IS_NO_MANAGER)
        .group_by(col(Job.user), "outcome")
    )
    for name, state, count in session.connection().execute(ended):
        add(name, state, count)
    for (name, _), (queued, cap) in sorted(against_caps(snapshot).items(), key=_fullness):
        if name in users:
            users[name].queued = queued
            users[name].cap = cap
    for share in review.current(session).accounting.shares:
        if share.user in users and share.share is not None:
            users[share.user].fair_share = max(share.share, users[share.user].fair_share or 0)
    for member in snapshot.members:
        if user := users.get(member.user):
            user.has_autostart = user.has_autostart or member.head.has_autostart
    return [users[name] for name in sorted(users)]


def _fullness(entry: tuple[tuple[str, str], tuple[int, int | None]]) -> float:
    queued, cap = entry[1]
    return queued / cap if cap else 0


def against_caps(snapshot: Snapshot) -> dict[tuple[str, str], tuple[int, int | None]]:
    """Return the number of jobs and the cap by user and schedd. A feed's cap outranks the one here."""
    queued = Counter((job.user, job.schedd) for job in snapshot.jobs)
    for idle in snapshot.idle:
        queued[idle.user, idle.schedd] += idle.jobs
    ours = {schedd.name: schedd.cap for schedd in snapshot.schedds}
    members = sorted(snapshot.members, key=lambda member: member.heard_at)
    theirs = {(member.user, schedd): cap for member in members for schedd, cap in member.head.caps.items()}
    return {key: (jobs, theirs.get(key, ours.get(key[1]))) for key, jobs in queued.items()}


def member_sweeps(snapshot: Snapshot) -> list[MemberSweep]:
    """Unfinished sweeps come first, and then those that ended last."""
    found = [sweep for member in snapshot.members for sweep in feeds.sweeps_of(member)]
    return sorted(found, key=lambda sweep: (-(sweep.finished_at or math.inf), sweep.user, sweep.name))


def jobs_of(
    session: Session,
    snapshot: Snapshot,
    user: str,
    state: JobState | None,
    *,
    of: TheirJobs | None,
    now: float,
    start: int,
    limit: int,
) -> list[Job]:
    """The order is: troubled, failed, running, idle, held by a person, and the others that have ended."""
    theirs = (job for job in reversed(snapshot.jobs) if job.sweep_id is None and job.user == user)
    troubled = [job.id for job in theirs if job.state is JobState.RUNNING and snapshot.troubles(job)]
    is_held = col(Job.state) == JobState.HELD
    rank = case(
        (is_held & (col(Job.cause) == Cause.PERSON), 5),
        (is_held, 0),
        (col(Job.id).in_(troubled[:_MOST_RANKED]), 1),
        (OUTCOME.in_((JobState.FAILED, JobState.UNKNOWN)), 2),
        (col(Job.state) == JobState.RUNNING, 3),
        (col(Job.ended_at).is_(None), 4),
        else_=6,
    )
    query = select(Job).where(
        col(Job.sweep_id).is_(None),
        col(Job.user) == user,
        or_(col(Job.ended_at).is_(None), (col(Job.ended_at) > now - _ENDED_SECONDS) & _IS_NO_MANAGER),
        OUTCOME.in_([state] if state else _STATES),
    )
    if of:
        query = query.where(*of.conditions)
    return list(session.scalars(query.order_by(rank, col(Job.id).desc()).offset(start).limit(limit)))


def forget_queued(
    session: Session, home_id: str, *, schedds: Collection[str], users: Collection[str] | None
) -> None:
    """Erase this service's queued watched jobs, but for those on `schedds` that belong to `users`.

    With `users` None, any owner's job on those schedds stays.
    """
    unwatched = [col(Job.schedd).not_in(schedds)]
    if users is not None:
        unwatched.append(col(Job.user).not_in(users))
    ours = select(col(Schedd.name)).where(col(Schedd.home) == home_id)
    queued = select(col(Job.id)).where(OPEN, col(Job.sweep_id).is_(None), col(Job.schedd).in_(ours))
    while ids := session.scalars(queued.where(or_(*unwatched)).limit(_ERASED_AT_ONCE)).all():
        erase(session, ids)
