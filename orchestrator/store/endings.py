"""How items have ended, and in which job: just enough to find what a function's call left."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sqlalchemy import select
from sqlmodel import Session, col

from orchestrator.core.states import ItemState
from orchestrator.store.tables import Attempt, Item, Job, Revision


class Ending(NamedTuple):
    number: int  # the item's index
    state: ItemState
    reason: str | None
    dropped: bool
    stamp: str | None  # of its last job that started
    function: str | None  # that this job called


def of(session: Session, sweep_id: int, indexes: Sequence[int]) -> list[Ending]:
    """In the order given."""
    connection = session.connection()
    of_job: Any = (Attempt.index, Job.id, Job.submitted_at, Job.revision)
    runs = connection.execute(
        select(*of_job)
        .join(Job, col(Job.id) == Attempt.job)
        .where(col(Attempt.sweep_id) == sweep_id, col(Attempt.index).in_(indexes), col(Job.starts) > 0)
        .order_by(col(Attempt.index), col(Attempt.job))
    )
    last = {index: (_stamp(key, at), revision) for index, key, at, revision in runs}
    functions = {
        key: session.get_one(Revision, key).description.function for key in {key for _, key in last.values()}
    }
    of_item: Any = (Item.index, Item.state, Item.reason, Item.dropped)
    found = {}
    for index, state, reason, dropped in connection.execute(
        select(*of_item).where(col(Item.sweep_id) == sweep_id, col(Item.index).in_(indexes))
    ):
        its_stamp, revision = last.get(index, (None, None))
        found[index] = Ending(index, state, reason, dropped, its_stamp, functions.get(revision))
    return [found[index] for index in indexes]


def stamp(job: Job) -> str:
    """Names a job for good, also among those of an earlier state folder. Its token goes when it is closed."""
    return _stamp(job.id, job.submitted_at)


def _stamp(key: int, submitted_at: float) -> str:
    return f"{key}-{submitted_at:.0f}"
