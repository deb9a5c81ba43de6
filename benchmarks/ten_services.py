"""The memory of ten services on one login node, each started by `htco submit` and with a running sweep.

They belong to one account here. Pages of programs and libraries are shared between accounts just the same.
"""

import time
from contextlib import ExitStack, closing, suppress

import psutil

from benchmarks.cap import pool_with
from tests.pool.command import Htco
from tests.pool.sweeps import SMALL
from tests.waiting import wait_for

SERVICES = 10


def main() -> None:
    with pool_with(NUM_CPUS=2 * SERVICES) as (pool, folder), ExitStack() as stack:
        services = []
        for number in range(SERVICES):
            (own := folder / str(number)).mkdir()
            services.append(htco := stack.enter_context(closing(Htco(pool, own))))
            sweep = htco.write("sweep.sub", f"executable = /bin/sleep\narguments = 5\n{SMALL}queue 200\n")
            htco("submit", sweep, "--max-queued", "2")
        for htco in services:
            wait_for(
                lambda htco=htco: htco.json("status", "sweep")["counts"]["done"] >= 4, timeout_seconds=300
            )
        time.sleep(30)  # two ticks, so that every periodic task has run
        megabytes: dict[str, float] = {}
        for process in (process for htco in services for process in htco.service_processes()):
            with suppress(psutil.NoSuchProcess):  # a call to the schedd has ended
                name = process.name()
                megabytes[name] = megabytes.get(name, 0) + process.memory_full_info().pss / 1e6
    print("| Processes | PSS |\n|---|---|")
    for name, size in (*megabytes.items(), ("All", sum(megabytes.values()))):
        print(f"| {name} | {size:.0f} MB |")


if __name__ == "__main__":
    main()
