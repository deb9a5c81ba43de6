"""What the cap costs: 1,500 one-second jobs under MAX_JOBS_PER_OWNER=500, against the same with no cap.

Each run gets a fresh pool of 32 slots with the schedd's default timers, and is timed from its first command
to the last job's end. A contender is stopped past twice the uncapped time, once no job has ended for a
minute. One that comes within half as much again runs three times, in turns, and its median counts.
"""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from statistics import median
from threading import Event, Thread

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
    with service_on(pool, folder) as htco:
        htco.write("sweep.sub", f"{JOB}log = {folder}/user.log\nqueue {JOBS}")
        yield partial(htco.start, "run", "sweep.sub", *options.split())


@contextmanager
def dagman(throttle: int, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    (folder / "node.sub").write_text(f"{JOB}queue\n")
    # Strict, it would refuse a folder under /tmp.
    (folder / "quick").write_text("DAGMAN_USER_LOG_SCAN_INTERVAL = 1\nDAGMAN_USE_STRICT = 0\n")
    (folder / "all.dag").write_text("CONFIG quick\n" + "".join(f"JOB n{n} node.sub\n" for n in range(JOBS)))
    yield partial(pool.run, "condor_submit_dag", "-maxjobs", throttle, "all.dag", cwd=folder)


@contextmanager
def polling_loop(throttle: int, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    over = Event()

    def loop() -> None:
        left = JOBS
        while left and not over.is_set():
            if (count := min(left, throttle - len(pool.queue()))) > 0:
                sent = pool.run("condor_submit", input=f"{JOB}queue {count}", cwd=folder, check=False)
                left -= count * (not sent.returncode)
            over.wait(30)

    try:
        yield Thread(target=loop).start
    finally:
        over.set()


UNCAPPED = "`condor_submit`, no cap"
CONTENDERS: dict[str, Contender] = {
    UNCAPPED: partial(condor_submit, ""),
    "`htco run --no-probe`": partial(htco_run, "--no-probe"),
    "`htco run`": partial(htco_run, ""),
    **{f"`max_materialize = {n}`": partial(condor_submit, f"max_materialize = {n}") for n in (CAP, 250)},
    **{f"DAGMan, `-maxjobs {n}`": partial(dagman, n) for n in (CAP - 1, 250)},
    **{f"A 30 s loop that fills up to {n}": partial(polling_loop, n) for n in (CAP, 250)},
}


def race(name: str, limit_seconds: float) -> tuple[float, int]:
    """The time taken, and the jobs that ended."""
    cap = {} if name == UNCAPPED else {"MAX_JOBS_PER_OWNER": CAP}
    with pool_with(NUM_CPUS=32, **cap) as (pool, folder), CONTENDERS[name](pool, folder) as begin:
        (log := folder / "user.log").touch()
        start = time.perf_counter()
        begin()
        while (ended := log.read_bytes().count(b"Job terminated.")) < JOBS:
            if time.perf_counter() - start > limit_seconds and time.time() - log.stat().st_mtime > 60:
                break
            time.sleep(0.2)
        seconds = time.perf_counter() - start
        assert not cap or most_queued(log) <= CAP
        assert log.read_bytes().count(b"Job submitted") <= JOBS
    print(f"{name}: {ended} jobs in {seconds:.1f} s", flush=True)
    return seconds, ended


def main() -> None:
    runs = {UNCAPPED: [race(UNCAPPED, 3600)]}
    first = runs[UNCAPPED][0][0]
    runs |= {name: [race(name, 2 * first)] for name in CONTENDERS if name != UNCAPPED}
    for _ in range(ROUNDS - 1):
        for name in (name for name in runs if runs[name][0][0] < 1.5 * first):
            runs[name].append(race(name, 2 * first))
    baseline = median(seconds for seconds, _ in runs[UNCAPPED])
    print("\n| Run | Times | Against no cap |\n|---|---|---|")
    for name, results in runs.items():
        seconds, ended = sorted(results)[len(results) // 2]
        ratio = f"{seconds / baseline:.2f}×" if ended == JOBS else f"stopped with {ended:,} jobs done"
        print(f"| {name} | {', '.join(f'{seconds:.1f}' for seconds, _ in results)} s | {ratio} |")


if __name__ == "__main__":
    main()
