"""Read a SQLite database that another host writes, without taking a lock or writing a byte there.

That host may not see our locks, as on AFS. SQLite would then take its journal for that of a crash, and
undo its commit. So we copy the database and its journal while neither changes, and open the copy.
"""

import os
import shutil
import sqlite3
import tempfile
import threading
import time
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

from orchestrator.errors import UnavailableError

_HEADER_BYTES = 100  # they hold a counter that each commit raises
_PATIENCE_SECONDS = 60
_REST_FACTOR = 5  # a large database is copied less often


class PrivateCopy:
    def __init__(self, source: Path) -> None:
        self._source = source
        self._folder = tempfile.TemporaryDirectory(prefix="htco-")
        self._copy = Path(self._folder.name, source.name)
        self._state: object = None
        self._rests_until = 0.0
        self._lock = threading.Lock()

    def path(self) -> Path:
        """The copy is the database as of some commit. Connections to an earlier copy stay valid."""
        with self._lock:
            try:
                if time.monotonic() >= self._rests_until and self._look() != self._state:
                    self._renew()
            except OSError as error:
                raise UnavailableError(
                    f"{self._source} cannot be copied, to read it from here: {error}."
                ) from error
        return self._copy

    def _renew(self) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        draft = self._copy.with_name("draft")
        while (started := time.monotonic()) < deadline:
            _, journal = state = self._look()
            shutil.copyfile(self._source, draft)
            if self._look() == state:
                Path(f"{draft}-journal").write_bytes(journal)
                with closing(sqlite3.connect(draft)) as connection:  # this undoes a commit that was under way
                    connection.execute("SELECT count(*) FROM sqlite_master")
                draft.replace(self._copy)
                self._state = state
                self._rests_until = time.monotonic() + _REST_FACTOR * (time.monotonic() - started)
                return
            time.sleep(0.01)
        raise UnavailableError(f"{self._source} changes too often to be read from here. Ask on its own host.")

    def _look(self) -> tuple[object, bytes]:
        """SQLite changes a page only once the journal has it, and raises the counter before that goes."""
        before = self._header()
        os.listdir(self._source.parent)  # NFS would otherwise remember that there was no journal
        journal = b""
        with suppress(FileNotFoundError):
            journal = Path(f"{self._source}-journal").read_bytes()
        # A whole commit's beginning or end may fall between any two of these reads.
        return (before, self._header()), journal

    def _header(self) -> object:
        with self._source.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            return file.read(_HEADER_BYTES), status.st_size, status.st_mtime_ns


@cache
def of(source: Path) -> PrivateCopy:
    return PrivateCopy(source)
