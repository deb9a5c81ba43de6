"""The tutorial's week on the real pool, and the rest of a living sweep that needs one."""

import csv
import json
import re
import shlex
import shutil
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

from tests.pool.command import HTCO
from tests.pool.private_pool import CHECKOUT, run
from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for

# Dies with all its changes written, just before their commit.
KILLED_IN_UPDATE = """
import os
from orchestrator import cli
from orchestrator.store.sweeps import updates
updates.pass_on = lambda *_: os.kill(os.getpid(), 9)
cli.main()
"""

OPTIMISER = """
import orchestrator
job = {"executable": "/bin/echo", "arguments": "$(x)", "output": "$(x).json", "should_transfer_files": "NO"}
sweep = orchestrator.submit(job, [{"x": 1}, {"x": 10}], name="search", expect="$(x).json", probe=False)
for item in sweep.as_completed():
    if (x := int(item.params["x"])) < 3:
        sweep.add([{"x": x + 1}])
print(sweep.to_dataframe().sort_values("x")[["x", "result"]].values.tolist())
"""


def test_the_tutorials_week_runs_nothing_that_it_need_not_and_leaves_nothing_stale(htco):
    def live(block, status=0):
        script = f'set -e; htco() {{ {shlex.join(HTCO)} "$@"; }}\n{block}'
        result = run(["bash", "-c", script], env=htco.env, cwd=htco.work, check=False)
        assert result.returncode == status, result.stdout + result.stderr
        return result.stdout + result.stderr

    shutil.copytree(CHECKOUT / "examples/week", htco.work, dirs_exist_ok=True)
    tutorial = (CHECKOUT / "docs/tutorial.md").read_text()
    scan, fix, try_fix, add, repair, collect = re.findall(r"```sh\n(.*?)```", tutorial, re.DOTALL)
    live(scan)
    assert (htco.work / "total.txt").read_text() == "66\n"
    assert re.search("```text\n(.*)", tutorial)[1] in live(fix, 1)
    live(try_fix)
    assert "2 done, 2 stale" in live("htco wait fit", 1)
    assert "model.py was edited, upstream in fit" in live("htco wait total", 1)

    update = shlex.split(add)[1:]
    assert "2 items added" in htco(*update[:-1], check=False).stderr
    killed = run([sys.executable, "-c", KILLED_IN_UPDATE, *update], env=htco.env, cwd=htco.work, check=False)
    assert (killed.returncode, Watch(htco, "fit").counts()) == (-9, {"done": 4})
    assert "fit: 2 items would run" in live(f"{add.strip()} --dry-run")
    assert "2 new, 4 done, of which 2 stale" in live(add, 1)
    assert re.search("fit: 3 items would run.*total: up to 1 item", live(repair), re.DOTALL)
    assert (htco.work / "total.txt").read_text() == "189\n"

    assert re.search(r"is current.*config.json +read", live(collect), re.DOTALL)
    thrice = ["fit:10:1", "fit:10:2", "fit:20:1", "fit:20:2", "fit:15:1"]
    assert ledger(htco.work / "ledger") == {**dict.fromkeys(thrice, 3), "fit:15:2": 2, "total": 2}
    with (htco.work / "results.csv").open() as file:
        rows = [(row["mass"], row["seed"], row["signal"], row["stale"]) for row in csv.DictReader(file)]
    assert rows == [
        (f"{mass}", f"{seed}", f"{2 * mass + seed}", "false") for mass in (10, 20, 15) for seed in (1, 2)
    ]


def test_an_optimiser_adds_points_and_a_second_run_of_it_adds_none(htco):
    for _ in range(2):
        result = run([sys.executable, "-c", OPTIMISER], env=htco.env, cwd=htco.work)
        assert json.loads(result.stdout) == [[1, 1], [2, 2], [3, 3], [10, 10]]
    assert "Nothing ran now" in result.stderr
    assert [len(item.attempts) for item in Watch(htco, "search").items()] == [1] * 4


def test_a_pipeline_is_followed_through_condor_tail_and_tells_of_its_end(pool, make_htco):
    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["message"])
            self.send_response(200)
            self.end_headers()

    received = []
    htco = make_htco(pool, output_grace_seconds=1, poll_seconds=2)
    htco.env["no_proxy"] = "*"
    htco.write(
        "talk.sh",
        f"#!/bin/sh\necho early $1; echo oh >&2\n"
        f"until test -e {htco.work}/go; do sleep 0.2; done\necho late\n",
    )
    transfers = f"{SMALL}should_transfer_files = YES\n"
    htco.write(
        "talk.sub",
        f"{transfers}executable = talk.sh\narguments = $(x)\noutput = $(x).out\n"
        "error = $(x).err\nqueue x in a b\n",
    )
    htco.write(
        "next.sub",
        f"{transfers}executable = /bin/grep\narguments = early.a $(x).out\n"
        "transfer_input_files = $(ParentOutputs)\noutput = $(x).found\nqueue\n",
    )
    htco.write("none.sub", "executable = /bin/true\ntransfer_output_files = result.json\nqueue\n")
    with HTTPServer(("127.0.0.1", 0), Receiver) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"json://127.0.0.1:{server.server_port}/SECRET"
        htco("submit", "talk.sub")
        htco(
            "submit",
            "next.sub",
            "--after-each",
            "talk",
            "--notify",
            url,
            "--on-finish",
            "echo $SWEEP_DONE > told",
        )
        with subprocess.Popen(
            [*HTCO, "logs", "talk:0", "-f"],
            env=htco.env,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as follower:
            try:
                assert follower.stdout.readline() == "early a\n"
            finally:
                htco.write("go", "")
            rest, errors = follower.communicate()
        assert (rest, errors.rpartition("run.\n")[2]) == ("late\n", "oh\n")
        assert "With --expect, such an item would fail" in htco("run", "none.sub").stderr
        assert htco("run", "none.sub", "--again", "--expect", "result.json", check=False).returncode == 1
        wait_for(lambda: received and (htco.work / "told").exists() and (htco.work / "told").read_text())
        server.shutdown()
    assert (received, (htco.work / "told").read_text()) == (["next is failed: 1 done, 1 failed."], "1\n")
    assert (htco.work / "a.found").read_text() == "early a\n"
    assert htco.json("failures", "none")[0]["cause"] == "missing_output"
    assert "SECRET" not in htco("status", "--json").stdout + (
        htco.home / "service.log"
    ).read_text() + htco.get("/metrics")
