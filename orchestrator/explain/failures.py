"""What went wrong in a sweep, grouped by cause, and what its jobs wrote."""

import os
from dataclasses import replace

from orchestrator import views
from orchestrator.control import choosing, outputs
from orchestrator.errors import InputError
from orchestrator.store import failure_groups, queries, sweeps
from orchestrator.store.database import Store

_STDERR_LINES = 8


def failures(store: Store, name: str, *, follow_link: bool = True) -> list[views.Failure]:
    """Largest group first. Items that `cancel` ended are no failures."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        found = failure_groups.of_sweep(session, sweep)
    return [
        replace(
            failure,
            examples=[next(choosing.described(store, sweep, [item.index])) for item in failure.examples],
            stderr=logs(
                store, name, failure.examples[0].index, lines=_STDERR_LINES, follow_link=follow_link
            ).stderr,
        )
        for failure in sorted(found, key=lambda failure: -failure.count)
    ]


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
        run = outputs.run_of(session, sweep, item, job)
    is_latest = bool(started) and job is started[-1]
    stdout_path = run.path("output")
    stderr_path = run.path("error")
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
