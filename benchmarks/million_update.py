"""Adding 1,000 items to a million and then another million, against loading the million from a CSV file.

The 1,000 rows are spread through the file, so no stretch of it can be matched in step.
"""

import csv
import os
import tempfile
import time
from pathlib import Path

from benchmarks import _turns
from orchestrator import inputs
from orchestrator.control.intake import intake
from tests.service.rig import SCHEDD, Rig, Unchecked

ROWS = 1_000_000
JOB = {"executable": "/bin/true", "arguments": "$(sample) $(mass) $(seed)", "output": "out/$(sample).txt"}


def take_in(rig: Rig, *, update: bool, more: int = 0) -> str:
    with open("rows.csv", "w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sample", "mass", "seed"])
        for n in range(ROWS + more):
            writer.writerow([f"s{n:07}", n % 997 / 2, n])
            if update and n % 1000 == 0 and n < ROWS:
                writer.writerow([f"new{n}", 1, n])
    start = time.perf_counter()
    if not (child := os.fork()):
        request = intake.Request(name="big", schedd=SCHEDD, update=update)
        source = inputs.load(JOB, table="rows.csv")
        intake.take_in(rig.home, rig.settings, rig.store, source, request, Unchecked(rig.clock))
        os._exit(0)
    longest, usage = _turns.longest_wait(rig.store, child)
    cpu = usage.ru_utime + usage.ru_stime
    took = f"{time.perf_counter() - start:.1f} s, {cpu:.1f} s of CPU, {usage.ru_maxrss / 1024:.0f} MB"
    return f"{took}; a poll would have waited {longest:.1f} s"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        rig = Rig(Path(folder))
        print("Loading:", take_in(rig, update=False))
        print("Updating:", take_in(rig, update=True))
        print("Doubling:", take_in(rig, update=True, more=ROWS))
        assert rig.status("big").total == 2 * ROWS + 1000


if __name__ == "__main__":
    main()
