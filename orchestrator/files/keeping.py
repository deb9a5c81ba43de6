"""Keep an item's good files while it runs again, and mark those that a failed attempt has left.

Everything lies under a hidden name beside the file itself, so that a rename is enough, needs no space, and
can be repeated after a crash. A name has the job that made the result, so an older one cannot pass for it.
"""

import filecmp
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.core.records.record import Harvest, digest
from orchestrator.core.units import MIB
from orchestrator.files import result_folders
from orchestrator.system import folders

COPIED_BYTES = 64 * MIB  # a larger result that has to stay in its place is not kept
_MOST_COPIED = 1000  # files
_LONGEST_NAME = 150
_LAST_WRITE_SECONDS = 60  # a job that was removed may go on writing for a moment


def _beside(path: str, kind: str) -> str:
    folder, name = os.path.split(path)
    return f"{folder}/.htco-{kind}-{name if len(os.fsencode(name)) < _LONGEST_NAME else digest(name)}"


def _delete(path: str) -> None:
    if os.path.isdir(path) and not os.path.islink(path):
        shutil.rmtree(path)
    else:
        with suppress(FileNotFoundError, NotADirectoryError):
            os.unlink(path)


def mark_unfinished(path: str) -> None:
    with open(_beside(path, "unfinished"), "w") as mark:
        mark.truncate()  # this renews its time


def is_unfinished(path: str) -> bool:
    """Whether a failed attempt has left the file, and nobody has written it since."""
    with suppress(OSError):
        return os.path.getmtime(path) < os.path.getmtime(_beside(path, "unfinished")) + _LAST_WRITE_SECONDS
    return False


def mark_finished(path: str) -> None:
    with suppress(OSError):
        os.unlink(_beside(path, "unfinished"))


@dataclass(frozen=True)
class Shelf:
    """Where one result's files are kept. A link stays, and the file that it leads to is moved.

    A folder stays too. Files of it are kept one by one, so that none of the user's own can be lost with them.
    """

    sweep_id: int
    done_by: int | None

    def _place(self, path: str, kind: str = "kept") -> str:
        return _beside(os.path.realpath(path), f"{kind}-{self.sweep_id}-{self.done_by or 0}")

    def places(self, paths: Iterable[str]) -> list[str]:
        places = (self._place(path, kind) for path in paths for kind in ("kept", "copy"))
        return list(filter(os.path.lexists, places))

    def set_aside(self, path: str) -> None:
        if (found := folders.status(path)) and stat.S_ISREG(found.st_mode) and not self.places([path]):
            os.rename(os.path.realpath(path), self._place(path))

    def set_aside_from(self, folder: str, harvest: Harvest | None, but: Collection[str]) -> bool:
        """Return False, and move nothing, if the files that the item has written cannot be told apart."""
        its = result_folders.of_harvest(result_folders.files(folder, but), harvest)
        kept = result_folders.files(self._place(folder))
        if harvest is None or result_folders.harvest(its | kept).names != harvest.names:
            return bool(kept)
        for name in its.keys() - kept.keys():
            _move(f"{folder}/{name}", f"{self._place(folder)}/{name}")
        return True

    def copy(self, path: str) -> bool:
        """This is for a result that has to stay in its place. Returns False if it is too large."""
        if not os.path.exists(path) or self.places([path]):
            return True
        is_folder = os.path.isdir(path)
        found = result_folders.files(path).values() if is_folder else [os.stat(path)]
        if sum(status.st_size for status in found) > COPIED_BYTES or len(found) > _MOST_COPIED:
            return False
        _delete(draft := self._place(path, "draft"))
        if is_folder:
            shutil.copytree(path, draft, symlinks=True, ignore=shutil.ignore_patterns(".htco-*"))
        else:
            shutil.copy2(path, draft)
        os.rename(draft, self._place(path, "copy"))
        return True

    def put_back(self, path: str, left: Iterable[str] = ()) -> bool:
        """Return whether anything was kept. `left` has the files that a failed attempt wrote in a folder."""
        return _restore(self._place(path), path, "failed", left)

    def restore_copy(self, path: str) -> None:
        """What it replaces may be the user's work, so `discard` leaves that."""
        _restore(self._place(path, "copy"), path, "replaced", ())

    def discard(self, path: str) -> None:
        """A better result has taken its place."""
        real = os.path.realpath(path)
        with suppress(OSError):
            for place in self.places([path]):
                _delete(place)
            if not os.path.isdir(failed := _beside(real, "failed")):
                _delete(failed)
            # The user may have saved a file in the folder while the failed attempt ran.
            for name in result_folders.files(failed).keys() & result_folders.files(real).keys():
                os.unlink(f"{failed}/{name}")
            if not result_folders.files(failed):
                _delete(failed)


def _move(source: str, target: str) -> None:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    os.replace(source, target)


def _restore(place: str, path: str, others: str, left: Iterable[str]) -> bool:
    if not os.path.lexists(place):
        return False
    real = os.path.realpath(path)
    away = _beside(real, others)
    is_folder = os.path.isdir(place)
    ends = [f"/{name}" for name in result_folders.files(place)] if is_folder else [""]
    for end in {*ends, *(f"/{name}" for name in left)}:
        if _is_same(place + end, real + end):
            os.unlink(real + end)
        elif os.path.lexists(real + end):
            _move(real + end, away + end)
    mark_finished(path)
    for end in ends:
        _move(place + end, real + end)
    if is_folder:
        shutil.rmtree(place)
    return True


def _is_same(copy: str, path: str) -> bool:
    with suppress(OSError):
        return filecmp.cmp(copy, path)
    return False
