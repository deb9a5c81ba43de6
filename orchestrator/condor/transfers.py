"""Transfers to and from the spool. Each runs in a process of its own, so that no task waits for it.

A transfer has a file, which it keeps locked while it runs, and into which it writes how it ended.
So whoever comes after a `kill -9` can tell one that runs from one that ended and one that was killed.
"""

import fcntl
import json
import os
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from orchestrator.core.submitting.spooling import Transfer
from orchestrator.system.processes import call_in_child, detach, set_title

_SUFFIX = ".transfer"


@dataclass(frozen=True)
class Transfers:
    schedd_folder: Path
    stall_seconds: float

    @property
    def folder(self) -> Path:
        return folder_in(self.schedd_folder)

    def start(self, name: str, work: Callable[[], Transfer]) -> None:
        self.folder.mkdir(exist_ok=True)
        with (self.folder / f"{name}{_SUFFIX}").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)

            def run() -> None:
                set_title("htco-transfer")
                file.write(json.dumps(asdict(replace(self._outcome(work), ended_at=time.time()))))
                file.flush()
                os.fsync(file.fileno())
                file.close()
                (self.schedd_folder / "wake").touch()

            detach(run, keep=file.fileno())

    def _outcome(self, work: Callable[[], Transfer]) -> Transfer:
        try:
            return call_in_child(work, seconds=self.stall_seconds, what="The transfer", transfers=True)
        except Exception as error:
            return Transfer(error=str(error).strip().rpartition("\n")[2])

    def all(self) -> dict[str, Transfer]:
        found = {}
        for path in self.folder.glob(f"*{_SUFFIX}"):
            with suppress(FileNotFoundError):  # the other worker has just forgotten it
                found[path.stem] = _read(path)
        return found

    def forget(self, name: str) -> None:
        (self.folder / f"{name}{_SUFFIX}").unlink(missing_ok=True)


def folder_in(schedd_folder: Path) -> Path:
    return schedd_folder / "transfers"


def log_of(folder: Path, token: str) -> Path:
    """A fetch puts the job's event log here. Under the user's name, each would overwrite the last."""
    return folder / f"{token}.log"


def _read(path: Path) -> Transfer:
    with path.open() as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            return Transfer(**json.load(file))
        except BlockingIOError:
            return Transfer(is_running=True)
        except ValueError:
            return Transfer()
