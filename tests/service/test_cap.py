"""Top-up: the cap, refusals, rejections and sharing."""

import pytest

from orchestrator.core.polling.evidence import Phase
from tests.fake_schedd import PERSONS_HOLD


def test_every_item_runs_once(either_rig):
    either_rig.add("s", 35)
    either_rig.run_out()
    assert either_rig.status().ok
    assert sorted(job.index for batch in either_rig.schedd.batches for job in batch.jobs) == list(range(35))
    assert either_rig.story() == ["submitting>idle", "idle>running", "running>done"]


def test_the_event_log_makes_history_needless(rig):
    rig.add("s", 35)
    rig.run_out()
    assert rig.schedd.calls["history"] == 0


def test_a_poll_makes_one_query_however_many_sweeps_there_are(make_rig):
    rig = make_rig(cap=100)
    for number in range(50):
        rig.add(f"s{number}", 3)
    rig.tick(3)
    assert rig.schedd.calls["queue"] == 3
    assert set(rig.queued().values()) <= {1, 2}


def test_other_jobs_of_the_account_and_the_reserve_count(make_rig):
    rig = make_rig(cap=100)
    by_hand = rig.schedd.submit_by_hand(30)
    rig.schedd.hold(by_hand[0], PERSONS_HOLD)
    rig.schedd.submit_by_hand(50, owner="somebody")
    rig.add("s", 500)
    rig.tick(2)
    assert rig.queued()["s"] == 100 - 2 - 30


def test_a_full_queue_is_given_as_the_reason_for_waiting(rig):
    rig.schedd.submit_by_hand(10)
    rig.add("s", 5)
    rig.tick()
    assert "10 other jobs" in rig.status().reason


def test_the_schedds_lower_limit_wins_and_batches_stay_small(make_rig):
    rig = make_rig(limit=250)
    rig.add("s", 1000)
    rig.tick()
    assert [len(batch.jobs) for batch in rig.schedd.batches] == [100, 100, 45]
    assert [batch.first_cluster for batch in rig.schedd.batches] == [None, 1, 1]


def test_a_refused_batch_shrinks_to_the_room_that_the_schedd_sees(make_rig):
    rig = make_rig(limit=20)
    rig.add("s", 100)
    rig.tick()
    running = rig.start_all()
    for job_id in running[:6]:
        rig.schedd.finish(job_id)
    rig.clock.now += 5
    rig.schedd.recount()
    for job_id in running[6:10]:
        rig.schedd.finish(job_id)
    rig.tick(seconds=1)
    assert [len(batch.jobs) for batch in rig.schedd.batches] == [20, 6]
    rig.run_out()
    assert {len(item.attempts) for item in rig.items()} == {1}
    assert rig.counts() == {"done": 100}


def test_a_stale_poll_is_not_topped_up_from(rig):
    rig.add("s", 5)
    rig.run("poll")
    rig.clock.now += 60
    rig.run("top_up")
    assert not rig.schedd.jobs


def test_top_up_is_safe_to_run_twice(rig):
    rig.add("s", 50)
    rig.run("poll")
    rig.run("top_up")
    rig.run("top_up")
    assert len(rig.schedd.jobs) == 10


def test_a_rejected_item_fails_alone(rig):
    rig.schedd.rejects = lambda batch: any(job.index == 6 for job in batch.jobs) and "No such directory: /x"
    rig.add("s", 20)
    rig.run_out()
    assert rig.counts() == {"done": 19, "failed": 1}
    assert "No such directory: /x" in rig.items()[6].reason


def test_rejections_of_every_item_halt_the_sweep_until_it_is_resumed(rig):
    rig.schedd.rejects = lambda batch: "The folder is gone"
    rig.add("s", 20)
    rig.tick(3)
    assert (rig.status().state, rig.counts()) == ("halted", {"pending": 17, "failed": 3})
    rig.schedd.rejects = lambda batch: None
    rig.steer("s", "resume")
    rig.run_out()
    assert rig.status().ok


def test_a_site_that_rejects_our_event_log_is_served_without_it(rig):
    rig.schedd.rejects = lambda batch: batch.event_log and "Logs must be under /home"
    rig.add("s", 25)
    rig.run_out()
    assert rig.status().ok


def test_a_small_sweep_gets_its_share_of_a_queue_full_of_idle_jobs(rig):
    rig.add("big", 1000)
    rig.tick()
    first = rig.schedd.in_phase(Phase.IDLE)[0]
    rig.schedd.start(first)
    rig.add("small", 3)
    rig.tick(2, seconds=1)
    assert rig.queued() == {"big": 7, "small": 3}
    assert first in rig.schedd.jobs
    assert rig.counts("big") == {"pending": 993, "idle": 6, "running": 1}
    assert rig.status("big").resubmissions == 0


def test_a_job_that_starts_as_it_is_withdrawn_is_spared(rig):
    rig.add("big", 10)
    rig.tick()
    rig.add("small", 3)
    rig.run("poll")
    rig.start_all()
    rig.run("top_up")
    assert rig.queued() == {"big": 10}
    rig.run_out()
    assert {len(item.attempts) for item in rig.items("big")} == {1}


def test_weights_and_limits_split_the_cap(make_rig):
    rig = make_rig(cap=44)
    rig.add("one", 100)
    rig.add("three", 100, weight=3)
    rig.add("bounded", 100, weight=10, max_queued=4)
    rig.tick(2)
    assert rig.queued() == {"one": 10, "three": 30, "bounded": 4}


def test_priority_goes_first_and_reaches_queued_jobs(rig):
    rig.add("s", 100)
    rig.add("urgent", 8, priority=5)
    rig.tick()
    assert rig.queued() == {"urgent": 8, "s": 2}
    rig.steer("urgent", "set_options", {"priority": 9}, {})
    rig.tick()
    assert {(job.sweep, job.priority) for job in rig.schedd.jobs.values()} == {("urgent", 9), ("s", 0)}


@pytest.mark.parametrize(
    ("limit", "items", "waits"), [(None, 900, False), (200, 900, True), (None, 150, True)]
)
def test_news_waits_only_while_slots_are_fed_and_no_submit_would_be_taken(make_rig, limit, items, waits):
    rig = make_rig(cap=200, limit=limit)
    rig.add("s", items)
    rig.tick()
    for _ in range(2):
        rig.redis.flushall()
        for job_id in list(rig.schedd.jobs)[:10]:
            rig.schedd.start(job_id)
            rig.schedd.finish(job_id)
        rig.tick(seconds=1)
    assert bool(rig.redis.keys("*:unhurried:*")) == waits
