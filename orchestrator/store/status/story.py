"""Read transitions and decisions back."""

from collections import defaultdict
from typing import NamedTuple

from sqlalchemy import func
from sqlalchemy import select as core_select
from sqlmodel import Session, col, select

from orchestrator.store.group.selection import TheirJobs
from orchestrator.store.tables import Attempt, Job, Sweep, Transition
from orchestrator.views import Event

_OF_JOB = (Job.schedd, Job.cluster, Job.proc, Job.user, Sweep.name)
_FACTS = ("id", "time", "old", "new", "action", "cause", "reason", "host")


class EventFilter(NamedTuple):
    user: str | None = None
    host: str | None = None  # the host of the transition, and not that of the job's last run
    since: float | None = None
    jobs: TheirJobs | None = None  # only SQL can tell these

    def admits(self, event: Event) -> bool:
        is_theirs = self.user in (None, event.user) and self.host in (None, event.host)
        return is_theirs and event.time >= (self.since or 0)


EVERYTHING = EventFilter()


def newest(session: Session) -> int:
    return session.exec(select(func.max(Transition.id))).one() or 0


def events(
    session: Session,
    *,
    after: int = 0,
    last: int | None = None,
    first: int | None = None,
    sweep_id: int | None = None,
    index: int | None = None,
    job: int | None = None,
    only: EventFilter = EVERYTHING,
) -> list[Event]:
    """Return the `first` or the `last` so many events after the id `after`, oldest first."""
    query = (
        core_select(Transition, *map(col, _OF_JOB))
        .join(Job, col(Job.id) == Transition.job)
        .outerjoin(Sweep, col(Sweep.id) == Job.sweep_id)
        .where(col(Transition.id) > after)
        .order_by(col(Transition.id).desc() if first is None else col(Transition.id))
        .limit(last if first is None else first)
    )
    if index is not None:
        query = query.where(
            col(Job.id).in_(select(Attempt.job).where(Attempt.sweep_id == sweep_id, Attempt.index == index)),
            func.coalesce(Transition.item, index) == index,
        )
    elif sweep_id is not None:
        # The sum hides the index, which would have every transition of a large sweep sorted first.
        query = query.where(col(Job.sweep_id) + 0 == sweep_id)
    if job is not None:
        query = query.where(col(Job.id) == job)
    if only.user is not None:
        query = query.where(col(Job.user) == only.user)
    if only.jobs is not None:
        query = query.where(*only.jobs.conditions)
    if only.host is not None:
        query = query.where(col(Transition.host) == only.host)
    if only.since is not None:
        query = query.where(col(Transition.time) >= only.since)
    rows = sorted(session.connection().execute(query), key=lambda row: row.id)
    indexes = defaultdict(list)
    for job_key, item in session.exec(
        select(Attempt.job, Attempt.index).where(col(Attempt.job).in_({row.job for row in rows}))
    ):
        indexes[job_key].append(item)
    return [
        Event(
            schedd=row.schedd,
            job_id=None if row.cluster is None else f"{row.cluster}.{row.proc}",
            user=row.user,
            sweep=row.name,
            indexes=sorted(indexes[row.job]) if row.item is None else [row.item],
            **{name: getattr(row, name) for name in _FACTS},
        )
        for row in rows
    ]
