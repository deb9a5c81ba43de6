"""Bundles that are fed, that come unasked or that run items at once, and kept slots, on a real pool."""

import json
import sys

import pytest

from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for

STEP = """#!/bin/sh
echo "$2" >> "$1.ran"
test -e "$1.$2.gate" && until test -e "$1.go"; do sleep 0.1; done
echo "result $2"
"""
SHOW = """#!/bin/sh
printf '[%s]' "$@" "$OWN"; cat common.txt
echo "stderr of $1" >&2
echo "$1" > "made.$1"
"""
SHOW_FILE = """executable = ../show.sh
arguments = "$(Process) 'two words' ""quoted"" é"
environment = "OWN='item $(Process)'"
output = $(Process).out
error = $(Process).err
log = log
transfer_input_files = common.txt
should_transfer_files = {mode}
request_memory = 32
queue 72
"""


@pytest.fixture(scope="module")
def htco(pool, make_htco):
    htco = make_htco(pool)
    htco.write("step.sh", STEP)
    return htco


def stepping(htco, name, count, gates, *options):
    for index in gates:
        (htco.work / f"{name}.{index}.gate").touch()
    text = f"executable = step.sh\narguments = {name} $(Process)\noutput = {name}.$(Process).out\n"
    text += f"{SMALL}queue {count}"
    htco("submit", htco.write(f"{name}.sub", text), *options)
    return Watch(htco, name)


def jobs_of(sweep):
    return {attempt.job_id for item in sweep.items() for attempt in item.attempts}


@pytest.mark.parametrize("mode", ["IF_NEEDED", "YES"])
def test_short_items_are_bundled_unasked_and_leave_what_condor_submit_would(htco, pool, mode):
    htco.write("show.sh", SHOW)
    ours, theirs = folders = [htco.work / f"{name}-{mode}" for name in ("ours", "theirs")]
    for folder in folders:
        folder.mkdir()
        (folder / "common.txt").write_text("common\n")
        (folder / f"{mode}.sub").write_text(SHOW_FILE.format(mode=mode))
    said = htco("run", f"{mode}.sub", "--max-running", 4, cwd=ours)
    pool.run("condor_submit", f"{mode}.sub", cwd=theirs)
    pool.run("condor_wait", theirs / "log")
    left = [{path.name: path.read_text() for path in one.iterdir() if path.name != "log"} for one in folders]
    assert (left[0], len(left[0])) == (left[1], 3 * 72 + 2)
    assert (said.stdout + said.stderr).count("the other items run in bundles") == 1
    assert len(jobs_of(Watch(htco, mode))) < 36


def test_in_a_fed_bundle_a_cancel_and_an_eviction_cost_only_the_items_that_they_hit(htco, pool):
    sweep = stepping(htco, "fed", 40, [20, 21], "--parallel", 2, "--max-running", 1)
    (job_id,) = {sweep.until(index, "running").attempts[-1].job_id for index in (20, 21)}
    wait_for(lambda: sweep.counts().get("done") == 20 and ledger(htco.work / "fed.ran")["21"])
    assert jobs_of(sweep) == {job_id}
    htco("cancel", "fed", "--index", "20")
    sweep.until(20, "cancelled")
    assert (sweep.items()[21].state, ledger(htco.work / "fed.ran")["21"]) == ("running", 1)
    wait_for(lambda: sweep.counts().get("running") == 1 and "idle" not in sweep.counts())
    pool.run("condor_vacate_job", job_id)
    wait_for(lambda: ledger(htco.work / "fed.ran")["21"] == 2)
    (htco.work / "fed.go").touch()
    sweep.until_ended()
    assert sweep.counts() == {"done": 39, "cancelled": 1}
    assert ledger(htco.work / "fed.ran") == {str(index): 1 + (index == 21) for index in range(40)}


def test_fed_calls_go_through_a_refresh_and_into_a_later_stage(htco):
    script = """import json, os, orchestrator
def scaled(number):
    return number * int(open("factor").read()), os.environ["OMP_NUM_THREADS"]
open("factor", "w").write("2")
sweep = orchestrator.map(scaled, range(600), parallel=2, max_running=2)
before = list(sweep.results())
sweep.wait()
open("factor", "w").write("30")
stale = sweep.status().stale
assert sweep.refresh().ok
print(json.dumps([before, stale, list(sweep.results())]))
"""
    said = run([sys.executable, htco.write("calls.py", script)], env=htco.env, cwd=htco.work)
    assert json.loads(said.stdout) == [
        [[2 * n, "1"] for n in range(600)],
        600,
        [[30 * n, "1"] for n in range(600)],
    ]
    assert len(jobs_of(Watch(htco, "scaled"))) < 20
    htco(
        "map", "--name", "count", "--after", "scaled", "--", "sh", "-c", 'wc -l < "$0" > lines', "{manifest}"
    )
    assert (htco.work / "lines").read_text() == "600\n"


@pytest.mark.parametrize(
    "way", [["should_transfer_files=NO"], ["should_transfer_files=YES", "--spool"]], ids=["shared", "spooled"]
)
def test_items_at_once_ask_for_as_much_more_and_share_a_gpu(start_pool, make_htco, way):
    pool = start_pool(features=["--gpus"])
    htco = make_htco(pool)
    meet = f"touch {htco.work}/$1.up; until test $(ls {htco.work} | grep -c up$) = 3; do sleep 0.1; done"
    htco.write("meet.sh", f'#!/bin/sh\n{meet}\necho "$2 $OMP_NUM_THREADS $CUDA_VISIBLE_DEVICES"\n')
    text = "executable = meet.sh\narguments = $(Process) $(request_cpus)\noutput = $(Process).out\n"
    text += "request_cpus = 2\nrequest_memory = 100\nrequest_disk = 2M\nrequest_gpus = 1\nqueue 3"
    htco("run", htco.write("s.sub", text), *way, "--parallel", 3, "--timeout", 120)
    (said,) = {(htco.work / f"{index}.out").read_text() for index in range(3)}
    assert said.split()[:2] == ["2", "2"]
    assert said.split()[2].startswith("GPU-")
    asked = ("RequestCpus", "RequestMemory", "RequestDisk", "RequestGpus")
    assert wait_for(lambda: pool.run("condor_history", "-af", *asked).stdout.split()) == [
        "6",
        "300",
        "6144",
        "1",
    ]


@pytest.mark.both_versions
def test_a_kept_slot_serves_the_next_job_without_the_negotiator_and_is_then_given_back(start_pool, make_htco):
    pool = start_pool()
    htco = make_htco(pool)
    htco.write("step.sh", STEP)
    sweep = stepping(htco, "kept", 3, [0], "--max-running", 1)
    sweep.until(0, "running")
    pool.process("negotiator").suspend()
    try:
        (htco.work / "kept.go").touch()
        assert sweep.until_ended().ok
        # Unprompted, the schedd would hold it for five minutes.
        wait_for(
            lambda: "Claimed" not in pool.run("condor_status", "-af", "State").stdout, timeout_seconds=90
        )
    finally:
        pool.process("negotiator").resume()
