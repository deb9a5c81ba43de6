"""`collect`, `retry`, `set`, `cancel` and `forget` on a million items that have each had a job.

Each is a whole process. Meanwhile another writer takes its turn ten times a second, as a poll would, and its
longest wait counts. The rows are written directly, with three transitions for each job.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import _turns, page_load
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.store import moves
from tests.service.rig import Rig

ITEMS = 1_000_000
COMMANDS = (
    "collect s",
    "retry s",
    "retry s --state done request_memory=1G",
    "set s request_memory=2G",
    "cancel s",
    "forget s",
)
# There is no pool, so no service is to be started, and none to be waited for after `cancel`.
PROGRAM = """import sys
from orchestrator import Sweep, cli
Sweep._start_service = lambda _: None
Sweep("s").cancel() if sys.argv[1] == "cancel" else cli.main()
"""
_STORY = """INSERT INTO transition (time, job, old, new) SELECT changed_at, id, column1, column2
FROM job CROSS JOIN (VALUES ('submitting', 'idle'), ('idle', 'running'), ('running', 'done'))"""


def measure(rig: Rig, command: str) -> str:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-c", PROGRAM, *command.split()],
        env=os.environ | {"HTCO_HOME": str(rig.home.path)},
        stdout=subprocess.DEVNULL,
    )
    longest, usage = _turns.longest_wait(rig.store, process.pid)
    return f"{time.perf_counter() - start:.1f} s | {usage.ru_maxrss / 1024:.0f} MB | {longest:.1f} s"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        page_load.fill(rig, ITEMS)
        with rig.store.write() as session:
            moves.items(session, 1, ItemState.RUNNING, ItemState.DONE)
            for statement in (
                "UPDATE job SET next_step = 'closed'",
                "UPDATE attempt SET state = 'done' WHERE state = 'live'",
                _STORY,
            ):
                session.connection().exec_driver_sql(statement)
        print("| Command | Time | Memory | Longest wait of a poll |\n|---|---|---|---|")
        for command in COMMANDS:
            print(f"| `{command}` | {measure(rig, command)} |", flush=True)
            if command.startswith("cancel"):
                rig.tick()


if __name__ == "__main__":
    main()
