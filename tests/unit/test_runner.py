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
from orchestrator.probe.exchange import PLAN, RESULTS
from orchestrator.probe.inherited_state import BUNDLE
from tests.waiting import wait_for
from workers.tasks.outputs.outbox import collect


class Bundle:
    """Each item is a line of sh, or a dict that replaces parts of its plan."""

    def __init__(self, work, *items, sandboxed=False, forks=False, **limits):
        self.work, self.folder = work, work / "bundle"
        self.scratch = self.folder if sandboxed else work / "scratch"
        for folder in ((self.folder / PLAN).parent, (self.folder / RESULTS).parent, self.scratch):
            folder.mkdir(parents=True, exist_ok=True)
        (self.folder / RESULTS).touch()
        plan = {"seconds": None, "item_seconds": None, "common": []} | limits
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

    def start(self):
        """In a session of its own, so that an item's `kill 0` cannot reach the tests."""
        command = ["/bin/sh", "-c", BOOTSTRAP, self.script, "there:", BUNDLE]
        environment = {"PATH": "/usr/bin:/bin", "_CONDOR_SCRATCH_DIR": str(self.scratch)}
        return subprocess.Popen(
            command, cwd=self.folder, env=environment, stdin=subprocess.DEVNULL, start_new_session=True
        )

    def run(self):
        return collect(
            self.folder, self.folder.parents[1], JobState.FAILED if self.start().wait() else JobState.DONE
        )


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
    assert causes(collect(bundle.folder, bundle.folder.parents[1], JobState.FAILED)) == ["exit_code"] * 5


@pytest.mark.parametrize("sandboxed", [False, True])
def test_an_item_that_is_told_to_stop_is_not_done_whatever_it_exits_with(tmp_path, sandboxed):
    polite = f"trap 'exit 0' TERM; touch {tmp_path}/up; while :; do sleep 0.05; done"
    bundle = Bundle(tmp_path, "true", polite, "true", sandboxed=sandboxed)
    process = bundle.start()
    wait_for((tmp_path / "up").exists, every_seconds=0.02)
    process.terminate()
    assert process.wait() == -signal.SIGTERM
    results = collect(bundle.folder, bundle.folder.parents[1], JobState.REMOVED)
    assert (list(results.outcomes), results.interrupted) == ([] if sandboxed else [0], 1)


def test_delivery_can_be_repeated_and_fails_only_the_item_that_has_no_place(tmp_path):
    (tmp_path / "a-file").touch()
    blocked = {"arguments": ["-c", "echo 1 > b"], "remaps": {"b": "a-file/b"}}
    bundle = Bundle(tmp_path, "echo 0 > a; echo said", blocked, {"missing": "/in/put"}, sandboxed=True)
    results = bundle.run()
    assert causes(results) == [None, "transient_hold", "permanent_hold"]
    assert collect(bundle.folder, bundle.folder.parents[1], JobState.DONE) == results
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
    (bundle.folder / RESULTS).write_text("\n".join([*lines, '{"item": 7, "code": 0}']))
    results = collect(bundle.folder, bundle.folder.parents[1], JobState.DONE)
    assert (list(results.outcomes), results.complete) == ([0], False)
