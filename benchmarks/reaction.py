"""From a job's end to its replacement's submit, where only htco enforces the cap.

200 jobs of 1 to 5 s run under a cap of 12. The n-th end in the user's log makes room for submit n + 12,
or for n + 11 where the placeholder job takes a place.
"""

import random
import re
from datetime import datetime
from statistics import median, quantiles

from benchmarks.cap import pool_with, service_on
from tests.pool.sweeps import SMALL, most_queued

CAP = 12
JOBS = 200


def main() -> None:
    knobs = {"NUM_CPUS": CAP, "DEFAULT_USERLOG_FORMAT_OPTIONS": "ISO_DATE SUB_SECOND"}
    with pool_with(**knobs) as (pool, folder), service_on(pool, folder, cap=CAP) as htco:
        chance = random.Random(1)
        seconds = " ".join(f"{chance.uniform(1, 5):.2f}" for _ in range(JOBS))
        text = f"executable = /bin/sleep\narguments = $(s)\nlog = user.log\n{SMALL}queue s in {seconds}\n"
        htco("run", htco.write("sweep.sub", text))
        log = (htco.work / "user.log").read_text()
        places = most_queued(htco.work / "user.log")
    submits, ends = (
        sorted(map(datetime.fromisoformat, re.findall(rf"^{event} \S+ (\S+ \S+)", log, re.MULTILINE)))
        for event in ("000", "005")
    )
    delays = [(submit - end).total_seconds() for end, submit in zip(ends, submits[places:], strict=False)]
    print("| Places | Median | 90th percentile | Longest |\n|---|---|---|---|")
    figures = (median(delays), quantiles(delays, n=10)[-1], max(delays))
    print(f"| {places} | {' | '.join(f'{figure:.2f} s' for figure in figures)} |")


if __name__ == "__main__":
    main()
