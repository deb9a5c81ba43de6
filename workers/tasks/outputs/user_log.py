"""Add each fetched job's events to the user's own `log`, once, however often this is interrupted."""

import logging
import os
from collections.abc import Sequence
from pathlib import Path

from orchestrator.condor import transfers
from orchestrator.condor.language import paths
from orchestrator.files import streams
from orchestrator.store.sweeps import items
from orchestrator.store.tables import Job, Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def extend(context: Context, sweep: Sweep, fetched: Sequence[Job]) -> None:
    """A bundle's events go to its first item's log."""
    folder = transfers.folder_in(context.folder)
    present = {path.name.partition(".log")[0]: path for path in folder.glob("*.log*")}
    logged = [job for job in fetched if job.token in present]
    with context.store.read() as session:
        items_of = items.of_jobs(session, (job.id for job in logged))
        runs = [streams.run_of(session, sweep, items_of[job.id][0], job) for job in logged]
    for job, run in zip(logged, runs, strict=True):
        places = paths.places(run.commands(paths.PATH_COMMANDS), run.recipe.description.folder)
        events = present[str(job.token)]
        try:
            _append(events, Path(places["log"][0]))
        except OSError as error:  # a missing log is no reason to hold up the item
            log.warning("sweep=%s job=%s Its events stay in %s: %s", sweep.name, job.job_id, folder, error)


def _append(events: Path, target: Path) -> None:
    """The file's name keeps how long the target was before, so a second try knows where to look."""
    with target.open("a+b") as file:
        if events.suffix == ".log":
            events = events.rename(f"{events}.{file.seek(0, os.SEEK_END)}")
        text = events.read_bytes()
        file.seek(int(events.suffix[1:]))
        if text not in file.read():
            file.write(text)
    events.unlink()
