"""Tasks' durations and errors, saved now and then: a commit for each would double the writes."""

import time

from orchestrator.store import counters
from orchestrator.store.database import Store

_SAVE_SECONDS = 10


class TaskTally:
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
