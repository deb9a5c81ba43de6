"""All that a scrape or the group's status reads. Its cost follows the queue, not the number of items."""

import json
from collections import Counter as Tally
from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

from sqlalchemy import ColumnElement, func, or_, select
from sqlmodel import Session, col

from orchestrator.core.group import feed, feed_overlay
from orchestrator.core.group.feed_overlay import CurrentUsage, IdleJobs, JobRow, Member
from orchestrator.core.lifecycle.states import Cause, ItemState, JobState, SweepState
from orchestrator.core.records.staleness import Standing
from orchestrator.host.settings import Settings
from orchestrator.store.group import feeds
from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.tables import Attempt, AvoidedHost, Counter, ItemCount, Job, Schedd, Sweep
from orchestrator.store.usage.current import Efficiency, current_usage, efficiency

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
    finished_at: float | None
    tally: Standing | None


class Count(NamedTuple):
    name: str
    labels: dict[str, str]  # `sweep` among them
    value: float
    is_ours: bool  # False for a member's sweep


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    schedds: list[Schedd]
    sweeps: dict[int, SweepRow]
    items: dict[tuple[int, ItemState], int]
    avoided: list[tuple[int, str]]  # a sweep's id and a host
    idle: list[IdleJobs]
    jobs: list[JobRow]  # running and held, oldest first
    first_items: dict[int, int]  # by JobRow.id
    usage: dict[int, CurrentUsage]  # by JobRow.id
    efficiency: list[Efficiency]
    counts: list[Count]
    members: list[Member]

    def sweep_of(self, job: JobRow | IdleJobs) -> str:
        """The name of our sweep or of a member's; empty for a job of none."""
        return self.sweeps[job.sweep_id].name if job.sweep_id else job.stamped_sweep or ""

    def most_telling_first(self) -> list[JobRow]:
        """Put troubled jobs first. Users, sweeps and troubles take turns, so each alert has a job to name."""
        seen: Tally[object] = Tally()
        ranks = {}
        for job in self.jobs:
            troubles = self.troubles(job)
            seen[kind := (job.user, job.sweep_id or job.stamped_sweep, troubles)] += 1
            ranks[job.id] = (not troubles, seen[kind])
        return sorted(self.jobs, key=lambda job: ranks[job.id])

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
    settings: Settings,
    sweep_id: int | None = None,
    user: str | None = None,
    only_ours: bool = False,
) -> Snapshot:
    """`sweep_id`, `user` and `only_ours` narrow the jobs."""
    only: list[ColumnElement[bool]] = [_SWEEP_OF_JOB.is_not(None)] if only_ours else []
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
    group = (col(Job.schedd), col(Job.sweep_id), col(Job.stamped_sweep), col(Job.user))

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
    of_members = col(Counter.sweep).contains("/")
    counts = select(Counter).where(or_(col(Counter.sweep) == "", col(Counter.sweep).in_(names), of_members))

    schedds = list(session.scalars(select(Schedd)))
    waiting = [IdleJobs(*row) for row in rows(idle.group_by(*group))]
    started = sorted(map(JobRow._make, rows(jobs)))
    members = [] if only_ours or sweep_id else feeds.members(session, user)
    polled = {schedd.name for schedd in schedds if schedd.polled_at}
    stamps = (
        {(job.user, job.stamped_sweep) for found in (waiting, started) for job in found} if members else ()
    )

    def sees(member: str, sweep: feed.Sweep) -> bool:
        is_chosen = {"*", member} & set(settings.watch_users) or (member, sweep.name) in stamps
        return sweep.schedd in polled and bool(is_chosen)

    added = feed_overlay.join(feeds.with_jobs(session, members), started, sees, now)
    usage = current_usage(session, *only, now=now, period_seconds=settings.period_seconds, but=added.usage)
    return Snapshot(
        schedds=schedds,
        sweeps={row.id: SweepRow(*row) for row in rows(shown)},
        items={(sweep, state): n for sweep, state, n in rows(items.where(col(ItemCount.sweep_id).in_(ids)))},
        avoided=[(sweep, host) for sweep, host in rows(avoided.where(col(AvoidedHost.sweep_id).in_(ids)))],
        idle=waiting + added.idle,
        jobs=started + added.jobs,
        first_items=dict(rows(first_items.group_by(col(Attempt.job))).all()),
        usage=added.over(usage),
        efficiency=efficiency(session),
        counts=[
            Count(
                row.name,
                json.loads(row.labels) | {"sweep": row.sweep.rpartition("/")[2]},
                row.value,
                "/" not in row.sweep,
            )
            for row in rows(counts)
        ],
        members=members,
    )


def hold_reasons(session: Session, ids: Collection[int]) -> dict[int, str]:
    found = select(col(Job.id), col(Job.reason)).where(col(Job.id).in_(ids), col(Job.reason).is_not(None))
    return {key: reason or "" for key, reason in session.connection().execute(found)}
