"""Work that comes in rounds, on 8 slots at HTCondor's default timers, against the shortest possible time.

    python -m benchmarks.timers [limited] [stages] [added] [commands]

Each run gets a fresh pool, and lasts from its first job's start until its script returns. The kinds run side
by side, since they mostly wait. The median of three counts.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from statistics import median

from benchmarks.cap import pool_with
from tests.pool.command import Htco
from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL

ROUNDS = 3
_APART_SECONDS = 6  # so that no start of a pool or a service slows another kind's
_JOB = f"executable = nap.sh\narguments = 10\n{SMALL}"
_NAP = '#!/bin/sh\ndate +%s.%N >> "{work}/started"\nexec sleep "$1"\n'
_ADDING = """import time, orchestrator
def nap(number):
    with open("started", "a") as file:
        print(time.time(), file=file)
    time.sleep(2)
    return number + 1
sweep = orchestrator.map(nap, [0])
for item in sweep.as_completed():
    if item.result() < 6:
        sweep.add([item.result()])
assert sweep.status().total == 6
"""
# Each kind has its name, its shortest possible time and its script.
KINDS = {
    "limited": ("24 jobs of 10 s with `--max-running 4`", 60, "htco run 24.sub --max-running 4"),
    "stages": (
        "Three stages of 10 s: 8 jobs, one, and 8",
        30,
        "htco submit 8.sub --name a; htco submit 1.sub --name b --after a; htco run 8.sub --name c --after b",
    ),
    "added": ("Six calls of 2 s, each added when the last has ended", 12, "python adding.py"),
    "commands": (
        "400 commands of 0.5 s with `--max-running 4`",
        50,
        "htco map --max-running 4 --grid n=1..400 -- ./nap.sh 0.5 {n}",
    ),
}


def race(kind: str, delay: float = 0) -> float:
    time.sleep(delay)
    name, _, script = KINDS[kind]
    with pool_with("--default-timers") as (pool, folder), closing(Htco(pool, folder)) as htco:
        htco.write("nap.sh", _NAP.format(work=htco.work))
        htco.write("adding.py", _ADDING)
        for count in (1, 8, 24):
            htco.write(f"{count}.sub", f"{_JOB}queue {count}\n")
        run(["sh", "-ec", script], env=htco.env, cwd=htco.work)
        seconds = time.time() - min(map(float, (htco.work / "started").read_text().split()))
    print(f"{name}: {seconds:.1f} s", flush=True)
    return seconds


def main(kinds: list[str]) -> None:
    delays = [at * _APART_SECONDS for at in range(len(kinds))]
    with ThreadPoolExecutor(len(kinds)) as threads:
        rounds = [list(threads.map(race, kinds, delays)) for _ in range(ROUNDS)]
    print("\n| Work | Times | Against the shortest |\n|---|---|---|")
    for kind, times in zip(kinds, zip(*rounds, strict=True), strict=True):
        name, shortest, _ = KINDS[kind]
        listed = ", ".join(f"{seconds:.1f}" for seconds in times)
        print(f"| {name} | {listed} s | {median(times) / shortest:.2f}× |")


if __name__ == "__main__":
    main(sys.argv[1:] or list(KINDS))
