"""The packed runner on this machine, without a pool, and what the service makes of its results."""

import json
import os
import signal
import subprocess

import pytest

from orchestrator.condor.submit import launcher
from orchestrator.condor.submit.launcher import BOOTSTRAP
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Exit
from orchestrator.files import bundle_folders
from orchestrator.probe import runner
from orchestrator.probe.exchange import PLAN, RESULTS
from orchestrator.probe.inherited_state import BUNDLE
from tests.waiting import wait_for
from workers.tasks.outputs.outbox import BundleAccount, collect


class Bundle:
    """Each item is a line of sh, or a dict that replaces parts of its plan."""

    def __init__(self, work, *items, sandboxed=False, forks=False, **limits):
        self.work, self.folder = work, work / "bundle"
        self.scratch = self.folder if sandboxed else work / "scratch"
        for folder in ((self.folder / PLAN).parent, (self.folder / RESULTS).parent, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        (self.folder / RESULTS).touch()
        plan = dict.fromkeys(
            ("seconds", "open_seconds", "item_seconds", "shared_domain", "spares_disk", "calls")
        )
        plan |= {"parallel": 1, "may_be_heard": True, "common": [], "staged": {}} | limits
        self.account = BundleAccount()
        (self.folder / PLAN).write_text(
            json.dumps(plan | {"items": [self._plan(*i) for i in enumerate(items)]})
        )
        self.script = launcher.install(work)
        if forks:  # as on Python 3.6
            self.script.write_text(self.script.read_text().replace("os.posix_spawn(", "os.absent("))

    def _plan(self, index, item):
        return {
            "index": index,
            "program": "/bin/sh",
            "sent": False,
            "arguments": ["-c", item] if isinstance(item, str) else [],
            "environment": {},
            "folder": str(self.work),
            "input": os.devnull,
            "output": str(self.work / f"{index}.out"),
            "error": str(self.work / f"{index}.err"),
            "missing": None,
            "outputs": None,
            "remaps": {},
        } | ({} if isinstance(item, str) else item)

    def tell(self, **line):
        if "items" in line:
            line["items"] = [self._plan(*one) for one in line["items"].items()]
        bundle_folders.tell(self.folder, json.dumps(line))

    def until(self, condition):
        """What the service would know, once it meets the condition."""
        wait_for(lambda: (self.account.read_on(self.folder), condition(self.account))[1], every_seconds=0.02)
        return self.account

    def results(self, state):
        return collect(self.folder, self.folder.parents[1], state, range(100))

    def start(self, **variables):
        """In a session of its own, so that an item's `kill 0` cannot reach the tests."""
        command = ["/bin/sh", "-c", BOOTSTRAP, self.script, "there:", BUNDLE]
        environment = {"PATH": "/usr/bin:/bin", "_CONDOR_SCRATCH_DIR": str(self.scratch)} | variables
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        )

    def run(self):
        return self.results(JobState.FAILED if self.start().wait() else JobState.DONE)


def causes(results):
    return [outcome.cause for outcome in results.outcomes.values()]


@pytest.mark.parametrize("forks", [False, True], ids=["spawn", "fork"])
def test_each_item_ends_in_its_own_way_and_inherits_nothing_of_the_runner(tmp_path, forks):
    look = "ls /proc/self/fd; exec grep SigBlk /proc/self/status"
    unusable = ({"program": "/no/such"}, {"input": "/no/such"}, {"folder": "/no/such"})
    items = ("true", "exit 3", "kill -TERM 0", "yes | head -1; kill -PIPE $$", *unusable, "sleep 600", look)
    results = Bundle(tmp_path, *items, forks=forks, item_seconds=1).run()
    assert causes(results) == [
        None,
        "exit_code",
        "signal",
        "signal",
        *["permanent_hold"] * 3,
        "timeout",
        None,
    ]
    assert [results.outcomes[index].exit for index in (1, 2, 7)] == [Exit(3), Exit(signal=15), None]
    assert results.outcomes[4].reason == "Failed to execute '/no/such': No such file or directory"
    assert (tmp_path / "8.out").read_text().split() == ["0", "1", "2", "3", "SigBlk:", "0" * 16]


def test_a_bundle_hands_the_rest_back_when_its_time_is_up(tmp_path):
    results = Bundle(tmp_path, "sleep 0.02", "true", seconds=0.01).run()
    assert (causes(results), results.complete) == ([None], True)


def test_a_bundle_gives_up_when_its_first_items_all_fail(tmp_path):
    bundle = Bundle(tmp_path, *["exit 9"] * 20)
    assert bundle.start().wait() == 9
    assert causes(bundle.results(JobState.FAILED)) == ["exit_code"] * 5


@pytest.mark.parametrize("sandboxed", [False, True])
def test_an_item_that_is_told_to_stop_is_not_done_whatever_it_exits_with(tmp_path, sandboxed):
    polite = f"trap 'exit 0' TERM; touch {tmp_path}/up; while :; do sleep 0.05; done"
    bundle = Bundle(tmp_path, "true", polite, "true", sandboxed=sandboxed)
    process = bundle.start()
    wait_for((tmp_path / "up").exists, every_seconds=0.02)
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    results = bundle.results(JobState.REMOVED)
    assert (list(results.outcomes), results.begun) == (([], (0, 1)) if sandboxed else ([0], (1,)))


def test_delivery_can_be_repeated_and_fails_only_the_item_that_has_no_place(tmp_path):
    (tmp_path / "a-file").touch()
    blocked = {"arguments": ["-c", "echo 1 > b"], "remaps": {"b": "a-file/b"}}
    bundle = Bundle(tmp_path, "echo 0 > a; echo said", blocked, {"missing": "/in/put"}, sandboxed=True)
    results = bundle.run()
    assert causes(results) == [None, "transient_hold", "permanent_hold"]
    assert bundle.results(JobState.DONE) == results
    assert [(tmp_path / name).read_text() for name in ("a", "0.out")] == ["0\n", "said\n"]


def test_items_do_not_see_what_earlier_ones_did_to_a_shared_input(tmp_path):
    change = "echo more >> small"
    items = (change, "wc -c < small", "echo more >> large", "true")
    bundle = Bundle(tmp_path, *items, sandboxed=True, common=["small", "large"])
    (bundle.folder / "small").write_text("abc")
    (bundle.folder / "large").write_bytes(bytes(2**21))
    results = bundle.run()
    assert (tmp_path / "1.out").read_text() == "3\n"
    assert (causes(results), results.complete) == (
        [None] * 3,
        True,
    )  # the last gets a fresh copy in a new job


def test_torn_and_forged_lines_prove_nothing(tmp_path):
    bundle = Bundle(tmp_path, "true", "true", "true")
    lines = ['{"item": 0, "code": 0}', '{"item": 1, "code": 0', '{"item": 2, "code": 0, "seconds": -1}', "[]"]
    (bundle.folder / RESULTS).write_text("\n".join([*lines, '{"item": 700, "code": 0}']))
    results = bundle.results(JobState.DONE)
    assert (list(results.outcomes), results.complete) == ([0], False)


def gated(name):
    return f"echo {name} >> ran; until test -e {name}.go; do sleep 0.02; done"


def test_a_fed_bundle_tells_of_each_item_and_takes_more_until_it_is_closed(tmp_path):
    bundle = Bundle(tmp_path, "echo 0", open_seconds=600)
    process = bundle.start()
    assert bundle.until(lambda heard: heard.certain()).is_open
    with (bundle.folder / PLAN).open("a") as plan:
        plan.write('\n{"items": [{"ind')
    bundle.tell(items={1: "exit 4", 2: gated("a")})
    assert bundle.until(lambda heard: len(heard.certain()) == 2).certain()[1].exit == Exit(4)
    bundle.tell(close=True)
    bundle.tell(items={3: "echo too late >> ran"})
    (tmp_path / "a.go").touch()
    assert (process.wait(), (tmp_path / "ran").read_text()) == (0, "a\n")
    results = bundle.results(JobState.DONE)
    assert (causes(results), results.complete, results.begun) == ([None, "exit_code", None], True, ())


def test_a_fed_bundle_that_gets_nothing_ends_by_itself(tmp_path):
    bundle = Bundle(tmp_path, "true", open_seconds=600)
    bundle.script.write_text(
        bundle.script.read_text().replace(f"WAIT_SECONDS = {runner.WAIT_SECONDS}", "WAIT_SECONDS = 0.2")
    )
    assert bundle.run().complete


def test_one_item_is_stopped_and_another_recalled_while_their_neighbours_go_on(tmp_path):
    bundle = Bundle(tmp_path, gated("a"), gated("b"), gated("c"), "echo d >> ran", parallel=2)
    process = bundle.start()
    bundle.until(lambda heard: heard.running == {0, 1})
    bundle.tell(recall=[1, 2], stop=[0])
    heard = bundle.until(lambda heard: heard.certain())
    assert (heard.handed_back, heard.running, list(heard.certain())) == ({0, 2}, {1}, [3])
    (tmp_path / "b.go").touch()
    assert (process.wait(), sorted((tmp_path / "ran").read_text().split())) == (0, ["a", "b", "d"])
    results = bundle.results(JobState.DONE)
    assert (results.done, results.begun, results.handed_back) == ([1, 3], (0,), (0, 2))


@pytest.mark.parametrize("sandboxed", [False, True])
def test_a_second_run_leaves_out_all_that_the_service_may_have_settled(tmp_path, sandboxed):
    note = f"echo {{}} >> {tmp_path}/ran; "
    last = f"{note.format(2)}test -e {tmp_path}/again || exec sleep 600"
    bundle = Bundle(
        tmp_path, note.format(0), note.format(1) + "exit 1", last, note.format(3), open_seconds=600
    )
    process = bundle.start()
    bundle.tell(items={4: note.format(4)})
    bundle.until(lambda heard: len(heard.certain()) == 2)
    process.terminate()
    process.wait()
    bundle.tell(recall=[3], close=True)
    (tmp_path / "again").touch()
    bundle.scratch = bundle.folder if sandboxed else bundle.scratch
    results = bundle.run()
    # An item that was added has none of its inputs in a sandbox.
    assert (tmp_path / "ran").read_text().split() == ["0", "1", "2", "2", *["4"] * (not sandboxed)]
    assert (results.complete, results.handed_back) == (True, (3,))


@pytest.mark.parametrize("end", ["kill -KILL $$", "exit 137"])
def test_an_item_that_may_have_run_out_of_memory_counts_only_once_its_job_has_ended_well(tmp_path, end):
    bundle = Bundle(tmp_path, "true", end, "true", open_seconds=600)
    assert len(bundle.run().outcomes) == 2
    assert list(bundle.until(lambda heard: heard.has_ended).certain()) == [0]
    assert list(bundle.results(JobState.REMOVED).outcomes) == [0]


def test_a_fed_bundle_gives_up_when_its_machine_begins_to_fail_every_item(tmp_path):
    bundle = Bundle(tmp_path, "true", *["exit 9"] * 20, open_seconds=600)
    assert bundle.start().wait() == 9  # so it counts against its host
    results = bundle.results(JobState.FAILED)
    assert (len(results.outcomes), results.done, results.complete) == (6, [0], True)


def test_a_runner_whose_plan_is_gone_leaves_its_other_items_files_alone(tmp_path):
    (tmp_path / "1.out").write_text("from a later job")
    bundle = Bundle(tmp_path, f"rm bundle/{PLAN}; sleep 1.1", "true", open_seconds=600)
    assert (bundle.start().wait(), (tmp_path / "1.out").read_text()) == (0, "from a later job")


def test_items_at_once_each_get_their_share_of_the_threads(tmp_path):
    meet = "touch {}.up; until test -e 0.up -a -e 1.up -a -e 2.up; do sleep 0.02; done"
    meet += "; echo $OMP_NUM_THREADS $MKL_NUM_THREADS"
    (tmp_path / "ad").write_text("CpusProvisioned = 6\n")
    bundle = Bundle(tmp_path, *map(meet.format, range(3)), parallel=3, item_seconds=60)
    assert (
        bundle.start(OMP_NUM_THREADS="6", MKL_NUM_THREADS="5", _CONDOR_JOB_AD=str(tmp_path / "ad")).wait()
        == 0
    )
    assert {(tmp_path / f"{index}.out").read_text() for index in range(3)} == {"2 5\n"}


@pytest.mark.parametrize(("is_unasked", "ran"), [(True, 3), (False, 5)])
def test_outputs_do_not_fill_a_disk_that_was_requested_for_one_item(tmp_path, is_unasked, ran):
    (tmp_path / "ad").write_text("DiskProvisioned = 1000\n")
    bundle = Bundle(tmp_path, *["head -c 100000 /dev/zero > big"] * 5, sandboxed=True, spares_disk=is_unasked)
    bundle.start(_CONDOR_JOB_AD=str(tmp_path / "ad")).wait()
    results = bundle.results(JobState.DONE)
    assert (len(results.done), results.room) == (ran, ran if is_unasked else None)
