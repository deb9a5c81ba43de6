"""A schedd like CERN's: it takes only spooled jobs, has a cap, and cannot read the user's folder.

The sweeps run side by side, and each test waits for its own.
"""

import os
import re
import time
from collections import Counter
from contextlib import suppress

import psutil
import pytest

from tests.pool.sweeps import Watch, most_queued
from tests.root.site import ONE, TWO
from tests.waiting import wait_for

CAP = 12
ITEMS = 16
SITE = {
    "SUBMIT_REQUIREMENT_NAMES": "Spool",
    "SUBMIT_REQUIREMENT_Spool": "HoldReasonCode =?= 16",
    "MAX_JOBS_PER_OWNER": CAP,
}
SMALL = "request_memory = 32\nrequest_disk = 10M\n"
JOB = """#!/bin/sh
echo "out $1 $(cat data.txt)"
echo "err $1" >&2
test "$1" = "$2" && exit 3
echo "$1" > "result.$1"
"""
NAMED = "transfer_output_files = result.$(Process)\n"
# Unless it says otherwise, a job runs in the spool itself, since the pool is one machine.
FILES = {
    "plain": f"arguments = $(Process) 5\nshould_transfer_files = YES\n{NAMED}"
    f'transfer_output_remaps = "result.$(Process) = results/$(Process).txt"\nqueue {ITEMS}',
    "forgetful": f"arguments = f$(Process) f0\n{NAMED}queue 2",
    "bundled": "arguments = b$(Process)\nqueue 4",
    "shared": "arguments = s$(Process)\nshould_transfer_files = NO\ntransfer_input_files =\n"
    "queue wanted in result.s0, other",
    "linked": "arguments = l\ntransfer_input_files = data.txt, folder$(Process)\nqueue 2",
    "sum": "executable = sum.sh\ntransfer_input_files = $(ParentOutputs)\nqueue",
}
OPTIONS = {
    "plain": {"retries": 1, "expect": ["results/$(Process).txt"]},
    "forgetful": {},
    "bundled": {"bundle": 2, "expect": ["result.b$(Process)"]},
    "shared": {"expect": ["$(wanted)"]},
    "linked": {"hold_retries": 1},
    "sum": {"after": ["bundled"]},
}
# Stops a submitter between the submit and the upload, where only a `kill -9` would.
STALL = """import os, time, htcondor2
spool = htcondor2.Schedd.spool
def stalling(*arguments):
    while os.path.exists({marker!r}):
        open({marker!r} + ".reached", "w").close()
        time.sleep(0.1)
    return spool(*arguments)
htcondor2.Schedd.spool = stalling
"""


@pytest.fixture(scope="module")
def login_node(open_folder):
    (open_folder / "login").mkdir()
    return open_folder / "login"


@pytest.fixture(scope="module")
def site(start_site, login_node):
    return start_site(f"--hide={login_node}", **SITE)


@pytest.fixture(scope="module")
def htco(site, htco_of, login_node):
    settings = {"poll_seconds": 2, "output_grace_seconds": 1, "defaults": {"backoff_seconds": 1}}
    htco = htco_of(site, ONE, within=login_node, **settings)
    htco.write("job.sh", JOB)
    htco.write("data.txt", "data\n")
    htco.pool.run("mkdir", "results", "folder0", "folder1", cwd=htco.work)
    (htco.work / "folder0/link").symlink_to("/usr")
    return htco


@pytest.fixture(scope="module")
def sweeps(htco):
    htco.write("sum.sh", "#!/bin/sh\ncat result.b* > sum.txt\n")
    htco.write("results/5.txt", "of an earlier run\n")
    for name, text in FILES.items():
        streams = f"output = {name}/$(Process).out\nerror = {name}/$(Process).err\nlog = {name}.log\n"
        htco.write(
            f"{name}.sub", f"executable = job.sh\ntransfer_input_files = data.txt\n{SMALL}{streams}{text}"
        )
    assert htco.submit_all(OPTIONS).count("only through its spool (its rule Spool)") == len(FILES)
    return {name: Watch(htco, name) for name in FILES}


def kill_the_service(htco):
    """With its transfers, which are no children of it."""
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("HTCO_HOME") == str(htco.home):
                process.kill()


@pytest.mark.usefixtures("sweeps")
def test_a_kill_before_an_upload_or_in_a_fetch_repeats_nothing_and_a_slow_fetch_has_time(
    site, htco_of, login_node, open_folder
):
    htco = htco_of(site, TWO, within=login_node, poll_seconds=1, schedd_timeout_seconds=4)
    marker = htco.write("stall", "")
    htco.write("sitecustomize.py", STALL.format(marker=str(marker)))
    plain_path = htco.env["PYTHONPATH"]
    htco.env["PYTHONPATH"] += f":{htco.work}"
    (runs := open_folder / "runs").touch()
    runs.chmod(0o666)
    htco.write("job.sh", f"#!/bin/sh\necho $1 >> {runs}\nhead -c 20000000 /dev/zero > big.$1\n")
    htco.write(
        "s.sub", f"executable = job.sh\narguments = $(Process)\nlog = log\n{SMALL}request_disk = 50M\nqueue 2"
    )
    htco.pool.run("mkfifo", pipe := htco.work / "big.0")  # a fetch gets as far as we read
    htco("submit", "s.sub")
    sweep = Watch(htco, "s")

    wait_for(marker.with_suffix(".reached").exists)
    kill_the_service(htco)
    mine = f'Owner == "{TWO}" && HtcoToken isnt undefined'
    assert [ad["HoldReasonCode"] for ad in site.queue("HoldReasonCode", constraint=mine)] == [16, 16]
    htco.env["PYTHONPATH"] = plain_path
    htco.serve()

    with pipe.open("rb", buffering=0) as arriving:
        past_a_deadline = time.time() + 6

        def is_polled_meanwhile():
            assert arriving.read(2**16)
            return sweep.schedd().polled_at > past_a_deadline

        wait_for(is_polled_meanwhile)
        assert (sweep.items()[0].state.is_final, sweep.status().reason) == (False, None)
        kill_the_service(htco)
    pipe.unlink()

    assert "2 done" in htco("wait", "s").stdout
    assert sorted(runs.read_text().split()) == ["0", "1"]
    assert [(htco.work / f"big.{index}").stat().st_size for index in (0, 1)] == [20000000] * 2
    assert len(re.findall(r"^005 ", (htco.work / "log").read_text(), re.MULTILINE)) == 2
    assert sweep.status().resubmissions == 0


def test_outputs_come_back_under_the_cap_and_the_users_log_has_every_job(sweeps, htco):
    sweep = sweeps["plain"]
    sweep.until_ended()
    assert sweep.counts() == {"done": ITEMS - 1, "failed": 1}
    done = sorted(set(range(ITEMS)) - {5})
    assert [(htco.work / f"results/{index}.txt").read_text() for index in done] == [f"{n}\n" for n in done]
    assert (htco.work / "plain/7.out").read_text() == "out 7 data\n"
    submitted = Counter(re.findall(r"^000 \((\d+)\.(\d+)", (htco.work / "plain.log").read_text(), re.M))
    ran = [attempt.job_id for item in sweep.items() for attempt in item.attempts if attempt.host]
    assert {submitted[tuple(f"{int(part):03}" for part in job.split("."))] for job in ran} == {1}
    assert most_queued(htco.work / "plain.log") <= CAP
    assert "read_bytes" in sweep.resources(7)["summary"]


def test_a_job_that_crashes_without_its_output_is_retried_and_shows_its_stderr(sweeps, htco):
    item = sweeps["plain"].until(5, "failed")
    assert (item.cause, [attempt.exit_code for attempt in item.attempts if attempt.host]) == (
        "exit_code",
        [3, 3],
    )
    assert "err 5" in htco("logs", "plain", "5").stdout
    assert (htco.work / "results/5.txt").read_text() == "of an earlier run\n"


def test_an_output_that_a_job_did_not_leave_in_the_spool_fails_its_item(sweeps, htco):
    sweeps["forgetful"].until_ended()
    crashed, forgot = sweeps["forgetful"].items()
    assert (crashed.cause, (htco.work / "forgetful/0.err").read_text()) == ("exit_code", "err f0\n")
    assert (forgot.cause, forgot.reason) == (
        "missing_output",
        "It exited with 0, but did not write result.1.",
    )


def test_bundles_and_what_comes_after_them(sweeps, htco):
    assert sweeps["sum"].until_ended().ok
    assert (htco.work / "sum.txt").read_text() == "b0\nb1\nb2\nb3\n"
    assert (htco.work / "bundled/3.out").read_text() == "out b3 data\n"
    assert len({item.attempts[-1].job_id for item in sweeps["bundled"].items()}) == 2


def test_a_job_without_file_transfer_runs_in_the_spool_with_the_probe(sweeps, htco):
    sweeps["shared"].until_ended()
    assert [item.cause for item in sweeps["shared"].items()] == [None, "missing_output"]
    assert (htco.work / "result.s0").read_text() == "s0\n"
    assert sweeps["shared"].resources(0)["no_probe"] is None


def test_an_input_that_cannot_be_spooled_fails_only_its_own_item(sweeps):
    sweeps["linked"].until_ended()
    first, second = sweeps["linked"].items()
    assert (first.state, second.state) == ("failed", "done")
    assert "could not be spooled" in first.reason


def test_nothing_is_left_behind(sweeps, htco, site):
    for sweep in sweeps.values():
        sweep.until_ended()
    wait_for(lambda: not site.queue(), "an empty queue")
    assert [path.name for path in htco.work.glob(".htco*")] == [".htco"]
    assert sorted(os.listdir(htco.work / ".htco")) == ["sum.manifest.jsonl", "sum.manifest.jsonl.sent"]
    assert "placeholder" not in (htco.home / "service.log").read_text()
    completed = site.run("condor_history", "-constraint", "ExitCode =?= 0", "-af", "JobStatus").stdout
    assert set(completed.split()) == {"4"}
