"""The files that hold an item's program, and fingerprints that tell when one was edited."""

import hashlib
import os
import shlex
import stat
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache

from orchestrator.condor.language import paths, quoting
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.words import SHELL_LINE
from orchestrator.core.sweeps.description import Recipe, Row

_COMMANDS = ("executable", "transfer_executable", "arguments", "initialdir")
_SCRIPTS = (".py", ".sh", ".bash", ".r", ".jl", ".pl", ".rb", ".m", ".c", ".js", ".lua", ".tcl")
_HASHED_BYTES = 64 * 2**20  # a larger file goes by its size and time, since reading it would delay a submit
_MOST_FILES = 100  # any further files are judged by their time alone
MORE = "..."  # this key among the fingerprints says that they are not complete


class Programs:
    """Finds the program of a recipe's items: the executable, and the script if that is an interpreter."""

    def __init__(self, recipe: Recipe) -> None:
        self._description = recipe.description
        self._folder = recipe.description.folder
        self._expansion = Expansion(recipe, _COMMANDS)

    def of(self, index: int, row: Row) -> list[str]:
        if self._description.function:
            return [os.path.join(self._description.private_folder, self._description.function)]
        job = self._expansion.of(index, row)
        start = paths.working_folder(job, self._folder)
        executable = job.get("executable", "").strip()
        words = quoting.split_arguments(job.get("arguments", "").strip())
        home = self._folder if paths.sends_executable(job.get("transfer_executable")) else start
        if self._description.map_folder:  # its own executable only starts the command
            executable, *words = _as_typed(words)
            executable = executable if "/" in executable else ""
            home = start
        found = [os.path.join(home, executable)] if executable else []
        if not executable.lower().endswith(_SCRIPTS):
            first = next((word for word in words if not word.startswith("-")), "")
            found += [os.path.join(start, first)] if first.lower().endswith(_SCRIPTS) else []
        return [os.path.normpath(path) for path in found if paths.is_local(path)]

    def fingerprints(self, items: Iterable[tuple[int, Row]]) -> dict[str, str]:
        found: dict[str, str] = {}
        for index, row in items:
            for path in self.of(index, row):
                if path not in found:
                    if len(found) >= _MOST_FILES:
                        return found | {MORE: ""}
                    found[path] = fingerprint(path) or ""
        return found


def _as_typed(words: list[str]) -> list[str]:
    """Return the words as the user typed them, which for a shell line means splitting it."""
    with suppress(ValueError):
        words = shlex.split(words[1]) if words[:1] == [SHELL_LINE] else words
    return words or [""]


def fingerprint(path: str) -> str | None:
    """Return None for a program that is not on this machine, such as one in an image."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return None
        if status.st_size > _HASHED_BYTES:
            return f"{status.st_size}:{status.st_mtime_ns}"
        return _digest(path, status.st_ino, status.st_size, status.st_ctime_ns)
    except OSError:
        return None


@lru_cache(1024)
def _digest(path: str, *_identity: int) -> str:
    with open(path, "rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32]
