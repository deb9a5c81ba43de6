"""What a task works with. Each worker serves one schedd."""

import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from pathlib import Path
from subprocess import Popen
from typing import Any

from redis import Redis

from orchestrator.condor.interface import Schedd
from orchestrator.errors import HtcoError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import counters, tables
from orchestrator.store.database import Session, Store
from orchestrator.store.polling import schedds
from orchestrator.store.sweeps import sweeps
from workers.runtime import wakeups
from workers.runtime.lock import schedd_lock

_SAVE_SECONDS = 10


class ServedElsewhereError(HtcoError):
    """Another service has taken the schedd over."""


class TaskTally:
    """Saves tasks' durations and errors now and then, since a commit for each would double the writes."""

    def __init__(self) -> None:
        self._runs: list[tuple[str, float, bool]] = []
        self._saved_at = float("-inf")

    def add(self, task: str, seconds: float, failed: bool) -> None:
        self._runs = [*self._runs[-999:], (task, seconds, failed)]

    def save_if_due(self, store: Store) -> None:
        if time.monotonic() - self._saved_at < _SAVE_SECONDS:
            return
        self._saved_at = time.monotonic()
        with store.write() as session:
            for task, seconds, failed in self._runs:
                counters.observe(session, "htco_task_seconds", seconds, task=task)
                counters.count(session, "htco_task_errors_total", amount=failed, task=task)
        self._runs = []


@dataclass
class Memory:
    """All that a worker keeps between tasks. The other lane has its own, so no decision may rest on it."""

    tally: TaskTally = field(default_factory=TaskTally)
    errors: dict[int, str] = field(default_factory=dict)  # by sweep, the last one that was logged
    # Work on a large sweep goes on from one run of a task to the next. It starts over if this is lost.
    under_way: dict[tuple[str, int], Iterator[object]] = field(default_factory=dict)  # by task and sweep
    senders: dict[int, tuple[Popen[bytes], float]] = field(default_factory=dict)  # by notice, with a deadline
    bundles: dict[int, Any] = field(default_factory=dict)  # by job, what was read of its growing files


@dataclass(frozen=True, kw_only=True)
class Context:
    home: Home
    settings: Settings
    store: Store
    redis: Redis
    name: str  # the schedd's
    schedd: Schedd
    user: str
    clock: Callable[[], float] = time.time
    memory: Memory = field(default_factory=Memory)

    @property
    def folder(self) -> Path:
        return self.home.schedd_folder(self.name)

    def lock(self) -> AbstractContextManager[None]:
        return schedd_lock(self.folder / "lock", task_seconds(self.settings))

    def row(self, session: Session) -> tables.Schedd:
        schedd = schedds.get(session, self.name)
        if schedd.home != self.home.id:
            raise ServedElsewhereError(f"The schedd {self.name} is served from {schedd.host} now.")
        return schedd

    def unfinished(self) -> list[tables.Sweep]:
        """A task must load a sweep again before it writes to it."""
        with self.store.read() as session:
            return sweeps.unfinished(session, self.row(session).name)

    def wake(self) -> None:
        """Ask for an early poll."""
        (self.folder / wakeups.AGAIN).touch()

    def later(self, task: str, seconds: float) -> None:
        """Ask for a task after a while. It replaces an earlier such wish."""
        wakeups.set_alarm(self.folder, task, seconds)


def task_seconds(settings: Settings) -> float:
    """No healthy task takes this long: it makes a few schedd calls and waits for the database."""
    return 4 * settings.schedd_timeout_seconds + 120
