"""Through the real service, two jobs at a time and with the probe, jobs write what condor_submit's write."""

import csv
import shutil
import sys
from pathlib import Path

import pytest

from tests.pool.oracle import SEVERAL_QUEUES
from tests.pool.private_pool import CHECKOUT, run
from tests.waiting import wait_for

CASES = CHECKOUT / "tests/submit_cases"
NAMES = sorted(path.stem for path in CASES.glob("*.sub"))
VALUES = ["two  words", "#a, b", ') it\'s "q"', "$(Process) $HOME \\", "007 中文", ""]


def outputs(folder):
    return {path.name: path.read_text() for path in folder.glob("*.out")}


@pytest.fixture(scope="module")
def htco(pool, make_htco):
    htco = make_htco(pool, cap=20)
    htco.env["SAMPLE"] = "the-services"
    htco.serve()
    htco.env["SAMPLE"] = "the-shells"
    return htco


def test_the_cases(pool, htco, tmp_path):
    theirs, ours = (shutil.copytree(CASES, parent / "cases") for parent in (tmp_path, htco.work))
    for name in NAMES:
        run(["condor_submit", f"{name}.sub"], cwd=theirs, env=htco.env | SEVERAL_QUEUES)
    wait_for(lambda: not pool.queue(), "condor_submit's jobs")
    sweeps = f"[orchestrator.submit(name + '.sub', max_queued=2) for name in {NAMES}]"
    script = f"import orchestrator\nfor sweep in {sweeps}: sweep.wait()"
    run([sys.executable, "-c", script], cwd=ours, env=htco.env)
    assert len(outputs(ours)) == 35
    assert outputs(ours) == outputs(theirs)
    again = htco("run", "environment.sub", cwd=ours, env=htco.env | {"SAMPLE": "other"}, check=False)
    assert (again.returncode, "$ENV(SAMPLE) changed" in again.stderr) == (2, True)


@pytest.mark.parametrize("transfer", ["YES", "NO"])
def test_a_tables_values_reach_the_job(htco, transfer):
    htco.write("show.sh", '#!/bin/sh\nprintf "[%s]" "$@" "$VALUE"\n')
    with open(htco.work / "values.csv", "w", encoding="gbk", newline="") as file:
        csv.writer(file, delimiter=";").writerows([["n", " Value"], *enumerate(VALUES)])
    htco.write(
        "t.sub",
        "executable = show.sh\narguments = $(value) $(Cluster)\nenvironment = VALUE=$(value)\n"
        "output = $(t)/$(Cluster)/$(n).out\nshould_transfer_files = $(t)\nrequest_memory = 32\nqueue",
    )
    htco(
        "run",
        "t.sub",
        f"t={transfer}",
        "--table",
        "values.csv",
        "--encoding",
        "gbk",
        "--name",
        transfer,
        "--max-queued",
        4,
    )
    [folder] = (htco.work / transfer).iterdir()
    assert outputs(folder) == {f"{n}.out": f"[{v}][{folder.name}][{v}]" for n, v in enumerate(VALUES)}


def test_the_python_example(htco):
    folder = shutil.copytree(CHECKOUT / "examples/python", htco.work / "python")
    run([sys.executable, "scan.py"], cwd=folder, env=htco.env)
    means = outputs(folder / "log")
    assert len(means) == 6
    for name, mean in means.items():
        assert float(mean) == pytest.approx(float(name[:3]), rel=0.02)


def test_the_table_example(htco):
    folder = shutil.copytree(CHECKOUT / "examples/table", htco.work / "table")
    htco("run", "samples.sub", "--table", "samples.csv", "--grid", "seed=1..1", cwd=folder)
    assert Path(folder, "out/012.1.txt").read_text() == 'sample 012 (the "golden" run), seed 1\n'
