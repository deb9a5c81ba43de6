"""On a node: which of the user's files each call reads. They are its dependencies."""

import json
import os
import re
import sys
from contextlib import suppress
from importlib.util import source_from_cache
from typing import Any
from urllib.parse import unquote, urlsplit

from . import LENGTH_DIGITS

_MOST_FILES = 1000
_NOT_THE_USERS = re.compile(
    r"^/(usr/(local/)?)?(s?bin|lib(32|64|exec)?|share|etc|proc|sys|dev|run|cvmfs)/"
    r"|/(site|dist)-packages/|/\.(htco|cache/|config/|local/)|\.pyc(\.\d+)?$"
)


class Opened:
    """The calls of a bundle share a process, so one may use what an earlier one has read into a cache.

    So a call also gets the files of each line of code that opened some earlier, and that it does not reach.
    """

    def __init__(self, here: str) -> None:
        """`here` is the folder with the job's own files, which may be the schedd's spool."""
        scratch = os.environ.get("_CONDOR_SCRATCH_DIR")
        installed = (f"{top}/{name}" for top in (sys.prefix, sys.base_prefix) for name in ("lib", "share"))
        self._elsewhere = tuple(f"{folder}/" for folder in (*installed, scratch, here) if folder)
        self._earlier: dict[object, dict[str, str]] = {}  # by line, each file's size and time
        self._now: dict[object, dict[str, str]] = {}
        self._written: set[str] = set()
        self._writable: set[str] = set()  # a database or a memory map is opened like this, even to be read
        sys.addaudithook(self._hear)

    def _hear(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in ("open", "sqlite3.connect") or isinstance(arguments[0], int):
            return
        with suppress(OSError, ValueError, TypeError):
            path, flags = os.fsdecode(arguments[0]), arguments[2] if event == "open" else os.O_RDWR
            if event != "open":
                path = unquote(urlsplit(path).path) if path.startswith("file:") else path
                if not os.path.isfile(path):
                    return
            path = os.path.abspath(path)
            if path.endswith(".pyc"):  # a module that has not travelled, as one with a computed name
                path = source_from_cache(path)
            if path.startswith(self._elsewhere) or _NOT_THE_USERS.search(path):
                return
            if flags & os.O_ACCMODE == os.O_RDWR:
                self._writable.add(path)
            if flags & (os.O_WRONLY | os.O_CREAT):
                self._written.add(path)
            elif (line := self._line()) and len(files := self._now.setdefault(line, {})) <= _MOST_FILES:
                files.setdefault(path, _size_and_time(path))

    def _line(self) -> object:
        """Return the lines of the user's code that have led here, or None while a traceback is made."""
        lines = []
        frame: Any = sys._getframe(2)
        while frame:
            name = frame.f_code.co_filename
            if name.endswith("/linecache.py"):
                return None
            if not name.startswith(self._elsewhere) and not _NOT_THE_USERS.search(name):
                lines.append((name, frame.f_lineno))
            frame = frame.f_back
        return ("lines", *lines)

    def suspend(self, path: str) -> None:
        """The call leaves a checkpoint, and another process goes on with it."""
        read = {name: mark for files in (self._now | self._earlier).values() for name, mark in files.items()}
        with open(path, "w") as file:
            json.dump([read, sorted(self._written)], file)

    def resume(self, path: str) -> None:
        with suppress(OSError, ValueError), open(path) as file:
            self._earlier["before the checkpoint"], written = json.load(file)
            self._written.update(written)

    def of_call(self) -> bytes:
        """What follows the pickle of the call that has just ended."""
        read = {path: mark for files in (self._earlier | self._now).values() for path, mark in files.items()}
        for line, files in self._now.items():
            if len(known := self._earlier.setdefault(line, {})) <= _MOST_FILES:
                known.update(files)
        # A file that is gone again was a temporary one, which compiled code or another program wrote.
        for path, mark in (pair for files in self._now.values() for pair in files.items()):
            now = _size_and_time(path)
            if (mark and not now) or (path in self._writable and now != mark):
                self._written.add(path)
        self._now = {}
        if not read:
            return b""
        inputs = {path: mark for path, mark in read.items() if path not in self._written}
        facts = {"read": dict(list(inputs.items())[:_MOST_FILES]), "is_whole": len(inputs) <= _MOST_FILES}
        text = json.dumps(facts | {"written": sorted(read.keys() & self._written)[:_MOST_FILES]})
        return f"{text}{len(text):0{LENGTH_DIGITS}}".encode()


def _size_and_time(path: str) -> str:
    try:
        status = os.stat(path)
    except OSError:
        return ""
    return f"{status.st_size}:{status.st_mtime_ns}"
