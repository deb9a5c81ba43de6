"""Crashes, outages and lost evidence delay work, and neither lose nor repeat it."""

from copy import copy

import pytest

from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.errors import UnavailableError
from orchestrator.store import stream
from tests.fake_schedd import PERSONS_HOLD
from workers.tasks.top_up import batches


def submitted(rig):
    return sorted(job.index for batch in rig.schedd.batches for job in batch.jobs)


def finish_all(rig):
    for job_id in rig.start_all():
        rig.schedd.finish(job_id)


@pytest.mark.parametrize("fault", ["crash before", "crash after", "error before", "error after"])
@pytest.mark.parametrize("jobs_end_unseen", [False, True])
def test_an_interrupted_submit_is_settled_from_evidence(either_rig, fault, jobs_end_unseen):
    rig = either_rig
    rig.add("s", 25)
    rig.tick()
    finish_all(rig)
    rig.schedd.next_submit = fault
    rig.tick()
    if jobs_end_unseen:
        finish_all(rig)
    rig.run_out()
    assert rig.counts() == {"done": 25}
    assert submitted(rig) == list(range(25))


def test_an_intact_event_log_proves_that_nothing_was_submitted(rig):
    rig.schedd.keeps_history, rig.schedd.next_submit = False, "crash before"
    rig.add("s", 5)
    rig.run_out()
    assert rig.counts() == {"done": 5}


def test_two_interrupted_submits_before_one_poll_are_each_settled(rig):
    rig.schedd.keeps_history = False
    rig.add("s", 3)
    rig.run("poll")
    for name, fault in (("t", "crash before"), ("u", "crash after")):
        rig.schedd.next_submit = fault
        rig.run("top_up")
        rig.add(name, 3)
    rig.run_out()
    assert [rig.counts(name) for name in "stu"] == [{"done": 3}] * 3


@pytest.mark.parametrize("damage", [lambda path: path.unlink(), lambda path: path.write_text("")])
@pytest.mark.parametrize(("keeps_history", "state"), [(True, "done"), (False, "unknown")])
@pytest.mark.parametrize("fault", [None, "crash after"])
def test_without_evidence_an_item_is_unknown_and_never_run_again(rig, damage, keeps_history, state, fault):
    rig.schedd.keeps_history, rig.schedd.next_submit = keeps_history, fault
    rig.add("s", 5)
    rig.tick()
    finish_all(rig)
    damage(*rig.event_logs())
    rig.run_out()
    assert rig.counts() == {state: 5}
    assert submitted(rig) == list(range(5))


def test_history_that_was_off_for_a_while_does_not_prove_that_nothing_was_submitted(rig):
    rig.add("s", 15)
    rig.tick()
    finish_all(rig)
    rig.schedd.next_submit, rig.schedd.keeps_history = "crash after", False
    rig.tick()
    finish_all(rig)
    rig.event_logs()[0].write_text("")
    rig.schedd.keeps_history = True
    rig.run_out()
    assert rig.counts() == {"done": 10, "unknown": 5}
    assert submitted(rig) == list(range(15))


@pytest.mark.parametrize(
    ("exit", "hold", "stays"),
    [
        (Exit(0), None, True),
        (Exit(0), Hold(14, 2), False),
        (Exit(1), None, False),
        (Exit(1), PERSONS_HOLD, True),
    ],
)
def test_a_job_that_a_crashed_schedd_brings_back_after_its_end_holds_nothing_up(rig, exit, hold, stays):
    rig.add("s", 11)
    rig.tick()
    job_id = rig.start_all()[0]
    before_the_crash = copy(rig.schedd.jobs[job_id])
    rig.schedd.finish(job_id, exit)
    rig.tick()
    rig.schedd.jobs[job_id] = before_the_crash
    if hold:
        rig.schedd.hold(job_id, hold)
    rig.tick()
    assert (job_id in rig.schedd.jobs) == stays
    rig.add("next", 3)
    rig.run_out()
    assert rig.status("next").ok
    assert rig.items()[0].state == ("done" if exit.is_success else "failed")


def test_a_disk_that_fills_during_a_submit_does_not_make_it_look_undone(rig, monkeypatch):
    def no_space(*_):
        raise UnavailableError("The database cannot be used: database or disk is full.")

    rig.schedd.keeps_history = False
    rig.add("s", 5)
    with monkeypatch.context() as full:
        full.setattr(rig.schedd, "_log", lambda *_: None)
        rig.schedd.after_submit = lambda: full.setattr(rig.store, "write", no_space)
        rig.tick()
        finish_all(rig)
    rig.schedd.after_submit = lambda: None
    rig.run_out()
    assert rig.counts() == {"unknown": 5}
    assert submitted(rig) == list(range(5))


def test_a_truncated_log_that_has_grown_again_is_read_from_its_start(rig):
    rig.schedd.keeps_history = False
    rig.add("s", 10)
    rig.tick(2)
    rig.event_logs()[0].write_text("")
    finish_all(rig)
    rig.tick()
    assert rig.counts() == {"done": 10}


def test_garbage_in_the_log_does_not_hide_the_events_behind_it(rig):
    rig.schedd.keeps_history = False
    rig.add("s", 3)
    rig.tick(2)
    with rig.event_logs()[0].open("a") as file:
        file.write("\0\0garbage\n...\n")
    rig.run_out()
    assert rig.counts() == {"done": 3}


def test_spent_event_logs_are_deleted(rig, monkeypatch):
    monkeypatch.setattr(batches, "_LOG_BYTES", 1000)
    rig.add("s", 60)
    rig.run_out()
    rig.tick()
    assert len({batch.event_log for batch in rig.schedd.batches}) == 6
    assert len(rig.event_logs()) == 1


def test_a_schedd_that_is_down_is_asked_less_and_less_and_loses_nothing(rig):
    rig.add("s", 15)
    rig.tick()
    finish_all(rig)
    rig.schedd.is_down, asked, queue = True, [], rig.schedd.queue
    rig.schedd.queue = lambda **arguments: asked.append(1) or queue(**arguments)
    rig.tick(60, seconds=1)
    assert len(asked) == 5
    assert "The schedd is down." in rig.status().reason
    assert rig.counts() == {"idle": 10, "pending": 5}
    rig.schedd.is_down = False
    rig.run_out()
    assert rig.status().ok


def test_tasks_that_were_lost_with_redis_are_sent_again(rig):
    rig.add("s", 1)
    rig.tick()
    rig.schedd.finish(*rig.start_all(), Exit(3))
    for task in ("deliver", "recover"):
        assert task in rig.run("poll", early=True)
        assert task in rig.run("poll", early=True)
        rig.run(task)
        rig.run(task)
    assert rig.story() == ["submitting>idle", "idle>running", "running>failed", "fail"]
    assert rig.run("poll", early=True) == []


def test_the_stream_has_each_transition_once_also_after_a_flush(rig):
    rig.add("s", 2)
    rig.tick_as_the_worker()
    rig.start_all()
    rig.tick_as_the_worker()
    before = stream.read(rig.redis, stream.key(rig.home, rig.store), 0)
    assert [(event.indexes, event.new) for event in before] == [
        ([0], "idle"),
        ([1], "idle"),
        ([0], "running"),
        ([1], "running"),
    ]
    rig.redis.flushall()
    rig.tick_as_the_worker()
    assert stream.read(rig.redis, stream.key(rig.home, rig.store), 0) == before


def test_a_job_that_took_one_of_our_ids_is_not_taken_for_ours(rig):
    rig.add("s", 1)
    rig.tick()
    rig.schedd.jobs.clear()
    rig.schedd._cluster = 0  # the schedd has lost its spool
    (other,) = rig.schedd.submit_by_hand(1)
    rig.steer("s", "cancel")
    rig.tick(10)
    assert rig.counts() == {"unknown": 1}
    assert rig.schedd.in_phase(Phase.IDLE) == [other]


def test_jobs_that_log_xml_are_kept_out_of_our_event_log(rig):
    rig.add("xml", 1, {"Log_XML": "True"})
    rig.add("plain", 1, {"log_xml": "false"})
    rig.run_out()
    assert {batch.sweep: bool(batch.event_log) for batch in rig.schedd.batches} == {
        "xml": False,
        "plain": True,
    }
    assert rig.status("xml").ok


def test_a_history_that_hangs_does_not_keep_the_queue_empty(make_rig):
    def hang(*_, **__):
        rig.clock.now += 60
        raise UnavailableError("The schedd gave no answer.")

    rig = make_rig(cap=5, event_log=False)
    rig.schedd.history = hang
    rig.add("s", 10)
    rig.tick()
    finish_all(rig)
    rig.tick(2)
    assert submitted(rig) == list(range(10))
