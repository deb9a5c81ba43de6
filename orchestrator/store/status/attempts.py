"""An attempt is one item in one job. Read how items' attempts have gone."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from sqlalchemy import bindparam, case, delete, update
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import Cause, ItemState, JobState
from orchestrator.core.submitting.bundles import Outcome
from orchestrator.store.tables import Attempt, Item, Job, Revision, Sweep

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


def latest_job_ids(session: Session, sweep: Sweep, limit: int) -> Sequence[int]:
    ended = select(Job.id).where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
    return session.exec(ended.order_by(col(Job.ended_at).desc()).limit(limit)).all()


def item_runs(session: Session, bundle_ids: Sequence[int]) -> dict[int, list[tuple[bool, float]]]:
    """For each bundle, whether each item that ended in it succeeded, and its seconds."""
    runs: dict[int, list[tuple[bool, float]]] = {job: [] for job in bundle_ids}
    for job, succeeded, seconds in session.exec(
        select(Attempt.job, SUCCEEDED, SECONDS)
        .join(Job, col(Job.id) == Attempt.job)
        .where(col(Job.id).in_(bundle_ids), col(Attempt.ended_at).is_not(None))
    ):
        runs[job].append((bool(succeeded), seconds))
    return runs


def first_and_last_items(session: Session, sweep: Sweep, each: int) -> list[Item]:
    query = select(Item).where(Item.sweep_id == sweep.id).limit(each)
    ends = (col(Item.index).asc(), col(Item.index).desc())
    return [item for order in ends for item in session.exec(query.order_by(order))]


class Ending(NamedTuple):
    number: int  # the item's index
    state: ItemState
    reason: str | None
    dropped: bool
    stamp: str | None  # of its last job that started
    function: str | None  # that this job called


def endings(session: Session, sweep_id: int, indexes: Sequence[int]) -> list[Ending]:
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
