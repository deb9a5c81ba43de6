"""Print a database in mid-sweep as SQL. Each release with a new schema adds one, named after its revision:

python -m tests.released.database > tests/released/0011.sql
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from orchestrator.core.polling.evidence import Exit, Hold
from tests.fake_schedd import probes_note
from tests.service.rig import Rig
from tests.service.test_bundles import loads, work
from tests.service.test_dependencies import write
from tests.service.test_results import run_with


def finish_a_pipeline(rig):
    """It leaves records, an acceptance, groups and a bundle."""
    write(rig, {"fit.py": "import model", "model.py": "x = 1", "1.in": "1", "2.in": "2"})
    job = {"executable": "fit.py", "arguments": "$(n).in"}
    rig.add("fit", [1, 2], job, expect="$(n).json")
    rig.add("peak", [None], after="fit", group_by="n")
    run_with(rig, lambda _: {"1.json": "1", "2.json": "2"})
    write(rig, {"model.py": "x = 2"})
    rig.accept("fit")
    rig.add("short", 2, bundle=2)
    rig.tick()
    work(rig, *loads(rig), [0, 0])
    rig.tick(3)


def main():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), cap=6, reserve=0, watch_users=("bea",), records_usage=True)
        finish_a_pipeline(rig)
        rig.add("scan", 12, {"output": "out.$(n)"}, max_memory="1G", retry_on="75,SIGKILL", timeout="1h")
        rig.add("total", 1, after="scan", allow_partial=True)
        rig.schedd.submit_by_hand(2, owner="bea")
        rig.tick(2)
        started_at = rig.clock()
        done, failed, evicted, held, *running = rig.start_all("node7")
        rig.tick(seconds=700)
        for job_id in (done, *running):
            rig.schedd.note(job_id, probes_note(started_at, rig.clock(), final=job_id == done))
        rig.schedd.finish(done)
        rig.schedd.finish(failed, Exit(3))
        rig.schedd.evict(evicted)
        rig.schedd.hold(held, Hold(13, 110, "Transfer input files failure"))
        rig.tick()
        with closing(sqlite3.connect(rig.home.path / "state.db")) as database:
            database.execute("UPDATE schedd SET host = 'ap.example.org'")
            print("\n".join(database.iterdump()).replace(folder, "FOLDER"))


main()
