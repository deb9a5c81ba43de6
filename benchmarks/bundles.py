"""What bundles gain: 3,000 items of 0.05 s on 8 slots, as plain jobs with no cap and with --bundle auto.

    python -m benchmarks.bundles [plain] [shared] [transfer]

Each run gets a fresh pool. The service is up already, and the probe is on.
"""

import sys
import time
from contextlib import closing

from benchmarks.cap import pool_with
from tests.pool.command import Htco
from tests.pool.sweeps import SMALL
from tests.waiting import wait_for

ITEMS = 3000
ITEM_SECONDS = 0.05
SLOTS = 8


def description(transfer: str) -> str:
    return (
        f"executable = /bin/sleep\narguments = {ITEM_SECONDS}\nlog = user.log\n{SMALL}"
        f"should_transfer_files = {transfer}\nqueue {ITEMS}\n"
    )


def plain() -> float:
    with pool_with(NUM_CPUS=SLOTS) as (pool, folder):
        start = time.perf_counter()
        pool.submit(description("NO"), cwd=folder)
        pool.run("condor_wait", folder / "user.log")
        return time.perf_counter() - start


def bundled(transfer: str) -> float:
    with pool_with(NUM_CPUS=SLOTS) as (pool, folder), closing(Htco(pool, folder)) as htco:
        htco.serve()
        wait_for(lambda: htco.json("status")["schedds"][0]["polled_at"], "the first poll")
        start = time.perf_counter()
        htco("run", htco.write("short.sub", description(transfer)), "--bundle", "auto")
        return time.perf_counter() - start


RUNS = {
    "plain": ("`condor_submit`, no cap", plain),
    "shared": ("`--bundle auto`", lambda: bundled("NO")),
    "transfer": ("`--bundle auto`, with file transfer", lambda: bundled("YES")),
}

if __name__ == "__main__":
    print("| Run | Time | Against work ÷ slots |\n|---|---|---|")
    for name in sys.argv[1:] or RUNS:
        label, run = RUNS[name]
        took = run()
        print(f"| {label} | {took:.1f} s | {took / (ITEMS * ITEM_SECONDS / SLOTS):.2f}× |", flush=True)
