"""Members' feeds, as the group's service last read them."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from typing import NamedTuple

from pydantic_core import from_json, to_json
from sqlalchemy import delete, update
from sqlalchemy.orm import defer
from sqlmodel import Session, col, select

from orchestrator.core.group import feed, feed_overlay
from orchestrator.core.group.feed_overlay import CurrentUsage, JobRow, Member
from orchestrator.core.lifecycle.states import Cause, ItemState, JobState
from orchestrator.core.status.standstill import Why
from orchestrator.store import bulk, counters
from orchestrator.store.group import member_sweeps
from orchestrator.store.tables import Feed, Schedd
from orchestrator.store.tables.jobs import Job
from orchestrator.views import MemberSweep

TOLD = "told "  # goes before the name of a counter that comes from feeds

Key = tuple[str, str]  # a user, and the id of their service


class Arrival(NamedTuple):
    """A feed that has changed, ready to be stored."""

    version: str
    modified_at: float
    head: feed.Head
    jobs: str

    @classmethod
    def of(cls, found: feed.Feed, version: str, modified_at: float) -> "Arrival":
        return cls(version, modified_at, found.head, to_json(found.jobs).decode())


def sweeps_of(member: Member) -> Iterator[MemberSweep]:
    for sweep in member.head.sweeps:
        is_silent = member.is_silent and not sweep.state.is_final
        silence = (
            f"Its service on {member.head.host} has gone silent, so nothing is submitted or repaired, and "
            f"its items are as last told. {member.user} starts it again with `htco wait {sweep.name}`."
        )
        yield MemberSweep(
            user=member.user,
            name=sweep.name,
            state=sweep.state,
            counts={state: sweep.counts.get(state, 0) for state in ItemState},
            reason=silence if member.why(sweep) is Why.NOT_POLLED else sweep.reason,
            schedd=sweep.schedd,
            created_at=sweep.created_at,
            finished_at=sweep.finished_at,
            seconds_left=None if is_silent else sweep.seconds_left,
            evictions=int(sweep.counters.get("evictions", 0)),
            resubmissions=int(sweep.counters.get("resubmissions", 0)),
            avoided_hosts=sweep.avoided_hosts,
            credential_expires_at=sweep.credential_expires_at,
            heard_at=member.heard_at,
            is_silent=is_silent,
            dropped=sweep.dropped,
            stale=sweep.stale,
            unchecked=sweep.unchecked,
            causes=sweep.causes,
        )


def services_by_version(session: Session) -> dict[str, Key]:
    found = session.exec(select(Feed.version, Feed.user, Feed.service).where(Feed.version != ""))
    return {version: (user, service) for version, user, service in found}


def our_services(session: Session) -> set[str]:
    """Return the services that write to this database. Their sweeps need no feed."""
    return set(session.exec(select(Schedd.home)))


def save(
    session: Session,
    arrivals: Mapping[Key, Arrival],
    present: Collection[Key],
    poll_seconds: float,
    now: float,
) -> None:
    """`present` also has the feeds that have not changed."""
    found = session.exec(select(Feed).options(defer(Feed.jobs)))  # type: ignore[arg-type]
    rows = {(row.user, row.service): row for row in found}
    names = {(user, sweep.name) for (user, _), arrival in arrivals.items() for sweep in arrival.head.sweeps}
    admitted = member_sweeps.admit(session, names, now)
    for (user, service), arrival in arrivals.items():
        row = rows.get((user, service))
        if row is None:
            heard_at = min(arrival.modified_at, now)
            row = Feed(user=user, service=service, version="", modified_at=0, heard_at=heard_at, counted={})
            rows[user, service] = row
            session.add(row)
        elif arrival.modified_at != row.modified_at:
            row.heard_at = now  # The file's time will not do, since another machine's clock may have set it.
        row.version, row.modified_at, row.head, row.jobs = arrival
        gains, row.counted = feed.growth(row.counted, arrival.head.sweeps)
        for sweep, key, amount in gains:
            if (user, sweep) in admitted:
                name, labels = feed.COUNTERS[key]
                whose = member_sweeps.counter_key(user, sweep)
                counters.count(session, TOLD + name, whose, amount, user=user, **labels)
    for whose_feed, row in rows.items():
        if whose_feed in present and row.head:
            row.is_silent = row.head.is_silent(now - row.heard_at, poll_seconds)
        elif row.version:
            row.version = ""
            row.head = None
            row.jobs = None
    session.exec(
        delete(Feed).where(col(Feed.version) == "", col(Feed.heard_at) < now - member_sweeps.KEPT_SECONDS)
    )


def forget_all(session: Session) -> None:
    session.exec(update(Feed).values(version="", head=None, jobs=None))


def members(session: Session, user: str | None = None) -> list[Member]:
    query = select(Feed.user, col(Feed.head), Feed.heard_at, Feed.is_silent).where(Feed.version != "")
    if user is not None:
        query = query.where(Feed.user == user)
    found = session.exec(query.order_by(col(Feed.user), col(Feed.service)))
    return [Member(name, head, heard_at, is_silent) for name, head, heard_at, is_silent in found if head]


def with_jobs(session: Session, found: Iterable[Member]) -> Iterator[tuple[Member, list[feed.Job]]]:
    for member in found:
        text = select(Feed.jobs).where(Feed.user == member.user, Feed.service == member.head.service)
        yield member, from_json(session.exec(text).one() or "[]")


def usage_of(session: Session, job: Job, now: float) -> CurrentUsage | None:
    """Return a watched job's usage, as its owner's feed reports it."""
    if job.sweep_id is not None or job.state is not JobState.RUNNING:
        return None
    row = JobRow._make(getattr(job, name) for name in JobRow._fields)
    return feed_overlay.join(
        with_jobs(session, members(session, job.user)), [row], lambda *_: True, now
    ).usage.get(job.id)


def failed_despite_their_exit(session: Session) -> dict[int, Cause]:
    """Return, by row, the jobs that count as done although a feed tells that their items have failed."""
    told = {
        (member.user, sweep.schedd, cluster, proc): cause
        for member in members(session)
        for sweep in member.head.sweeps
        for cluster, proc, word in sweep.failed_jobs
        if (cause := feed.known(Cause, word)) and cluster < 2**31  # PostgreSQL would refuse a larger one
    }
    columns = (col(Job.user), col(Job.schedd), col(Job.cluster), col(Job.proc))
    done = (
        select(*columns)
        .add_columns(col(Job.id))
        .where(col(Job.state) == JobState.DONE, col(Job.cause).is_(None), col(Job.stamped_sweep).is_not(None))
    )
    return {
        key: told[tuple(job)]
        for clusters in bulk.of(list({cluster for _, _, cluster, _ in told}))
        for *job, key in session.connection().execute(done.where(col(Job.cluster).in_(clusters)))
        if tuple(job) in told
    }


def note_failures(session: Session, causes: Mapping[int, Cause]) -> None:
    for key, cause in causes.items():
        reason = f"It exited well, but an item that it ran has failed: {cause}"
        session.exec(update(Job).where(col(Job.id) == key).values(cause=cause, reason=reason))
