"""DAGs, factories and named batches: what their jobs add to them, and how they stand."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

from sqlalchemy import delete, func
from sqlmodel import Session, col, select

from orchestrator.core.group import batches
from orchestrator.core.group.batches import GAP_SECONDS, BatchTally
from orchestrator.core.lifecycle.states import QUEUED_JOB_STATES, JobState
from orchestrator.core.polling.evidence import Ad, Factory, Role
from orchestrator.core.text import one_line
from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.tables import HandBatch, Job
from orchestrator.views import MemberSweep, shown_job_state

_MOST = 200  # plain ones for each user, since some tools give every job a name of its own
_KEPT = 100
_SHOWN_SECONDS = 86400
_IS_BY_HAND = ((col(Job.sweep_id) + 0).is_(None), col(Job.stamped_sweep).is_(None))


class JobNews(NamedTuple):
    job: Job  # as it stands after the news
    ad: Ad | None
    evictions: int
    has_ended: bool


class _Rows:
    def __init__(self, session: Session, users: Collection[str]) -> None:
        self._session = session
        theirs = session.exec(select(HandBatch).where(col(HandBatch.user).in_(users)))
        self._rows = {(row.user, row.name): row for row in theirs}
        self._counts = Counter(user for user, _ in self._rows)

    def find(
        self, user: str, name: str, schedd: str, submitted_at: float, *, is_managed: bool
    ) -> HandBatch | None:
        """Return the batch that a job belongs to. One of an earlier batch of that name has none."""
        row = self._rows.get((user, name))
        if row is None:
            if self._counts[user] >= _MOST and not is_managed:
                return None
            self._counts[user] += 1
            tally = BatchTally(created_at=submitted_at)
            row = HandBatch(user=user, name=name, schedd=schedd, moved_at=submitted_at, tally=tally)
            self._rows[user, name] = row
            self._session.add(row)
        elif submitted_at > row.moved_at + GAP_SECONDS and not self._is_at_work(row, submitted_at):
            row.tally = BatchTally(created_at=submitted_at)
            row.schedd = schedd
            row.is_managed = False
        row.moved_at = max(row.moved_at, submitted_at)
        row.is_managed |= is_managed
        return row

    def _is_at_work(self, row: HandBatch, before: float) -> bool:
        its = (col(Job.user) == row.user, col(Job.batch_name) == row.name, col(Job.submitted_at) < before)
        queued = select(Job.id).where(OPEN, *_IS_BY_HAND, *its)
        return bool(row.tally.live) or self._session.exec(queued.limit(1)).first() is not None


def take_news(session: Session, news: Sequence[JobNews]) -> None:
    if not news:
        return
    rows = _Rows(session, {one.job.user for one in news})
    for job, ad, evictions, has_ended in sorted(news, key=lambda one: one.job.submitted_at):
        is_managed = bool(ad and (ad.dag or ad.factory))
        row = rows.find(job.user, job.batch_name or "", job.schedd, job.submitted_at, is_managed=is_managed)
        if row is None or (job.ended_at and job.ended_at < row.tally.created_at - GAP_SECONDS):
            continue
        tally = row.tally
        if evictions or job.submitted_at < tally.created_at:
            created_at = min(tally.created_at, job.submitted_at)
            tally = replace(tally, created_at=created_at, evictions=tally.evictions + evictions)
        if ad and ad.dag:
            tally = replace(tally, dag=ad.dag, dagman=shown_job_state(job.state, job.cause))
        elif job.role is Role.MANAGER and ad is None and tally.dag and job.state is JobState.UNKNOWN:
            tally = replace(tally, dagman=job.state)
        elif has_ended and job.role is not Role.MANAGER:
            tally = tally.with_end(shown_job_state(job.state, job.cause))
        if ad and ad.factory:
            tally = tally.with_made(ad.job_id.cluster, ad.factory)
        row.tally = tally
        row.moved_at = max(row.moved_at, job.ended_at or 0)


def take_factories(session: Session, schedd: str, ads: Sequence[Ad], now: float) -> None:
    """`ads` are those of all watched factories that the schedd has."""
    live: dict[tuple[str, str], dict[int, Factory]] = defaultdict(dict)
    rows = _Rows(session, {ad.owner for ad in ads}) if ads else None
    for ad in ads:
        if rows and ad.factory and ad.batch_name:
            rows.find(ad.owner, ad.batch_name, schedd, ad.submitted_at, is_managed=True)
            live[ad.owner, ad.batch_name][ad.job_id.cluster] = ad.factory
    for row in session.exec(select(HandBatch).where(HandBatch.schedd == schedd, col(HandBatch.is_managed))):
        its = live.get((row.user, row.name), {})
        if (its or row.tally.live) and (tally := row.tally.with_live(its)) != row.tally:
            row.tally = tally
            row.moved_at = now


def shown(
    session: Session, now: float, user: str | None = None, name: str | None = None
) -> list[MemberSweep]:
    """Return those that are unfinished, and then those that ended in the last day. With a name, any."""
    query = select(HandBatch).order_by(col(HandBatch.user), col(HandBatch.name))
    if user is not None:
        query = query.where(HandBatch.user == user)
    if name is not None:
        query = query.where(HandBatch.name == name)
    rows = session.exec(query).all()
    queued = _queued(session) if rows else {}
    found = (_view(row, queued.get((row.user, row.name), {})) for row in rows)
    recent = [one for one in found if name or (one.finished_at or now) > now - _SHOWN_SECONDS]
    return sorted(recent, key=lambda one: -(one.finished_at or now))


def _queued(session: Session) -> dict[tuple[str, str], dict[JobState, int]]:
    kind = (col(Job.user), col(Job.batch_name), col(Job.state))
    works = (col(Job.role).is_distinct_from(Role.MANAGER), col(Job.state).in_(QUEUED_JOB_STATES))
    query = select(*kind, func.count()).where(OPEN, *_IS_BY_HAND, col(Job.batch_name).is_not(None), *works)
    counts: dict[tuple[str, str], dict[JobState, int]] = defaultdict(dict)
    for user, name, state, jobs in session.exec(query.group_by(*kind)):
        counts[user, name or ""][state] = jobs
    return counts


def _view(row: HandBatch, queued: dict[JobState, int]) -> MemberSweep:
    found = batches.judge(row.tally, queued)
    return MemberSweep(
        user=row.user,
        name=row.name,
        kind=row.tally.kind,
        state=found.state,
        counts=found.counts,
        reason=found.reason and one_line(found.reason),
        has_stopped=found.has_stopped,
        schedd=row.schedd,
        created_at=row.tally.created_at,
        finished_at=row.moved_at if found.state.is_final else None,
        evictions=row.tally.evictions,
        heard_at=row.moved_at,
    )


def expire(session: Session, before: float) -> None:
    """Keep those that have ended only as long as their jobs, and only each user's latest."""
    queued = _queued(session)
    ended: Counter[str] = Counter()
    for row in session.exec(select(HandBatch).order_by(col(HandBatch.moved_at).desc())).all():
        if batches.judge(row.tally, queued.get((row.user, row.name), {})).state.is_final:
            ended[row.user] += 1
            if row.moved_at < before or ended[row.user] > _KEPT:
                session.delete(row)


def forget_all_but(session: Session, schedds: Collection[str], users: Collection[str]) -> None:
    """Where a user's queued jobs are forgotten, their DAGs and factories would seem to go on for ever."""
    session.exec(
        delete(HandBatch).where(col(HandBatch.schedd).in_(schedds), col(HandBatch.user).not_in(users))
    )
