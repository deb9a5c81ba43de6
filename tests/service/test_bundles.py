"""What the service makes of bundles. The tests write the results that the runner would."""

import json
from pathlib import Path
from unittest import mock

import pytest
from sqlalchemy import event

from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.errors import InputError
from orchestrator.explain import failures
from orchestrator.explain.diagnose import diagnose
from orchestrator.explain.report import report
from orchestrator.probe.exchange import PLAN, RESULTS
from orchestrator.probe.workplace import OUTBOX
from orchestrator.store.status import trend
from orchestrator.store.sweeps import sweeps
from orchestrator.store.usage.current import current_usage
from tests.fake_schedd import BY_A_PERSON, BY_THE_JOB
from tests.service.rig import Rig
from tests.service.test_page import browser, text
from workers.tasks.outputs import deliver as deliver
from workers.tasks.recover import task as recover


def loads(rig):
    """The items of each queued job."""
    by_token = {job.token: job for batch in rig.schedd.batches for job in batch.jobs}
    return {
        job_id: [index for index, _ in by_token[job.ad.token].items]
        for job_id, job in rig.schedd.jobs.items()
        if job.ad.token
    }


def queued(rig):
    return sorted(loads(rig).values())


def pack(rig, job_id, lines=()):
    """The bundle's folder, with these lines of results."""
    token = rig.schedd.jobs[job_id].ad.token
    (batch,) = (batch for batch in rig.schedd.batches if token in [job.token for job in batch.jobs])
    start = batch.description.folder
    plans = [
        {"index": index, "folder": start, "output": f"{start}/{index}.out", "remaps": {}}
        for index in loads(rig)[job_id]
    ]
    folder = Path(batch.bundle_folder, token)
    for name in (PLAN, RESULTS):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / PLAN).write_text(json.dumps({"items": plans}))
    (folder / RESULTS).write_text("\n".join(map(json.dumps, lines)))
    return folder


def work(rig, job_id, codes, *, seconds=lambda index: 0.5, running=None, host="a", sandboxed=False):
    """Start a bundle, whose first items exit with these codes. It ends unless `running` names an item."""
    lines = [
        {
            "item": index,
            "code": code,
            "started_at": rig.clock(),
            "seconds": seconds(index),
            "sandboxed": sandboxed,
        }
        for index, code in zip(loads(rig)[job_id], codes, strict=False)
    ]
    folder = pack(rig, job_id, [*lines, {"end": True} if running is None else {"began": running}])
    for line in lines if sandboxed else ():
        (folder / OUTBOX / f"{line['item']}.output").write_text(f"result {line['item']}")
    rig.schedd.start(job_id, host)
    if running is None:
        rig.schedd.finish(job_id, Exit(0 if 0 in codes else codes[0]))


def states(rig):
    return [item.state for item in rig.items()]


def folders(rig):
    return list(rig.folder.glob(".htco/bundles-*/*"))


def test_the_cap_counts_jobs_and_a_settled_bundle_leaves_no_folder(rig):
    rig.add("s", 31, bundle=3)
    rig.tick()
    assert queued(rig) == [[first, first + 1, first + 2] for first in range(0, 30, 3)]
    first, second, *others = rig.schedd.jobs
    work(rig, first, [0, 0, 0])
    work(rig, second, [0], running=4)
    rig.tick()
    assert (rig.counts(), len(folders(rig))) == ({"done": 3, "running": 3, "idle": 25}, 1)
    assert rig.schedd.batches[-1].bundle_folder is None  # a last, lone item is a plain job
    for job_id in (second, *others):
        work(rig, job_id, [0, 0, 0])
    rig.run_out()
    assert (rig.status().ok, list(rig.folder.glob(".htco/bundles-*"))) == (True, [])


def test_failed_items_are_retried_alone_and_only_their_own_stories_say_so(either_rig):
    rig = either_rig
    rig.add("s", 4, bundle=4, retries=1, backoff_seconds=0)
    rig.tick()
    work(rig, rig.only_job(), [0, 1, 1, 0])
    rig.tick()
    assert (states(rig), queued(rig)) == (["done", "idle", "idle", "done"], [[1], [2]])
    assert ["resubmit" in rig.story(index) for index in range(4)] == [False, True, True, False]
    rig.run_out(lambda job: Exit(job.index - 1))
    assert states(rig) == ["done", "done", "failed", "done"]
    assert [(one.state, one.exit_code) for one in rig.items()[1].attempts] == [("failed", 1), ("done", 0)]


def test_items_that_were_handed_back_have_had_no_attempt(rig):
    rig.add("s", 5, bundle=5)
    rig.tick()
    work(rig, rig.only_job(), [0, 0])
    rig.tick()
    assert queued(rig) == [[2, 3, 4]]
    assert [len(item.attempts) for item in rig.items()] == [1] * 5


@pytest.mark.parametrize("how", ["crash", "hold", "policy"])
def test_when_a_bundle_fails_the_item_that_was_running_goes_alone_and_none_is_charged(rig, how):
    rig.add("s", 5, bundle=5)
    rig.tick()
    work(rig, job_id := rig.only_job(), [0], running=1)
    if how == "crash":
        rig.schedd.finish(job_id, Exit(signal=9))
    elif how == "hold":
        rig.schedd.hold(job_id, Hold(47, 0, "too long"))
    else:
        rig.schedd.take_out(job_id, BY_THE_JOB)
    rig.tick(3)
    assert (states(rig)[0], queued(rig)) == ("done", [[1], [2, 3, 4]])


def test_where_bundles_cannot_start_their_items_run_singly(rig):
    rig.add("s", 3, bundle=3)
    rig.tick()
    pack(rig, rig.only_job())
    rig.start_all()
    rig.schedd.finish(rig.only_job(), Exit(127))
    rig.tick()
    assert queued(rig) == [[0], [1], [2]]
    rig.schedd.rejects = lambda batch: batch.bundle_folder and "no"
    rig.add("t", 4, bundle=2)
    rig.tick(3)
    assert rig.queued()["t"] == 4


def test_the_item_of_a_rejected_bundle_of_one_runs_singly(rig):
    rig.schedd.rejects = lambda batch: batch.bundle_folder and "no"
    rig.add("s", 1, bundle="auto", parallel=2)
    rig.run_out()
    assert rig.counts() == {"done": 1}


@pytest.mark.parametrize(("error", "state"), [("Stale file handle", "done"), ("Permission denied", "failed")])
def test_an_error_of_the_storage_is_judged_by_its_kind(rig, error, state):
    rig.add("s", 2, bundle=2)
    rig.tick()
    ran = {"started_at": rig.clock(), "seconds": 1, "sandboxed": False}
    lines = [{"item": 0, "code": 0}, {"item": 1, "error": f"Failed to open '1.out': {error}"}]
    pack(rig, rig.only_job(), [*(ran | line for line in lines), {"end": True}])
    rig.run_out()
    assert states(rig) == ["done", state]


def test_the_end_of_a_bundles_results_may_show_late(rig):
    rig.add("s", 2, bundle=2)
    rig.tick()
    work(rig, job_id := rig.only_job(), [0, 0])
    whole = (results := folders(rig)[0] / RESULTS).read_text()
    results.write_text(whole.splitlines()[0])
    rig.tick(2)
    results.write_text(whole)
    rig.tick(2)
    assert [(item.state, item.attempts[0].job_id) for item in rig.items()] == [("done", str(job_id))] * 2


def test_a_bundle_that_ends_well_without_results_leaves_its_items_unknown(rig):
    rig.add("s", 2, bundle=2)
    rig.run_out()
    assert [(item.state, item.cause, item.attempts[0].state) for item in rig.items()] == [
        ("unknown", "no_evidence", "unknown")
    ] * 2


@pytest.mark.parametrize("by", ["person", "cancel"])
def test_a_removed_bundle_keeps_what_it_had_done(rig, by):
    rig.add("s", 3, bundle=3)
    rig.tick()
    work(rig, rig.only_job(), [0], running=1)
    if by == "person":
        rig.schedd.take_out(rig.only_job(), BY_A_PERSON)
    else:
        rig.steer("s", "cancel")
    rig.tick(3)
    assert (states(rig), folders(rig)) == (["done", "cancelled", "cancelled"], [])
    assert [item.attempts[0].ended_at is None for item in rig.items()] == [False, True, True]


def test_a_release_leaves_the_stderr_of_finished_items_where_it_is(rig):
    rig.add("s", 2, {"error": "$(Process).err"}, bundle=2)
    rig.tick()
    work(rig, rig.only_job(), [0], running=1)
    (rig.folder / "0.err").write_text("all is well")
    rig.schedd.hold(rig.only_job(), Hold(34, 102, "out of memory"))
    rig.tick(3)
    assert (rig.schedd.in_phase(Phase.IDLE), (rig.folder / "0.err").exists()) == ([rig.only_job()], True)


def test_a_broken_sweep_halts_after_as_few_items_as_without_bundles(rig):
    rig.add("s", 1000, bundle=20)
    rig.tick()
    rig.schedd.hosts = {"a"}
    for job_id in list(rig.schedd.jobs)[:2]:
        work(rig, job_id, [2] * 5)
    rig.tick()
    assert (rig.status().state, rig.counts()["failed"]) == ("halted", 10)
    (group,) = failures.failures(rig.store, "s")
    assert (group.count, group.hosts) == (10, {"a": 10})


def test_a_pass_that_runs_out_of_room_leaves_bundles_to_the_next(rig, monkeypatch):
    monkeypatch.setattr(deliver, "_ITEMS_AT_ONCE", 2)
    monkeypatch.setattr(recover, "_ITEMS_AT_ONCE", 2)
    rig.add("s", 4, bundle=2)
    rig.tick()
    for job_id in list(rig.schedd.jobs):
        work(rig, job_id, [0, 0])
    rig.run("poll")
    assert [rig.run("deliver"), rig.run("deliver")] == [["deliver"], []]
    rig.run("recover")
    assert rig.counts()["done"] == 2
    rig.tick()
    assert rig.status().ok


def test_bundles_that_cannot_be_fed_are_sized_by_the_first_items_run_times(make_rig):
    rig = make_rig(cap=50)
    rig.add("s", 5000, bundle="auto", bundle_seconds="1m")
    rig.tick()
    trials = list(rig.schedd.jobs)
    for job_id in trials:
        work(rig, job_id, [0] * 5, seconds=lambda index: 2)
        rig.clock.now += 1
    rig.tick()
    assert {len(load) for load in queued(rig)} == {30}


def test_a_bundle_of_the_intended_length_is_no_straggler_beside_the_first_ones(make_rig):
    rig = make_rig(cap=20, records_usage=True)
    rig.add("s", 50_000, bundle="auto", bundle_seconds="1h")
    rig.tick()
    for job_id in list(rig.schedd.jobs)[:15]:
        work(rig, job_id, [0], seconds=lambda index: 20)
    rig.tick()
    rig.start_all()
    verdicts = []
    for seconds in (3600, 3 * 3600):
        rig.tick(seconds=seconds)
        with rig.store.read() as session:
            usage = current_usage(session, now=rig.clock(), period_seconds=600)
        with mock.patch("time.time", rig.clock):
            told = diagnose(rig.store, rig.settings, str(next(iter(rig.schedd.jobs))), ask_pool=False)
        verdicts.append((told["straggler"], {now.straggler for now in usage.values()}))
    assert verdicts == [(False, {False}), (True, {True})]


def test_the_longest_items_are_dealt_over_the_bundles(rig):
    rig.add("s", 9, bundle=3, longest_first="n")
    rig.tick()
    assert list(loads(rig).values()) == [[8, 5, 2], [7, 4, 1], [6, 3, 0]]


def test_an_item_that_needs_the_cluster_id_goes_first_and_alone(rig):
    rig.add("s", 5, {"output": "$(Cluster).$(Process)"}, bundle=2)
    rig.tick(2)
    assert queued(rig) == [[0], [1, 2], [3, 4]]


def test_set_turns_bundles_on_unless_the_items_differ(rig):
    rig.add("s", 14)
    rig.add("t", 2, {"request_cpus": "$(n)"})
    with pytest.raises(InputError, match="request_cpus is '0' for item 0"):
        rig.steer("t", "set_options", {"bundle": 2}, {})
    rig.steer("t", "cancel")
    rig.steer("s", "set_options", {"bundle": 7}, {})
    with pytest.raises(InputError, match="sets max_retries"):
        rig.steer("s", "set_options", {}, {"max_retries": "2"})
    rig.tick()
    assert list(map(len, queued(rig))) == [7, 7]


def test_run_times_are_the_items_own_wherever_they_are_used(rig):
    rig.add("s", 4, bundle=4)
    rig.tick()
    work(rig, rig.only_job(), [0, 0, 0, 1], seconds=[0.25, 2, 0.5, 8].__getitem__)
    rig.tick()
    found = report(rig.store, rig.settings, "s")
    assert (found["run_seconds"]["median"], found["useful_seconds"]) == (0.5, 2.75)
    assert (found["lost_seconds"]["failures"], found["complete"]) == (8, True)
    with rig.store.read() as session:
        assert trend.run_times(session, sweeps.get(session, "s")).seconds == {
            "done": [0.25, 2, 0.5],
            "failed": [8],
        }
    rig.add("t", 4, longest_first="s")
    rig.tick()
    assert list(loads(rig).values()) == [[3], [1], [2], [0]]


@pytest.mark.parametrize(("commands", "should"), [({}, True), ({"max_retries": "1"}, False)])
def test_report_suggests_bundles_for_short_jobs_that_allow_them(rig, commands, should):
    rig.add("s", 20, commands)
    rig.run_out()
    assert report(rig.store, rig.settings, "s")["should_bundle"] is should


@pytest.mark.parametrize("bundle", [1, 5, "auto"])
def test_top_up_does_no_more_work_for_a_larger_sweep(tmp_path, bundle):
    """Counts SQLite's steps, which unlike time do not depend on the machine."""
    rig, steps = Rig(tmp_path, cap=10), []

    def count(raw, *_):
        raw.set_progress_handler(lambda: steps.append(1), 10)

    event.listen(rig.store.engine, "checkout", count)
    costs = []
    # From 6,400 items on, the first bundles have their largest size.
    for name, size in (("small", 8000), ("large", 40_000)):
        rig.add(name, size, bundle=bundle)
        rig.run("poll")
        steps.clear()
        rig.run("top_up")
        costs.append(len(steps))
        assert rig.queued()[name] == 10
        rig.steer(name, "cancel")
        rig.tick(3)
    assert 0 < costs[1] < 1.2 * costs[0]


def test_an_items_page_tells_its_own_outcome_from_its_bundles(rig):
    rig.add("s", 2, bundle=2)
    rig.tick()
    work(rig, rig.only_job(), [0, 3], seconds=lambda index: 7 * index)
    rig.tick()
    page = text(browser(rig).get("/jobs/s:1"))
    assert "This job is a bundle" in page
    assert "Item 1: failed after 7 s exit code 3" in page
