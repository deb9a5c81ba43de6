"""A released htco leaves sweeps half done, its service still running, and this code finishes them."""

import io
import json
import shutil
import subprocess
import sys
import tarfile

import psutil
import pytest

from tests.pool.private_pool import CHECKOUT, OLD, run
from tests.pool.sweeps import SMALL, ledger, once_each
from tests.waiting import wait_for

FIRST, SECOND = "fd22506", "4ab814d"  # releases 0.1.0 and 0.2.0
# The first items end at once. The others wait for the file `go`.
WORK = """#!/bin/sh
test "$3" -lt 2 || until test -e "$1/go"; do sleep 0.3; done
echo "result $3"
echo "$3" >> "$1/$2.ledger"
"""


CALLS = """import os, sys, time, orchestrator, helper
def square(point):
    n = point["n"]
    while n >= 2 and not os.path.exists({go!r}):
        time.sleep(0.3)
    with open({ledger!r}, "a") as file:
        file.write(f"{{n}}\\n")
    return helper.square(n)
points = [dict(n=n, a=0) for n in range(10)]
sweep = orchestrator.map(square, points, bundle=2, max_queued=2, probe=False)
if sys.argv[1:]:
    print(list(sweep.results()))
"""


def unpack(commit, folder):
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "-C", CHECKOUT, "archive", commit, ":!tests"],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"This copy lacks the history of commit {commit}: {archive.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(folder)
    return str(folder)


def write_sweeps(htco, release):
    """Returns the arguments of each one's command."""
    htco.write("work.sh", WORK)
    for name, more in (("plain", ""), ("bundled", "should_transfer_files = YES\n")):
        job = f"executable = work.sh\narguments = {htco.work} {name} $(Process)\noutput = {name}.$(Process)\n"
        htco.write(f"{name}.sub", f"{SMALL}{job}{more}queue 10\n")
    cat = f"{SMALL}executable = /bin/cat\n"
    htco.write("merged.sub", f"{cat}arguments = $(Manifest)\noutput = merged\nqueue\n")
    htco.write("piped.sub", f"{cat}arguments = $(ParentOutputs)\noutput = piped.$(Process)\nqueue\n")
    htco.write("helper.py", "def square(n):\n    return n * n\n")
    htco.write("calls.py", CALLS.format(go=f"{htco.work}/go", ledger=f"{htco.work}/square.ledger"))
    # A part of the cap each, or the first sweep's waiting jobs could fill it before the second is submitted.
    return [
        ["plain.sub", "--max-queued", "2"],
        ["bundled.sub", "--bundle", "2", "--max-queued", "2"],
        ["merged.sub", "--after", "plain", "--after", "bundled"],
        *([["piped.sub", "--after-each", "plain"]] if release == SECOND else []),
    ]


@pytest.mark.parametrize(
    ("release", "is_shared"),
    [(FIRST, False), pytest.param(SECOND, False, marks=pytest.mark.thorough), (SECOND, True)],
)
def test_sweeps_that_a_release_left_half_done_are_finished_and_attached_to(
    release, is_shared, start_pool, make_htco, postgresql, tmp_path
):
    database = {"database_url": postgresql.create_database()} if is_shared else {}
    htco = make_htco(start_pool(version=OLD), cap=8, **database)
    old = htco.env | {"PYTHONPATH": unpack(release, tmp_path)}
    del old["HTCO_USE_SYSTEMD"]  # newer than the first release
    commands = write_sweeps(htco, release)
    service = htco.start("serve", env=old)
    wait_for(lambda: htco.service)
    for command in commands:
        htco("submit", *command, "--no-probe", env=old)
    if release == SECOND:
        run([sys.executable, "calls.py"], env=old, cwd=htco.work)

    def is_half_done():
        found = json.loads(htco("status", "--json", env=old).stdout)["sweeps"]
        return all(
            sweep["counts"]["done"] == 2
            and sweep["counts"]["pending"]
            and (sweep["counts"]["running"] or sweep["name"] == "piped")
            for sweep in found
            if sweep["name"] != "merged"
        )

    wait_for(is_half_done, every_seconds=2)
    queued = {(job["ClusterId"], job["ProcId"]) for job in htco.pool.queue() if job["JobStatus"] == 2}

    if release == FIRST:
        assert f"kill {service.pid}" in htco("status", check=False).stderr
        service.terminate()
        service.wait(30)
        htco.serve()
    else:
        assert "is replaced" in htco("status").stderr
        assert service.wait(30)
        wait_for(lambda: htco.service.get("stays") and psutil.pid_exists(htco.service["pid"]))
    assert queued <= {(job["ClusterId"], job["ProcId"]) for job in htco.pool.queue()}
    htco.write("go", "")
    for command in commands:
        attached = htco("run", *command, "--no-probe")
        assert ("Attached" in attached.stderr, "stale" in attached.stdout + attached.stderr) == (True, False)

    lines = map(json.loads, (htco.work / "merged").read_text().splitlines())
    results = [(line["sweep"], (htco.work / line["stdout"]).read_text()) for line in lines]
    assert results == [(name, f"result {index}\n") for name in ("plain", "bundled") for index in range(10)]
    assert ledger(htco.work / "plain.ledger") == ledger(htco.work / "bundled.ledger") == once_each(10)
    if release == SECOND:
        assert [(htco.work / f"piped.{n}").read_text() for n in range(10)] == [
            f"result {n}\n" for n in range(10)
        ]
        squares = run([sys.executable, "calls.py", "wait"], env=htco.env, cwd=htco.work).stdout
        assert (json.loads(squares), ledger(htco.work / "square.ledger")) == (
            [n * n for n in range(10)],
            once_each(10),
        )
    assert "result 0" in htco("logs", "plain", "0").stdout
    assert not list(htco.work.glob(".htco-bundles-*"))
    assert "newer htco" in htco("status", env=old, check=False).stderr


DRAWS = """import sys, orchestrator, sampler
import numpy as np
from random import random
from scipy import stats
import random as module
rng = np.random.default_rng(1)
unit = stats.norm()
functions = {
    "imported": lambda n: random(), "captured": lambda n: rng.random(), "seeded": sampler.draw,
    "rvs": lambda n: float(unit.rvs()), "pdf": lambda n: float(unit.pdf(n)), "own": lambda n: module.random(),
}
options = dict(bundle=1, probe=False, update=bool(sys.argv[1:]))
sweeps = [orchestrator.map(f, range(2), name=name, **options) for name, f in functions.items()]
for sweep in sweeps:
    sweep.refresh(progress=False) if sys.argv[1:] else sweep.wait(progress=False)
print(*(len(set(sweep.results())) for sweep in sweeps))
"""


def test_results_whose_jobs_drew_the_same_numbers_are_stale_and_no_others(pool, make_htco, tmp_path):
    htco = make_htco(pool)
    htco.write("draws.py", DRAWS)
    htco.write("sampler.py", "import random\nrandom.seed(0)\ndef draw(n):\n    return random.random()\n")
    old = htco.env | {"PYTHONPATH": unpack(SECOND, tmp_path)}
    assert run([sys.executable, "draws.py"], env=old, cwd=htco.work).stdout == "1 1 1 1 2 2\n"
    htco("stop", env=old, check=False)

    names = ("imported", "captured", "seeded", "rvs", "pdf", "own")
    assert [htco.json("status", name)["stale"] for name in names] == [2, 2, 2, 2, 0, 0]
    assert "the same random numbers" in htco("refresh", "seeded", check=False).stderr
    assert run([sys.executable, "draws.py", "update"], env=htco.env, cwd=htco.work).stdout == "2 2 2 2 2 2\n"
    # Release 0.2.0 named `pdf` after the state of SciPy's generator, so no later run matches it.
    attempts = {name: [len(item["attempts"]) for item in htco.json("items", name)] for name in ("own", "pdf")}
    assert attempts == {"own": [1, 1], "pdf": [2, 2]}


def test_a_service_starts_again_by_itself_when_its_files_change(pool, make_htco, tmp_path):
    for package in ("orchestrator", "workers", "docs"):
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    htco = make_htco(pool)
    htco.env["PYTHONPATH"] = str(tmp_path)
    service = htco.serve()
    with (tmp_path / "workers/__main__.py").open("r+") as file:
        source = file.read()
        file.seek(0)
        file.write(
            source.replace(
                "def main() -> None:\n", "def main() -> None:\n    print('new code', flush=True)\n"
            )
        )
    wait_for(lambda: "Serving" in service.output.read_text().partition("new code")[2], every_seconds=1)
    assert htco.service["pid"] == service.pid
