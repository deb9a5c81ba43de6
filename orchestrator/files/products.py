"""The files that an item leaves: where they are, and whether they count."""

import os
import re
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.calls import RESULT
from orchestrator.condor.language import paths, remaps
from orchestrator.condor.language.expansion import Expansion
from orchestrator.core.records import patterns
from orchestrator.core.records.record import Use, digest
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.files import call_packs, result_folders
from orchestrator.files.records.disk import Disk
from orchestrator.store.database import Session, Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import done_items, revisions
from orchestrator.store.sweeps.done_items import DoneItem
from orchestrator.store.tables import Sweep
from orchestrator.system import folders

ALTERED = "was overwritten"
_IS_A_PLAIN_PATH = re.compile(r"(?:\.?\w[\w.-]*+/)*+\w[\w.-]*+", re.ASCII).fullmatch
_COMMANDS = (
    *paths.PATH_COMMANDS,
    "transfer_output_files",
    "preserve_relative_paths",
)


@dataclass(frozen=True)
class Files:
    folder: str
    stdout: str | None
    outputs: list[str]  # the expected files or, without any, where transfer_output_files land
    is_packed: bool = (
        False  # it is a command whose stdout lies in a pack, and has no path until it is handed out
    )

    @property
    def results(self) -> list[str]:
        return self.outputs or ([self.stdout] if self.stdout else [])


class Products:
    """Finds the files that the items of one recipe leave."""

    def __init__(self, recipe: Recipe) -> None:
        expected = {f"htco_expect{number}": pattern for number, pattern in enumerate(recipe.expect)}
        self._expected = list(expected)
        self._folder = recipe.description.folder
        self._description = recipe.description
        self._simple = {"output", "error", "log", "should_transfer_files", "transfer_output_files", *expected}
        self._expansion = Expansion(
            replace(recipe, changes=recipe.changes | expected), [*_COMMANDS, *expected]
        )

    def of(self, index: int, row: Row) -> Files:
        return self._files(self._expansion.of(index, row))

    def with_streams(self, index: int, row: Row) -> tuple[list[str], list[str]]:
        """Return the item's outputs on this machine, and where its stdout and stderr may end up."""
        job = self._expansion.of(index, row)
        return self._local_outputs(job), self._unpacked(self._places(job, ("output", "error")))

    def written_streams(self, index: int, row: Row) -> list[str]:
        """Of each stream's places, return the one that it has ended up in."""
        places = paths.places(self._expansion.of(index, row), self._folder, ("output", "error"))
        return self._unpacked(os.path.normpath(paths.last_written(its)) for its in places.values())

    def _unpacked(self, streams: Iterable[str]) -> list[str]:
        return [path for path in streams if not self._description.packs(path)]

    def all_of(self, index: int, row: Row) -> list[str]:
        """All that the item is known to write, its job's log included."""
        job = self._expansion.of(index, row)
        return self._local_outputs(job) + self._places(job, paths.WRITTEN)

    def _local_outputs(self, job: Mapping[str, str]) -> list[str]:
        folder = os.path.normpath(paths.working_folder(job, self._folder))
        return list(
            filter(paths.is_local, dict.fromkeys([*self._expected_in(job, folder), *_outputs(job, folder)]))
        )

    def _places(self, job: Mapping[str, str], commands: Iterable[str]) -> list[str]:
        found = paths.places(job, self._folder, commands).values()
        return list(dict.fromkeys(os.path.normpath(path) for places in found for path in places))

    def _expected_in(self, job: Mapping[str, str], folder: str) -> list[str]:
        return [os.path.normpath(os.path.join(folder, job[name])) for name in self._expected if name in job]

    def _files(self, job: Mapping[str, str]) -> Files:
        # A million may be asked for, so the usual case takes a short cut.
        names = [job[name] for name in self._expected if name in job]
        if not names and "transfer_output_files" in job:
            names = [name.strip().rpartition("/")[2] for name in job["transfer_output_files"].split(",")]
        if job.keys() <= self._simple and all(map(_IS_A_PLAIN_PATH, (job.get("output", ""), *names))):
            folder = self._folder
            outputs = [f"{folder}/{name}" for name in names if not name.startswith(RESULT)]
            stdout: str | None = f"{folder}/{job['output']}"
        else:
            folder = os.path.normpath(paths.working_folder(job, self._folder))
            outputs = self._expected_in(job, folder) or list(_outputs(job, folder))
            places = paths.places(job, self._folder, ["output"]).get("output")
            stdout = os.path.normpath(paths.last_written(places)) if places else None
        if self._description.packs(stdout):
            return Files(folder, None, outputs, is_packed=not self._description.function)
        return Files(folder, stdout, outputs)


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
        self.packs = call_packs.Packs(sweep.description)

    def done_in(self, session: Session, span: Sequence[int], *, dropped: bool = False) -> list[DoneItem]:
        done = done_items.within(session, self._sweep.id, span, dropped=dropped)
        for item in done:
            if item.revision not in self._by_revision:
                recipe = revisions.recipe_at(session, self._sweep, item.revision)
                self._by_revision[item.revision] = Products(recipe)
        return done

    def of(self, item: DoneItem) -> Files:
        return self._by_revision[item.revision].of(item.number, item.ran_row)

    def within(self, store: Store, span: Sequence[int]) -> list[tuple[DoneItem, Files]]:
        """`span` should be one page, since it is read in one transaction."""
        with store.read() as session:
            done = self.done_in(session, span)
        return [(item, self.of(item)) for item in done]

    def handed_out(self, store: Store, span: Sequence[int]) -> list[tuple[DoneItem, Files]]:
        """As `within`, for a reader who is going to open the paths, so a packed stdout is given one."""
        found = self.within(store, span)
        stamps = self._stamps(store, found)
        return [(item, self._with_stdout(item.number, stamps.get(item.number), its)) for item, its in found]

    def _stamps(self, store: Store, found: Sequence[tuple[DoneItem, Files]]) -> dict[int, str]:
        if not (packed := [item.number for item, its in found if its.is_packed]):
            return {}
        with store.read() as session:
            return {
                index: run.stamp for index, run in attempts.last_runs(session, self._sweep.id, packed).items()
            }

    def _with_stdout(self, index: int, stamp: str | None, files: Files) -> Files:
        if stamp is None:
            return files
        return replace(files, stdout=self.packs.as_file(index, stamp, is_result=not files.outputs))

    def lacking(self, store: Store, span: range) -> Iterator[tuple[int, str, str]]:
        """The done items that lack a result, each with the first such file and what has become of it."""
        are_expected = bool(self._sweep.options.expect)
        found = self.within(store, span)
        stamps = self._stamps(store, [pair for pair in found if not pair[1].outputs])
        for item, its in found:
            with suppress(OSError):  # what cannot be reached is not missing
                if item.number in stamps and not self.packs.has_stdout(item.number, stamps[item.number]):
                    yield (
                        item.number,
                        call_packs.pack_of(self._sweep.description, item.number),
                        "lacks its stdout",
                    )
                elif gone := missing(its, are_expected=are_expected):
                    yield item.number, gone[0], "is missing"
                elif are_expected and (others := self.altered(item, its)):
                    yield item.number, others[0], ALTERED

    def altered(self, item: DoneItem, files: Files) -> list[str]:
        """The results that are there, but are not those which the item has left.

        A large file's time counts only after `--again`, since a copy of the project may not keep it.
        """
        if files.is_packed and not files.outputs:
            return []
        if item.outputs is None:
            return [path for path in files.results if is_overwritten(self._sweep, path)]
        found = fingerprints(files, Disk(), are_expected=bool(self._sweep.options.expect))
        part = slice(None if self._sweep.replaced_at else 1)
        return [
            path
            for path, then, now in zip(files.results, item.outputs, found, strict=False)
            if then and now and then.split(":")[part] != now.split(":")[part]
        ]


def is_overwritten(sweep: Sweep, path: str) -> bool:
    """Whether the file of a record that `--again` has kept is younger than the record.

    Release 0.2.0 marked such a record only by the number in its name.
    """
    since = sweep.replaced_at or (
        sweep.finished_at and sweep.finished_at + 2
        if sweep.name.rpartition(".")[2].isdecimal() and "." in sweep.name
        else None
    )
    with suppress(OSError):
        return bool(since) and os.path.getmtime(path) > (since or 0)
    return False


def signature(path: str) -> str | None:
    """Return a text that changes whenever the file is written, or None if it is missing or empty.

    Unlike a comparison of times, this needs no two clocks to agree.
    """
    if (status := folders.status(path)) is None:
        return None
    try:
        found = [status]
        if stat.S_ISDIR(found[0].st_mode):
            found = list(result_folders.entries(path).values())
        elif not found[0].st_size:
            return None
    except (FileNotFoundError, NotADirectoryError):
        return None
    return max((f"{status.st_ctime_ns}:{status.st_ino}:{status.st_size}" for status in found), default=None)


def fingerprints(files: Files, disk: Disk, *, are_expected: bool) -> list[str]:
    """One for each of the item's results. A folder that is not expected may be shared, and gets none."""
    return [
        fingerprint(path, disk, is_expected=are_expected) if paths.is_local(path) else ""
        for path in files.results
    ]


def fingerprint(path: str, disk: Disk, *, is_expected: bool = True) -> str:
    with suppress(OSError):
        if not disk.is_folder(path):
            return disk.fingerprint(path, Use.READ).content
        listing = disk.listing(patterns.escape(path)) if is_expected else None
        if listing and listing.files:
            inside = [(one[len(path) :], disk.fingerprint(one, Use.READ)) for one in listing.files]
            sizes = [(name, found.content.partition(":")[0]) for name, found in inside]
            times = [found.content for _, found in inside if found.is_by_time]
            return digest(repr(sizes)) + (f":{digest(repr(times))}" if times else "")
    return ""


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
    return [path for path in local if not (signature(path) if are_expected else folders.status(path))]
