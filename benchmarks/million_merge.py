"""The manifest of a million done items: its time in all, and the longest that one slice of it takes."""

import tempfile
import time
from pathlib import Path

from benchmarks import _records
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.store import moves
from orchestrator.store.sweeps import sweeps
from tests.service.rig import Rig

ITEMS = 1_000_000
PARENT = {"output": "out/$(n).out", "error": "err/$(n).err", "transfer_output_files": "part-$(Process).root"}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder))
        rig.add("parts", ITEMS, PARENT)
        with rig.store.write() as session:
            moves.items(session, 1, ItemState.PENDING, ItemState.IDLE)
            moves.items(session, 1, ItemState.IDLE, ItemState.DONE)
            sweeps.conclude(session, sweeps.by_id(session, 1), time.time())
        _records.share_one(rig, "parts")
        rig.add("total", 1, after="parts")
        slices = []
        has_more = True
        cpu = time.process_time()
        while has_more:
            start = time.perf_counter()
            has_more = bool(rig.run("merge"))
            slices.append(time.perf_counter() - start)
        with Path(folder, "total.manifest.jsonl").open() as manifest:
            assert sum(1 for _ in manifest) == ITEMS
        cpu = time.process_time() - cpu
        print(f"{sum(slices):.1f} s, {cpu:.1f} s of CPU; the longest slice {max(slices):.1f} s")


if __name__ == "__main__":
    main()
