"""Splitting, merging, trying one item and cleaning up, on the real pool."""

import json
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.pool.command import HTCO
from tests.pool.private_pool import CHECKOUT, run
from tests.pool.sweeps import SMALL, Watch
from tests.waiting import wait_for

REQUESTS = ("request_memory=32", "request_disk=1M")
ADD = """#!/bin/sh
cat "$@" </dev/null | awk '{ sum += $1 } END { print sum }'
"""
BY_MANIFEST = f"""#!{sys.executable}
import json, sys
print(*(json.loads(line)["index"] for line in open(sys.argv[1])))
"""
WAYS = {
    "shared": ("should_transfer_files=NO",),
    "sent": ("should_transfer_files=YES",),
    "needed": ('+FileSystemDomain="elsewhere"',),
    "unneeded": (),
    "spooled": ("--spool",),
}


def python(htco, script):
    htco.write("script.py", script)
    return run([sys.executable, "script.py"], env=htco.env, cwd=htco.work).stdout


def tree(folder):
    """All of the user's files, with what shows a write."""
    found = (path for path in folder.rglob("*") if ".htco" not in path.parts and path.is_file())
    return {path: (path.read_bytes(), path.stat().st_mtime_ns) for path in found}


def test_the_example_is_brought_up_to_date_by_one_refresh_and_takes_in_new_files(htco):
    def total(script):
        script = f'htco() {{ {shlex.join(HTCO)} "$@"; }}\n{script}'
        said = run(["bash", "-c", script], env=htco.env, cwd=htco.work).stdout
        return [int(events) for events in re.findall(r'"events": (\d+)', said)]

    def events_within(window):
        energies = [float(line) for path in htco.work.glob("data/*") for line in path.read_text().split()]
        return sum(abs(energy - mass) < window for energy in energies for mass in (90, 125))

    shutil.copytree(CHECKOUT / "examples/spectra", htco.work, dirs_exist_ok=True)
    assert total(". ./run.sh") == [events_within(5), events_within(15)]
    submit = re.search("htco submit fit.*", (htco.work / "run.sh").read_text())[0]
    assert total(f"./make_data.py 27; {submit} --update; htco refresh total; cat total.json") == [
        events_within(15)
    ]
    attempts = [len(item.attempts) for item in Watch(htco, "fit").items()]
    assert (attempts[:6], set(attempts[6:])) == ([2] * 6, {1})
    assert not list(htco.work.glob("*manifest*"))


def test_split_files_and_manifests_reach_their_jobs_however_files_travel(htco):
    (htco.work / "data").mkdir()
    for number, name in enumerate(["a b", "it's", 'say"x"y', "$(Process)", "$HOME", "plain"]):
        htco.write(f"data/{name}.txt", f"{10**number}\n")
    htco.write("add.sh", ADD)
    htco.write("list.py", BY_MANIFEST)
    htco.write(
        "parts.sub", "executable = add.sh\narguments = $(files)\noutput = $(way).$(Process) 'out\nqueue\n"
    )
    htco.write(
        "list.sub", "executable = list.py\narguments = $(Manifest)\noutput = $(way).$(Process).list\nqueue\n"
    )
    cases = {
        f"{way}{size}": (*how, *REQUESTS, "--bundle", size) for way, how in WAYS.items() for size in (1, 2)
    }
    for name, how in cases.items():
        pattern = "data/[!a]*" if name == "spooled1" else "data/*"  # HTCondor spools no name with a blank
        htco("submit", "parts.sub", "--name", name, f"way={name}", "--split", pattern, "--parts", 4, *how)
        htco("submit", "list.sub", "--name", f"l{name}", f"way={name}", "--after", name, "--fan-in", 2, *how)
    for name in cases:
        assert Watch(htco, name).until_ended().ok, Watch(htco, name).items()
        assert sum(int(path.read_text()) for path in htco.work.glob(f"{name}.*out")) == 111111 - (
            name == "spooled1"
        )
        assert Watch(htco, f"l{name}").until_ended().ok, Watch(htco, f"l{name}").items()
        assert [(htco.work / f"{name}.{at}.list").read_text() for at in (0, 1)] == ["0 1\n", "2 3\n"]
    assert not list(htco.work.glob(".htco/*manifest*"))
    htco("run", "parts.sub", "way=blank", "--split", "data/a*", "--parts", 1, "--spool", check=False)
    assert "since it has a blank" in Watch(htco, "parts").items()[0].reason
    htco.write("data/plain.txt", "7\n")
    assert htco.json("status", "shared1")["stale"] == 1


def test_a_pipeline_of_commands_grows_while_it_waits_and_its_total_covers_everything(htco):
    htco.write("add.sh", ADD)
    wait = "until test -e go; do sleep 0.2; done; echo {n}"
    parts = ("map", "--name", "parts", "--ignore", "go", "--", "sh", "-c", wait)
    stages = [
        (parts[0], "--grid", "n=1..4", *parts[1:]),
        ("map", "--name", "pairs", "--after", "parts", "--fan-in", 2, "--", "./add.sh", "{parentoutputs}"),
        ("map", "--name", "total", "--after", "pairs", "--", "sh", "-c", "./add.sh {parentoutputs} > total"),
        (parts[0], "--grid", "n=1..8", "--update", *parts[1:]),
    ]
    started = []
    for stage in stages:
        started.append(htco.start(*stage))
        wait_for(lambda: "for the schedd" in started[-1].output.read_text())
    htco.write("go", "")
    assert [process.wait() for process in started] == [0] * 4
    assert (htco.work / "total").read_text() == "36\n"
    assert ["http" in process.output.read_text() for process in started] == [True, True, True, False]

    htco("forget", "parts", "total", "pairs")
    htco("clean")
    assert [path.name for path in (htco.work / ".htco").rglob("*")] == ["map"]


def test_python_splits_a_range_and_merges_by_key(htco):
    htco.write("add.sh", ADD)
    script = """
import orchestrator
job = {"executable": "/bin/sh", "should_transfer_files": "NO", "request_memory": 32}
count = job | {"arguments": "\\"-c 'seq $(start) $(stop) | head -n -1'\\"", "output": "$(k)_$(start)"}
orchestrator.submit(count, name="count", grid={"k": "a,b"}, split=range(101), parts=3)
add = job | {"arguments": "add.sh $(ParentOutputs)", "output": "$(k).sum"}
print(orchestrator.submit(add, name="add", after="count", group_by="k").wait().ok)
"""
    assert python(htco, script) == "True\n"
    assert [(htco.work / f"{key}.sum").read_text() for key in "ab"] == ["5050\n"] * 2


def test_check_and_try_give_a_later_stage_its_parents_parameters_and_outputs(htco):
    htco.write(
        "a.sub", f"executable = /bin/echo\narguments = $(m)$(s)\noutput = $(m) $(s).out\n{SMALL}queue\n"
    )
    htco.write("b.sub", f"executable = /bin/grep\narguments = -h $(m) $(ParentOutputs)\n{SMALL}queue\n")
    htco("submit", "a.sub", "hold=true", "--grid", "s=1,2", "--grid", "m=7,8")
    by_mass = ("b.sub", "--after", "a", "--group-by", "m")
    files = [f"{htco.work}/8 {seed}.out" for seed in (1, 2)]
    found = htco.json("check", *by_mass)
    assert (found["items"], found["jobs"][1]["arguments"], found["warnings"]) == (2, ["-h", "8", *files], [])
    assert "needs the results of a:0" in htco("try", *by_mass, check=False).stderr
    wait_for(lambda: Watch(htco, "a").counts() == {"held": 4})
    htco.pool.run("condor_release", "-constraint", 'HtcoSweep == "a"')
    htco("wait", "a")
    assert htco.json("try", *by_mass)["stdout"] == "71\n72\n"
    htco("run", "b.sub", "--after-each", "a")
    assert htco.json("check", "b.sub")["jobs"][1]["arguments"] == ["-h", "8", files[0]]
    assert htco.json("try", "b:3")["stdout"] == "82\n"


FIT = """#!/bin/sh
. ./settings.sh
echo "item $1: $(cat "data/$2") $VERSION $LABEL"
echo "$VERSION" > "res/$1.txt"
echo "$VERSION" > "unnamed_$1.txt"
echo "$VERSION" > "$3/$1.txt"
echo "$VERSION" > "$3/side_$1.dat"
echo ran >> all.log
"""


@pytest.mark.parametrize("where", [(), ("--here",)], ids=["node", "here"])
def test_one_item_is_tried_again_without_touching_its_sweep(htco, where):
    for folder in (htco.work / "data", htco.work / "res", away := htco.work.parent / "away"):
        folder.mkdir()
    for name, text in {"data/x": "X", "data/y": "Y", "settings.sh": "VERSION=1", "fit.sh": FIT}.items():
        htco.write(name, text)
    commands = (
        f"arguments = $(Process) $(name) {away}\nenvironment = LABEL=$(name)$(Row)\noutput = $(name).out\n"
    )
    htco.write("fit.sub", f"executable = fit.sh\n{commands}{SMALL}queue name in x y\n")
    htco("run", "fit.sub", "--expect", "res/$(Process).txt", "--expect", f"{away}/$(Process).txt")
    htco.write("settings.sh", "VERSION=2")
    before = tree(htco.work), tree(away), htco.json("items", "fit")

    tried = htco("try", "fit:1", *where)

    assert "item 1: Y 2 y1\n" in tried.stdout
    assert (tree(htco.work), tree(away), htco.json("items", "fit")) == before
    (left,) = htco.work.glob(".htco/tried/*")
    written = {str(path.relative_to(left)): path.read_text() for path in left.rglob("*") if not path.is_dir()}
    names = ("res/1.txt", "unnamed_1.txt", "1.txt", "side_1.dat")
    assert written == dict.fromkeys(names, "2\n") | {"all.log": "ran\n" * 3}
    assert [sweep["name"] for sweep in htco.json("status")["sweeps"]] == ["fit"]

    htco.write("settings.sh", "VERSION=3\ntrap 'exit 1' EXIT")
    assert ".htco/kept/fit" in htco("refresh", "fit", check=False).stdout
    kept = {path.name: path.read_text() for path in htco.work.glob(".htco/kept/fit/1/**/*_1.*")}
    assert kept == {"unnamed_1.txt": "1\n", "side_1.dat": "1\n"}


def test_a_call_is_tried_on_a_node_and_lands_in_the_debugger_here(htco):
    script = """
import orchestrator
def invert(x):
    secret = x - 2
    return 1 / secret
orchestrator.map(invert, [1, 2, 4]).wait()
"""
    python(htco, script)
    packs = {path: path.read_bytes() for path in htco.work.glob(".htco/map/invert/*/*")}
    assert htco.json("try", "invert:2")["stdout"] == "It returned 0.5\n"
    debugged = htco("try", "invert:1", "--here", input="p x, secret\nq\n", check=False)
    assert (debugged.returncode, "(Pdb) (2, 0)" in debugged.stdout) == (1, True)
    assert "ZeroDivisionError" in debugged.stderr
    assert packs == {path: path.read_bytes() for path in htco.work.glob(".htco/map/invert/*/*")}


def test_600_commands_leave_a_few_files_and_their_output_is_all_there(htco):
    htco("map", "--name", "many", "--grid", "n=1..600", "--", "echo", "{n}")
    assert len(list(htco.work.rglob("*"))) < 15
    assert htco.json("logs", "many:599")["stdout"] == "600\n"
    rows = htco.json("collect", "many")
    assert [Path(row["stdout"]).read_text() for row in rows] == [f"{n}\n" for n in range(1, 601)]
    assert htco.json("clean", "--dry-run")[0]["freed_files"] == 601
    moved = htco.work.rename(htco.work.with_name("old"))
    htco.work.mkdir()
    assert "may be that of many" in htco("clean", cwd=moved).stdout.replace("\n", " ")
    moved.replace(htco.work)
    htco("clean")
    assert len(list(htco.work.rglob("*"))) < 15

    (htco.work / ".htco/map/many/results/0").unlink()
    assert (
        "600 done items lack a file"
        in htco("map", "--name", "many", "--grid", "n=1..600", "--", "echo", "{n}").stderr
    )


def test_clean_frees_a_function_once_no_result_comes_from_it(htco):
    script = """
import subprocess, sys, orchestrator
def kept():
    subprocess.run([sys.executable, "-m", "orchestrator", "clean"], check=True, stdout=2)
    return len({path.stem for path in __import__("pathlib").Path(".htco/map/f").glob("call-*")})
orchestrator.map(lambda n: n + 1, [1], name="f").wait()
sweep = orchestrator.map(lambda n: n + 2, [1], name="f", update=True)
print(kept(), sweep.refresh().ok, kept(), sweep.add([2]), *sweep.results())
"""
    assert python(htco, script) == "2 True 1 [1] 3 4\n"


def test_clean_frees_superseded_results_and_keeps_all_that_is_needed(htco):
    script = """
import os, subprocess, sys, orchestrator
def big(n):
    if os.path.exists(f"fail{n}"):
        raise ValueError(n)
    return bytes([n]) * 1_000_000
sweep = orchestrator.map(big, [1, 2, 3], ignore="fail*")
sweep.wait()
sweep.retry(states=["done"])
sweep.wait()
open("fail3", "w").close()
sweep.retry(states=["done"])
sweep.wait()
items = list(sweep.as_completed())
print(len(next(item for item in items if item.index == 0).result()), flush=True)
subprocess.run([sys.executable, "-m", "orchestrator", "clean", "--json"], check=True)
print(next(item for item in items if item.index == 1).result()[:1], "ValueError: 3" in sweep.logs(2).stderr)
sweep.accept()
print([value[:1] for value in sweep.results()])
"""
    first, *report, after, accepted = python(htco, script).splitlines()
    (holding,) = json.loads("".join(report))
    assert (first, round(holding["bytes"] / 1e6), round(holding["freed_bytes"] / 1e6)) == ("1000000", 8, 5)
    assert (after, accepted) == (r"b'\x02' True", r"[b'\x01', b'\x02', b'\x03']")

    elsewhere = htco.env | {"HTCO_HOME": str(htco.work.parent / "another")}
    assert "another state folder" in htco("clean", env=elsewhere).stdout
    moved = htco.work.rename(htco.work.with_name("moved"))
    htco("clean", cwd=moved)
    assert (moved / ".htco/map/big/results/0").stat().st_size > 3_000_000
    moved.rename(htco.work)


def test_a_manifest_is_as_private_as_the_table_that_it_comes_from(htco):
    htco.write("people.csv", "name\nada\n").chmod(0o600)
    part = htco.write("part.sub", "executable = /bin/echo\narguments = $(name)\nqueue")
    htco("submit", part, "--table", "people.csv")
    htco("submit", htco.write("each.sub", "executable = /bin/true\nqueue"), "--after-each", "part")
    htco(
        "run",
        htco.write("all.sub", "executable = /bin/cat\narguments = $(Manifest)\nqueue"),
        "--after",
        "each",
    )
    manifest = htco.work / ".htco/all.manifest.jsonl"
    assert ("ada" in manifest.read_text(), manifest.stat().st_mode & 0o777) == (True, 0o600)
    (htco.work / "people.csv").chmod(0o644)
    htco("run", part, "--table", "people.csv")
