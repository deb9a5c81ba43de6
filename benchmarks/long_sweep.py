"""100,000 items through the fake schedd, each with the probe's figures: the tasks' memory, and the state."""

import tempfile
import time
from pathlib import Path

import psutil

from orchestrator.core.polling.evidence import Phase
from tests.fake_schedd import probes_note
from tests.service.rig import Rig

ITEMS = 100_000
STEP = 20_000


def main() -> None:
    print("| Items done | Memory | State folder | An item | Time |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), cap=500, reserve=0, records_usage=True)
        rig.add("s", ITEMS)
        rig.tick()
        start = time.perf_counter()
        for done in range(500, ITEMS + 1, 500):
            started_at = rig.clock()
            rig.start_all("node042.cluster.example.org")
            rig.tick(seconds=300)
            for job_id in rig.schedd.in_phase(Phase.RUNNING):
                rig.schedd.note(job_id, probes_note(started_at, rig.clock(), final=True))
                rig.schedd.finish(job_id)
            rig.tick()
            rig.schedd.records.clear()  # the fake's own memory is not the service's
            rig.schedd.batches.clear()
            if done % STEP == 0:
                assert rig.counts()["done"] == done
                size = sum(path.stat().st_size for path in rig.home.path.rglob("*") if path.is_file())
                memory = psutil.Process().memory_info().rss
                seconds = time.perf_counter() - start
                sizes = f"{memory / 1e6:.0f} MB | {size / 1e6:.0f} MB | {size / done:.0f} B"
                print(f"| {done:,} | {sizes} | {seconds:.0f} s |", flush=True)


if __name__ == "__main__":
    main()
