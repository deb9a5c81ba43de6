"""What the cap costs: 1,500 one-second jobs under MAX_JOBS_PER_OWNER=500, against the same with no cap.

Each run gets a fresh pool of 32 slots with the schedd's default timers, and is timed from its first command
to the last job's end, or until `htco run` returns, which first has to start its service. A contender is
stopped past twice the uncapped time, once no job has ended for a minute. One that comes within half as much
again runs three times, in turns, and its median counts.
"""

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

# Prepares in a folder, and gives the call that starts the work.
Contender = Callable[[Pool, Path], AbstractContextManager[Callable[[], object]]]


@contextmanager
def pool_with(**knobs: object) -> Iterator[tuple[Pool, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        pool = Pool(Path(folder, "pool"), **knobs)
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
    yield partial(pool.submit, f"{JOB}{extra}\nqueue {JOBS}", cwd=folder)


@contextmanager
def htco_run(options: str, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    with closing(Htco(pool, folder)) as htco:
        htco.write("sweep.sub", f"{JOB}log = {folder}/user.log\nqueue {JOBS}")
        yield partial(htco.start, "run", "sweep.sub", *options.split())


UNCAPPED = "`condor_submit`, no cap"
CONTENDERS: dict[str, Contender] = {
    "`htco run`": partial(htco_run, ""),
    "`htco run --no-probe`": partial(htco_run, "--no-probe"),
    "`htco run --bundle auto`": partial(htco_run, "--bundle auto"),
}


def race(name: str, contender: Contender, limit_seconds: float) -> tuple[float, int]:
    """The time taken, and the items that ended."""
    cap = {} if name == UNCAPPED else {"MAX_JOBS_PER_OWNER": CAP}
    with pool_with(NUM_CPUS=32, **cap) as (pool, folder), contender(pool, folder) as begin:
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
        assert not cap or most_queued(log) <= CAP
        assert log.read_bytes().count(b"Job submitted") <= JOBS
    print(f"{name}: {ended} items in {seconds:.1f} s", flush=True)
    return seconds, ended


def compare(contenders: dict[str, Contender]) -> None:
    everyone = {UNCAPPED: partial(condor_submit, ""), **contenders}
    runs = {UNCAPPED: [race(UNCAPPED, everyone[UNCAPPED], 3600)]}
    first = runs[UNCAPPED][0][0]
    runs |= {name: [race(name, contender, 2 * first)] for name, contender in contenders.items()}
    for _ in range(ROUNDS - 1):
        for name in (name for name in runs if runs[name][0][0] < 1.5 * first):
            runs[name].append(race(name, everyone[name], 2 * first))
    baseline = median(seconds for seconds, _ in runs[UNCAPPED])
    print("\n| Run | Times | Against no cap |\n|---|---|---|")
    for name, results in runs.items():
        seconds, ended = sorted(results)[len(results) // 2]
        ratio = f"{seconds / baseline:.2f}×" if ended == JOBS else f"stopped with {ended:,} jobs done"
        print(f"| {name} | {', '.join(f'{seconds:.1f}' for seconds, _ in results)} s | {ratio} |")


if __name__ == "__main__":
    compare(CONTENDERS)
