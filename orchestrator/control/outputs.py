"""A job's stdout and stderr: where they are, reading their end, and keeping them through a retry."""

import logging
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal

from sqlmodel import Session, col, select

from orchestrator.condor.language import paths
from orchestrator.condor.language.expansion import expand_item
from orchestrator.core.description import Description, Row
from orchestrator.errors import InputError
from orchestrator.store import sweeps
from orchestrator.store.tables import Attempt, Item, Job, Sweep

log = logging.getLogger(__name__)

Stream = Literal["output", "error"]


@dataclass(frozen=True, kw_only=True)
class Run:
    """One item in one job."""

    description: Description
    index: int
    row: Row
    changes: dict[str, str]
    first_cluster: int | None
    job_id: str | None
    starts: int

    def path(self, stream: Stream) -> str | None:
        """None if the description sends that stream nowhere, or not to this machine."""
        job = expand_item(
            self.description,
            self.index,
            self.row,
            paths.PATH_COMMANDS,
            first_cluster=self.first_cluster,
            changes=self.changes,
        )
        places = paths.places(job, self.description.folder).get(stream)
        if not places:
            return None
        return next((path for path in places if os.path.exists(self.kept(path))), paths.last_written(places))

    def kept(self, path: str) -> str:
        return f"{path}.{self.job_id}-{self.starts}"


def run_of(sweep: Sweep, item: Item, job: Job | None) -> Run:
    return Run(
        description=sweep.description,
        index=item.index,
        row=item.row,
        changes=sweeps.changes_of(sweep, item),
        first_cluster=sweep.first_cluster,
        job_id=job.job_id if job else None,
        starts=job.starts if job else 0,
    )


def last_runs(session: Session, sweep: Sweep, items: Sequence[Item]) -> list[Run]:
    """For each item that has run before, its latest run."""
    by_index = {item.index: item for item in items}
    started = session.exec(
        select(Attempt.index, Job)
        .join(Job, col(Job.id) == Attempt.job)
        .where(Attempt.sweep_id == sweep.id, col(Attempt.index).in_(by_index), Job.starts > 0)
        .order_by(col(Attempt.job))
    )
    return [run_of(sweep, by_index[index], job) for index, job in dict(started.all()).items()]


def keep_stderr(runs: Iterable[Run]) -> None:
    """Move each run's stderr to `NAME.CLUSTER.PROC-RUN`, before the next run overwrites it."""
    for run in runs:
        try:
            path = run.path("error")
            if path and os.path.isfile(path) and os.path.getsize(path) and not os.path.exists(run.kept(path)):
                os.rename(path, run.kept(path))
        except (OSError, InputError) as error:
            log.warning("item=%d job=%s Its stderr cannot be kept: %s", run.index, run.job_id, error)


def tail(path: str, lines: int | None, *, follow_link: bool = True) -> str | None:
    """The last lines of a regular file, from at most its last MiB; all of it without `lines`."""
    flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow_link else os.O_NOFOLLOW)  # a FIFO would block
    try:
        with open(os.open(path, flags), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return None
            file.seek(0 if lines is None else max(0, status.st_size - 2**20))
            data = file.read()
    except OSError:
        return None
    if lines is not None:
        data = b"".join(data.splitlines(keepends=True)[-lines:] if lines else [])
    return data.decode(errors="replace")
