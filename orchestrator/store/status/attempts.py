"""An attempt is one item in one job. Read how items' attempts have gone."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import case, func
from sqlalchemy import select as core_select
from sqlalchemy.orm import aliased
from sqlmodel import Session, col, select

from orchestrator.core.lifecycle.states import AttemptState, Cause, ItemState, JobState
from orchestrator.store.polling import jobs
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Attempt, Item, Job, Sweep

# An attempt has these facts of its own, since a bundle's exit and times are not those of its items.


_OWN = ("exit_code", "exit_signal", "started_at", "ended_at")
_WITH_OUTCOME = {AttemptState.DONE: JobState.DONE, AttemptState.FAILED: JobState.FAILED}
SECONDS: Any = col(Attempt.ended_at) - Attempt.started_at
SUCCEEDED = col(Attempt.state) == AttemptState.DONE
HAS_OUTCOME = col(Attempt.state).in_(list(_WITH_OUTCOME))


class LastRun(NamedTuple):
    """An item's last job, and how the item fared in it."""

    job: int
    submitted_at: float
    revision: int | None
    host: str | None
    bundled: bool
    seconds: float | None
    succeeded: bool

    @property
    def stamp(self) -> str:
        return stamp(self.job, self.submitted_at)


def stamp(job: int, submitted_at: float) -> str:
    """A stamp names a job for good, even across state folders. A token would not: it goes at the close."""
    return f"{job}-{submitted_at:.0f}"


def last_job(*, started: bool) -> Any:
    """The id of the last job of each item that a query reads, or of the last one that started.

    For a done item that is the job which got it done, even if a rerun has failed since.
    """
    attempt = aliased(Attempt)
    query = select(func.max(attempt.job)).where(
        attempt.sweep_id == Item.sweep_id, attempt.index == Item.index
    )
    if started:
        job = aliased(Job)
        query = query.join(job, col(job.id) == attempt.job).where(job.starts > 0)
    done_by = case((col(Item.state) == ItemState.DONE, col(Item.done_by)))
    return func.coalesce(done_by, query.correlate(Item).scalar_subquery())


def last_runs(
    session: Session, sweep_id: int, indexes: Sequence[int], *, started: bool = True
) -> dict[int, LastRun]:
    """Return each item's last run by index, for the items that have had a job."""
    of_job: Any = (Job.id, Job.submitted_at, Job.revision, Job.host, Job.bundled)
    query = (
        core_select(col(Item.index), *of_job, SECONDS, SUCCEEDED)
        .join_from(Item, Attempt, items.OF_ATTEMPT & (col(Attempt.job) == last_job(started=started)))
        .join(Job, col(Job.id) == Attempt.job)
        .where(col(Item.sweep_id) == sweep_id)
    )
    found = (session.connection().execute(query.where(among)) for among in items.among(indexes))
    return {index: LastRun(*facts) for some in found for index, *facts in some}


def telling_stamps(session: Session, sweep_id: int, span: range) -> set[tuple[int, str]]:
    """Each item's index, with the stamps of its last run and of the one that made its last good result."""
    query = select(Item.index, Job.id, Job.submitted_at).join(Job, col(Job.id) == Item.done_by)
    good = session.exec(query.where(Item.sweep_id == sweep_id, *items.among(span)))
    last = ((index, run.stamp) for index, run in last_runs(session, sweep_id, span).items())
    return {*last, *((index, stamp(job, submitted_at)) for index, job, submitted_at in good)}


def last_jobs(session: Session, sweep_id: int, indexes: Sequence[int]) -> dict[int, Job]:
    """Return each item's last job that started by index, for the items that have one."""
    runs = last_runs(session, sweep_id, indexes)
    by_key = {job.id: job for job in jobs.by_ids(session, list({run.job for run in runs.values()}))}
    return {index: by_key[run.job] for index, run in runs.items()}


def own_facts(attempt: Attempt, job: Job) -> dict[str, Any]:
    """The facts of an attempt that differ from those of its job."""
    own = {name: getattr(attempt, name) for name in _OWN}
    if state := _WITH_OUTCOME.get(attempt.state):
        is_excused = attempt.cause and job.cause is Cause.BAD_HOST and job.state is JobState.FAILED
        return own | {"state": state, "cause": job.cause if is_excused else attempt.cause}
    if not job.bundled:
        return {}
    if job.state is not JobState.DONE:
        return own
    # A bundle's good exit says nothing of this item.
    return own | (
        {"state": JobState.RUNNING} if job.open else {"state": JobState.UNKNOWN, "cause": Cause.NO_EVIDENCE}
    )


def live_in(session: Session, job: Job) -> Sequence[Attempt]:
    return session.exec(select(Attempt).where(Attempt.job == job.id, items.IS_LIVE)).all()


def to_close(
    session: Session, sweep_id: int, job_keys: Collection[int], indexes: Sequence[int] | None
) -> list[Any]:
    """Read what closing these live attempts' records needs. This is several times as fast as loading them."""
    of_attempt: Any = (
        Attempt.job,
        Attempt.index,
        Attempt.row,
        Attempt.record,
        Attempt.own,
        Attempt.leftovers,
    )
    of_item: Any = (col(Item.row).label("item_row"), Item.done_by, Item.next_basis, Item.harvests)
    query = core_select(*of_attempt, *of_item).join_from(Attempt, Item, items.OF_ATTEMPT).where(items.IS_LIVE)
    if indexes is None:
        return list(session.connection().execute(query.where(col(Attempt.job).in_(job_keys))))
    query = query.where(col(Attempt.sweep_id) == sweep_id)
    found = (
        session.connection().execute(query.where(some)) for some in items.among(indexes, col(Attempt.index))
    )
    return [row for some in found for row in some if row.job in job_keys]


def live_states(session: Session, job_keys: Sequence[int]) -> dict[int, dict[int, AttemptState]]:
    """By job, and then by index."""
    found: dict[int, dict[int, AttemptState]] = {key: {} for key in job_keys}
    query = select(Attempt.job, Attempt.index, Attempt.state).where(
        col(Attempt.job).in_(job_keys), items.IS_LIVE
    )
    for key, index, state in session.connection().execute(query):
        found[key][index] = AttemptState(state)
    return found


def any_of(session: Session, job: Job) -> Attempt | None:
    return session.exec(select(Attempt).where(Attempt.job == job.id).limit(1)).first()


def most_telling(session: Session, job: Job) -> Attempt | None:
    """Of a bundle's attempts, return the first that is under way, or else the one that it was stopped at."""
    trouble = case(
        (items.IS_LIVE, 0), (col(Attempt.state) == AttemptState.STOPPED, 1), (~SUCCEEDED, 2), else_=3
    )
    its = select(Attempt).where(Attempt.job == job.id).join(Item, items.OF_ATTEMPT)
    is_running = col(Item.state) == ItemState.RUNNING
    return session.exec(
        its.order_by(trouble, is_running.desc(), col(Item.rank), col(Attempt.index)).limit(1)
    ).first()


def ended_in(session: Session, job_keys: Sequence[int]) -> dict[int, int]:
    """How many items have ended in each of these jobs."""
    counted = select(Attempt.job, func.count()).where(col(Attempt.job).in_(job_keys), HAS_OUTCOME)
    return dict(session.exec(counted.group_by(col(Attempt.job))).all())


def cancelling(session: Session, job_keys: Sequence[int]) -> set[int]:
    """The indexes of those jobs' items that a person has cancelled."""
    asked = (col(Attempt.job).in_(job_keys), Attempt.state == AttemptState.CANCELLING)
    return set(session.exec(select(Attempt.index).where(*asked)))


def at(session: Session, job: Job, index: int) -> Attempt | None:
    return session.get(Attempt, (job.sweep_id, index, job.id))


def latest_job_ids(session: Session, sweep: Sweep, limit: int) -> Sequence[int]:
    ended = select(Job.id).where(Job.sweep_id == sweep.id, col(Job.ended_at).is_not(None))
    return session.exec(ended.order_by(col(Job.ended_at).desc()).limit(limit)).all()


def item_runs(session: Session, bundle_ids: Sequence[int]) -> dict[int, list[tuple[bool, float]]]:
    """For each bundle, whether each item that ended in it succeeded, and its seconds."""
    runs: dict[int, list[tuple[bool, float]]] = {job: [] for job in bundle_ids}
    for job, succeeded, seconds in session.exec(
        select(Attempt.job, SUCCEEDED, SECONDS).where(col(Attempt.job).in_(bundle_ids), HAS_OUTCOME)
    ):
        runs[job].append((bool(succeeded), seconds))
    return runs


def first_and_last_items(session: Session, sweep: Sweep, each: int) -> list[Item]:
    query = select(Item).where(Item.sweep_id == sweep.id).limit(each)
    ends = (col(Item.index).asc(), col(Item.index).desc())
    return [item for order in ends for item in session.exec(query.order_by(order))]


class Ending(NamedTuple):
    """Just enough of an item to find what its call of a function left."""

    number: int  # the item's index
    state: ItemState
    reason: str | None
    dropped: bool
    run: LastRun | None  # its last job that started

    @property
    def stamp(self) -> str:
        return self.run.stamp if self.run else ""


def endings(session: Session, sweep_id: int, indexes: Sequence[int]) -> list[Ending]:
    """The endings come in the order of `indexes`."""
    runs = last_runs(session, sweep_id, indexes)
    facts: Any = (Item.index, Item.state, Item.reason, items.DROPPED)
    query = select(*facts).where(col(Item.sweep_id) == sweep_id, col(Item.index).in_(indexes))
    found = {
        index: Ending(index, state, reason, dropped, runs.get(index))
        for index, state, reason, dropped in session.connection().execute(query)
    }
    return [found[index] for index in indexes]


def good_ends(session: Session, sweep_id: int, indexes: Sequence[int]) -> dict[int, float | None]:
    """When the attempt that made each item's last good result ended."""
    query = (
        core_select(col(Item.index), col(Attempt.ended_at))
        .join_from(Item, Attempt, items.OF_ATTEMPT & (col(Attempt.job) == Item.done_by))
        .where(col(Item.sweep_id) == sweep_id)
    )
    found = (session.connection().execute(query.where(among)) for among in items.among(indexes))
    return {index: ended_at for some in found for index, ended_at in some}
