"""A sweep's items that ended badly, grouped by state and cause."""

import random
import shlex
from collections import Counter
from typing import Any, NamedTuple

from sqlalchemy import ColumnElement, cast, exists, func
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator import views
from orchestrator.core.lifecycle.states import Cause, Demand, ItemState, JobState
from orchestrator.core.sweeps.description import Row
from orchestrator.store import bulk
from orchestrator.store.status import attempts, queries
from orchestrator.store.tables import Item, Job, Sweep
from orchestrator.store.tables.columns import BIG

_EXAMPLES = 3
_SAMPLE = 2000
# A group's examples and hosts come from this many items, since a long read would hold up the poll.
_LOOKED_AT = 2000
_INTENDED = (Cause.CANCELLED, Cause.DROPPED)
_TROUBLED = (ItemState.FAILED, ItemState.UNKNOWN, ItemState.CANCELLED)


def of_sweep(session: Session, sweep: Sweep) -> list[views.Failure]:
    """`stderr` is left unset, since it is in files. Items that `cancel` or an update ended are left out."""
    groups = session.exec(
        select(Item.state, Item.cause, func.count())
        .where(Item.sweep_id == sweep.id, col(Item.state).in_(_TROUBLED), col(Item.cause).is_not(None))
        .where(_is_listed())
        .group_by(col(Item.state), col(Item.cause))
    ).all()
    return [
        _failure(session, sweep, ItemState(state), Cause(cause), count)
        for state, cause, count in groups
        if cause and cause not in _INTENDED
    ]


def causes(session: Session, sweep: Sweep) -> dict[Cause, int]:
    ended_badly = col(Item.state).in_((ItemState.FAILED, ItemState.UNKNOWN))
    counted = select(Item.cause, func.count()).where(Item.sweep_id == sweep.id, ended_badly)
    return {Cause(cause): count for cause, count in session.exec(counted.group_by(col(Item.cause))) if cause}


def jobs_that_exited_well(session: Session, sweep: Sweep, most: int) -> list[tuple[int, int, str]]:
    """Return the cluster, proc and cause of failed items' last jobs, where the queue shows a success.

    A bundle has not failed for one of its items.
    """
    failed = select(attempts.last_job(started=False), Item.cause).where(
        Item.sweep_id == sweep.id, Item.state == ItemState.FAILED
    )
    by_job = {key: cause for key, cause in session.exec(failed.limit(most)) if key and cause}
    done = select(Job.id, Job.cluster, Job.proc).where(
        col(Job.id).in_(by_job), Job.state == JobState.DONE, ~col(Job.bundled)
    )
    return [(cluster or 0, proc or 0, str(by_job[key])) for key, cluster, proc in session.exec(done)]


def _failure(session: Session, sweep: Sweep, state: ItemState, cause: Cause, count: int) -> views.Failure:
    alike = (
        col(Item.sweep_id) == sweep.id,
        col(Item.state) == state,
        col(Item.cause) == cause,
        _is_listed(),
    )
    first = select(Item.index).where(*alike).order_by(col(Item.index))
    looked_at = first.limit(_LOOKED_AT)
    # One example for each of the commonest reasons comes first, so that exit code 1 cannot hide exit code 2.
    of_reasons = (
        select(func.min(Item.index))
        .where(Item.sweep_id == sweep.id, col(Item.index).in_(looked_at))
        .group_by(col(Item.reason))
        .order_by(func.count().desc())
    )
    indexes = dict.fromkeys(
        [*session.exec(of_reasons.limit(_EXAMPLES)), *session.exec(first.limit(_EXAMPLES))]
    )
    examples = [session.get_one(Item, (sweep.id, index)) for index in list(indexes)[:_EXAMPLES]]
    runs = attempts.last_runs(session, sweep.id, session.exec(looked_at).all(), started=False)
    hosts = Counter(run.host for run in runs.values() if run.host)  # a bundle counts for each of its items
    return views.Failure(
        cause=cause,
        state=state,
        count=count,
        reason=examples[0].reason,
        hosts=dict(hosts.most_common(20)),
        examples=queries.with_attempts(session, sweep, examples),
        stderr=None,
        command=f"htco retry {shlex.quote(sweep.name)} --cause {cause}",
    )


class Ended(NamedTuple):
    number: int  # the item's index
    row: Row
    state: ItemState
    job: int | None  # its last job
    host: str | None


def members(session: Session, sweep: Sweep, failure: views.Failure, limit: int) -> list[Ended]:
    """Return all of them or, if they are more than `limit`, about so many from the whole range."""
    alike = [col(Item.state) == failure.state, col(Item.cause) == failure.cause, _is_listed()]
    if failure.count > limit:
        # Multiples of the golden ratio spread evenly, and follow no grid's pattern.
        scattered = cast(col(Item.index), BIG) * 2_654_435_761 % 2**32
        drawn = select(Item.index).where(
            Item.sweep_id == sweep.id, *alike[:2], scattered < 2**32 * limit // failure.count
        )
        alike = [col(Item.index).in_(drawn.correlate(None)), _is_listed()]
    return _ended(session, sweep, *alike, limit=2 * limit)


def sample_of_ended(session: Session, sweep: Sweep, total: int) -> list[Ended]:
    """Draw done and failed items at random, since every n-th item would follow a grid's pattern."""
    drawn = random.Random(0).sample(range(total), min(total, _SAMPLE))
    found = (_ended(session, sweep, col(Item.index).in_(some), limit=_SAMPLE) for some in bulk.of(drawn))
    return [one for some in found for one in some if one.state in (ItemState.DONE, ItemState.FAILED)]


def removed_by_a_person(session: Session, sweep: Sweep) -> int:
    alike = (col(Item.state) == ItemState.CANCELLED, col(Item.cause) == Cause.PERSON, _is_listed())
    return session.exec(select(func.count()).where(col(Item.sweep_id) == sweep.id, *alike)).one()


def _ended(session: Session, sweep: Sweep, *where: ColumnElement[bool], limit: int) -> list[Ended]:
    last_job = attempts.last_job(started=False)
    host = select(Job.host).where(col(Job.id) == last_job).scalar_subquery()
    facts: Any = (Item.index, Item.row, Item.state, last_job, host)
    query = select(*facts).where(col(Item.sweep_id) == sweep.id, *where).order_by(col(Item.index))
    return list(map(Ended._make, session.connection().execute(query.limit(limit))))


def _is_listed() -> ColumnElement[bool]:
    """A dropped item keeps no other cause of trouble. The subquery lets SQLite count by the index alone."""
    same = aliased(Item)
    its = (col(same.sweep_id) == Item.sweep_id, col(same.index) == Item.index)
    return (col(Item.cause) != Cause.PERSON) | ~exists().where(*its, col(same.demand) == Demand.DROPPED)
