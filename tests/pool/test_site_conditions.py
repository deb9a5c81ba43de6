"""Ordinary site conditions that stop a sweep, on a real pool. The sweeps run side by side."""

import getpass
import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

RAN = "JobStatus == 2 && time() - JobCurrentStartDate"
SITE = {
    "SYSTEM_PERIODIC_REMOVE": f"{RAN} > (MaxRuntime ?: 86400)",
    "SYSTEM_PERIODIC_REMOVE_REASON": '"Job removed due to wall time exceeded allowed max."',
    "SYSTEM_PERIODIC_HOLD": f"{RAN} > (Quietly ?: 86400) && MemoryUsage >= 0 || WillWrite > RequestDisk",
    "CONCURRENCY_LIMIT_DEFAULT": 1,
    "SUBMIT_REQUIREMENT_NAMES": "Project",
    "SUBMIT_REQUIREMENT_Project": 'Project =?= "p"',
}
FAIL = "#!/bin/sh\necho x >> $1\necho 'the real error' >&2\nexit 7\n"
# It passes the starter's first test of the runtime, and then fails as Apptainer does without its image.
RUNTIME = """#!/bin/sh
case "$*" in
  *--version*) echo "apptainer version 1.4.0" ;;
  */no/such*) echo "FATAL: could not open image /no/such/image" >&2; exit 255 ;;
  *) exit 37 ;;
esac
"""
TRANSFER = "should_transfer_files = YES\n"
FILES = {
    "wall_time": "executable = /bin/sleep\narguments = 600\n+MaxRuntime = 2\n",
    "quiet_limit": "executable = /bin/sleep\narguments = 600\n+Quietly = 6\n",
    "hold_on_exit": "executable = fail.sh\narguments = held\non_exit_hold = ExitBySignal || ExitCode != 0\n",
    "then_removed": "executable = fail.sh\narguments = removed\non_exit_hold = ExitCode != 0\n"
    "periodic_remove = JobStatus == 5\n",
    "link": f"executable = /bin/true\n{TRANSFER}transfer_input_files = inputs\n",
    "latin1": f"executable = latin1.sh\n{TRANSFER}",
    "no_image": "executable = /bin/true\ncontainer_image = /no/such/image/\ntransfer_container = false\n",
    "no_runtime": "executable = /bin/true\nuniverse = docker\ndocker_image = debian\n",
    "too_large": 'executable = /bin/true\nrequest_memory = 1T\nrequirements = OpSys == "PLAN9"\n',
    "limited": "executable = /bin/true\nconcurrency_limits = licence:2\n",
}


@pytest.fixture(scope="module")
def htco(start_pool, make_htco, tmp_path_factory):
    runtime = tmp_path_factory.mktemp("bin") / "apptainer"
    runtime.write_text(RUNTIME)
    runtime.chmod(0o755)
    pool = start_pool(NUM_CPUS=16, SINGULARITY=runtime, SINGULARITY_TEST_SANDBOX="/", **SITE)
    htco = make_htco(pool, poll_seconds=2, defaults={"probe": False, "backoff_seconds": 1})
    htco.write("fail.sh", FAIL)
    htco.write("latin1.sh", '#!/bin/sh\necho x >"$(printf "r\\351sultat.txt")"\n')
    (htco.work / b"r\xe9sultat.txt".decode(errors="surrogateescape")).mkdir()
    (htco.work / "inputs").mkdir()
    return htco


def write(htco, name, text, count=1):
    return htco.write(f"{name}.sub", f'{SMALL}+Project = "p"\n{text}queue {count}\n')


@pytest.fixture(scope="module")
def sweeps(htco):
    (htco.work / "inputs/link").symlink_to("/usr")
    options = {"hold_on_exit": ["--retries", "2"], "no_image": ["--hold-retries", "1"]}
    for name, text in FILES.items():
        htco("submit", write(htco, name, text), *options.get(name, []))
    return {name: Watch(htco, name) for name in FILES}


def test_a_job_past_the_sites_time_limit_runs_once(sweeps):
    item = sweeps["wall_time"].until(0, "failed")
    assert (item.cause, len(item.attempts), "Ask for more time" in item.reason) == ("timeout", 1, True)


def test_a_limit_without_words_is_known_by_its_second_strike_and_not_taken_for_memory(sweeps):
    item = sweeps["quiet_limit"].until(0, "failed")
    assert (item.cause, "MemoryUsage" in item.reason) == ("timeout", True)
    assert sweeps["quiet_limit"].decisions(0)[0] == ("release", "site_policy")


def test_the_files_own_policy_does_not_hide_the_failure(sweeps, htco):
    for name in ("hold_on_exit", "then_removed"):
        item = sweeps[name].until(0, "failed")
        assert (item.cause, item.reason[:11], item.attempts[-1].exit_code) == ("job_policy", "exit code 7", 7)
    assert (ledger(htco.work / "held").total(), ledger(htco.work / "removed").total()) == (3, 1)


def test_a_transfer_that_cannot_heal_fails_at_once_with_its_whole_reason(sweeps):
    for name, words in (("link", "symlinks to directories"), ("latin1", "r\ufffdsultat.txt")):
        assert words in sweeps[name].until(0, "failed").reason
        assert sweeps[name].decisions(0) == [("fail", "permanent_hold")]


def test_a_container_that_cannot_start_fails_with_the_runtimes_words_in_try_too(sweeps, htco):
    item = sweeps["no_image"].until(0, "failed")
    assert (item.cause, sweeps["no_image"].status().evictions) == ("start_failed", 0)
    assert "could not open image /no/such/image" in item.reason
    tried = htco("try", "no_image.sub", check=False)
    assert (tried.returncode, "could not open image" in tried.stdout) == (1, True)


@pytest.mark.parametrize(
    ("name", "why", "words"),
    [
        ("no_runtime", "unmatchable", ["HasDocker", "a runtime for Docker images"]),
        ("too_large", "unmatchable", ["request_memory is 1.0 TiB", 'none meets OpSys == "PLAN9"']),
        ("limited", "limit", ["concurrency limit", "licence"]),
    ],
)
def test_a_sweep_that_cannot_start_says_why(sweeps, htco, name, why, words):
    reason = wait_for(lambda: sweeps[name].status().reason)
    diagnosis = htco("diagnose", f"{name}:0").stdout
    assert all(word in reason and word in " ".join(diagnosis.split()) for word in words), (reason, diagnosis)
    assert "should start" not in diagnosis
    assert f'htco_sweep_stuck{{sweep="{name}",user="{getpass.getuser()}",why="{why}"}} 1' in htco.get(
        "/metrics"
    )


def test_finished_jobs_that_stay_in_the_queue_do_not_wedge_a_sweep_nor_does_a_rule_the_placeholder(
    start_pool, make_htco
):
    # Its clocks go back by an hour while the sweep runs.
    soon = datetime.now(UTC) + timedelta(hours=1, seconds=12)
    day = soon.timetuple().tm_yday - 1
    zone = f"AAA0BBB,{(day + 265) % 365},{day}/{soon:%H:%M:%S}"
    rules = {name: text for name, text in SITE.items() if name.startswith("SUBMIT")}
    htco, began_at = make_htco(start_pool(MAX_JOBS_PER_OWNER=5, zone=zone, **rules)), time.time()
    write(htco, "s", "executable = /bin/sleep\narguments = 3\nleave_in_queue = true\n", 12)
    assert "12 done" in htco("run", "s.sub", "--no-probe").stdout
    assert "rejects our placeholder" not in (htco.home / "service.log").read_text()
    for item in Watch(htco, "s").items():
        (attempt,) = item.attempts
        assert began_at <= attempt.started_at <= attempt.ended_at - 2 <= attempt.started_at + 30
