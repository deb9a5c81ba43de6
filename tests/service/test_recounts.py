"""The schedd's lagging count, the placeholder job, and a schedd that is slow."""

from dataclasses import replace
from itertools import pairwise

import pytest

from orchestrator.core.polling.evidence import Phase
from tests.fake_schedd import PERSONS_HOLD
from workers.web.exporter import scrape


def work_through(rig, slots):
    """One-second jobs. Returns the seconds until every sweep has ended."""
    start = rig.clock()
    while not rig.status().state.is_final:
        assert rig.clock() - start < 2000
        for job_id in rig.schedd.in_phase(Phase.RUNNING):
            rig.schedd.finish(job_id)
        rig.schedd.count_if_due()
        for job_id in rig.schedd.in_phase(Phase.IDLE)[:slots]:
            rig.schedd.start(job_id)
        rig.tick(seconds=1)
        assert len(rig.schedd.queue(owner="tester", watch=False)) <= rig.settings.cap
    return rig.clock() - start


@pytest.mark.parametrize("version", [pytest.param("23.9", marks=pytest.mark.thorough), "25.14"])
def test_slots_stay_fed_under_the_schedds_limit_with_few_recounts(make_rig, version):
    rig = make_rig(limit=60, cap=60, version=version)
    rig.add("s", 200)
    seconds = work_through(rig, slots=2)
    assert (rig.counts(), seconds < 104) == ({"done": 200}, True)
    assert 0 < len(rig.schedd.recounts) < 10
    rig.tick(20, seconds=1)  # the slots that were kept are given back
    assert all(later - earlier >= 5 for earlier, later in pairwise(rig.schedd.recounts))
    assert (rig.schedd.calls["placeholder"], rig.schedd.placeholder) == (version == "25.14", None)


@pytest.mark.parametrize(("commands", "recounts"), [({"keep_claim_idle": "0"}, 1), ({}, 3)])
def test_one_recount_is_enough_while_idle_jobs_wait_for_a_busy_pool(make_rig, commands, recounts):
    """But each kept slot that no idle job has taken needs one, which gives it back."""
    rig = make_rig(limit=20, version="25.14")
    rig.add("s", 100, commands)
    rig.tick()
    for job_id in list(rig.schedd.jobs)[:3]:
        rig.schedd.start(job_id)
        rig.schedd.finish(job_id)
        rig.tick(10)
    assert len(rig.schedd.recounts) == recounts  # the first jobs might never have been offered
    assert rig.schedd.calls["submit"] < 7


def test_first_jobs_are_offered_although_another_users_job_is_idle(make_rig):
    rig = make_rig(version="25.14")
    rig.schedd.submit_by_hand(1, owner="ada")
    rig.tick()
    rig.add("s", 3)
    rig.tick(3)
    assert not rig.schedd.recounts
    rig.tick(20)
    assert len(rig.schedd.recounts) == 1


def test_the_placeholder_counts_against_the_cap_and_in_no_other_figure(make_rig):
    rig = make_rig(cap=10, version="25.14", watch_users=("*",))
    rig.add("s", 30)
    rig.tick()
    rig.schedd.placeholder = replace(rig.schedd.placeholder, watched=True)
    rig.tick()
    metrics = scrape(rig.store, rig.settings, rig.clock()).decode()
    assert rig.queued() == {"s": 9}
    assert 'htco_cap_used_jobs{schedd="fake"} 10.0' in metrics
    assert 'sweep=""' not in metrics
    assert "\nhtco_held_jobs" not in metrics


def test_a_small_sweep_has_no_placeholder_until_an_evicted_job_needs_one(make_rig):
    rig = make_rig(limit=500, version="25.14")
    rig.add("s", 1)
    rig.tick()
    (job_id,) = rig.start_all()
    rig.tick(seconds=400)
    assert (rig.schedd.placeholder, rig.schedd.offers_jobs) == (None, False)
    rig.schedd.evict(job_id)
    rig.tick(2)
    assert rig.schedd.offers_jobs
    rig.tick(5)
    assert len(rig.schedd.recounts) == 1
    rig.run_out()
    assert rig.schedd.placeholder is None


def test_the_placeholder_never_takes_the_only_free_place(make_rig):
    rig = make_rig(cap=10, version="25.14")
    for job_id in rig.schedd.submit_by_hand(9):
        rig.schedd.hold(job_id, PERSONS_HOLD)
    rig.add("s", 3)
    rig.run_out()
    assert (rig.status().ok, rig.schedd.calls["placeholder"]) == (True, 0)


def test_a_site_that_rejects_the_placeholder_is_slow_and_the_sweep_says_so(make_rig):
    rig = make_rig(limit=10, version="25.14")
    rig.schedd.allows_placeholder = False
    rig.add("s", 30)
    rig.tick()
    rig.tick()
    for job_id in rig.start_all():
        rig.schedd.finish(job_id)
    rig.tick(30)
    assert "takes no placeholder job" in rig.status().reason
    rig.run_out()
    assert (rig.status().ok, rig.schedd.calls["placeholder"] <= 2) == (True, True)


@pytest.mark.parametrize("seconds", [11, 59])
def test_a_slow_schedd_only_slows_a_sweep(make_rig, seconds, caplog):
    rig = make_rig(cap=10)
    rig.schedd.call_seconds = seconds
    rig.add("s", 25)
    rig.run_out()
    assert rig.counts() == {"done": 25}
    assert "Sweeps go on, but more slowly" in caplog.text


def test_a_top_up_that_always_comes_late_still_submits(rig):
    rig.add("s", 5)
    for _ in range(2):
        rig.run("poll")
        rig.clock.now += 60
        rig.run("top_up")
    assert len(rig.schedd.jobs) == 5
