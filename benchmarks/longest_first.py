"""What --longest-first gains on a skewed sweep: 8 slots, 112 items of 2 s and, last in the table, 2 of 30 s.

python -m benchmarks.longest_first
"""

import time
from contextlib import closing

from benchmarks.cap import pool_with
from tests.pool.command import Htco
from tests.pool.sweeps import SMALL
from tests.waiting import wait_for

SLOTS = 8
SECONDS = [2] * 112 + [30] * 2


def run(*options: str) -> float:
    with pool_with(NUM_CPUS=SLOTS) as (pool, folder), closing(Htco(pool, folder)) as htco:
        htco.serve()
        wait_for(lambda: htco.json("status")["schedds"][0]["polled_at"], "the first poll")
        htco.write("costs.csv", "\n".join(["seconds", *map(str, SECONDS)]))
        htco.write("skewed.sub", f"executable = /bin/sleep\narguments = $(seconds)\n{SMALL}queue\n")
        start = time.perf_counter()
        htco("run", "skewed.sub", "--table", "costs.csv", *options)
        return time.perf_counter() - start


if __name__ == "__main__":
    in_order = run()
    longest_first = run("--longest-first", "seconds")
    print("| In the table's order | Longest first | Ratio | Work ÷ slots |\n|---|---|---|---|")
    ideal = sum(SECONDS) / SLOTS
    print(f"| {in_order:.1f} s | {longest_first:.1f} s | {longest_first / in_order:.2f}× | {ideal:.1f} s |")
