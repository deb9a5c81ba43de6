"""What went wrong in a sweep, grouped by cause, and what its jobs wrote."""

import os
import shlex
from dataclasses import replace

from sqlalchemy import func
from sqlmodel import Session, col, select

from orchestrator import views
from orchestrator.control import outputs
from orchestrator.core.states import Cause, ItemState
from orchestrator.errors import InputError
from orchestrator.store import queries, sweeps
from orchestrator.store.database import Store
from orchestrator.store.tables import Attempt, Item, Job, Sweep

_EXAMPLES = 3
_STDERR_LINES = 8
_LOOKED_AT = 2000  # items of a group, for its examples and hosts: a long read would hold up the poll
_TROUBLED = (ItemState.FAILED, ItemState.UNKNOWN, ItemState.CANCELLED)


def failures(store: Store, name: str, *, follow_link: bool = True) -> list[views.Failure]:
    """Largest group first. Items that `cancel` ended are no failures."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        groups = session.exec(
            select(Item.state, Item.cause, func.count())
            .where(Item.sweep_id == sweep.id, col(Item.state).in_(_TROUBLED), Item.cause != Cause.CANCELLED)
            .group_by(col(Item.state), col(Item.cause))
        ).all()
        found = [
            _failure(session, sweep, ItemState(state), Cause(cause), count)
            for state, cause, count in groups
            if cause
        ]
    return [
        replace(
            failure,
            stderr=logs(
                store, name, failure.examples[0].index, lines=_STDERR_LINES, follow_link=follow_link
            ).stderr,
        )
        for failure in sorted(found, key=lambda failure: -failure.count)
    ]


def _failure(session: Session, sweep: Sweep, state: ItemState, cause: Cause, count: int) -> views.Failure:
    alike = (col(Item.sweep_id) == sweep.id, col(Item.state) == state, col(Item.cause) == cause)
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
    last_jobs = (
        select(func.max(Attempt.job).label("job"))
        .where(Attempt.sweep_id == sweep.id, col(Attempt.index).in_(looked_at))
        .group_by(col(Attempt.index))
        .subquery()
    )
    hosts = session.exec(
        select(Job.host, func.count())
        .join(last_jobs, last_jobs.c.job == Job.id)  # a bundle counts once for each of its items
        .where(col(Job.host).is_not(None))
        .group_by(col(Job.host))
        .order_by(func.count().desc())
        .limit(20)
    )
    return views.Failure(
        cause=cause,
        state=state,
        count=count,
        reason=examples[0].reason,
        hosts={str(host): jobs for host, jobs in hosts},
        examples=queries.with_attempts(session, sweep, examples),
        stderr=None,
        command=f"htco retry {shlex.quote(sweep.name)} --cause {cause}",
    )


def logs(
    store: Store,
    name: str,
    index: int,
    *,
    attempt: int | None = None,
    lines: int | None = None,
    follow_link: bool = True,
) -> views.Logs:
    """Attempts count from 1. Only the latest one's stdout is still there."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        item = sweeps.item(session, sweep, index)
        attempts = [job for _, job in queries.jobs_of(session, sweep, [index])]
    if attempt is not None and not 1 <= attempt <= len(attempts):
        raise InputError(
            f"Item {index} has no attempt {attempt}: it has had {len(attempts)}, counted from 1."
        )
    started = [job for job in attempts if job.starts]
    job = attempts[attempt - 1] if attempt else started[-1] if started else None
    run = outputs.run_of(sweep, item, job)
    is_latest = bool(started) and job is started[-1]
    stdout_path, stderr_path = run.path("output"), run.path("error")
    stdout = outputs.tail(stdout_path, lines, follow_link=follow_link) if stdout_path and is_latest else None
    stderr = None
    if stderr_path and os.path.exists(run.kept(stderr_path)):
        stderr_path = run.kept(stderr_path)
        stderr = outputs.tail(stderr_path, lines, follow_link=follow_link)
    elif stderr_path and is_latest:
        stderr = outputs.tail(stderr_path, lines, follow_link=follow_link)
    return views.Logs(
        job_id=run.job_id, stdout_path=stdout_path, stdout=stdout, stderr_path=stderr_path, stderr=stderr
    )
