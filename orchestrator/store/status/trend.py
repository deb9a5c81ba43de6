"""A sweep's states over time and its run times, at a cost that does not grow with its size."""

import random
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import ItemState, JobState
from orchestrator.store.status import attempts
from orchestrator.store.tables import Attempt, Sweep, TrendPoint

# Points are at least this share of the sweep's age apart, so a month of them is under 2,000 rows.
_SPACING = 1 / 150
SAMPLE = 3000


class Point(NamedTuple):
    time: float
    counts: Mapping[str, int]


class RunTimes(NamedTuple):
    seconds: dict[JobState, list[float]]  # of the jobs that are done, and of those that failed
    is_sample: bool


def note(session: Session, sweep: Sweep, counts: Mapping[ItemState, int], now: float) -> None:
    """A change that comes too soon is left to a later call, unless it ends the sweep and none will come."""
    mine = select(TrendPoint).where(TrendPoint.sweep_id == sweep.id)
    last = session.exec(mine.order_by(col(TrendPoint.time).desc()).limit(1)).first()
    present = {str(state): count for state, count in counts.items() if count}
    if last and last.counts == present:
        return
    if last is None or now - last.time >= max(1, (now - sweep.created_at) * _SPACING):
        session.add(TrendPoint(sweep_id=sweep.id, time=now, counts=present))
    elif all(state.is_final for state, count in counts.items() if count):
        last.counts = present


def points(session: Session, sweep: Sweep) -> list[Point]:
    found = select(TrendPoint.time, TrendPoint.counts).where(TrendPoint.sweep_id == sweep.id)
    return [Point(*row) for row in session.connection().execute(found.order_by(col(TrendPoint.time)))]


def run_times(session: Session, sweep: Sweep) -> RunTimes:
    """Return the run times of all ended attempts or, where those are many, of items drawn at random."""
    mine = col(Attempt.sweep_id) == sweep.id
    query = select(attempts.SUCCEEDED, attempts.SECONDS).where(mine, attempts.HAS_OUTCOME)
    beyond = select(Attempt.job).where(mine, attempts.HAS_OUTCOME).offset(SAMPLE).limit(1)
    if is_sample := session.exec(beyond).first() is not None:
        # The sample is random, since run time often grows with the index and the latest jobs would mislead.
        reached = session.exec(select(func.max(Attempt.index)).where(mine)).one() + 1
        drawn = random.Random(sweep.id).sample(range(reached), min(SAMPLE, reached))
        query = query.where(col(Attempt.index).in_(drawn))
    seconds: dict[JobState, list[float]] = {JobState.DONE: [], JobState.FAILED: []}
    for succeeded, took in session.connection().execute(query):
        if took is not None:
            seconds[JobState.DONE if succeeded else JobState.FAILED].append(max(0, took))
    return RunTimes(seconds, is_sample)
