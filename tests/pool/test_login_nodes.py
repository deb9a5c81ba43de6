"""A second login node, whose locks the service does not see; and a service that cannot use its database."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest

from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL, Watch, ledger, once_each
from tests.waiting import wait_for

ITEMS = 40
# Reads as fast as it can. It prints how many states it saw, and checks that each is one that was committed.
READER = """
from sqlalchemy import text
from orchestrator.api.opening import open_state
store, seen, state = open_state()[2], set(), None
while state != "done":
    with store.read() as session:
        def ask(query):
            return session.connection().execute(text(query)).all()
        assert ask("PRAGMA integrity_check") == [("ok",)]
        counted = ask("SELECT state, count(*) FROM item GROUP BY state ORDER BY state")
        assert counted == ask("SELECT state, count FROM item_count WHERE count ORDER BY state")
        seen.add(repr(counted))
        ((state,),) = ask("SELECT state FROM sweep")
print(len(seen))
"""


@pytest.fixture(scope="module")
def nodes(tmp_path_factory):
    """The variables for this node, and for the other."""
    folder = tmp_path_factory.mktemp("nodes")
    for name in ("THIS", "OTHER"):
        source = Path(__file__).with_name("another_node.c")
        run(["tcc", "-shared", "-nostdlib", f"-D{name}", "-o", folder / f"{name}.so", source])
    return [{"LD_PRELOAD": str(folder / f"{name}.so")} for name in ("THIS", "OTHER")]


def test_the_other_node_does_not_see_our_locks(nodes, tmp_path):
    write = f"import sqlite3; sqlite3.connect({str(tmp_path / 'db')!r}, timeout=0).execute('BEGIN EXCLUSIVE')"
    with closing(sqlite3.connect(tmp_path / "db")) as ours:
        ours.execute("BEGIN EXCLUSIVE")
        assert [run([sys.executable, "-c", write], env=env, check=False).returncode for env in nodes] == [
            1,
            0,
        ]


def test_readers_elsewhere_see_only_committed_states_and_disturb_nothing(htco, nodes):
    here, there = (htco.env | variables for variables in nodes)
    htco.write("job.sh", '#!/bin/sh\necho "$1" >> ledger\n')
    htco.write(
        "s.sub",
        f"executable = job.sh\narguments = $(Process)\noutput = $(Process).out\n{SMALL}queue {ITEMS}\n",
    )
    run(
        [sys.executable, "-m", "orchestrator", "submit", "s.sub", "--max-queued", "4"],
        env=here,
        cwd=htco.work,
    )
    waiting = htco.start("wait", "s", env=there)
    following = htco.start("logs", f"s:{ITEMS - 1}", "--follow", env=there)
    assert int(run([sys.executable, "-c", READER], env=there).stdout) > 5
    assert waiting.wait() == 0, waiting.output.read_text()
    assert following.wait() == 0, following.output.read_text()
    assert ledger(htco.work / "ledger") == once_each(ITEMS)
    assert "database" not in (htco.home / "service.log").read_text()

    htco("stop")
    before = {path: path.stat().st_ctime_ns for path in htco.home.rglob("*")}
    for command in (
        ["status"],
        ["items", "s"],
        ["events"],
        ["collect", "s"],
        ["report", "s"],
        ["cancel", "s"],
    ):
        result = run([sys.executable, "-m", "orchestrator", *command], env=there, cwd=htco.work, check=False)
        assert result.returncode == (command[0] == "cancel"), result.stderr
    assert {path: path.stat().st_ctime_ns for path in htco.home.rglob("*")} == before


def test_a_reader_elsewhere_leaves_the_journal_of_a_crash_alone(htco, nodes):
    htco.write("s.sub", f"executable = /bin/true\n{SMALL}queue 3\n")
    htco("run", "s.sub")
    htco("stop")
    crash = (
        "import os, sqlite3; db = sqlite3.connect('state.db'); db.execute('PRAGMA cache_size = 1'); "
        "db.execute('UPDATE item_count SET count = 7'); "
        "db.execute('UPDATE job SET reason = zeroblob(1000000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", crash], cwd=htco.home, check=True)
    before = {path: path.read_bytes() for path in htco.home.glob("state.db*")}
    assert len(before) == 2
    status = [sys.executable, "-m", "orchestrator", "status", "s", "--json"]
    assert json.loads(run(status, env=htco.env | nodes[1], cwd=htco.work).stdout)["counts"]["done"] == 3
    assert {path: path.read_bytes() for path in htco.home.glob("state.db*")} == before


def test_a_service_that_cannot_write_its_database_is_not_said_to_be_down(pool, make_htco):
    htco = make_htco(pool, poll_seconds=1)
    htco.write("s.sub", f"executable = /bin/true\nhold = true\n{SMALL}queue\n")
    htco("submit", "s.sub")
    Watch(htco, "s").until(0, "held")
    with closing(sqlite3.connect(htco.home / "state.db", timeout=60)) as database:
        database.execute("BEGIN EXCLUSIVE")
        database.execute("UPDATE schedd SET overdue_at = 0")
        database.execute("UPDATE sweep SET created_at = 0")
        (htco.home / "state.db").chmod(0o400)
        database.commit()
    wait_for(lambda: "readonly database" in htco.json("status", "s")["reason"], "the true reason")
    assert "Check that you may write" in (doctor := htco("doctor", check=False)).stdout
    assert doctor.returncode == 1
    (htco.home / "state.db").chmod(0o600)
    wait_for(lambda: htco("doctor", check=False).returncode == 0, "a clean bill")


def test_an_on_finish_command_that_fails_is_told_by_run_status_and_events(htco):
    htco.write("s.sub", f"executable = /bin/true\n{SMALL}queue\n")
    said = "--on-finish command exited with 127"
    assert said in htco("run", "s.sub", "--on-finish", "no-such-program").stdout
    assert said in htco("status", "s").stdout
    assert said in " ".join(htco("events", "s").stdout.split())
