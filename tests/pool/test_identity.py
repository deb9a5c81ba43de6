"""Projects that are copied and moved, on a real pool with default settings."""

import json
import shutil
import sys

from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL

FIT = '#!/bin/sh\necho "{{\\"value\\": {value}}}" > fit.$1.json\necho $1 >> ledger\n'
SCRIPT = """import orchestrator
def double(n):
    with open("calls", "a") as file:
        file.write("x")
    return 2 * n
print(list(orchestrator.map(double, range(3), name="double").results()))
"""
COMMANDS = [
    ["run", "fit.sub", "--grid", "n=1,2", "--expect", "fit.$(n).json"],
    ["run", "sum.sub", "--after", "fit"],
]


def make_project(htco):
    (htco.work / "a").mkdir()
    here = f"{SMALL}should_transfer_files = NO\n"
    htco.write("a/fit.sh", FIT.format(value=1))
    htco.write("a/fit.sub", f"{here}executable = fit.sh\narguments = $(n)\nqueue\n")
    htco.write("a/sum.sub", f"{here}executable = /bin/cat\narguments = $(Manifest)\noutput = sum\nqueue\n")
    return htco.work / "a"


def values(htco, folder):
    return [row["value"] for row in json.loads(htco("collect", "fit", "--json", cwd=folder).stdout)]


def test_in_a_copy_every_command_means_the_copys_sweep(htco):
    first = make_project(htco)
    htco(*COMMANDS[0], cwd=first)
    copy = shutil.copytree(first, htco.work / "b")
    htco(*COMMANDS[0], cwd=copy)
    htco.write("b/fit.sh", FIT.format(value=2))
    assert "2 items" in htco("retry", "fit", "--stale", cwd=copy).stdout
    htco("wait", "fit", cwd=copy)
    assert (values(htco, first), values(htco, copy)) == ([1, 1], [2, 2])
    for command in (["resources", "fit:0"], ["diagnose", "fit", "0"], ["events", "fit"], ["status", "fit"]):
        assert "fit-b" in htco(*command, "--json", cwd=copy).stdout
    assert "fit-b" in htco(*COMMANDS[0], "--name", "fit", cwd=copy).stderr


def test_a_moved_project_is_taken_up_by_the_same_commands_and_script(htco):
    def everything(folder):
        for command in COMMANDS:
            assert "stale" not in htco(*command, cwd=folder).stdout
        return run([sys.executable, "script.py"], env=htco.env, cwd=folder).stdout

    first = make_project(htco)
    htco.write("a/script.py", SCRIPT)
    assert everything(first) == "[0, 2, 4]\n"
    moved = first.rename(htco.work / "moved here")
    assert everything(moved) == "[0, 2, 4]\n"
    assert (len((moved / "ledger").read_text().split()), (moved / "calls").read_text()) == (2, "xxx")
    assert [sweep["name"] for sweep in htco.json("status")["sweeps"]] == ["fit", "sum", "double"]
    htco("retry", "sum", "--state", "done", cwd=moved)
    htco("wait", "sum", cwd=moved)
    assert (values(htco, moved), str(moved) in (moved / "sum").read_text(), first.exists()) == (
        [1, 1],
        True,
        False,
    )
