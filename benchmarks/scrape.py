"""How long /metrics takes, over HTTP, when every job is running and reports every figure,
with 50,000 finished jobs in the database.

    python -m benchmarks.scrape

No pool is needed, since a scrape reads only SQL. The baseline, in the same run, is what prometheus_client
alone takes to format the same samples.
"""

import socket
import tempfile
import time
from collections.abc import Callable
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from types import SimpleNamespace

from prometheus_client import generate_latest
from prometheus_client.parser import text_string_to_metric_families

from orchestrator.core.lifecycle.states import JobState, NextStep
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from tests.pool.command import get
from tests.service.metrics_data import ALL_FIGURES, add_jobs, add_schedd, add_sweep
from workers.web.http import create_app, serve

ROUNDS = 9
JOBS_PER_USER = 500
FINISHED_JOBS = 50_000


def seconds(function: Callable[[], object]) -> float:
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return median(times)


def measure(jobs: int, folder: str) -> str:
    home = Home(Path(folder))
    settings = Settings()
    store = Store.open(home, settings)
    with store.write() as session:
        add_schedd(session, home)
        add_jobs(session, FINISHED_JOBS, state=JobState.DONE, step=NextStep.CLOSED)
        add_jobs(session, JOBS_PER_USER, sweep=add_sweep(session, "scan"), figures=ALL_FIGURES)
        for user in range(1, jobs // JOBS_PER_USER):
            add_jobs(session, JOBS_PER_USER, user=f"user{user}", figures=ALL_FIGURES)

    with socket.create_server(("127.0.0.1", 0)) as sock:
        server = get_context("fork").Process(target=serve, args=(create_app(home, settings, store), sock))
        server.start()
        try:
            url = f"http://127.0.0.1:{sock.getsockname()[1]}/metrics"
            text = get(url)
            scrape = seconds(lambda: get(url))
        finally:
            server.terminate()
            server.join()
    families = list(text_string_to_metric_families(text))
    baseline = seconds(lambda: generate_latest(SimpleNamespace(collect=lambda: families)))
    samples = sum(len(family.samples) for family in families)
    return (
        f"| {jobs:,} | {samples:,} | {len(text) / 1e6:.1f} MB | {scrape:.3f} s | {scrape / baseline:.1f}× |"
    )


if __name__ == "__main__":
    print("| Jobs | Samples | Size | Median scrape | Against formatting alone |\n|---|---|---|---|---|")
    for jobs in (500, 20_000):
        with tempfile.TemporaryDirectory() as folder:
            print(measure(jobs, folder))
