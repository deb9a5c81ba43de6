"""Judging 100,000 items that each have an input of their own, and a million that share theirs.

Each look is a process of its own, once with nothing changed and once after an edit. Meanwhile another writer
takes its turn ten times a second, as a poll would, and its longest wait counts. The first sweep gets its
records from --skip-existing, and the second one's rows are written directly.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import _records, _turns
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.store import moves
from orchestrator.store.sweeps import sweeps
from tests.service.rig import Rig

OWN, SHARING = 100_000, 1_000_000
LOOK = """import sys, time
from orchestrator import Sweep
peak = lambda: int(open('/proc/self/status').read().partition('VmHWM:')[2].split()[0])
sweep = Sweep(sys.argv[1])
began = time.perf_counter()
status = sweep.status()
print(f"{status.stale:,} | {time.perf_counter() - began:.2f} s | {peak() / 1024:.0f} MB", end="")
"""
SCRIPT = 'import json, model\nconfig = json.load(open("config.json"))\n'


def measure(rig: Rig, name: str, what: str) -> None:
    env = os.environ | {"HTCO_HOME": str(rig.home.path)}
    glance = [sys.executable, "-m", "orchestrator", "status", name]
    with tempfile.TemporaryFile("w+") as output:
        process = subprocess.Popen([sys.executable, "-c", LOOK, name], env=env, stdout=output)
        longest, _ = _turns.longest_wait(rig.store, process.pid)
        output.seek(0)
        figures = output.read()
    began = time.perf_counter()
    subprocess.run(glance, env=env, stdout=subprocess.DEVNULL, check=True)
    print(f"| {what} | {figures} | {longest:.2f} s | {time.perf_counter() - began:.2f} s |", flush=True)


def main() -> None:
    with tempfile.TemporaryDirectory() as top:
        rig = Rig(Path(top))
        rig.folder = folder = Path(top, "study")
        for name in ("in", "out"):
            (folder / name).mkdir(parents=True)
            for number in range(OWN):
                (folder / name / f"{number}.txt").write_text(f"{number}\n" * 100)
        for name, text in {"fit.py": SCRIPT, "model.py": "", "config.json": "{}"}.items():
            (folder / name).write_text(text)
        job = {"executable": "fit.py", "arguments": "in/$(n).txt"}
        rig.add("own", OWN, job, expect="out/$(n).txt", skip_existing=True)
        rig.add("sharing", SHARING, job | {"arguments": "$(n)"})
        with rig.store.write() as session:
            moves.items(session, 2, ItemState.PENDING, ItemState.DONE)
            sweeps.conclude(session, sweeps.by_id(session, 2), time.time())
        _records.share_one(rig, "sharing")

        print("| Items | Stale | Judging | Memory | Longest wait of a poll | `htco status` |")
        print("|---|---|---|---|---|---|")
        measure(rig, "own", "100,000 with their own input")
        measure(rig, "sharing", "A million that share theirs")
        for number in range(OWN):
            with (folder / f"in/{number}.txt").open("a") as file:
                file.write("1\n")
        measure(rig, "own", "The 100,000, with every input edited")
        (folder / "model.py").write_text("x = 1")
        measure(rig, "sharing", "The million, with a module edited")


if __name__ == "__main__":
    main()
