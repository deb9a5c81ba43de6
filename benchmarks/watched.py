"""The CPU time of one poll of 20,000 watched jobs on the real schedd, the child that queries it included.

The baseline is the same query through the bindings alone.
"""

import resource
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from statistics import median
from time import time

import htcondor2

from benchmarks.cap import pool_with
from orchestrator.condor import ads
from orchestrator.condor.connection import default_name
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit.additions import Probe
from orchestrator.store import stream
from orchestrator.system.processes import freeze_gc
from tests.redis_server import real_redis
from tests.service.rig import Rig
from workers.tasks.catalog import TASKS

JOBS = 20_000
CLUSTERS = 40
CHANGED = 500


def cpu_seconds(function: Callable[[], object]) -> float:
    def used() -> float:
        return sum(
            sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)
        )

    before = used()
    function()
    return used() - before


def main() -> None:
    with pool_with() as (pool, folder), pool.aimed(), real_redis() as redis_url:
        for _ in range(CLUSTERS):
            pool.submit(f"executable = /bin/true\nrequirements = false\nqueue {JOBS // CLUSTERS}")
        rig = Rig(folder, watch_users=("*",))
        schedd = RealSchedd(name=default_name(), service="", probe=Probe(Path(), 0, 0), watched="true")
        context = replace(rig.context, schedd=schedd, clock=time, redis=stream.connect(redis_url))

        def poll() -> None:
            TASKS["poll"](context)
            stream.publish(context.redis, context.home, context.store)

        def after_changes(cluster: int) -> float:
            pool.run("condor_hold", cluster)
            return cpu_seconds(poll)

        freeze_gc()  # as the service does
        baseline = median(
            cpu_seconds(lambda: htcondor2.Schedd().query("true", ads.ATTRIBUTES)) for _ in range(3)
        )
        times = {
            "The bindings' query alone": baseline,
            "The first poll, to which all are new": cpu_seconds(poll),
            "A poll without news": median(cpu_seconds(poll) for _ in range(3)),
            f"A poll after {CHANGED} jobs have changed": median(map(after_changes, (1, 2, 3))),
        }
    print(f"| {JOBS:,} jobs | CPU time | Against the query |\n|---|---|---|")
    for label, seconds in times.items():
        print(f"| {label} | {seconds:.2f} s | {seconds / baseline:.1f}× |")


if __name__ == "__main__":
    main()
