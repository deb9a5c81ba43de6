"""What a poll asks of the schedd with 1 and with 50 sweeps, counted in the schedd's own log."""

import re
import time
from collections import Counter

from benchmarks.cap import pool_with, service_on
from tests.pool.command import Htco
from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL, Watch
from tests.waiting import wait_for

POLLS = 10
SUBMIT = """
import sys, orchestrator
for number in range(int(sys.argv[1]), int(sys.argv[2])):
    orchestrator.submit("idle.sub", name=f"s{number}")
"""


def commands_in_polls(htco: Htco) -> Counter[str]:
    log = htco.pool.folder / "log/SchedLog"

    def after_polls(count: int) -> int:
        seen = set()
        while len(seen) <= count:
            seen.add(Watch(htco, "s0").schedd().polled_at)
            time.sleep(0.05)
        return log.stat().st_size

    start = after_polls(2)
    end = after_polls(POLLS)
    return Counter(re.findall(r"Calling HandleReq .* for command \d+ \((\w+)\)", log.read_text()[start:end]))


def main() -> None:
    knobs = {"SCHEDD_DEBUG": "D_COMMAND", "MAX_SCHEDD_LOG": 10**9}
    with pool_with(**knobs) as (pool, folder), service_on(pool, folder, poll_seconds=2) as htco:
        htco.write("idle.sub", f"executable = /bin/true\nrequirements = MY.Go =?= true\n{SMALL}queue 8\n")
        print(f"| Sweeps | Commands that the schedd handled in {POLLS} polls |\n|---|---|")
        for had, sweeps in ((0, 1), (1, 50)):
            run(["python", "-c", SUBMIT, had, sweeps], env=htco.env, cwd=htco.work)
            wait_for(lambda sweeps=sweeps: len(pool.queue(constraint="JobStatus == 1")) == 8 * sweeps)
            counts = commands_in_polls(htco)
            print(f"| {sweeps} | {', '.join(f'{count} {name}' for name, count in counts.most_common())} |")


if __name__ == "__main__":
    main()
