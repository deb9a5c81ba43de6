"""The latest runs of everybody's jobs, and what was found in them."""

from collections.abc import Collection
from typing import Any

from sqlalchemy import ColumnElement, func, select
from sqlmodel import Session, col

from orchestrator.core.group.review import SiblingRun, Siblings
from orchestrator.core.lifecycle.states import JobState
from orchestrator.store.polling.jobs import OPEN
from orchestrator.store.tables import Job, Review, Sweep


def current(session: Session) -> Review:
    """A new one is saved only if the session writes."""
    review = session.get(Review, 1)
    if review is None:
        session.add(review := Review())
    return review


def runs(session: Session, since: float, most: int) -> list[SiblingRun]:
    """Jobs that have exited since then, in that order; then the running jobs of those who had failures."""
    exited = (col(Job.ended_at) >= since, col(Job.state).in_((JobState.DONE, JobState.FAILED)))
    # Apart, so that each can use the index by sweep and end.
    kinds = (col(Job.sweep_id).is_(None), col(Job.sweep_id).in_(select(col(Sweep.id))))
    ended = [run for kind in kinds for run in _runs(session, most, kind, *exited)]
    ended.sort(key=lambda run: run.ended_at or 0)
    users = {run.batch.user for run in ended if run.failed}
    running = (OPEN, col(Job.state) == JobState.RUNNING, col(Job.user).in_(users))
    return ended + (_runs(session, most, *running) if users else [])


def _runs(session: Session, most: int, *where: ColumnElement[bool]) -> list[SiblingRun]:
    whose: list[Any] = [Job.user, func.coalesce(Sweep.name, Job.stamped_sweep), Job.batch_name, Job.command]
    query = (
        select(*whose, col(Job.host), col(Job.started_at), col(Job.ended_at), col(Job.state))
        .outerjoin(Sweep, col(Sweep.id) == Job.sweep_id)
        .where(*where)
        .order_by(col(Job.ended_at).desc())
        .limit(most)
    )
    return [
        SiblingRun(
            Siblings.of(*batch), host or "", started_at or ended_at or 0, ended_at, state is JobState.FAILED
        )
        for *batch, host, started_at, ended_at, state in session.connection().execute(query)
    ]


def queued_users(session: Session) -> Collection[str]:
    return session.scalars(select(col(Job.user)).where(OPEN).distinct()).all()
