"""Bundles that the service hears from while they run. `Runner` plays the part of the real one."""

import json
from unittest import mock

import pytest

from orchestrator.api import choice
from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.core.recovery.orders import Edit
from orchestrator.core.submitting.feeding import DEAF_SECONDS
from orchestrator.explain.subject import find_subject
from orchestrator.files import bundle_folders
from orchestrator.probe.exchange import PLAN, RESULTS
from tests.fake_schedd import Crash
from tests.service.rig import SCHEDD
from tests.service.test_bundles import loads, pack, queued, states


class Runner:
    def __init__(self, rig, job_id, *, is_open=True):
        self.rig, self.job_id = rig, job_id
        self.first = loads(rig)[job_id]
        self.folder = pack(rig, job_id)
        self.through = []
        rig.schedd.start(job_id)
        self.say(run=1, open=is_open)

    def say(self, **line):
        with (self.folder / RESULTS).open("a") as results:
            results.write(f"\n{json.dumps(line)}\n{json.dumps({'sync': True})}")

    def told(self, kind):
        lines = map(json.loads, filter(None, (self.folder / PLAN).read_text().split("\n")[1:]))
        return [one for line in lines for one in ([True] if line.get(kind) is True else line.get(kind, []))]

    @property
    def waiting(self):
        added = [item["index"] for item in self.told("items")]
        return [index for index in self.first + added if index not in self.through]

    def work(self, count=10**6, *, code=0, seconds=1, then=lambda index: None):
        for index in self.waiting[:count]:
            self.say(began=index)
            then(index)
            self.say(item=index, code=code, seconds=seconds, started_at=self.rig.clock(), sure=True)
            self.through.append(index)

    def obey(self):
        for index in {*self.told("recall"), *self.told("stop")} - {*self.through}:
            self.say(back=index)
            self.through.append(index)

    def end(self):
        self.say(end=True)
        self.rig.schedd.finish(self.job_id)


def run_out(rig, runners, **how):
    """Returns all the runners that it took."""
    for _ in range(300):
        for job_id in rig.schedd.in_phase(Phase.IDLE):
            if any(
                job.token == rig.schedd.jobs[job_id].ad.token
                for batch in rig.schedd.batches
                if batch.bundle_folder
                for job in batch.jobs
            ):
                runners.append(Runner(rig, job_id))
            else:
                rig.schedd.start(job_id)
                how.get("then", bool)(rig.schedd.jobs[job_id].index)
                rig.schedd.finish(job_id)
        for runner in (one for one in runners if one.job_id in rig.schedd.jobs):
            runner.obey()
            runner.work(**how) if runner.waiting else runner.end()
        rig.tick(seconds=1)
        if rig.status().state.is_final:
            return runners
    raise AssertionError(rig.counts())


@pytest.fixture
def one(rig):
    """A running bundle of a sweep that may have only one job."""
    rig.add("s", 40, {"arguments": "$(n)"}, bundle="auto", max_running=1)
    rig.tick()
    runner = Runner(rig, rig.only_job())
    rig.tick(seconds=1)
    assert runner.first == [0, 1, 2, 3, 4]
    return runner


def test_items_settle_as_they_end_and_one_job_is_fed_them_all(rig, one):
    one.work(4)
    one.say(began=4)
    rig.tick(seconds=1)
    assert (states(rig)[:6], rig.counts()["running"]) == (["done"] * 4 + ["running", "idle"], 1)
    assert one.told("items")[0] | {"folder": ""} == {
        "index": 5,
        "program": "/bin/true",
        "sent": True,
        "arguments": ["5"],
        "environment": {},
        "folder": "",
        **dict.fromkeys(("input", "output", "error"), "/dev/null"),
    }
    assert rig.status().seconds_left == pytest.approx(36 / 4 * 2)
    assert (run_out(rig, [one]), one.through) == ([one], list(range(40)))
    assert (rig.status().ok, (rig.folder / ".htco").exists()) == (True, False)


def test_a_worker_that_has_lost_its_memory_settles_nothing_twice(rig, one):
    one.work(1, code=1)
    one.work(2)
    rig.tick(seconds=1)
    rig.retry("s", [0, 1], states=["done", "failed"])
    rig.restart_workers()
    rig.tick(2, seconds=1)
    assert states(rig)[:3] == ["pending", "pending", "done"]
    run_out(rig, [one])
    assert (rig.status().ok, [len(item.attempts) for item in rig.items()[:3]]) == (True, [2, 2, 1])


def test_items_that_a_crash_kept_out_of_the_plan_run_once_in_a_later_job(rig, one):
    one.work()
    with mock.patch.object(bundle_folders, "tell", side_effect=Crash):
        rig.tick(seconds=1)
    assert (rig.counts()["idle"] > 0, one.waiting) == (True, [])
    runners = run_out(rig, [one])
    assert sorted(index for runner in runners for index in runner.through) == list(range(40))
    assert {len(item.attempts) for item in rig.items()} == {1}


def test_a_failure_that_the_runner_has_not_outlived_waits_for_the_jobs_end(rig, one):
    one.work(1)
    one.say(began=1)
    one.say(item=1, signal=9)
    rig.tick(seconds=1)
    rig.schedd.hold(one.job_id, Hold(34, 102, "out of memory"))
    rig.tick(2, seconds=20)
    assert (states(rig)[:2], rig.schedd.jobs[one.job_id].ad.requests.memory_mib) == (["done", "idle"], 256)


def test_a_cancelled_item_is_stopped_and_its_neighbours_go_on(rig, one):
    one.say(began=0)
    rig.steer("s", "cancel_chosen", choice([0, 2]))
    rig.tick(2, seconds=1)
    assert (sorted(one.told("stop")), rig.schedd.in_phase(Phase.RUNNING)) == ([0, 2], [one.job_id])
    run_out(rig, [one])
    assert rig.counts() == {"done": 38, "cancelled": 2}
    assert [[attempt.job_id for attempt in item.attempts] for item in rig.items()[:3]] == [
        [str(one.job_id)]
    ] * 2 + [[]]


def test_a_bundle_that_does_not_stop_a_cancelled_item_is_removed(rig, one):
    one.say(began=0)
    rig.steer("s", "cancel_chosen", choice([0]))
    rig.tick(seconds=1)
    rig.tick(4, seconds=DEAF_SECONDS)
    assert (one.job_id in rig.schedd.jobs, states(rig)[0], queued(rig)[0][0]) == (False, "cancelled", 1)


def test_an_update_takes_back_the_items_that_have_not_begun(rig, one):
    one.work(1)
    one.say(began=1)
    rig.tick(seconds=1)
    rig.add("s", 40, {"arguments": "new $(n)"}, update=True)
    rig.tick(seconds=1)
    assert (one.told("recall")[:3], 1 in one.told("recall"), bool(one.told("close"))) == (
        [2, 3, 4],
        False,
        True,
    )
    run_out(rig, [one])
    assert list(rig.stale()) == [0, 1]


@pytest.mark.parametrize("how", ["pause", "set", "singly", "evict", "edit"])
def test_a_bundle_gets_no_more_once_a_new_job_would_differ_or_not_come(rig, how):
    (program := rig.folder / "run.sh").write_text("#!/bin/sh\necho 1\n")
    rig.add("s", 40, {"executable": "run.sh"}, bundle="auto", max_running=1)
    rig.tick()
    runner = Runner(rig, rig.only_job())
    rig.tick(seconds=1)
    {
        "pause": lambda: rig.steer("s", "pause"),
        "set": lambda: rig.steer("s", "set_options", {}, {"request_memory": "256"}),
        "singly": lambda: rig.steer("s", "set_options", {"bundle": 1}, {}),
        "evict": lambda: (rig.schedd.evict(runner.job_id), rig.schedd.start(runner.job_id)),
        "edit": lambda: program.write_text("#!/bin/sh\necho 22\n"),
    }[how]()
    runner.work(4)
    rig.tick(2, seconds=1)
    assert (runner.told("items"), runner.told("close"), rig.counts()["pending"]) == ([], [True], 35)


def test_a_long_item_does_not_hold_up_those_behind_it(rig, one):
    one.say(began=0)
    rig.tick(3)
    one.obey()
    rig.tick()
    assert rig.counts() == {"running": 1, "pending": 39}


def test_a_failed_rerun_in_a_fed_bundle_leaves_the_good_result(rig):
    def write(text):
        return lambda index: (rig.folder / f"{index}.txt").write_text(text)

    rig.add("s", 40, bundle="auto", max_running=1, expect="$(n).txt")
    rig.tick()
    run_out(rig, [], then=write("good"))
    rig.retry("s", states=["done"])
    rig.tick()
    runner = Runner(rig, rig.only_job())
    for _ in range(4):
        runner.work(then=write("better"))
        rig.tick(seconds=1)
    failed = runner.waiting[0]
    runner.work(1, code=1, then=write("torn"))
    rig.tick(seconds=1)
    assert (failed not in runner.first, states(rig)[failed]) == (True, "failed")
    assert [(rig.folder / f"{index}.txt").read_text() for index in (failed - 1, failed)] == ["better", "good"]


def test_an_item_without_its_expected_file_is_never_done_and_ends_the_feeding(rig):
    rig.add("s", 40, bundle="auto", max_running=1, expect="$(n).txt")
    rig.tick()
    runner = Runner(rig, rig.only_job())
    runner.work(1)
    rig.tick(2, seconds=rig.settings.output_grace_seconds + 1)
    assert (rig.status().finished, bool(runner.told("close"))) == (0, True)
    runner.end()
    rig.tick(2, seconds=rig.settings.output_grace_seconds + 1)
    assert rig.items()[0].cause == "missing_output"


def test_a_later_stage_starts_on_each_item_while_its_bundle_goes_on(rig, one):
    rig.add("t", [None], after_each="s")
    one.work(2)
    rig.tick(2, seconds=1)
    assert rig.queued() == {"s": 1, "t": 2}


def test_idle_bundles_are_taken_back_when_those_that_run_can_do_the_rest(rig):
    rig.add("s", 200, bundle="auto")
    rig.tick()
    runners = [Runner(rig, job_id) for job_id in list(rig.schedd.jobs)[:4]]
    while rig.counts().get("done") != 200:
        for runner in runners:
            runner.work(2, seconds=0.5)
        rig.tick(seconds=1)
        assert rig.clock() - rig.sweep().created_at < 60
    assert (len(rig.schedd.jobs), {len(item.attempts) for item in rig.items()}) == (4, {1})


def test_a_bundle_that_is_evicted_after_its_last_item_is_not_run_again(rig):
    rig.add("s", 2, bundle=2)
    rig.tick()
    (runner := Runner(rig, rig.only_job(), is_open=False)).work()
    rig.tick()
    rig.schedd.evict(runner.job_id)
    rig.tick(3)
    assert (rig.schedd.jobs, rig.status().ok) == ({}, True)


def test_a_job_that_ran_four_at_once_raises_one_items_request_by_a_quarter_of_its_own(rig):
    rig.add("s", 8, bundle=4, parallel=4, max_running=1, max_memory="256M")
    rig.tick()
    rig.schedd.edit([rig.only_job()], Edit(memory_mib=512))
    runner = Runner(rig, rig.only_job(), is_open=False)
    rig.schedd.hold(runner.job_id, Hold(34, 102, "out of memory"))
    rig.tick(2, seconds=20)
    assert rig.schedd.jobs[runner.job_id].ad.requests.memory_mib == 1024
    rig.schedd.start(runner.job_id)
    runner.work()
    rig.tick()
    assert rig.sweep().needs == {"memory": 256}


def first_jobs_take(rig, seconds):
    first = list(rig.schedd.jobs)[:8]
    for job_id in first:
        rig.schedd.start(job_id)
    rig.tick(seconds=seconds)
    for job_id in first:
        rig.schedd.finish(job_id, Exit(0))
    rig.tick(2, seconds=1)


def has_bundles(rig):
    return any(batch.bundle_folder for batch in rig.schedd.batches)


@pytest.mark.parametrize(("seconds", "is_short"), [(1, True), (25, True), (45, False)])
def test_short_items_go_on_in_bundles_and_long_ones_fill_the_cap(make_rig, seconds, is_short):
    rig = make_rig(cap=300, reserve=0, bundles_unasked=True)
    rig.add("s", 1000)
    rig.tick(2)
    assert rig.queued()["s"] == 100
    first_jobs_take(rig, seconds)
    assert (has_bundles(rig), rig.queued()["s"] == 300) == (is_short, not is_short)


@pytest.mark.parametrize("why", ["way back", "no probe", "few", "policy", "job ad", "most last long"])
def test_short_items_stay_jobs_of_their_own_where_a_bundle_could_be_told_from_those(make_rig, why):
    rig = make_rig(cap=20, bundles_unasked=True)
    (rig.folder / "run.sh").write_text("#!/bin/sh\n. ./lib.sh\n")
    (rig.folder / "lib.sh").write_text('grep ProcId "$_CONDOR_JOB_AD"\n' if why == "job ad" else "true\n")
    commands = {"executable": "run.sh"} | ({"periodic_remove": "false"} if why == "policy" else {})
    options = {"way back": {"bundle": 1}, "no probe": {"probe": False}}.get(why, {})
    rig.add("s", 60 if why == "few" else 1000, commands, **options)
    rig.tick()
    if why == "most last long":
        for job_id in list(rig.schedd.jobs)[8:]:
            rig.schedd.start(job_id)
        rig.tick(seconds=40)
    first_jobs_take(rig, 1)
    assert (has_bundles(rig), rig.queued()["s"]) == (False, 20)


def test_a_bundle_stands_for_its_running_item_unless_another_is_named(rig, one):
    one.work(4)
    one.say(began=4)
    rig.tick(seconds=1)
    with rig.store.read() as session:
        names = (f"{one.job_id}", f"{one.job_id}@{SCHEDD}:2")
        assert [find_subject(session, rig.settings, name).item.index for name in names] == [4, 2]
