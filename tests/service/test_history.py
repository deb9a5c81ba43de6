"""Following history, and what `usage` and `hosts` make of it."""

import pytest

from orchestrator.core.group.ledger import DAY, HOUR, ReportPeriod
from orchestrator.core.polling.evidence import Exit
from orchestrator.explain import usage as explained
from orchestrator.store.group import review
from orchestrator.store.status import story


@pytest.fixture
def rig(make_rig):
    return make_rig(watch_users=("bea",), watched_days=1)


def run_unseen(rig, count, *, host="a", seconds=1, code=0):
    """They come and go between two polls."""
    job_ids = rig.schedd.submit_by_hand(count, owner="bea")
    for job_id in job_ids:
        rig.schedd.start(job_id, host)
    rig.clock.now += seconds
    for job_id in job_ids:
        rig.schedd.finish(job_id, Exit(code))


def usage(rig, *names, days=30):
    period = ReportPeriod.of(rig.clock() - days * DAY, None, rig.clock())
    (row,) = explained.usage(rig.store, rig.settings, period, "user", rig.clock())
    return tuple(row[name] for name in names)


def test_jobs_that_no_poll_saw_count_once_from_the_backfill_on(rig):
    run_unseen(rig, 9, code=1)
    rig.tick(2)
    run_unseen(rig, 9, code=1)
    seen = rig.schedd.submit_by_hand(2, owner="bea")
    rig.tick()
    for job_id in seen:
        rig.schedd.start(job_id)
        rig.schedd.finish(job_id, Exit(1))
    rig.tick(3)
    assert usage(rig, "jobs", "failed", "complete") == (20, 20, True)
    with rig.store.read() as session:
        assert [event.new for event in story.events(session)].count("failed") == 20
        assert [found[1:] for found in review.current(session).findings.failing] == [(20, 0)]


def test_history_that_has_rolled_past_makes_the_figures_incomplete(rig, caplog):
    run_unseen(rig, 2)
    rig.tick(2)
    run_unseen(rig, 5)
    del rig.schedd.records[:4]
    rig.tick(2)
    assert usage(rig, "jobs", "complete") == (5, False)
    assert "may have lost jobs that ended before" in caplog.text
    rig.tick(seconds=2 * DAY)
    run_unseen(rig, 1)
    rig.tick()
    assert usage(rig, "jobs", "complete", days=1) == (1, True)


def test_hours_cover_evicted_runs_and_running_jobs_and_outlive_the_job(rig):
    (job_id,) = rig.schedd.submit_by_hand(1, owner="bea")
    rig.schedd.start(job_id, "a")
    rig.tick(seconds=HOUR)
    assert usage(rig, "jobs", "core_hours") == (1, 1)
    rig.schedd.evict(job_id)
    rig.tick()
    rig.schedd.start(job_id, "b")
    rig.tick(seconds=2 * HOUR)
    rig.schedd.finish(job_id)
    rig.tick(2)
    rig.tick(3, seconds=4 * DAY)
    with rig.store.read() as session:
        assert story.events(session) == []
    assert usage(rig, "jobs", "evictions", "core_hours") == (1, 1, pytest.approx(3))
    by_host = explained.usage(
        rig.store, rig.settings, ReportPeriod.of(0, None, rig.clock()), "host", rig.clock()
    )
    assert [(row["host"], row["core_hours"], row["evictions"]) for row in by_host] == [
        ("b", pytest.approx(2), 0),
        ("a", pytest.approx(1), 1),
    ]


def test_hosts_are_told_apart_by_failures_and_speed(rig):
    rig.tick()
    for host, seconds, code in (("a", 10, 0), ("b", 10, 0), ("slow", 40, 0), ("bad", 1, 1)):
        run_unseen(rig, 4, host=host, seconds=seconds, code=code)
    rig.tick(2)
    found = explained.hosts(rig.store, rig.settings, 0, rig.clock())
    assert [(row["host"], row["failed"], row["speed"], row["bad"]) for row in found] == [
        ("bad", 4, None, True),
        ("slow", 0, 0.25, False),
        ("a", 0, 1, False),
        ("b", 0, 1, False),
    ]


def test_a_batch_that_fails_everywhere_blames_no_host(rig):
    for host in "ab":
        run_unseen(rig, 10, host=host, code=1)
    rig.tick(2)
    assert [row["bad"] for row in explained.hosts(rig.store, rig.settings, 0, rig.clock())] == [False, False]
