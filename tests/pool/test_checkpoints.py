"""Jobs that checkpoint, under a site's time limit and their own. One service runs all sweeps side by side."""

import sys

import pytest

from tests.pool.private_pool import run
from tests.pool.sweeps import SMALL, Watch
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

LIMIT = "JobStatus == 2 && time() - JobCurrentStartDate > MY.Slice"
# Each run takes one step, and then waits for a time limit.
STEPS = """#!/bin/sh
step=$(cat $1.step 2>/dev/null || echo 0)
runs=$_CONDOR_SCRATCH_DIR  # not from .job.ad, which HTCondor 23.9 restores with the checkpoint
test "$(cat $1.run 2>/dev/null)" != "$runs" || exec sleep 600
test "$step" != "$(cat "$2/$1.stuck" 2>/dev/null)" || exec sleep 600
test "$step" != "$(cat "$2/$1.crash" 2>/dev/null)" || exit 3
echo "$step" >> "$2/$1.ledger"
test "$step" -lt "$3" || { echo finished > $1.result; exit 0; }
sleep 1.1
echo $((step + 1)) > $1.step
echo "$runs" > $1.run
exit 85
"""
SENT = "should_transfer_files = YES\n"
STRICT = ("--eviction-retries", "1", "--backoff-seconds", "1")
CASES = {
    "site": (3, f"{SENT}+Slice = 4", STRICT),
    "own": (3, f"{SENT}allowed_job_duration = 5", STRICT),
    "both": (3, f"{SENT}allowed_job_duration = 5", (*STRICT, "--timeout", "600")),
    "shared": (3, "+Slice = 4", STRICT),
    "stuck": (2, f"{SENT}+Slice = 4", STRICT),
    "spooled": (2, f"{SENT}+Slice = 4", (*STRICT, "--spool")),
    "crash": (2, f"{SENT}+Slice = 4", STRICT),
    "timeout": (9, f"{SENT}allowed_job_duration = 600", (*STRICT, "--timeout", "5")),
}
FUNCTION = """
import os, sys, orchestrator

def count(n):
    name = f"count{n}.txt"
    done = int(open(name).read()) if os.path.exists(name) else 0
    if done == n:
        return f"{n} steps"
    with open(name, "w") as file:
        file.write(str(done + 1))
    sys.exit(85)

for way in ("NO", "YES"):
    commands = {"checkpoint_exit_code": 85, "should_transfer_files": way, "request_memory": 64}
    sweep = orchestrator.map(count, [2, 3], name=f"calls-{way}", assignments=commands)
    print(list(sweep.results()), sweep.status().ok)
"""


@pytest.fixture(scope="module")
def htco(start_pool, make_htco):
    pool = start_pool(
        NUM_CPUS=12, SYSTEM_PERIODIC_HOLD=LIMIT, SYSTEM_PERIODIC_HOLD_REASON='"Exceeded the wall time limit"'
    )
    htco = make_htco(pool, poll_seconds=2)
    htco.write("steps.sh", STEPS)
    for name in ("stuck.stuck", "spooled.stuck", "crash.crash"):
        htco.write(name, "1")
    for name, (steps, commands, options) in CASES.items():
        text = f"executable = steps.sh\narguments = {name} {htco.work} {steps}\ncheckpoint_exit_code = 85\n"
        htco.write(f"{name}.sub", f"{text}log = {name}.log\n{SMALL}{commands}\nqueue\n")
        htco("submit", f"{name}.sub", "--ignore", f"{name}.*", *options)
    return htco


def steps(htco, name):
    return (htco.work / f"{name}.ledger").read_text().split()


def queued(htco, name):
    return htco.pool.queue(constraint=f'HtcoSweep == "{name}"')


@pytest.mark.parametrize("name", ["site", "own", "both", "shared"])
def test_a_run_whose_checkpoint_advanced_costs_nothing(htco, name):
    sweep = Watch(htco, name)
    assert sweep.until_ended().ok, sweep.story(0)
    assert steps(htco, name) == ["0", "1", "2", "3"]
    assert sweep.decisions(0) == [("release", "timeout")] * 3


@pytest.mark.parametrize(
    ("name", "cause"), [("stuck", "timeout"), ("spooled", "timeout"), ("crash", "exit_code")]
)
def test_a_job_that_is_given_up_keeps_its_checkpoint_for_retry(htco, name, cause):
    sweep = Watch(htco, name)
    item = sweep.until(0, "failed")
    assert (item.cause, "resumes from its checkpoint" in item.reason) == (cause, True)
    assert sweep.until_ended().state == "failed"
    assert [job["JobStatus"] for job in queued(htco, name)] == [5]

    for file in htco.work.glob(f"{name}.[sc][tr][ua]*"):
        file.unlink()
    htco("retry", name, "request_memory=77")
    assert sweep.until_ended().ok, sweep.story(0)
    assert steps(htco, name) == ["0", "1", "2"]
    assert (htco.work / f"{name}.result").read_text() == "finished\n"
    asked = ("-constraint", f'HtcoSweep == "{name}"', "-af", "RequestMemory")
    wait_for(
        lambda: "77\n" in (htco.pool.run(tool, *asked).stdout for tool in ("condor_q", "condor_history"))
    )
    assert len({attempt.job_id for attempt in sweep.items()[0].attempts}) == 1
    assert "Job terminated" in (htco.work / f"{name}.log").read_text().rpartition("Job was released")[2]


def test_timeout_ends_an_attempt_and_the_kept_job_cannot_start_until_it_is_forgotten(htco):
    sweep = Watch(htco, "timeout")
    item = sweep.until(0, "failed")
    assert (item.cause, sweep.decisions(0)) == ("timeout", [("keep", "timeout")])
    sweep.until_ended()
    htco.pool.run("condor_release", item.attempts[0].job_id)
    analysis = htco.pool.run("condor_q", "-better", item.attempts[0].job_id).stdout
    assert "No machines matched" in analysis
    htco("forget", "timeout")
    wait_for(lambda: not queued(htco, "timeout"), "the kept job's removal")
    assert steps(htco, "timeout") == ["0"]


def test_a_mapped_function_checkpoints_with_sys_exit(htco):
    htco.write("count.py", FUNCTION)
    printed = run([sys.executable, "count.py"], env=htco.env, cwd=htco.work).stdout
    assert printed.splitlines() == ["['2 steps', '3 steps'] True"] * 2


def test_a_mapped_command_checkpoints(htco):
    htco.write("thrice.sh", '#!/bin/sh\necho x >> "state$1"\ntest "$(wc -l < "state$1")" = 3 || exit 85\n')
    htco("map", "--grid", "n=1,2", "--bundle", "1", "checkpoint_exit_code=85", "--", "./thrice.sh", "{n}")
    assert Watch(htco, "thrice").until_ended().ok
    assert (htco.work / "state2").read_text() == "x\nx\nx\n"
