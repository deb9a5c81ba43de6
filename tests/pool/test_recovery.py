"""Each row of the recovery table, provoked on a real pool with two machines.

One service runs all sweeps side by side, and each test waits for its own items.
"""

import csv
import io

import pytest

from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

POLICIES = {
    "SYSTEM_PERIODIC_REMOVE": "MY.SiteRemoves =?= true",
    "SYSTEM_PERIODIC_HOLD": "MY.SiteHolds > 0 && JobStatus < 3",
    "SYSTEM_PERIODIC_HOLD_SUBCODE": "MY.SiteHolds",
    "SYSTEM_PERIODIC_HOLD_REASON": '"Not now"',
    # As the stock policy does, for jobs that declare what they will use.
    "WANT_HOLD": "(TARGET.WillUse > TARGET.RequestMemory) =?= true",
    "PREEMPT": "$(WANT_HOLD)",
    "WANT_SUSPEND": "false",
    "WANT_HOLD_REASON": '"memory usage exceeded request_memory"',
    "WANT_HOLD_SUBCODE": "102",
}
JOB = """#!/bin/sh
echo "$1" >> "$2/starts"
wait_for() { until test -e "$2/go.$1"; do sleep 0.2; done; }
case $1 in
  flaky) test "$(grep -c flaky "$2/starts")" -gt 1 || { echo 'first try' >&2; exit 75; } ;;
  hopeless) printf 'no \\033[31mluck\\n' >&2; exit 2 ;;
  crash) kill -SEGV $$ ;;
  silent) exit 0 ;;
  removed) grep -qx "ClusterId = $3" "$_CONDOR_JOB_AD" && wait_for "$@" ;;
  held_*) grep -q '^NumHolds = [1-9]' "$_CONDOR_JOB_AD" || wait_for "$@" ;;
  *) wait_for "$@" ;;
esac
echo "$1" > result
"""
HOLDS = {"held_by_site": 1, "held_for_disk": 120, "held_for_now": 121, "held_for_credential": 122}
ZOO = [
    *("flaky", "hopeless", "crash", "silent", "removed", "own_policy", "evicted"),
    *("person_removes", "person_holds", "person_holds_site_removes", *HOLDS),
]
# A running job's policies are evaluated by its shadow, which never hears of condor_qedit.
TRIGGERS = """
+Ran = JobStatus == 2 && time() - JobCurrentStartExecutingDate > 1
+SiteRemoves = "$(kind)" == "removed" && ClusterId == $(Cluster) && Ran
+SiteHolds = ifThenElse(Ran && (NumHolds ?: 0) == 0, $(subcode), 0)
periodic_remove = "$(kind)" == "own_policy" && Ran
"""


@pytest.fixture(scope="module")
def htco(start_pool, make_htco):
    htco = make_htco(start_pool(second_startd=True, NUM_CPUS=16, **POLICIES), poll_seconds=2)
    htco.home.mkdir()
    rules = {120: "disk", 121: "transient_hold", 122: "credential"}
    tables = (
        f'[[hold_rules]]\ncode = 26\nsubcode = {code}\ncause = "{cause}"\n' for code, cause in rules.items()
    )
    (htco.home / "config.toml").write_text(
        "[defaults]\nbackoff_seconds = 3\nprobe = false\n" + "".join(tables)
    )
    htco.write("job.sh", JOB)
    return htco


def submit(htco, name, text, *options):
    htco.write(f"{name}.sub", text)
    htco("submit", f"{name}.sub", *options)
    return Watch(htco, name)


class Zoo:
    """One item for each kind of trouble."""

    def __init__(self, htco):
        self.htco, self.pool = htco, htco.pool
        rows = "".join(f"{kind} {HOLDS.get(kind, 0)}\n" for kind in ZOO)
        self.sweep = submit(
            htco,
            "zoo",
            f"executable = job.sh\narguments = $(kind) {htco.work} $(Cluster)\nerror = err.$(kind)\n"
            f"{SMALL}should_transfer_files = YES\ntransfer_output_files = result\n"
            f"{TRIGGERS}queue kind,subcode from (\n{rows})\n",
            *("--retries", "1", "--retry-on", "75", "--halt-after", "0"),
        )

    def started(self, kind, times=1):
        """The id of the item's job, once it has begun to run so often."""
        wait_for(lambda: ledger(self.htco.work / "starts")[kind] >= times, f"start {times} of {kind}")
        return self.sweep.until(ZOO.index(kind), "running").attempts[-1].job_id

    def finish(self, kind):
        (self.htco.work / f"go.{kind}").touch()
        return self.ended(kind, "done")

    def ended(self, kind, state):
        return self.sweep.until(ZOO.index(kind), state)

    def decisions(self, kind):
        return self.sweep.decisions(ZOO.index(kind))


@pytest.fixture(scope="module")
def zoo(htco):
    return Zoo(htco)


def test_an_exit_code_is_retried_and_the_first_stderr_is_kept(zoo, htco):
    first, second = zoo.ended("flaky", "done").attempts
    assert (first.cause, first.exit_code, second.exit_code) == ("exit_code", 75, 0)
    assert htco.json("logs", "zoo", ZOO.index("flaky"), "--attempt", "1")["stderr"] == "first try\n"


def test_a_hold_for_missing_output_reports_the_crash_behind_it(zoo):
    hopeless, crash, silent = (zoo.ended(kind, "failed") for kind in ("hopeless", "crash", "silent"))
    assert (hopeless.cause, hopeless.attempts[-1].exit_code, len(hopeless.attempts)) == ("exit_code", 2, 1)
    assert (crash.cause, "SIGSEGV" in crash.reason) == ("signal", True)
    assert (silent.cause, "An output file is missing" in silent.reason) == ("permanent_hold", True)
    assert not zoo.pool.queue(constraint=f'HtcoItem == {silent.index} && JobBatchName == "zoo"')


def test_removals_by_the_site_are_resubmitted_and_all_others_stand(zoo):
    zoo.pool.run("condor_rm", zoo.started("person_removes"))
    zoo.pool.run("condor_hold", zoo.started("person_holds"))
    both = zoo.started("person_holds_site_removes")
    zoo.pool.run("condor_hold", both)
    zoo.pool.run("condor_qedit", both, "SiteRemoves", "true")

    assert zoo.ended("own_policy", "failed").cause == "job_policy"
    assert zoo.ended("person_removes", "cancelled").cause == "person"
    assert zoo.ended("person_holds_site_removes", "cancelled").cause == "person"
    assert [attempt.state for attempt in zoo.ended("removed", "done").attempts] == ["removed", "done"]
    assert zoo.decisions("removed") == [("resubmit", "site_policy")]
    assert zoo.decisions("person_holds") == [("leave", "person")]


def test_holds_by_policy_are_released_in_place_as_the_sites_rules_say(zoo):
    causes = {"held_by_site": "site_policy", "held_for_disk": "disk", "held_for_now": "transient_hold"}
    for kind, cause in causes.items():
        assert len(zoo.ended(kind, "done").attempts) == 1
        assert zoo.decisions(kind) == [("release", cause)]
    job_id = zoo.ended("held_for_disk", "done").attempts[0].job_id
    assert zoo.pool.run("condor_history", job_id, "-af", "RequestDisk").stdout.strip() == "2048"


def test_a_hold_for_a_credential_pauses_the_sweep_until_a_release_works(zoo):
    zoo.ended("held_for_credential", "done")
    wait_for(lambda: zoo.sweep.status().state == "active")
    assert zoo.decisions("held_for_credential") == [("pause", "credential")]
    assert "sweep=zoo Paused" in (zoo.htco.home / "service.log").read_text()


def test_repeated_evictions_steer_a_job_to_the_other_machine(zoo):
    def vacate(times):
        job_id = zoo.started("evicted", times)
        zoo.pool.run("condor_vacate_job", job_id)
        wait_for(lambda: len(zoo.decisions("evicted")) == times)
        return job_id

    vacate(1)
    job_id = vacate(2)
    allowed = wait_for(
        lambda: (
            "time()" in (text := zoo.pool.run("condor_q", job_id, "-af:r", "HtcoHostAllowed").stdout) and text
        )
    )
    (avoided,) = [host for host in ("localhost", "hostb") if f'"{host}"' in allowed]
    evictions = 2
    zoo.started("evicted", 3)
    if zoo.pool.run("condor_q", job_id, "-af", "RemoteHost").stdout.strip().endswith(avoided):
        vacate(evictions := 3)  # this pool can match a job again before the edit reaches it
        zoo.started("evicted", 4)
    (attempt,) = zoo.finish("evicted").attempts
    story = zoo.sweep.story(ZOO.index("evicted"))
    assert [line.host for line in story if line.cause == "evicted" and line.host][1] == avoided
    assert (attempt.evictions, attempt.host != avoided) == (evictions, True)


def test_the_commands_explain_and_steer_the_rest(zoo, htco):
    for kind in ("hopeless", "crash", "silent"):
        zoo.ended(kind, "failed")
    report = htco("failures", "zoo").stdout
    assert "(kind=hopeless subcode=0): exit code 2" in report
    assert "no luck" in report
    assert "31m" not in report
    assert "htco retry zoo --cause exit_code" in report

    htco("retry", "zoo", "--cause", "signal", f"arguments=flaky {htco.work}")
    assert len(zoo.ended("crash", "done").attempts) == 2
    assert htco("forget", "zoo", check=False).returncode == 2
    htco("cancel", "zoo")
    assert not zoo.pool.queue(constraint='JobBatchName == "zoo"')
    rows = list(csv.DictReader(io.StringIO(htco("items", "zoo", "--csv").stdout)))
    assert {row["kind"]: row["state"] for row in rows}["person_holds"] == "cancelled"
    htco("forget", "zoo")
    assert htco("status", "zoo", check=False).returncode == 2


def test_memory_is_doubled_and_later_items_start_from_it(htco):
    htco.write("big.sh", "#!/bin/sh\ngrep -q '^RequestMemory = 128' $_CONDOR_JOB_AD || exec sleep 600\n")
    text = f"executable = big.sh\n+WillUse = 100\n{SMALL}request_memory = 64\nqueue 2\n"
    sweep = submit(htco, "big", text, "--max-queued", "1")
    assert sweep.until_ended().ok
    assert (sweep.decisions(0), sweep.decisions(1)) == ([("release", "memory")], [])


CHECKPOINTING = """#!/bin/sh
test -e state || { echo x >> "$1/fresh"; echo saved > state; exit 85; }
echo "$(cat state)" >> "$1/resumed"
until test -e "$1/go.checkpoint"; do sleep 0.2; done
test -e "$1/failed.once" || { touch "$1/failed.once"; exit 1; }
"""


def test_a_checkpointing_job_is_repaired_in_place_and_resumes_on_another_machine(htco):
    htco.write("steps.sh", CHECKPOINTING)
    text = (
        f"executable = steps.sh\narguments = {htco.work}\ncheckpoint_exit_code = 85\n"
        f"{SMALL}should_transfer_files = YES\ntransfer_checkpoint_files = state\nqueue\n"
    )
    sweep = submit(htco, "steps", text, "--on-evict", "resubmit", "--retries", "1")
    for times in (1, 2, 3):
        wait_for(lambda times=times: ledger(htco.work / "resumed").total() == times)
        htco.pool.run("condor_vacate_job", sweep.until(0, "running").attempts[0].job_id)
        wait_for(lambda times=times: len(sweep.decisions(0)) == times)
    (htco.work / "go.checkpoint").touch()
    assert sweep.until_ended().ok
    assert ledger(htco.work / "fresh").total() == 1
    assert sweep.decisions(0) == [("rerun", "evicted")] * 3 + [("release", "exit_code")]
    assert {line.host for line in sweep.story(0)} == {None, "localhost", "hostb"}
