"""What the cap costs: the same one-second jobs with no cap, and through htco under MAX_JOBS_PER_OWNER=500.

    python -m benchmarks.cap [JOBS]

Both sides get a fresh pool of 32 slots with the schedd's default timers. The service is up already.
"""

import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from tests.pool.command import Htco
from tests.pool.private_pool import Pool
from tests.pool.sweeps import SMALL, most_queued
from tests.waiting import wait_for

CAP = 500


@contextmanager
def pool_with(**knobs: object) -> Iterator[tuple[Pool, Path]]:
    with tempfile.TemporaryDirectory() as folder:
        pool = Pool(Path(folder, "pool"), **knobs)
        try:
            wait_for(lambda: pool.run("condor_status", "-af", "Name", check=False).stdout, "the startd")
            yield pool, Path(folder)
        finally:
            pool.stop()


def description(jobs: int) -> str:
    return f"executable = /bin/sleep\narguments = 1\nlog = user.log\n{SMALL}queue {jobs}\n"


def without_cap(jobs: int) -> float:
    with pool_with(NUM_CPUS=32) as (pool, folder):
        start = time.perf_counter()
        pool.submit(description(jobs), cwd=folder)
        pool.run("condor_wait", folder / "user.log")
        return time.perf_counter() - start


def with_htco(jobs: int, *options: str) -> float:
    with (
        pool_with(NUM_CPUS=32, MAX_JOBS_PER_OWNER=CAP) as (pool, folder),
        closing(Htco(pool, folder)) as htco,
    ):
        htco.serve()
        wait_for(lambda: htco.json("status")["schedds"][0]["polled_at"], "the first poll")
        start = time.perf_counter()
        htco("run", htco.write("sweep.sub", description(jobs)), *options)
        seconds = time.perf_counter() - start
        assert most_queued(htco.work / "user.log") <= CAP
        return seconds


if __name__ == "__main__":
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1500
    baseline = without_cap(count)
    print(
        f"| Run | Time | Ratio |\n|---|---|---|\n| `condor_submit`, no cap | {baseline:.1f} s | 1 |",
        flush=True,
    )
    for flags in (["--no-probe"], []):
        took = with_htco(count, *flags)
        print(f"| `{' '.join(['htco run', *flags])}` | {took:.1f} s | {took / baseline:.2f}× |", flush=True)
