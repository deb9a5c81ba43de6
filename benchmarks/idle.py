"""What the idle service costs, all processes together, over four ticks after it has run a sweep."""

import time

import psutil

from benchmarks.cap import pool_with, service_on
from tests.pool.sweeps import SMALL

SECONDS = 60


def main() -> None:
    with pool_with() as (pool, folder), service_on(pool, folder) as htco:
        htco("run", htco.write("sweep.sub", f"executable = /bin/true\n{SMALL}queue 16\n"))
        htco.get("/metrics")
        supervisor = psutil.Process(htco.service["pid"])
        time.sleep(20)  # until the sweep's usage is recorded
        processes = [supervisor, *supervisor.children(recursive=True)]
        before = [sum(process.cpu_times()[:4]) for process in processes]
        time.sleep(SECONDS)
        rows = [
            (
                process.name(),
                process.memory_full_info().pss / 1e6,
                (sum(process.cpu_times()[:4]) - cpu) / SECONDS,
            )
            for process, cpu in zip(processes, before, strict=True)
        ]
    print("| Process | PSS | Share of a core |\n|---|---|---|")
    for name, megabytes, share in (*rows, ("All", sum(row[1] for row in rows), sum(row[2] for row in rows))):
        print(f"| {name} | {megabytes:.0f} MB | {share:.2%} |")


if __name__ == "__main__":
    main()
