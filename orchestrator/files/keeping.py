"""Keep an item's good files while it runs again, and mark those that a failed attempt has left.

Everything lies under a hidden name beside the file itself, so that a rename is enough, needs no space, and
can be repeated after a crash. A name has the job that made the result, so an older one cannot pass for it.
"""

import os
import shutil
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.core.records.record import digest
from orchestrator.core.units import MIB

COPIED_BYTES = 64 * MIB  # a larger result that has to stay in its place is not kept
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
    """Where one result's files are kept. A link stays, and the file that it leads to is moved."""

    sweep_id: int
    done_by: int | None

    def _place(self, path: str, kind: str = "kept") -> str:
        return _beside(os.path.realpath(path), f"{kind}-{self.sweep_id}-{self.done_by or 0}")

    def places(self, paths: Iterable[str]) -> list[str]:
        places = (self._place(path, kind) for path in paths for kind in ("kept", "copy"))
        return list(filter(os.path.lexists, places))

    def set_aside(self, path: str) -> None:
        real = os.path.realpath(path)
        is_folder = os.path.isdir(real)
        if (is_folder or os.path.isfile(real)) and not self.places([path]) and not is_unfinished(path):
            os.rename(real, self._place(path))
            if is_folder:  # the job may count on finding it
                os.mkdir(real)
                shutil.copymode(self._place(path), real)

    def copy(self, path: str, size: int) -> None:
        """This is for a result that the job needs in its place."""
        if (
            size <= COPIED_BYTES
            and os.path.exists(path)
            and not self.places([path])
            and not is_unfinished(path)
        ):
            _delete(draft := self._place(path, "draft"))
            if os.path.isdir(path):
                shutil.copytree(path, draft, symlinks=True)
            else:
                shutil.copy2(path, draft)
            os.rename(draft, self._place(path, "copy"))

    def put_back(self, path: str, kinds: Collection[str] = ("kept",)) -> bool:
        """Return whether there was anything to put back. What is in its place is kept as `failed`."""
        real = os.path.realpath(path)
        for place in filter(os.path.lexists, (self._place(path, kind) for kind in kinds)):
            if os.path.lexists(real):
                _delete(_beside(real, "failed"))
                os.rename(real, _beside(real, "failed"))
            mark_finished(path)
            os.rename(place, real)
            return True
        return False

    def discard(self, path: str) -> None:
        """A better result has taken its place."""
        with suppress(OSError):
            for place in (*self.places([path]), _beside(os.path.realpath(path), "failed")):
                _delete(place)
