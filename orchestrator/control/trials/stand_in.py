"""A stand-in for a project's folder, in which an item can run without touching its sweep's results.

What the item may write is left out or copied. All else is a link to the project's own file or folder.
"""

import logging
import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from orchestrator.calls import LOOSE
from orchestrator.condor.language import paths
from orchestrator.core.lifecycle.states import SweepState
from orchestrator.core.lifecycle.sweep_state import GOING
from orchestrator.core.records.namesakes import ItemMarks
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.patterns import Patterns, is_literal
from orchestrator.core.records.record import Use
from orchestrator.core.sweeps.description import HIDDEN, TRIALS, Recipe
from orchestrator.core.units import MIB
from orchestrator.errors import InputError
from orchestrator.files import products, unnamed_outputs
from orchestrator.files.keeping import Shelf
from orchestrator.files.records import looks
from orchestrator.files.unnamed_outputs import Copies, EarlierResult
from orchestrator.inputs.mapped.folder import OWNER
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, loading, sweeps
from orchestrator.store.tables import Item, Sweep

log = logging.getLogger(__name__)

_MOST_COPIED_BYTES = 256 * MIB
_MOST_COPIES = 2000
_MOST_ENTRIES = 20_000  # that are looked at, beyond those which the item is known to need


@contextmanager
def for_item(store: Store, sweep: Sweep, item: Item, recipe: Recipe, left: list[str]) -> Iterator[str]:
    """Yield the folder. Afterwards it has only the files that the trial wrote, which are added to `left`."""
    project = Path(recipe.description.folder)
    with store.read() as session:
        scope = looks.scope_of(session, sweep)
        ended_at = attempts.good_ends(session, sweep.id, [item.index]).get(item.index)
    look = looks.at(recipe, scope, [(item.index, item.row)], 0)
    found = look.found[item.index]
    inputs = {Path(file.path): file.use for part in (found.shared, found.own) if part for file in part.files}
    outputs, streams = products.Products(recipe).with_streams(item.index, item.row)
    paths.add_to_hidden(project / TRIALS, paths.make_hidden)
    folder = project / TRIALS / f"{sweep.name}.{item.index}-{secrets.token_hex(3)}"
    (folder / HIDDEN).mkdir(parents=True)
    (folder / HIDDEN / OWNER).write_text(loading.author_name())
    written = scope.written | look.written
    mirror = _Mirror(
        inputs,
        set(map(Path, found.sent)),
        set(map(Path, (*outputs, *streams))),
        written,
        sweep.created_at,
    )
    copies = Copies.of(sweep, item.index, folder.name)
    try:
        mirror.fill(project, folder)
        if private := recipe.description.map_folder:
            _link_files(project / private, folder / private)
        unnamed_outputs.keep(
            recipe, scope, look, sweep.created_at, {item.index: EarlierResult(item.row, ended_at, copies)}
        )
        with _restoring(store, item, copies, written, folder), _guarded(store, sweep, item, outputs, folder):
            yield str(folder)
    finally:
        left += mirror.clear(folder)


class _Mirror:
    def __init__(
        self, inputs: dict[Path, Use], sent: set[Path], outputs: set[Path], written: OwnOutput, since: float
    ) -> None:
        self._inputs = inputs
        self._sent = sent
        self._outputs = outputs - sent
        self._written = written
        self._since = since - unnamed_outputs.CLOCK_SLACK_SECONDS
        # A program finds its own folder through its real path, and HTCondor sends no link to a folder.
        code = (path for path, use in inputs.items() if use is Use.CODE)
        self._real = {above for path in (*outputs, *sent, *code) for above in path.parents}
        self._needed = self._real | {above for path in inputs for above in (path, *path.parents)}
        self._copies: dict[Path, tuple[int, int]] = {}
        self._entries = 0
        self._bytes = 0

    def fill(self, source: Path, target: Path, *, is_sent: bool = False) -> None:
        target.mkdir(exist_ok=True)
        for path in sorted(source.iterdir(), key=lambda path: path not in self._needed):
            self._entries += 1
            is_needed = is_sent or path in self._needed or path in self._sent
            if path.name.startswith(HIDDEN) or (self._entries > _MOST_ENTRIES and not is_needed):
                continue
            with suppress(FileNotFoundError, PermissionError):
                self._place(path, target / path.name, is_sent=is_sent or path in self._sent)

    def _place(self, path: Path, place: Path, *, is_sent: bool) -> None:
        if path in self._outputs:
            if path.is_dir():
                self.fill(path, place)  # an expected folder may hold the user's inputs too
        elif path.is_dir():
            is_loop = path.is_symlink() and path.parent.resolve().is_relative_to(path.resolve())
            if not is_loop and (is_sent or path in self._real or self._may_take_output(path)):
                self.fill(path, place, is_sent=is_sent)
            else:
                place.symlink_to(path)
        elif not path.is_file() or not (self._inputs.get(path) is Use.CODE or self._may_be_output(path)):
            place.symlink_to(path)
        elif self._has_room(path):
            shutil.copy2(path, place)
            self._copies[place] = _mark(place)
        elif is_sent or path in self._inputs:
            place.symlink_to(path)

    def _may_be_output(self, path: Path) -> bool:
        return path.stat().st_mtime >= self._since or self._written.surely.match(str(path))

    def _has_room(self, path: Path) -> bool:
        if (
            has_room := len(self._copies) < _MOST_COPIES
            and self._bytes + path.stat().st_size <= _MOST_COPIED_BYTES
        ):
            self._bytes += path.stat().st_size
        return has_room

    def _may_take_output(self, folder: Path) -> bool:
        """A folder that has not changed since the sweep began is none that its jobs write in."""
        if folder.name.startswith(".") or any(
            (folder / name).exists() for name in ("pyvenv.cfg", "conda-meta")
        ):
            return False
        for top, folders, names in os.walk(folder):
            if not (folders or names):
                return True
            for path in (top, *(os.path.join(top, name) for name in names)):
                self._entries += 1
                if os.lstat(path).st_mtime >= self._since:
                    return True
                if self._entries > _MOST_ENTRIES // 2:
                    return False
        return False

    def clear(self, folder: Path) -> list[str]:
        """Delete all but what is new or changed, and return that."""
        for ours in folder.glob(f"**/{HIDDEN}*"):
            shutil.rmtree(ours, ignore_errors=True)
        left = []
        for top, folders, names in os.walk(folder, topdown=False):
            for path in (Path(top, name) for name in (*folders, *names)):
                if path.is_symlink() or (path in self._copies and self._copies[path] == _mark(path)):
                    path.unlink()
                elif path.is_file():
                    left.append(str(path))
            with suppress(OSError):
                os.rmdir(top)
        return sorted(left)


def _mark(path: Path) -> tuple[int, int]:
    status = path.stat()
    return status.st_size, status.st_mtime_ns


def _link_files(private: Path, target: Path) -> None:
    target.mkdir(mode=0o700, parents=True)
    (target / LOOSE).mkdir()
    for path in filter(Path.is_file, private.iterdir()):
        (target / path.name).symlink_to(path)


@contextmanager
def _guarded(store: Store, sweep: Sweep, item: Item, outputs: list[str], folder: Path) -> Iterator[None]:
    """A program may name its results by their full paths. Then they are put back, and the new ones moved."""
    outside = [path for path in outputs if not Path(path).is_relative_to(sweep.description.folder)]
    if outside and not item.state.is_final and sweep.state in GOING:
        raise InputError(
            f"The item is {item.state}, and its job would write {outside[0]} too. Cancel it first."
        )
    shelf = Shelf(sweep.id, -os.getpid())
    files = [path for path in outputs if item.state.is_final and not os.path.isdir(path)]
    before = {path: products.signature(path) for path in files}
    try:
        for path in files:
            if not shelf.copy(path) and path in outside:
                raise InputError(
                    f"A trial would overwrite {path}, which is too large to be kept. Move it away first."
                )
        yield
    finally:
        with store.read() as session:
            now = items.at(session, sweep.id, item.index)
        for path, mark in before.items() if (now.state, now.done_by) == (item.state, item.done_by) else ():
            if products.signature(path) not in (mark, None) and (mark is None or shelf.places([path])):
                _take(Path(path), folder)
            if not os.path.exists(path):
                shelf.restore_copy(path)
        for place in shelf.places(files):
            os.unlink(place)


@contextmanager
def _restoring(store: Store, item: Item, copies: Copies, written: OwnOutput, folder: Path) -> Iterator[None]:
    """The same for outputs that nothing names, unless a job or a person may have been the writer."""

    def states() -> dict[int, tuple[SweepState, float | None]]:
        with store.read() as session:
            here = (
                one for one in sweeps.all_visible(session) if Path(one.description.folder) == copies.project
            )
            return {one.id: (one.state, one.finished_at) for one in here}

    # Beyond the project, a pattern such as /data/run_*/out may reach into other people's work.
    ours = Patterns(
        one
        for one in written.sure | written.likely
        if Path(one).is_relative_to(copies.project) or is_literal(os.path.dirname(one))
    )
    marks = ItemMarks(item.index, item.row)

    def is_its(path: Path) -> bool:
        is_namesake = marks.are_in(os.path.relpath(path, copies.project))
        return ours.name(str(path)) or (is_namesake and ours.match(str(path)))

    before = states()
    try:
        yield
    finally:
        is_alone = states() == before and not any(state in GOING for state, _ in before.values())
        for path, copy in copies.prune().items():
            if is_alone and is_its(path):
                with suppress(FileNotFoundError):
                    _take(path, folder)
                shutil.move(copy, path.resolve())
                log.info("%s is back as it was before the trial.", path)
            else:
                log.warning("%s has changed during the trial. It is kept as it was in %s.", path, copy)
        copies.prune()


def _take(path: Path, folder: Path) -> None:
    if (place := folder / path.name).is_symlink():  # it leads into the project
        place.unlink()
    shutil.move(path.resolve(), place)
