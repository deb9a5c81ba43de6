"""Manifests of a million done items, as one and in a thousand groups: from the command until all may go."""

import tempfile
import time
from pathlib import Path

from benchmarks import _records
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.store import moves
from orchestrator.store.sweeps import sweeps
from tests.service.rig import Rig

ITEMS = 1_000_000
GROUPS = 1000
PARENT = {"output": "out/$(n).out", "error": "err/$(n).err", "transfer_output_files": "part-$(Process).root"}


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), cap=GROUPS)
        rig.add("parts", ({"n": str(n), "mass": str(n % GROUPS)} for n in range(ITEMS)), PARENT)
        with rig.store.write() as session:
            moves.items(session, 1, ItemState.PENDING, ItemState.IDLE)
            moves.items(session, 1, ItemState.IDLE, ItemState.DONE)
            sweeps.conclude(session, sweeps.by_id(session, 1), time.time())
        _records.share_one(rig, "parts")
        _merge(rig, "total")
        _merge(rig, "masses", group_by="mass")


def _merge(rig: Rig, name: str, **options: str) -> None:
    began = time.perf_counter()
    rig.add(name, [None], after="parts", **options)
    taken_in = time.perf_counter() - began
    slices = []
    has_more = True
    while has_more:
        start = time.perf_counter()
        has_more = bool(rig.run("merge"))
        slices.append(time.perf_counter() - start)
    manifests = rig.folder.glob(f".htco/{name}*.jsonl")
    assert sum(path.read_bytes().count(b"\n") for path in manifests) == ITEMS
    whole = taken_in + sum(slices)
    print(
        f"{name}: {whole:.1f} s, {taken_in:.1f} s of them in the command; longest slice {max(slices):.1f} s"
    )


if __name__ == "__main__":
    main()
