"""Take up the sweeps of a project that was moved, so that nothing is computed again.

Another project may have files of the same names. So the old folder must be gone, and this one must be the
same folder under a new name, or have the sweep's own results.
"""

import logging
import os
import shlex
import time
from contextlib import suppress
from dataclasses import replace
from itertools import chain, islice

from orchestrator.core.sweeps import naming, relocation
from orchestrator.core.sweeps.relocation import Move
from orchestrator.errors import InputError
from orchestrator.store.database import Store
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import done_items, items, sweeps
from orchestrator.store.sweeps import relocation as stored
from orchestrator.store.tables.jobs import Job
from orchestrator.store.tables.sweeps import Sweep
from orchestrator.system import folders

log = logging.getLogger(__name__)

_ITEMS_LOOKED_AT = 20
_ENTRIES_LOOKED_AT = 200
_LANDMARKS = 8


def take_up(store: Store, name: str, folder: str) -> None:
    """Do nothing unless a sweep that goes by this name has moved to this folder."""
    with store.read() as session:
        known = sweeps.names(session)
    if naming.own_name(name, folder, known):
        return
    for other in known:
        if name in (other.name, other.stem) and (move := _move_from(other.folder, folder)):
            with store.read() as session:
                sweep = sweeps.get(session, other.name)
            if not move.is_old_gone or _was_renamed(sweep, folder) or _has_its_results(store, sweep, move):
                _take_all(store, move)
                return


def _move_from(old: str, here: str) -> Move | None:
    if folders.why_unreachable(old) is None:
        return Move(old, here, is_old_gone=False) if os.path.samefile(old, here) else None
    return Move.of(old, here, folders.is_gone) if folders.is_gone(old) else None


def landmarks(folder: str) -> list[str]:
    """Only a rename keeps the inode of a folder together with the inode and time of a file in it."""
    with suppress(OSError), os.scandir(folder) as entries:
        files = [
            entry for entry in islice(entries, _ENTRIES_LOOKED_AT) if entry.is_file(follow_symlinks=False)
        ]
        oldest = sorted(files, key=lambda entry: entry.stat().st_mtime_ns)[:_LANDMARKS]
        return [_landmark(folder, entry.name) for entry in oldest if entry.name.isprintable()]
    return []


def _landmark(folder: str, name: str) -> str:
    file = os.lstat(os.path.join(folder, name))
    return f"{os.stat(folder).st_ino} {file.st_ino} {file.st_mtime_ns}/{name}"


def _was_renamed(sweep: Sweep, here: str) -> bool:
    for mark in sweep.landmarks:
        with suppress(OSError):
            if _landmark(here, mark.partition("/")[2]) == mark:
                return True
    return False


def _has_its_results(store: Store, sweep: Sweep, move: Move) -> bool:
    """This also holds after a move to another file system, which keeps no inode."""
    from orchestrator.files import call_packs, products  # the bindings are slow to import

    with store.read() as session:
        total = items.total(session, sweep.id)
    files = products.DoneProducts(sweep)
    pages = (files.within(store, page) for page in done_items.pages(range(total)))
    done = {item.number: its for item, its in islice(chain.from_iterable(pages), _ITEMS_LOOKED_AT)}
    with store.read() as session:
        ran = attempts.last_jobs(session, sweep.id, list(done))
    packs = call_packs.Packs(replace(sweep.description, folder=move.path(sweep.description.folder)))

    def is_here(index: int, job: Job) -> bool:
        if sweep.description.function:
            return packs.has(index, attempts.stamp(job.id, job.submitted_at), "result")
        moved = [move.path(path) for path in done[index].results if move.path(path) != path]
        with suppress(OSError):
            times = [os.path.getmtime(path) for path in moved]
            return bool(times) and all(
                relocation.is_its_file(one, job.started_at, job.ended_at) for one in times
            )
        return False

    return 2 * sum(is_here(index, job) for index, job in ran.items()) > len(ran)


def _take_all(store: Store, move: Move) -> None:
    """All sweeps of the project move together, so that its other stages come along."""
    with store.read() as session:
        inside = [
            sweep for sweep in sweeps.all_visible(session) if _has_moved(sweep.description.folder, move)
        ]
        for sweep in inside if move.is_old_gone else ():
            if jobs.open_jobs(session, sweep.schedd, sweep=sweep.id):
                raise InputError(
                    f"{sweep.name} has moved here from {move.old}, but its jobs write to the old place. Move "
                    f"it back until they have ended, or run `ln -s {shlex.join([move.new, move.old])}`."
                )
    for sweep in inside:
        stored.move_items(store, sweep, move)
    with store.write() as session:
        for sweep in inside:
            stored.move_sweep(session, sweeps.by_id(session, sweep.id), move, time.time())
    names = ", ".join(sweep.name for sweep in inside)
    log.warning("The project has moved here from %s. Its sweeps go on here: %s.", move.old, names)


def _has_moved(folder: str, move: Move) -> bool:
    return move.path(folder) != folder and os.path.isdir(move.path(folder))
