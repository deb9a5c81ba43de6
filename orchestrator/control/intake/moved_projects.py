"""Take up the sweeps of a project that was moved, so that nothing is computed again.

Another project may have files of the same names. So the old folder must be gone, and the sweep's own results
must be here.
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
from orchestrator.store.tables.sweeps import Sweep
from orchestrator.system import folders

log = logging.getLogger(__name__)

_ITEMS_LOOKED_AT = 20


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
            if not move.is_old_gone or _has_its_results(store, sweep, move):
                _take_all(store, move)
                return


def _move_from(old: str, here: str) -> Move | None:
    if folders.why_unreachable(old) is None:
        return Move(old, here, is_old_gone=False) if os.path.samefile(old, here) else None
    return Move.of(old, here, folders.is_gone) if folders.is_gone(old) else None


def _has_its_results(store: Store, sweep: Sweep, move: Move) -> bool:
    from orchestrator.files import call_packs, products  # the bindings are slow to import

    with store.read() as session:
        total = items.total(session, sweep.id)
    files = products.DoneProducts(sweep)
    pages = (files.within(store, page) for page in done_items.pages(range(total)))
    done = list(islice(chain.from_iterable(pages), _ITEMS_LOOKED_AT))
    here = move.path(sweep.description.folder)
    if sweep.description.function:
        packs = call_packs.Packs(replace(sweep.description, folder=here))
        with store.read() as session:
            runs = attempts.last_runs(session, sweep.id, [item.number for item, _ in done])
        return any(packs.has(index, run.stamp, "result") for index, run in runs.items())
    ended_at = sweep.finished_at or time.time()
    named = [(item, move.path(path)) for item, its in done for path in its.results if move.path(path) != path]
    for item, path in named:
        with suppress(OSError):
            if relocation.is_its_file(os.path.getmtime(path), item.started_at, ended_at):
                return True
    began_at = min((item.started_at for item, _ in done if item.started_at), default=None)
    if named or began_at is None:
        return False
    # Where a sweep names none of its files, whatever was written here while its jobs ran must do.
    with os.scandir(here) as entries:
        return any(began_at <= entry.stat(follow_symlinks=False).st_mtime <= ended_at for entry in entries)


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
