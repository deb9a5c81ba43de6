"""`check`, `try` and `doctor` on a real pool."""

import json
import signal
import sys

import pytest

from tests.pool.private_pool import run
from tests.waiting import wait_for

SCRIPT = '#!/bin/sh\necho "got $1 with $MINE"; echo oops >&2; exit 3\n'
SWEEP = """executable = job.sh
arguments = $(x)
environment = "MINE=here"
output = out/$(x)
request_memory = $(memory:48)
queue x in a b c d
"""


@pytest.fixture(scope="module")
def htco(pool, make_htco):
    htco = make_htco(pool, poll_seconds=2)
    htco.write("job.sh", SCRIPT)
    htco.write("sweep.sub", SWEEP)
    pool.with_machines(1)
    return htco


def levels(result):
    return {entry["check"]: (entry["level"], entry["message"]) for entry in json.loads(result.stdout)}


def test_check_shows_the_jobs_and_changes_nothing(htco):
    found = htco.json("check", "sweep.sub")
    assert (found["items"], found["errors"], found["warnings"]) == (4, [], [])
    assert [job["arguments"] for job in found["jobs"]] == [["a"], ["b"], ["c"]]
    assert found["missing_folders"] == [str(htco.work / "out")]
    assert not (htco.work / "out").exists()


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("memory=900G", "request_memory is 900 GiB, and the largest has 16 GiB"),
        ("requirements=Foo", "none meets"),
    ],
)
def test_check_warns_of_what_no_machine_matches(htco, change, reason):
    assert reason in htco("check", "sweep.sub", change).stdout


def test_an_error_stops_check_and_submit(htco):
    for command in ("check", "submit"):
        result = htco(command, "sweep.sub", "input=missing.dat", check=False)
        assert result.returncode == 2
        assert "missing.dat does not exist" in result.stdout + result.stderr
    assert htco.json("status")["sweeps"] == []


def test_a_load_that_is_killed_midway_starts_nothing(pool, htco):
    items = "(os.kill(os.getpid(), 9) if n == 25_000 else n for n in range(30_000))"
    script = f"import orchestrator, os; orchestrator.submit({{'executable': 'job.sh'}}, {items}, name='half')"
    result = run([sys.executable, "-c", script], env=htco.env, cwd=htco.work, check=False)
    assert result.returncode == -9
    assert (htco.json("status")["sweeps"], pool.queue()) == ([], [])


def test_try_runs_the_first_item_and_leaves_nothing(pool, htco):
    result = htco("try", "sweep.sub", "--json", check=False)
    trial = json.loads(result.stdout)
    assert (result.returncode, trial["exit_code"]) == (1, 3)
    assert (trial["stdout"], trial["stderr"]) == ("got a with here\n", "oops\n")
    assert trial["host"]
    assert trial["usage"]
    assert sorted(path.name for path in htco.work.iterdir()) == ["job.sh", "sweep.sub"]
    assert (htco.json("status")["sweeps"], pool.queue()) == ([], [])


def test_try_runs_a_command_with_the_same_requests(htco):
    code = "import os\nad = open(os.environ['_CONDOR_JOB_AD']).read()\n"
    code += "print(os.environ['MINE'], 'RequestMemory = 48' in ad, '$$(x) `')"
    result = htco("try", "sweep.sub", "--", sys.executable, "-c", code)
    output = result.stdout
    assert "Warning" not in result.stderr
    assert "here True $$(x) `\n" in output
    assert "exited with 0 on " in output


def test_an_interrupted_try_removes_its_job(pool, htco):
    process = htco.start("try", "sweep.sub", "--", "sleep", "1000")
    wait_for(pool.queue, "the trial's job")
    process.send_signal(signal.SIGTERM)
    assert process.wait()
    assert (htco.json("status")["sweeps"], pool.queue()) == ([], [])


def test_interactive_asks_for_the_same_resources(pool, htco):
    htco.start("try", "sweep.sub", "--interactive", "requirements=false")
    [job] = wait_for(lambda: pool.queue("InteractiveJob", "RequestMemory", "Environment"), "the job")
    pool.clear()
    assert (job["InteractiveJob"], job["RequestMemory"], job["Environment"]) == (True, 48, "MINE=here")


def test_doctor_on_a_healthy_pool(htco):
    found = levels(htco("doctor", "--json"))
    assert found["authentication"][0] == found["locks"][0] == found["redis"][0] == "ok"
    assert found["cap"][1].startswith("500 jobs")


def test_doctor_reports_each_fault(htco):
    faults = {
        "HTCO_REDIS_URL": f"unix://{htco.work}/none",
        "_CONDOR_SEC_CLIENT_AUTHENTICATION_METHODS": "IDTOKENS",
    }
    result = htco("doctor", "--json", env=htco.env | faults, check=False)
    assert result.returncode == 1
    assert {check for check, (level, _) in levels(result).items() if level == "error"} == {
        "authentication",
        "redis",
    }


def test_doctor_explains_an_old_schedds_authentication(pool, htco):
    result = htco(
        "doctor", "--json", env=htco.env | {"_CONDOR_SEC_FS_ENFORCE_CHANNEL_BINDING": "true"}, check=False
    )
    level, message = levels(result)["authentication"]
    is_old = " 23." in pool.run("condor_version").stdout
    assert (level == "error" and "htco never does that for you" in message) if is_old else level == "ok"


def test_a_site_that_only_spools_or_has_no_credd(start_pool, make_htco):
    site = start_pool(
        SUBMIT_REQUIREMENT_NAMES="Spool", SUBMIT_REQUIREMENT_Spool='HoldReasonCode =?= 16 || In == "ok"'
    )
    htco = make_htco(site)
    htco.write("ok", "")
    htco.write("a.sub", "executable = /bin/true\nqueue")
    spooled = htco("try", "a.sub", "--", "/bin/echo", "from the spool")
    assert "only through its spool" in spooled.stderr
    assert "from the spool" in spooled.stdout
    producer = htco.write("producer", "#!/bin/sh\ntouch produced; echo ticket\n")
    env = htco.env | {"_CONDOR_SEC_CREDENTIAL_PRODUCER": str(producer)}
    unsent = htco("submit", "a.sub", "input=ok", env=env, check=False)
    assert (unsent.returncode, (htco.work / "produced").exists()) == (2, True)
    assert "credentials could not be stored" in unsent.stderr
