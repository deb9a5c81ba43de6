"""The files that an item leaves: where they are, and whether they count."""

import os
import stat
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from orchestrator.calls import RESULT
from orchestrator.condor.language import paths, remaps
from orchestrator.condor.language.expansion import Expansion
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.store.database import Session, Store
from orchestrator.store.sweeps import done_items, revisions
from orchestrator.store.sweeps.done_items import DoneItem
from orchestrator.store.tables import Sweep

_COMMANDS = (
    *(command for command in paths.PATH_COMMANDS if command not in ("error", "log")),
    "transfer_output_files",
    "preserve_relative_paths",
)


@dataclass(frozen=True)
class Files:
    folder: str
    stdout: str | None
    outputs: list[str]  # the expected files or, without any, where transfer_output_files land

    @property
    def results(self) -> list[str]:
        return self.outputs or ([self.stdout] if self.stdout else [])


class Products:
    """Finds the files that the items of one recipe leave."""

    def __init__(self, recipe: Recipe) -> None:
        patterns = {f"htco_expect{number}": pattern for number, pattern in enumerate(recipe.expect)}
        self._expected = list(patterns)
        self._folder = recipe.description.folder
        self._is_call = bool(recipe.description.function)  # A call's stdout and result are packed.
        self._expansion = Expansion(
            replace(recipe, changes=recipe.changes | patterns), [*_COMMANDS, *patterns]
        )

    def of(self, index: int, row: Row) -> Files:
        job = self._expansion.of(index, row)
        folder = os.path.normpath(paths.working_folder(job, self._folder))
        stdout = None if self._is_call else paths.places(job, self._folder, ["output"]).get("output")
        expected = [
            os.path.normpath(os.path.join(folder, job[name])) for name in self._expected if name in job
        ]
        return Files(
            folder,
            os.path.normpath(paths.last_written(stdout)) if stdout else None,
            expected or list(_outputs(job, folder)),
        )


def _outputs(job: Mapping[str, str], folder: str) -> Iterator[str]:
    """Where each of transfer_output_files lands."""
    if "transfer_output_files" not in job:
        return
    rules = remaps.parse(job.get("transfer_output_remaps", ""))
    keeps_paths = not paths.is_false(job.get("preserve_relative_paths", "false"))
    names = (name.strip() for name in job["transfer_output_files"].strip('"').split(","))
    for name in (name for name in names if name and not name.startswith(RESULT)):
        target = remaps.apply(rules, name if keeps_paths else os.path.basename(name))
        place = target if "://" in target else os.path.join(job.get("output_destination", folder), target)
        yield place if "://" in place else os.path.normpath(place)


class DoneProducts:
    """Finds each done item's files, from the recipe that it was run with."""

    def __init__(self, sweep: Sweep) -> None:
        self._sweep = sweep
        self._by_revision: dict[int, Products] = {}

    def _prepare(self, session: Session, done: list[DoneItem]) -> None:
        for item in done:
            if item.revision not in self._by_revision:
                recipe = revisions.recipe_at(session, self._sweep, item.revision)
                self._by_revision[item.revision] = Products(recipe)

    def _of(self, item: DoneItem) -> Files:
        return self._by_revision[item.revision].of(item.number, item.ran_row)

    def within(self, store: Store, span: range) -> list[tuple[DoneItem, Files]]:
        """`span` should be one page, since it is read in one transaction."""
        with store.read() as session:
            done = done_items.within(session, self._sweep.id, span)
            self._prepare(session, done)
        return [(item, self._of(item)) for item in done]


def signature(path: str) -> str | None:
    """Return a text that changes whenever the file is written, or None if it is missing or empty.

    Unlike a comparison of times, this needs no two clocks to agree.
    """
    try:
        found = [os.stat(path)]
        if stat.S_ISDIR(found[0].st_mode):
            with os.scandir(path) as entries:
                found = [entry.stat(follow_symlinks=False) for entry in entries]
        elif not found[0].st_size:
            return None
    except (FileNotFoundError, NotADirectoryError):
        return None
    return max((f"{status.st_ctime_ns}:{status.st_ino}:{status.st_size}" for status in found), default=None)


def complaint(files: Files, leftovers: Mapping[str, str]) -> str | None:
    """Why an item's expected files do not count as those of this attempt."""
    for path in files.outputs:
        try:
            now = signature(path)
        except OSError as error:
            return f"It exited with 0, but {path} cannot be read: {error.strerror}"
        if now is None:
            return f"It exited with 0, but {path} is {'empty' if os.path.exists(path) else 'missing'}"
        if now == leftovers.get(path):
            return f"It exited with 0, but {path} is still the file that was there before it ran"
    return None


def missing(files: Files, *, are_expected: bool) -> list[str]:
    """An empty file counts as missing only if `--expect` names it."""
    local = [path for path in files.results if paths.is_local(path)]
    return [path for path in local if not (os.path.exists(path) and (not are_expected or signature(path)))]
