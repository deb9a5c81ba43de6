"""A job's stdout and stderr: where they are, reading their end, and keeping them through a retry."""

import io
import logging
import os
import shlex
import stat
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from orchestrator.condor.language import paths, words
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.quoting import split_arguments
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.store.database import Session
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import revisions
from orchestrator.store.tables import Item, Job, Sweep

log = logging.getLogger(__name__)

Stream = Literal["output", "error"]

MAX_WHOLE_BYTES = 128 * 2**20
COMMAND_LINE = ("executable", "arguments", "shell")


def command_line(job: Mapping[str, str]) -> str | None:
    line = [job.get("executable", ""), *split_arguments(job.get("arguments", "").strip())]
    return job.get("shell") or (shlex.join(line) if job else None)


@dataclass(frozen=True, kw_only=True)
class Run:
    """One item in one job."""

    recipe: Recipe
    index: int
    row: Row
    job_id: str | None
    starts: int

    def commands(self, names: Sequence[str]) -> dict[str, str]:
        return Expansion(self.recipe, names).of(self.index, self.row)

    def command_line(self) -> str | None:
        return command_line(self.commands(COMMAND_LINE))

    def as_typed(self) -> str | None:
        """The command line, without the start script that `map` puts before it."""
        description = self.recipe.description
        if description.function:
            return f"a call of the function in {description.map_folder}/{description.function}"
        if not description.map_folder:
            return self.command_line()
        typed = list(map(words.restored, split_arguments(self.commands(["arguments"])["arguments"].strip())))
        return typed[1] if typed[0] == words.SHELL_LINE else shlex.join(typed)

    def path(self, stream: Stream, shared: Expansion | None = None) -> str | None:
        """Return None if the description sends that stream nowhere, or not to this machine.

        Runs of one recipe can share an expansion of PATH_COMMANDS, which is much faster.
        """
        job = (shared or Expansion(self.recipe, paths.PATH_COMMANDS)).of(self.index, self.row)
        places = paths.places(job, self.recipe.description.folder, [stream]).get(stream)
        if not places:
            return None
        return next((path for path in places if os.path.exists(self.kept(path))), paths.last_written(places))

    def kept(self, path: str) -> str:
        return f"{path}.{self.job_id}-{self.starts}"


def run_of(session: Session, sweep: Sweep, item: Item, job: Job | None) -> Run:
    """Without a job, return the item's next run."""
    if job is None:
        recipe = revisions.next_recipe(sweep, item.changes)
        return Run(recipe=recipe, index=item.index, row=item.row, job_id=None, starts=0)
    attempt = attempts.at(session, job, item.index)
    return Run(
        recipe=revisions.recipe_at(session, sweep, job.revision),
        index=item.index,
        row=(attempt and attempt.row) or item.row,
        job_id=job.job_id,
        starts=job.starts,
    )


def last_runs(session: Session, sweep: Sweep, items: Sequence[Item]) -> list[Run]:
    """For each item that has run before, its latest run."""
    by_index = {item.index: item for item in items}
    started = attempts.last_jobs(session, sweep.id, list(by_index))
    return [run_of(session, sweep, by_index[index], job) for index, job in started.items()]


def keep_stderr(runs: Iterable[Run]) -> None:
    """Move each run's stderr to `NAME.CLUSTER.PROC-RUN`, before the next run overwrites it."""
    for run in runs:
        try:
            path = run.path("error")
            if path and os.path.isfile(path) and os.path.getsize(path) and not os.path.exists(run.kept(path)):
                os.rename(path, run.kept(path))
        except (OSError, InputError) as error:
            log.warning("item=%d job=%s Its stderr cannot be kept: %s", run.index, run.job_id, error)


def tail(path: str, lines: int | None, *, follow_link: bool = True, most_bytes: int = 2**20) -> str | None:
    """Return a regular file's last lines, from its last `most_bytes`, or all of it without `lines`."""
    flags = os.O_RDONLY | os.O_NONBLOCK | (0 if follow_link else os.O_NOFOLLOW)  # a FIFO would block
    try:
        with open(os.open(path, flags), "rb") as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                return None
            if lines is None and status.st_size > MAX_WHOLE_BYTES:
                raise InputError(
                    f"{path} is larger than {MAX_WHOLE_BYTES >> 20} MiB. Ask for its last lines, or open it."
                )
            file.seek(0 if lines is None else max(0, status.st_size - most_bytes))
            data = file.read()
    except OSError:
        return None
    return last_lines(data, lines)


def last_lines(data: bytes, lines: int | None) -> str:
    """Only a newline ends a line, so a progress bar's updates count as one."""
    if lines is not None:
        data = b"".join(io.BytesIO(data).readlines()[-lines:] if lines else [])
    return data.decode(errors="replace")
