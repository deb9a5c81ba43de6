"""Keep copies of the files that an item has probably written, although nothing names them as its outputs.

Whose a file is can only be guessed. So it stays in its place, and a rerun that fails leaves the copy to a
person: to put it back might replace another item's newer result.
"""

import filecmp
import fnmatch
import logging
import math
import os
import shutil
from bisect import bisect
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from orchestrator.condor.language import paths
from orchestrator.core import units
from orchestrator.core.records import patterns
from orchestrator.core.records.namesakes import MOST_GUESSES, ItemMarks, Namesakes
from orchestrator.core.records.record import Use
from orchestrator.core.sweeps.description import KEPT, Recipe, Row
from orchestrator.files import products, result_folders
from orchestrator.files.records.disk import Disk, TooManyFilesError
from orchestrator.files.records.finder import Scope
from orchestrator.files.records.looks import BatchLook
from orchestrator.store.tables import Sweep
from orchestrator.system.patience import patiently

log = logging.getLogger(__name__)

COPIED_BYTES = 256 * units.MIB  # for one submit, which the poll waits for
CLOCK_SLACK_SECONDS = 300
_DEEPEST = 8
_MOST_FILES = 200  # of one item in one place
_OUTSIDE = ".outside"  # it holds the files from beyond the project, by their full paths


@dataclass(frozen=True)
class Copies:
    """Those of one result. The folder's name has the job that made it, so an older one cannot pass for it."""

    project: Path
    folder: Path

    @classmethod
    def of(cls, sweep: Sweep, index: int, maker: object) -> "Copies":
        project = Path(sweep.description.folder)
        return cls(project, project / KEPT / sweep.name / str(index) / str(maker or 0))

    def add(self, path: Path, twin: Path | None) -> Path | None:
        """Return the copy if it is new. An earlier one stays, since a failed attempt may have written since.

        `twin` is another item's copy of the file as it is now.
        """
        is_inside = path.is_relative_to(self.project)
        copy = self.folder / (path.relative_to(self.project) if is_inside else f"{_OUTSIDE}{path}")
        if copy.exists():
            return None
        paths.add_to_hidden(self.project / KEPT, self._make_folder)
        copy.parent.mkdir(parents=True, exist_ok=True)
        with suppress(OSError):  # AFS has no links between folders
            if twin:
                os.link(twin, copy)
        if not copy.exists():
            os.replace(shutil.copy2(path, self.folder / ".htco-draft"), copy)
        return copy

    def _make_folder(self, of_all: Path) -> None:
        paths.make_hidden(of_all)
        self.folder.parents[1].mkdir(mode=0o700, exist_ok=True)  # a file may come from a private folder
        self.folder.mkdir(parents=True, exist_ok=True)

    def prune(self) -> dict[Path, Path]:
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
            self._delete(self.folder)
        return found

    def discard(self) -> None:
        """The item has a better result than this one, and than any before it."""
        self._delete(self.folder.parent)

    def _delete(self, folder: Path) -> None:
        with suppress(OSError):
            shutil.rmtree(folder)
            for above in folder.relative_to(self.project).parents[:-1]:
                (self.project / above).rmdir()


class EarlierResult(NamedTuple):
    row: Row
    ended_at: float | None  # when the attempt that made it ended
    copies: Copies


def keep(
    recipe: Recipe, scope: Scope, look: BatchLook, since: float, earlier: Mapping[int, EarlierResult]
) -> None:
    """No file that is older than `since` is an output. Raises OSError if there is no room for the copies."""

    def search() -> list[tuple[bool, int, int, str]]:
        one = _Search(recipe, scope, look, since - CLOCK_SLACK_SECONDS, earlier)
        return sorted({found for index in earlier for found in one.of(index)})

    room = COPIED_BYTES
    made: dict[str, Path] = {}
    passed_over = set()
    for _, size, index, path in patiently(search):
        if path not in made and size > room:
            passed_over.add(path)
            continue
        with suppress(FileNotFoundError, PermissionError):
            if (copy := earlier[index].copies.add(Path(path), made.get(path))) and path not in made:
                made[path] = copy
                room -= size
    if passed_over:
        log.warning(
            "One submit copies %s of unnamed outputs at most, which leaves out %s, such as %s. Use --expect.",
            *(units.size(COPIED_BYTES), units.counted(len(passed_over), "file"), min(passed_over)),
        )


class _Search:
    """As a rule only a file whose name fits an item is looked at, since a folder may hold thousands."""

    def __init__(
        self,
        recipe: Recipe,
        scope: Scope,
        look: BatchLook,
        since: float,
        earlier: Mapping[int, EarlierResult],
    ) -> None:
        self._recipe = recipe
        self._folder = recipe.description.folder
        self._look = look
        self._since = since
        self._earlier = earlier
        written = scope.written | look.written
        places = (written.sure | written.likely) - look.named.likely
        self._places = sorted(places, key=lambda one: (not patterns.is_literal(os.path.dirname(one)), one))
        self._products = products.Products(recipe)
        self._disk = Disk()
        rows = {index: one.row for index, one in earlier.items()} | dict(scope.examples)
        self._marks = {index: ItemMarks(index, row) for index, row in rows.items()}
        self._names: dict[tuple[str, str], Namesakes] = {}
        self._times: dict[Namesakes, list[tuple[float, str]]] = {}
        self._common: dict[Namesakes, list[str]] = {}
        self._inputs: dict[int, set[str]] = {}

    def of(self, index: int) -> Iterator[tuple[bool, int, int, str]]:
        """Yield what to copy first if they are sorted: the item's own files, and of those the small ones."""
        item, row = self._marks[index], self._earlier[index].row
        named = self._look.named.probably
        beside = (f"{self._folder}/{name}" for name in self._in(self._folder, "*").of(item))
        places = [*self._places, *map(patterns.escape, beside)]
        below = (
            path for one in places for path in islice(self._below("", one.split("/")[1:], index), _MOST_FILES)
        )
        found = [path for path in below if not named.match(path)]
        expected = self._products.of(index, row).outputs if self._recipe.expect else []
        for output in filter(self._disk.is_folder, self._products.with_streams(index, row)[0]):
            found += () if output in expected else self._below(output, [], index)  # it is transferred
        statuses = ((path, self._disk.status(path)) for path in reversed(found))
        # Links may lead to one file in several ways. The first, which has the fewest guesses, names it.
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

    def _below(self, path: str, rest: list[str], index: int, depth: int = 0) -> Iterator[str]:
        while rest and patterns.is_literal(rest[0]):
            path, rest = f"{path}/{patterns.unescape(rest[0])}", rest[1:]
        if not rest and self._disk.is_file(path):
            yield path
        elif depth < _DEEPEST and self._disk.is_folder(path):
            names = self._in(path, rest[0] if rest else "*")
            is_too_wide = not rest and patterns.is_a_wide_folder(path, self._folder)
            others = [] if is_too_wide else self._others(path, names, index)
            for name in dict.fromkeys([*names.of(self._marks[index]), *others]):
                yield from self._below(f"{path}/{name}", rest[1:], index, depth + 1)

    def _others(self, folder: str, names: Namesakes, index: int) -> list[str]:
        """Those that may be the item's although their names do not say so."""
        if names not in self._times:
            # If some item has no namesake, the names are computed or shared, and only times can tell.
            unknown = [] if all(map(names.of, self._marks.values())) else names.all
            self._times[names] = sorted((self._written_at(f"{folder}/{name}"), name) for name in unknown)
            self._common[names] = [name for name in names.plain if self._is_common(f"{folder}/{name}")]
        times = self._times[names]
        middle = bisect(times, (self._earlier[index].ended_at or math.inf,))
        first = max(0, min(middle - MOST_GUESSES // 2, len(times) - MOST_GUESSES))
        return [*self._common[names], *(name for _, name in times[first : first + MOST_GUESSES])]

    def _is_common(self, path: str) -> bool:
        """A folder such as `plots` may hold files of every item."""
        return self._disk.is_folder(path) and not any(
            one.are_in(os.path.basename(path)) for one in self._marks.values()
        )

    def _written_at(self, path: str) -> float:
        with suppress(OSError):
            if status := self._disk.status(path):
                return status.st_mtime
        return 0

    def _in(self, folder: str, pattern: str) -> Namesakes:
        if (folder, pattern) not in self._names:
            names: list[str] = []
            with suppress(OSError, TooManyFilesError):
                names = fnmatch.filter(self._disk.names(folder), pattern)
            self._names[folder, pattern] = Namesakes(name for name in names if not name.startswith("."))
        return self._names[folder, pattern]
