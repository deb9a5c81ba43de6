"""1,500 one-second jobs under MAX_JOBS_PER_OWNER=500: `htco run` against `max_materialize = 250`.

    python -m benchmarks.cap [shared] [transfer] [plain]

Each run gets a fresh pool of 32 slots with the schedd's default timers, and is timed from its first command
to the last job's end, or until `htco run` returns, which first has to start its service. `transfer` sends an
input of 1 MB with each job, and `plain` has `--bundle 1`, like a file that cannot be bundled.

A contender is stopped past twice the first one's time, once no job has ended for a minute. One that comes
within half as much again runs three times, in turns, and its median counts.
"""

import os
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from subprocess import Popen

from tests.pool.command import Htco
from tests.pool.private_pool import Pool
from tests.pool.sweeps import SMALL, most_queued
from tests.waiting import wait_for

CAP = 500
JOBS = 1500
ROUNDS = 3
JOB = f"executable = /bin/sleep\narguments = 1\nlog = user.log\n{SMALL}"

TRANSFER = "should_transfer_files = YES\ntransfer_input_files = {folder}/input\n"

# Prepares in a folder, and gives the call that starts the work.
Contender = Callable[[Pool, Path], AbstractContextManager[Callable[[], object]]]


@contextmanager
def pool_with(*features: str, **knobs: object) -> Iterator[tuple[Pool, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        pool = Pool(Path(folder, "pool"), *features, **knobs)
        try:
            wait_for(lambda: pool.run("condor_status", "-af", "Name", check=False).stdout, "the startd")
            yield pool, Path(folder)
        finally:
            pool.stop()


@contextmanager
def service_on(pool: Pool, folder: Path, **settings: object) -> Iterator[Htco]:
    with closing(Htco(pool, folder, **settings)) as htco:
        htco.serve()
        wait_for(lambda: htco.json("status")["schedds"][0]["polled_at"], "the first poll")
        yield htco


@contextmanager
def condor_submit(extra: str, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    yield partial(pool.submit, f"{JOB}{extra.format(folder=folder)}\nqueue {JOBS}", cwd=folder)


@contextmanager
def htco_run(extra: str, options: str, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    with closing(Htco(pool, folder)) as htco:
        htco.write("sweep.sub", f"{JOB}{extra.format(folder=folder)}log = {folder}/user.log\nqueue {JOBS}")
        yield partial(htco.start, "run", "sweep.sub", *options.split())


FACTORY = "`max_materialize = 250`"
_LIMITED = "max_materialize = 250"
RACES: dict[str, dict[str, Contender]] = {
    "shared": {FACTORY: partial(condor_submit, _LIMITED), "`htco run`": partial(htco_run, "", "")},
    "transfer": {
        FACTORY: partial(condor_submit, TRANSFER + _LIMITED),
        "`htco run`": partial(htco_run, TRANSFER, ""),
    },
    "plain": {
        FACTORY: partial(condor_submit, _LIMITED),
        "`htco run --bundle 1`": partial(htco_run, "", "--bundle 1"),
    },
}


def race(name: str, contender: Contender, limit_seconds: float) -> tuple[float, int]:
    """The time taken, and the items that ended."""
    with pool_with(NUM_CPUS=32, MAX_JOBS_PER_OWNER=CAP) as (pool, folder), contender(pool, folder) as begin:
        (folder / "input").write_bytes(os.urandom(10**6))
        (log := folder / "user.log").touch()
        start = time.perf_counter()
        started = begin()
        if isinstance(started, Popen):
            assert started.wait(2 * limit_seconds) == 0
            ended = JOBS
        else:
            while (ended := log.read_bytes().count(b"Job terminated.")) < JOBS:
                if time.perf_counter() - start > limit_seconds and time.time() - log.stat().st_mtime > 60:
                    break
                time.sleep(0.2)
        seconds = time.perf_counter() - start
        assert most_queued(log) <= CAP
        assert log.read_bytes().count(b"Job submitted") <= JOBS
    print(f"{name}: {ended} items in {seconds:.1f} s", flush=True)
    return seconds, ended


def compare(contenders: dict[str, Contender]) -> None:
    runs = {FACTORY: [race(FACTORY, contenders[FACTORY], 3600)]}
    first = runs[FACTORY][0][0]
    runs |= {name: [race(name, one, 2 * first)] for name, one in contenders.items() if name != FACTORY}
    for _ in range(ROUNDS - 1):
        for name in (name for name in runs if runs[name][0][0] < 1.5 * first):
            runs[name].append(race(name, contenders[name], 2 * first))
    baseline = median(seconds for seconds, _ in runs[FACTORY])
    print("\n| Run | Times | Ratio |\n|---|---|---|")
    for name, results in runs.items():
        seconds, ended = sorted(results)[len(results) // 2]
        ratio = f"{seconds / baseline:.2f}×" if ended == JOBS else f"stopped with {ended:,} jobs done"
        print(f"| {name} | {', '.join(f'{seconds:.1f}' for seconds, _ in results)} s | {ratio} |")


if __name__ == "__main__":
    for kind in sys.argv[1:] or RACES:
        print(f"\n{kind}:", flush=True)
        compare(RACES[kind])
