"""Bundles on a real pool, with and without file transfer. The service tests have the variations."""

import shutil

import pytest

from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for

MODES = ("NO", "YES")

# Says what it was given, and leaves files of every kind.
SHOW = """#!/bin/sh
printf '[%s]' "$@" "$OWN" "$COMMON"
cat - own.txt ../common.txt common.txt data/deep/file 2>/dev/null
test -d "$TMPDIR" && ls "$TMPDIR" | grep -c left-behind
test "$TMPDIR" = "$PWD" || touch "$TMPDIR/left-behind"
echo "stderr of $1" >&2
mkdir -p made/inner && echo "$1" > made/inner/file && echo "$1" > result && echo "$1" > unlisted
"""
SHOW_FILE = """executable = show.sh
arguments = "$(Process) 'two words' ""quoted"" é"
environment = "OWN='item $(Process)' COMMON=all"
initialdir = {name}/$(Process)
input = own.txt
output = out
error = err
log = ../log
transfer_input_files = own.txt, ../common.txt, ../data
{outputs}request_memory = 32
request_disk = 1M
should_transfer_files = {mode}
queue 3
"""
LISTED = 'transfer_output_files = result, made\ntransfer_output_remaps = "result = ../result.$(Process)"\n'

# Its first argument names the sweep's own files in the work folder, and its second is what to do.
ACT = """#!/bin/sh
echo "$2" >> "$1.ran"
echo "$2 says so" >&2
case $2 in
  flaky) mkdir "$1.flaked" && exit 75 ;;
  broken) exit 3 ;;
  killed) kill -KILL $$ ;;
  forgetful) exit 0 ;;
  endless) exec sleep 600 ;;
  gated) until test -e "$1.go"; do sleep 0.2; done ;;
esac
echo "$2" > "$3"
"""


@pytest.fixture(scope="module")
def htco(pool, make_htco):
    htco = make_htco(pool, poll_seconds=2)
    htco.write("show.sh", SHOW)
    htco.write("act.sh", ACT)
    return htco


def acting(htco, name, mode, acts, *options):
    outputs = f"transfer_output_files = {name}.$(act).dat\n" if mode == "YES" else ""
    text = (
        f"executable = act.sh\narguments = {htco.work}/{name} $(act) {name}.$(act).dat\n"
        f"error = {name}.$(act).err\n{SMALL}should_transfer_files = {mode}\n"
        f"{outputs}queue act in {acts}\n"
    )
    htco("submit", htco.write(f"{name}.sub", text), "--bundle", "10", "--backoff-seconds", "0", *options)
    return Watch(htco, name)


def files(folder):
    found = (path for path in folder.rglob("*") if path.is_file() and path.name != "log")
    return {str(path.relative_to(folder)): path.read_text() for path in found}


def test_items_of_a_bundle_get_and_leave_what_jobs_of_their_own_would(htco, pool):
    cases = {"shared": ("NO", ""), "listed": ("YES", LISTED), "unlisted": ("YES", "")}
    for case, (mode, outputs) in cases.items():
        folder = htco.work / case
        (folder / "data/deep").mkdir(parents=True)
        (folder / "data/deep/file").write_text("deep\n")
        (folder / "common.txt").write_text("common\n")
        for index in range(3):
            (folder / str(index)).mkdir()
            (folder / str(index) / "own.txt").write_text(f"own {index}\n")
        shutil.copytree(folder, htco.work / f"{case}-plain")
        text = SHOW_FILE if mode == "YES" else SHOW_FILE.replace("transfer_input_files", "unused")
        pool.submit(text.format(name=f"{case}-plain", mode=mode, outputs=outputs), cwd=htco.work)
        htco.write(f"{case}.sub", text.format(name=case, mode=mode, outputs=outputs))
        htco("submit", f"{case}.sub", "--bundle", "3", *["--no-probe"] * (case == "unlisted"))
    for case in cases:
        sweep = Watch(htco, case)
        assert sweep.until_ended().ok, sweep.items()
        assert len({attempt.job_id for item in sweep.items() for attempt in item.attempts}) == 1
        pool.run("condor_wait", htco.work / f"{case}-plain/log")
        assert files(htco.work / case) == files(htco.work / f"{case}-plain")
        assert files(htco.work / case)["2/out"].startswith('[2][two words]["quoted"][é][item 2][all]own 2\n')
    assert not list(htco.work.glob(".htco/bundles*"))


def test_each_item_has_its_own_outcome_and_a_failed_one_is_retried_alone(htco):
    acts = "first flaky broken killed forgetful endless last"
    # A job of its own has its start counted too, which takes seconds beside other tests.
    options = ("--retries", "1", "--retry-on", "75", "--timeout", "10")
    for mode, sweep in [(mode, acting(htco, f"fates{mode}", mode, acts, *options)) for mode in MODES]:
        sweep.until_ended()
        items = {item.params["act"]: item for item in sweep.items()}
        assert {act: item.cause or item.state for act, item in items.items()} == {
            **dict.fromkeys(("first", "flaky", "last"), "done"),
            "broken": "exit_code",
            "killed": "signal",
            "forgetful": "done" if mode == "NO" else "permanent_hold",
            "endless": "timeout",
        }
        assert ledger(htco.work / f"{sweep.name}.ran") == dict.fromkeys(items, 1) | {"flaky": 2}
        bundle, alone = items["flaky"].attempts
        assert {item.attempts[0].job_id for item in items.values()} == {bundle.job_id} != {alone.job_id}
        assert (bundle.state, bundle.exit_code, alone.state) == ("failed", 75, "done")
        (endless,) = items["endless"].attempts
        assert endless.ended_at - endless.started_at >= 9.99
        assert endless.ended_at <= items["last"].attempts[0].started_at + 0.01
        assert (htco.work / f"{sweep.name}.last.dat").read_text() == "last\n"
        assert htco.json("logs", sweep.name, "1", "--attempt", "1")["stderr"] == "flaky says so\n"
    groups = {group["cause"]: group for group in htco.json("failures", "fatesYES")}
    assert groups["exit_code"]["stderr"] == "broken says so\n"
    assert "fatesYES.forgetful.dat" in groups["permanent_hold"]["reason"]


def test_after_an_eviction_an_item_is_done_only_once_its_outputs_are_back(htco, pool):
    sweeps = {mode: acting(htco, f"evicted{mode}", mode, "first gated last") for mode in MODES}
    for sweep in sweeps.values():
        wait_for(lambda sweep=sweep: ledger(htco.work / f"{sweep.name}.ran")["gated"])
        pool.run("condor_vacate_job", sweep.until(1, "running").attempts[0].job_id)
    for mode, sweep in sweeps.items():
        wait_for(lambda sweep=sweep: ledger(htco.work / f"{sweep.name}.ran")["gated"] == 2)
        if mode == "NO":
            sweep.until(0, "done")
        assert sweep.counts().get("done", 0) == (mode == "NO")
        (htco.work / f"{sweep.name}.go").touch()
        assert sweep.until_ended().ok
        # On shared storage, the first item's files were back before the eviction.
        ran = {"first": 1 if mode == "NO" else 2, "gated": 2, "last": 1}
        assert ledger(htco.work / f"{sweep.name}.ran") == ran
        assert [(htco.work / f"{sweep.name}.{act}.dat").read_text().strip() for act in ran] == list(ran)
        assert sweep.status().evictions == 1


def test_auto_learns_from_the_first_items_and_runs_each_once(htco):
    htco.write("tick.sh", "#!/bin/sh\necho $1 >> auto.ran\n")
    htco.write("auto.sub", f"executable = tick.sh\narguments = $(Process)\n{SMALL}queue 600\n")
    htco("run", "auto.sub", "--bundle", "auto")
    assert ledger(htco.work / "auto.ran") == {str(index): 1 for index in range(600)}
    report = htco.json("report", "auto")
    assert report["jobs"] < 60
    assert report["run_seconds"]["jobs"] == 600


def test_items_that_one_job_cannot_serve_are_refused(htco):
    text = "executable = /bin/true\nrequest_memory = $(size)\nqueue size in 32 32 64\n"
    result = htco("submit", htco.write("unlike.sub", text), "--bundle", "auto", check=False)
    assert result.returncode == 2
    assert "request_memory is '32' for item 0 and '64' for item 2" in " ".join(result.stderr.split())
    assert "unlike" not in [sweep["name"] for sweep in htco.json("status")["sweeps"]]
