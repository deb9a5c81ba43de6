"""Keep copies of the files that an item has probably written, although nothing names them as its outputs.

Whose a file is can only be guessed. So it stays in its place, and a rerun that fails leaves the copy to a
person: to put it back might replace another item's newer result.
"""

import filecmp
import fnmatch
import logging
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from orchestrator.condor.language import paths
from orchestrator.core.records import patterns
from orchestrator.core.records.namesakes import ItemMarks, Namesakes
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.record import Use
from orchestrator.core.sweeps.description import KEPT, Recipe, Row
from orchestrator.core.units import MIB
from orchestrator.files import products, result_folders
from orchestrator.files.records.disk import Disk, TooManyFilesError
from orchestrator.files.records.looks import BatchLook
from orchestrator.store.tables import Sweep
from orchestrator.system.patience import patiently

log = logging.getLogger(__name__)

COPIED_BYTES = 256 * MIB  # for one submit, which the poll waits for
CLOCK_SLACK_SECONDS = 300
_DEEPEST = 8
_OUTSIDE = ".outside"  # it holds the files from beyond the project, by their full paths


@dataclass(frozen=True)
class Copies:
    """Those of one result. The folder's name has the job that made it, so an older one cannot pass for it."""

    project: Path
    folder: Path

    @classmethod
    def of(cls, sweep: Sweep, index: int, done_by: int | None) -> "Copies":
        project = Path(sweep.description.folder)
        return cls(project, project / KEPT / sweep.name / f"{index}-{done_by or 0}")

    def add(self, path: Path) -> None:
        """An earlier copy stays, since a failed attempt may have written the file since."""
        is_inside = path.is_relative_to(self.project)
        copy = self.folder / (path.relative_to(self.project) if is_inside else f"{_OUTSIDE}{path}")
        if not copy.exists():
            paths.add_to_hidden(self.project / KEPT, self._make_folder)
            copy.parent.mkdir(parents=True, exist_ok=True)
            os.replace(shutil.copy2(path, self.folder / ".htco-draft"), copy)

    def _make_folder(self, of_all: Path) -> None:
        paths.make_hidden(of_all)
        self.folder.parent.mkdir(mode=0o700, exist_ok=True)  # a file may come from a private folder
        self.folder.mkdir(exist_ok=True)

    def changed(self) -> dict[Path, Path]:
        """Delete the copies of files that are as they were. Return the others, by their files."""
        found = {}
        for name in result_folders.files(str(self.folder)):
            path = (
                Path(name.removeprefix(_OUTSIDE)) if name.startswith(f"{_OUTSIDE}/") else self.project / name
            )
            if path.is_file() and filecmp.cmp(self.folder / name, path):
                (self.folder / name).unlink()
            else:
                found[path] = self.folder / name
        if not found:
            self.discard()
        return found

    def discard(self) -> None:
        with suppress(OSError):
            shutil.rmtree(self.folder)
            self.folder.parent.rmdir()
            self.folder.parent.parent.rmdir()
            paths.drop_hidden(self.project)


def keep(
    recipe: Recipe,
    rows: Mapping[int, Row],
    look: BatchLook,
    written: OwnOutput,
    since: float,
    copies: Mapping[int, Copies],
) -> None:
    """No file that is older than `since` is an output. Raises OSError if there is no room for the copies."""

    def search() -> list[tuple[bool, int, int, str]]:
        one = _Search(recipe, look, written, since - CLOCK_SLACK_SECONDS)
        return sorted({found for index in copies for found in one.of(index, rows[index])})

    room = COPIED_BYTES
    for _, size, index, path in patiently(search):
        if size > room:
            log.warning("item=%d %s is too large to be copied. Name it with --expect.", index, path)
            continue
        room -= size
        with suppress(FileNotFoundError, PermissionError):
            copies[index].add(Path(path))


class _Search:
    """Only a file whose name fits an item is looked at, since a folder may hold thousands of outputs."""

    def __init__(self, recipe: Recipe, look: BatchLook, written: OwnOutput, since: float) -> None:
        self._recipe = recipe
        self._folder = recipe.description.folder
        self._look = look
        self._since = since
        self._places = sorted((written.sure | written.likely) - look.named.likely)
        self._products = products.Products(recipe)
        self._disk = Disk()
        self._names: dict[tuple[str, str], Namesakes] = {}
        self._inputs: dict[int, set[str]] = {}

    def of(self, index: int, row: Row) -> Iterator[tuple[bool, int, int, str]]:
        """Yield what to copy first if they are sorted: the item's own files, and of those the small ones."""
        item = ItemMarks(index, row)
        named = self._look.named.probably
        beside = (f"{self._folder}/{name}" for name in self._in(self._folder, "*").of(item))
        places = [*self._places, *map(patterns.escape, beside)]
        found = {
            path
            for one in places
            for path in self._below("", one.split("/")[1:], item)
            if not named.match(path)
        }
        expected = self._products.of(index, row).outputs if self._recipe.expect else []
        for output in filter(self._disk.is_folder, self._products.with_streams(index, row)[0]):
            found.update(() if output in expected else self._below(output, [], item))  # it is transferred
        statuses = ((path, self._disk.status(path)) for path in sorted(found))
        # Links may lead to one file in several ways.
        once = {(its.st_dev, its.st_ino): (path, its) for path, its in statuses if its}
        for path, status in once.values():
            if status.st_mtime >= self._since and not self._is_an_input(index, path):
                yield not item.are_in(path.removeprefix(self._folder)), status.st_size, index, path

    def _is_an_input(self, index: int, path: str) -> bool:
        shared, own, _ = self._look.found[index]
        for part in filter(None, (shared, own)):
            if id(part) not in self._inputs:
                self._inputs[id(part)] = {file.path for file in part.files if file.use is not Use.MENTIONED}
            if path in self._inputs[id(part)]:
                return True
        return False

    def _below(self, path: str, rest: list[str], item: ItemMarks, depth: int = 0) -> Iterator[str]:
        while rest and patterns.is_literal(rest[0]):
            path, rest = f"{path}/{patterns.unescape(rest[0])}", rest[1:]
        if not rest and self._disk.is_file(path):
            yield path
        elif depth < _DEEPEST and self._disk.is_folder(path):
            names = self._in(path, rest[0] if rest else "*")
            is_too_wide = not rest and (f"{self._folder}/".startswith(f"{path}/") or path.count("/") < 2)
            others = (
                []
                if is_too_wide
                else names.others(are_in_its_folder=item.are_in(path.removeprefix(self._folder)))
            )
            for name in dict.fromkeys([*names.of(item), *others]):
                yield from self._below(f"{path}/{name}", rest[1:], item, depth + 1)

    def _in(self, folder: str, pattern: str) -> Namesakes:
        if (folder, pattern) not in self._names:
            names: list[str] = []
            with suppress(OSError, TooManyFilesError):
                names = fnmatch.filter(self._disk.names(folder), pattern)
            self._names[folder, pattern] = Namesakes(name for name in names if not name.startswith("."))
        return self._names[folder, pattern]
