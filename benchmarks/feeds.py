"""What 50 feeds of 500 running jobs cost the group's service, when all have changed and have every figure.

No pool is needed: the queue's side of those jobs is written to SQLite, and `watched` measures its poll.
One account owns every file here, so the benchmark names a feed's owner after its file.
"""

import json
import socket
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from unittest import mock

import psutil

from benchmarks.scrape import ROUNDS, seconds
from orchestrator.core.group import feed
from orchestrator.host import group_folder
from tests.pool.command import get
from tests.service.metrics_data import ALL_FIGURES, add_jobs
from tests.service.rig import SCHEDD, Rig
from workers.web.http import create_app, serve

MEMBERS = 50
JOBS = 500


def write_feeds(folder: Path) -> None:
    now = time.time()
    sweep = {"name": "scan", "schedd": SCHEDD, "state": "active", "created_at": 1}
    sweep |= {"counts": {"running": JOBS}, "counters": {"outcomes done": int(now)}}
    job = {"sweep": 0, "since": now, "started_at": now, "host": "node123.example.org", "cpus": 1}
    job |= {"memory_mib": 2048, "verdict": "healthy", "source": "probe", "usual_seconds": 600}
    job |= {"sampled_at": now, "trusted_until": now + 3600, "values": list(ALL_FIGURES.values())}
    for member in range(MEMBERS):
        told = {"format": feed.FORMAT, "service": f"s{member}", "host": "ap1", "poll_seconds": 15}
        told |= {"is_busy": True, "sweeps": [sweep], "figures": list(ALL_FIGURES)}
        told["jobs"] = [job | {"cluster": member + 1, "proc": proc, "item": proc} for proc in range(JOBS)]
        (folder / f"user{member}.json").write_text(json.dumps(told))


def main(folder: Path) -> None:
    rig = Rig(folder / "admin", watch_users=("*",), group_folder=folder)
    rig.tick()
    with rig.store.write() as session:
        for member in range(MEMBERS):
            whose = {"user": f"user{member}", "cluster": member + 1, "stamped_sweep": "scan"}
            add_jobs(session, JOBS, schedd=SCHEDD, figures={}, **whose)

    def cpu_seconds_of_a_reading() -> float:
        write_feeds(folder)
        started = time.process_time()
        rig.run("read_feeds")
        return time.process_time() - started

    entry = group_folder.Entry
    with mock.patch.object(group_folder, "Entry", lambda name, _, status: entry(name, name[:-5], status)):
        reading = median(cpu_seconds_of_a_reading() for _ in range(3))
    print(f"| {MEMBERS} feeds of {JOBS} jobs | Time |\n|---|---|")
    print(f"| CPU time to read and store them | {reading:.2f} s |", flush=True)

    with socket.create_server(("127.0.0.1", 0)) as sock:
        app = create_app(rig.home, rig.settings, rig.store)
        server = get_context("fork").Process(target=serve, args=(app, sock))
        server.start()
        try:
            url = f"http://127.0.0.1:{sock.getsockname()[1]}/metrics"
            assert get(url).count("\nhtco_write_bytes_per_second{") == MEMBERS
            before = sum(psutil.Process(server.pid).cpu_times()[:2])
            scrape = seconds(lambda: get(url))
            scrape_cpu = (sum(psutil.Process(server.pid).cpu_times()[:2]) - before) / ROUNDS
        finally:
            server.terminate()
            server.join()
    print(f"| A scrape | {scrape:.2f} s |\n| CPU time of a scrape | {scrape_cpu:.2f} s |")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary))
