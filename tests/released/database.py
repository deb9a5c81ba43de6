"""Print a database in mid-sweep as SQL. Each release with a new schema adds one, named after its revision:

python -m tests.released.database > tests/released/0001.sql
"""

import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from orchestrator.core.polling.evidence import Exit, Hold
from tests.fake_schedd import probes_note
from tests.service.rig import Rig


def main():
    with tempfile.TemporaryDirectory() as folder:
        rig = Rig(Path(folder), cap=6, reserve=0, watch_users=("bea",), records_usage=True)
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
