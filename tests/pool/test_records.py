"""Records on the real pool: submit files, commands and calls, through edits and failures."""

import json
import sys

import pytest

from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL, Watch
from tests.waiting import wait_for

FIT = """import json, sys, yaml
value = json.load(open("config.json"))["value"]
print("fitting")
with open(f"{sys.argv[1]}.json", "w") as file:
    file.write('{"value": ')
    file.write(f"{1 / value}}}")
"""
CALLS = """
import json, os, sys
import orchestrator
from physics import decay

def shifted(x):
    return decay(x) + json.load(open("shift.json")) + int(os.environ["OFFSET"])

try:
    sweep = orchestrator.map(shifted, [1, 2], update="update" in sys.argv)
    if "refresh" in sys.argv:
        sweep.refresh(progress=False)
    print(list(sweep.results()))
except Exception as error:
    print(f"{type(error).__name__}: {error}")
"""


@pytest.mark.parametrize("way", [[], ["--bundle", "2"], ["--spool"]], ids=["plain", "bundled", "spooled"])
def test_a_failed_refresh_keeps_the_good_files_and_taking_the_edit_back_runs_nothing(htco, way):
    htco.write("fit.py", FIT)
    htco.write("config.json", '{"value": 1}')
    htco.write("run.sh", f'#!/bin/sh\nexec {sys.executable} fit.py "$@"\n')
    transfers = "should_transfer_files = YES\ntransfer_input_files = fit.py, config.json\n"
    htco.write(
        "s.sub",
        f"{SMALL}{transfers}executable = run.sh\narguments = $(n)\noutput = $(n).out\nqueue n in a b\n",
    )
    command = ("run", "s.sub", "--expect", "$(n).json", *way)
    htco(*command)
    assert "pyyaml" in htco.json("provenance", "s:0")["packages"]
    htco.write("fit.py", f"# A comment.\n{FIT}")
    assert "Checked and unchanged: its commands, 3 files, 1 package" in htco(*command).stderr

    htco.write("config.json", '{"value": 0}')
    stale = htco(*command, check=False)
    assert (stale.returncode, "config.json was edited" in stale.stdout) == (1, True)
    assert [row.get("value") for row in htco.json("collect", "s")] == [None, None]
    failed = htco("refresh", "s", check=False)
    assert (failed.returncode, "keep their earlier results" in failed.stdout) == (1, True)
    assert json.loads((htco.work / "a.json").read_text()) == {"value": 1}

    htco.write("config.json", '{"value": 1}')
    assert "hold again" in htco(*command).stderr
    assert [len(item.attempts) for item in Watch(htco, "s").items()] == [2, 2]
    htco.write("config.json", '{"value": 2}')
    htco("refresh", "s")
    assert [row["value"] for row in htco.json("collect", "s")] == [0.5, 0.5]
    assert list(htco.work.glob(".htco-*")) == []


@pytest.mark.parametrize("way", [[], ["--bundle", "2"], ["--spool"]], ids=["plain", "bundled", "spooled"])
def test_a_failed_rerun_spares_transferred_files_that_nothing_names(htco, way):
    htco.write("run.sh", "#!/bin/sh\n/usr/bin/expr 10 / $(/bin/cat k) > out_$1\n")
    htco.write("k", "1")
    transfers = "should_transfer_files = YES\ntransfer_input_files = k\nerror = $(n).err\n"
    htco.write("s.sub", f"{SMALL}{transfers}executable = run.sh\narguments = $(n)\nqueue n in a b\n")
    htco("run", "s.sub", *way)
    for k, code, value in (("0", 1, "10\n"), ("2", 0, "5\n")):
        htco.write("k", k)
        ended = htco("refresh", "s", check=False)
        assert (ended.returncode, "division by zero" in ended.stdout, (htco.work / "out_b").read_text()) == (
            code,
            bool(code),
            value,
        )


def test_a_function_follows_its_modules_files_and_variables(htco):
    def script(*words, offset=0):
        env = htco.env | {"OFFSET": str(offset), "PYTHONDONTWRITEBYTECODE": "1"}
        return run([sys.executable, "study.py", *words], env=env, cwd=htco.work).stdout.strip()

    htco.write("study.py", CALLS)
    htco.write("shift.json", "0")
    htco.write("physics.py", "def decay(x, rate=2):\n    return x * rate\n")
    assert script() == "[2, 4]"
    htco.write("study.py", CALLS + "plots = 'later'\n")
    assert script() == "[2, 4]"
    assert "OFFSET has changed" in script(offset=5)
    htco.write("shift.json", "10")
    assert "shift.json was edited" in script()
    htco.write("shift.json", "0")
    htco.write("physics.py", "def decay(x, rate=3):\n    return x * rate\n")
    assert "physics.py was edited" in htco("status", "shifted").stdout
    assert "Run its script with update=True first" in htco("refresh", "shifted", check=False).stderr
    assert "the function, or a value that it uses, changed. update=True" in script()
    assert script("update", "refresh", offset=1) == "[4, 7]"

    htco.write("study.py", CALLS.replace("decay(x)", "decoy(x)"))
    assert script("update", "refresh", offset=1).startswith("NameError")
    htco.write("study.py", CALLS)
    assert script("update", offset=1) == "[4, 7]"
    assert [len(item.attempts) for item in Watch(htco, "shifted").items()] == [3, 3]


def test_a_refused_update_leaves_a_command_its_environment(htco):
    wait = "until test -e go; do sleep 0.1; done"
    htco.write("say.sh", f"#!/bin/sh\nchmod +x say.sh; touch started; {wait}\necho $WORD | tee -a all.txt\n")
    first = htco.env | {"WORD": "first"}
    command = ("map", "--grid", "n=1..2", "--bundle", "1", "--max-queued", "1")
    follower = htco.start(*command, "--", "./say.sh", "{n}", env=first)
    wait_for(lambda: (htco.work / "started").exists() and Watch(htco, "say").counts().get("running"))
    refused = htco(
        *command,
        "--update",
        "--per-host",
        "1",
        "--",
        "./say.sh",
        "{n}",
        env=htco.env | {"WORD": "second"},
        check=False,
    )
    assert refused.returncode == 2
    htco.write("go", "")
    assert (follower.wait(), (htco.work / "all.txt").read_text()) == (0, "first\nfirst\n"), (
        follower.output.read_text()
    )
