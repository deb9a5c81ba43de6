"""A poll with its top-up, and `htco status` as a whole process, with a million items against ten thousand.

The schedd is the fake one and the database is real. In each round, 100 of 490 queued jobs have ended.
"""

import os
import tempfile
import time
from pathlib import Path
from statistics import median

from orchestrator.core.polling.evidence import Phase
from tests.pool.command import HTCO
from tests.pool.private_pool import run
from tests.service.rig import Rig

SIZES = (10_000, 1_000_000)
ROUNDS = 41


def one_round(rig: Rig) -> tuple[float, float]:
    for job_id in rig.schedd.in_phase(Phase.IDLE)[:100]:
        rig.schedd.start(job_id)
        rig.schedd.finish(job_id)
    start = time.perf_counter()
    rig.tick()
    polled = time.perf_counter()
    run([*HTCO, "status"], env=os.environ | {"HTCO_HOME": str(rig.home.path)})
    assert len(rig.schedd.jobs) == 490
    return polled - start, time.perf_counter() - polled


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rigs = [Rig(Path(folder, str(size))) for size in SIZES]
        for rig, size in zip(rigs, SIZES, strict=True):
            rig.add("s", size)
            rig.tick()
        rounds = [[one_round(rig) for rig in rigs] for _ in range(ROUNDS)]
    print(f"| Median of {ROUNDS} | {SIZES[0]:,} items | {SIZES[1]:,} items | Ratio |\n|---|---|---|---|")
    for column, label in enumerate(("Poll, recover and top up", "`htco status`")):
        small, large = (median(times[side][column] for times in rounds) for side in (0, 1))
        print(f"| {label} | {small:.3f} s | {large:.3f} s | {large / small:.2f}× |")


if __name__ == "__main__":
    main()
