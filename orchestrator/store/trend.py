"""A sweep's states over time and its run times, at a cost that does not grow with its size."""

import random
from collections.abc import Mapping
from typing import NamedTuple

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator.core.states import ItemState, JobState
from orchestrator.store.tables import Attempt, Job, Sweep
from orchestrator.store.trend_tables import TrendPoint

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
    """A change that comes too soon is picked up by a later call. After a sweep's end none comes."""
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
    """Of every job that has ended or, where those are many, of the jobs of items drawn at random."""
    execute = session.connection().execute
    columns = select(Job.id, Job.state, Job.started_at, Job.ended_at)
    ended = (col(Job.sweep_id) == sweep.id, col(Job.ended_at).is_not(None))
    beyond = select(Job.id).where(*ended).offset(SAMPLE).limit(1)
    if is_sample := session.exec(beyond).first() is not None:
        # Not the latest jobs: items often come in an order that their run time follows.
        reached = session.exec(select(func.max(Attempt.index)).where(Attempt.sweep_id == sweep.id)).one() + 1
        drawn = random.Random(sweep.id).sample(range(reached), min(SAMPLE, reached))
        jobs = select(Attempt.job).where(Attempt.sweep_id == sweep.id, col(Attempt.index).in_(drawn))
        rows = execute(columns.where(col(Job.id).in_(jobs)))
    else:
        rows = execute(columns.where(*ended))
    seconds: dict[JobState, list[float]] = {JobState.DONE: [], JobState.FAILED: []}
    for _, state, start, end in rows:
        if state in seconds and start is not None and end is not None:
            seconds[state].append(max(0, end - start))
    return RunTimes(seconds, is_sample)
