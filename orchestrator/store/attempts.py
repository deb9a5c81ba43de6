"""An attempt is one item in one job. In a bundle it has an outcome and times of its own."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, delete, update
from sqlmodel import Session, col, select

from orchestrator.core.bundles import Outcome
from orchestrator.core.states import Cause, JobState
from orchestrator.store.tables import Attempt, Job

_OWN = ("exit_code", "exit_signal", "started_at", "ended_at")

# For queries that join an attempt to its job. A bundle's own run time is none of its items'.
SECONDS: Any = case(
    (col(Job.bundled), col(Attempt.ended_at) - Attempt.started_at), else_=col(Job.ended_at) - Job.started_at
)
SUCCEEDED: Any = case(
    (col(Job.bundled), col(Attempt.ended_at).is_not(None) & col(Attempt.cause).is_(None)),
    else_=(col(Job.state) == JobState.DONE) & col(Attempt.cause).is_(None),
)


def record(session: Session, job: Job, outcomes: Mapping[int, Outcome]) -> None:
    rows = [
        {
            "item": index,
            "cause": outcome.cause,
            "exit_code": outcome.exit and outcome.exit.code,
            "exit_signal": outcome.exit and outcome.exit.signal,
            "started_at": outcome.started_at,
            "ended_at": outcome.ended_at,
        }
        for index, outcome in outcomes.items()
    ]
    if rows:
        mine = (col(Attempt.sweep_id) == job.sweep_id, col(Attempt.job) == job.id)
        session.connection().execute(
            update(Attempt).where(*mine, col(Attempt.index) == bindparam("item")), rows
        )


def erase(session: Session, job: Job, indexes: Sequence[int]) -> None:
    """For items that a bundle handed back without having started them."""
    if indexes:
        session.exec(delete(Attempt).where(col(Attempt.job) == job.id, col(Attempt.index).in_(indexes)))


def own_facts(attempt: Attempt, job: Job) -> dict[str, Any]:
    """Those that replace its job's."""
    if not job.bundled:  # it has a cause of its own only if its outputs are missing
        return {"state": JobState.FAILED, "cause": attempt.cause} if attempt.cause else {}
    facts = {name: getattr(attempt, name) for name in _OWN}
    if attempt.ended_at is not None:
        return facts | {"state": JobState.FAILED if attempt.cause else JobState.DONE, "cause": attempt.cause}
    if job.state is JobState.DONE:  # which says nothing of this item
        return facts | (
            {"state": JobState.RUNNING}
            if job.open
            else {"state": JobState.UNKNOWN, "cause": Cause.NO_EVIDENCE}
        )
    return facts


def last_started(session: Session, sweep_id: int, indexes: Collection[int]) -> dict[int, Job]:
    """By index, for those of the items that have run before."""
    started = session.exec(
        select(Attempt.index, Job)
        .join(Job, col(Job.id) == Attempt.job)
        .where(Attempt.sweep_id == sweep_id, col(Attempt.index).in_(indexes), Job.starts > 0)
        .order_by(col(Attempt.job))
    )
    return dict(started.all())


def run_times(session: Session, sweep_id: int, first: int, last: int) -> dict[int, float]:
    """By index, for the items from `first` to `last` that are done."""
    done = session.exec(
        select(Attempt.index, SECONDS)
        .join(Job, col(Job.id) == Attempt.job)
        .where(Attempt.sweep_id == sweep_id, col(Attempt.index).between(first, last), SUCCEEDED)
        .order_by(col(Attempt.job))
    )
    return {index: seconds for index, seconds in done if seconds is not None}


def of_job(session: Session, job: Job) -> Sequence[Attempt]:
    return session.exec(select(Attempt).where(Attempt.job == job.id)).all()


def at(session: Session, job: Job, index: int) -> Attempt | None:
    return session.get(Attempt, (job.sweep_id, index, job.id))


def note_leftovers(session: Session, sweep_id: int, leftovers: Mapping[int, dict[str, str]]) -> None:
    """For the live attempts of those items."""
    live = (col(Attempt.sweep_id) == sweep_id, col(Attempt.index) == bindparam("item"), col(Attempt.live))
    rows = [{"item": index, "leftovers": found} for index, found in leftovers.items()]
    session.connection().execute(update(Attempt).where(*live), rows)


class LastRun(NamedTuple):
    job: int
    seconds: float | None  # of the item in that job
    bundled: bool


def last_runs_within(session: Session, sweep_id: int, span: range) -> dict[int, LastRun]:
    """By index, of the last job that started."""
    found = session.connection().execute(
        select(Attempt.index, Job.id, SECONDS, Job.bundled)
        .join(Job, col(Job.id) == Attempt.job)
        .where(
            Attempt.sweep_id == sweep_id,
            col(Attempt.index).between(span.start, span.stop - 1),
            Job.starts > 0,
        )
        .order_by(col(Attempt.index), col(Attempt.job))
    )
    return {index: LastRun(job, seconds, bundled) for index, job, seconds, bundled in found.all()}
