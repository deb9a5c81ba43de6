"""20,000 calls that sleep 10 ms, on 8 slots: `orchestrator.map` against dask-jobqueue and work ÷ slots.

Each run has a fresh pool and is a whole script, timed from its start to its last result. htco's service
is not up beforehand, and its options are the defaults. Needs `pip install dask-jobqueue`.
"""

import sys
import time
from contextlib import closing
from statistics import median

from benchmarks.cap import pool_with
from tests.pool.command import Htco
from tests.pool.private_pool import run

CALLS = 20_000
SLOTS = 8
IDEAL_SECONDS = CALLS * 0.01 / SLOTS
ROUNDS = 3
_FUNCTION = """import time
def nap(number):
    time.sleep(0.01)
    return number
"""
_CHECK = f"\nassert results == list(range({CALLS}))\nprint(time.time())\n"
SCRIPTS = {
    "`orchestrator.map`": f"""import orchestrator
results = list(orchestrator.map(nap, range({CALLS})).results())""",
    "dask-jobqueue, 8 workers": f"""from dask_jobqueue import HTCondorCluster
from distributed import Client
cluster = HTCondorCluster(
    cores=1, memory="1GB", disk="100MB", nanny=False, n_workers={SLOTS},
    worker_extra_args=["--host 127.0.0.1", "--no-dashboard", "--dashboard-address 127.0.0.1:0"],
    scheduler_options={{"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "dashboard": False}},
)
client = Client(cluster)
results = client.gather(client.map(nap, range({CALLS})))""",
}


def race(name: str) -> float:
    with pool_with(NUM_CPUS=SLOTS) as (pool, folder), closing(Htco(pool, folder)) as htco:
        script = htco.write("calls.py", _FUNCTION + SCRIPTS[name] + _CHECK)
        start = time.time()
        seconds = float(run([sys.executable, script], env=htco.env, cwd=htco.work).stdout) - start
    print(f"{name}: {seconds:.1f} s", flush=True)
    return seconds


def main() -> None:
    runs: dict[str, list[float]] = {name: [] for name in SCRIPTS}
    for _ in range(ROUNDS):
        for name, times in runs.items():
            times.append(race(name))
    *_, dask = map(median, runs.values())
    print("\n| Run | Times | Against dask-jobqueue | Against work ÷ slots |\n|---|---|---|---|")
    for name, times in runs.items():
        listed = ", ".join(f"{seconds:.1f}" for seconds in times)
        print(f"| {name} | {listed} s | {median(times) / dask:.2f}× | {median(times) / IDEAL_SECONDS:.2f}× |")


if __name__ == "__main__":
    main()
