"""The watched jobs of one user's sweep or batch."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, func
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Cause, JobState
from orchestrator.core.polling.evidence import Role
from orchestrator.store.polling.jobs import OUTCOME
from orchestrator.store.tables import HandBatch, Job
from orchestrator.views import MemberSweep

_SLACK_SECONDS = 1  # HTCondor's times are whole seconds


class TheirJobs(NamedTuple):
    user: str
    stamps: tuple[str, ...] = ()  # of a sweep
    batch: str | None = None
    program: str | None = None  # of jobs that have no batch name, as a pattern for LIKE
    since: float = 0
    until: float = math.inf
    item: int | None = None

    @classmethod
    def of(cls, sweep: MemberSweep) -> "TheirJobs":
        """`--again` renames a sweep to NAME.1, while its jobs keep the name that the new one has."""
        since = sweep.created_at - _SLACK_SECONDS
        if sweep.kind != "sweep":
            return cls(sweep.user, batch=sweep.name, since=since)
        stem, _, number = sweep.name.rpartition(".")
        stamps = (sweep.name, stem) if number.isdecimal() and sweep.finished_at else (sweep.name,)
        return cls(sweep.user, stamps, since=since, until=sweep.finished_at or math.inf)

    @property
    def conditions(self) -> list[ColumnElement[bool]]:
        found = [col(Job.sweep_id).is_(None), col(Job.user) == self.user]
        found.append(col(Job.submitted_at).between(self.since, min(self.until, 2**62)))
        if self.stamps:
            found.append(col(Job.stamped_sweep).in_(self.stamps))
        elif self.batch is not None:
            found += [col(Job.batch_name) == self.batch, col(Job.stamped_sweep).is_(None)]
        else:
            found += [
                col(Job.batch_name).is_(None),
                ("/" + col(Job.command)).like(f"%/{self.program}", escape="!"),
            ]
        return found if self.item is None else [*found, col(Job.stamped_item) == self.item]


def pattern(name: str) -> str:
    """An alert writes an underscore for each character of a name that a shell might not take as it is."""
    return name.replace("!", "!!").replace("%", "!%")


def batch_named(session: Session, user: str, name: str) -> str | None:
    like = col(HandBatch.name).like(pattern(name) + "%" * (len(name) >= 100), escape="!")
    found = session.exec(
        select(HandBatch.name).where(HandBatch.user == user, like).order_by(col(HandBatch.moved_at).desc())
    ).all()
    return name if name in found else next(iter(found), None)


def latest(session: Session, jobs: TheirJobs, most: int, *, ended: bool | None = None) -> Sequence[Job]:
    query = select(Job).where(*jobs.conditions, col(Job.role).is_distinct_from(Role.MANAGER))
    if ended is not None:
        query = query.where(col(Job.ended_at).is_not(None) if ended else col(Job.ended_at).is_(None))
    return session.exec(query.order_by(col(Job.submitted_at).desc(), col(Job.id).desc()).limit(most)).all()


class Mishap(NamedTuple):
    """Jobs that have failed alike on one host."""

    state: JobState
    cause: Cause
    reason: str | None
    host: str | None
    jobs: int
    example: int  # a row


def mishaps(session: Session, jobs: TheirJobs) -> list[Mishap]:
    kind: Any = (col(Job.state), col(Job.cause), col(Job.reason), col(Job.host))
    is_bad = OUTCOME.in_((JobState.FAILED, JobState.UNKNOWN, JobState.REMOVED))
    is_intended = col(Job.cause).in_((Cause.WITHDRAWN, Cause.CANCELLED, Cause.DROPPED))
    query: Any = select(*kind).add_columns(func.count(), func.max(Job.id)).group_by(*kind)
    query = query.where(*jobs.conditions, is_bad, ~is_intended, col(Job.role).is_distinct_from(Role.MANAGER))
    return list(map(Mishap._make, session.connection().execute(query)))
