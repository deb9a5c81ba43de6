"""A sweep that is not moving says why: in its status, on the page and in the metrics."""

import re
from dataclasses import replace
from unittest import mock

import pytest

from orchestrator.core.polling.evidence import Exit
from orchestrator.core.sweeps.description import Cargo
from orchestrator.store.sweeps import edits, sweeps
from tests.fake_schedd import FREE, PERSONS_HOLD
from tests.service.test_page import browser, text
from workers.web.exporter import scrape

NO_RUNTIME = replace(FREE, suitable=0, willing=0, free=0, unmet=["TARGET.HasContainer"])


def told(rig):
    """The metric's label, after a check that the page gives the status's reason."""
    with mock.patch("time.time", rig.clock):
        page = text(browser(rig).get("/"))
    reason = rig.status().reason
    assert reason is None or ("Nothing needs you" not in page and re.split("[`;]", reason)[0].strip() in page)
    why = re.findall(
        r'\nhtco_sweep_stuck.*why="(\w+)"', scrape(rig.store, rig.settings, rig.clock()).decode()
    )
    return why[0] if why else None


@pytest.mark.parametrize(
    ("matches", "why", "words"),
    [
        (NO_RUNTIME, "unmatchable", "none meets TARGET.HasContainer, which asks for a container runtime"),
        (replace(FREE, willing=0, free=0), "unmatchable", "START policy"),
        (replace(FREE, rejection="concurrency limit db reached"), "limit", "concurrency limit db reached"),
        (replace(FREE, free=0), "busy_pool", "The pool is busy"),
        (FREE, "negotiator", "slow negotiator"),
    ],
)
def test_idle_jobs_are_explained_and_the_collector_is_asked_ever_more_rarely(rig, matches, why, words):
    rig.schedd.match = lambda job: matches
    rig.add("s", 30)
    rig.add("t", 30)
    rig.tick(3)
    with mock.patch("time.time", rig.clock):
        assert "Nothing needs you" not in text(browser(rig).get("/"))
    assert (told(rig), rig.schedd.calls["collector"]) == (None, 0)
    rig.tick(9, seconds=15)
    assert (told(rig), words in rig.status().reason) == (why, True)
    rig.tick(60, seconds=60)
    assert rig.schedd.calls["collector"] <= 7
    rig.start_all()
    rig.tick()
    assert told(rig) is None


def test_an_unmatchable_item_is_told_while_its_siblings_run(rig):
    rig.schedd.match = lambda job: NO_RUNTIME if job.index == 0 else FREE
    rig.add("s", 200)
    rig.tick()
    for _ in range(10):
        job_ids = list(rig.schedd.jobs)[1:]
        for job_id in job_ids:
            rig.schedd.start(job_id)
        rig.tick(seconds=10)
        for job_id in job_ids:
            rig.schedd.finish(job_id)
        rig.tick()
    assert (told(rig), rig.status().reason[:20]) == ("unmatchable", "1 job cannot start. ")


def test_a_sweep_that_moves_never_asks_the_collector(rig):
    rig.add("s", 100)
    rig.tick()
    for _ in range(20):
        job_id = next(iter(rig.schedd.jobs))
        rig.schedd.start(job_id)
        rig.tick(seconds=30)
        rig.schedd.finish(job_id)
        rig.tick()
    assert (told(rig), rig.schedd.calls["collector"]) == (None, 0)


def test_a_collector_that_is_down_is_the_reason(rig):
    rig.schedd.collector_is_down = True
    rig.add("s", 1)
    rig.tick(12, seconds=15)
    assert (told(rig), "The collector is down" in rig.status().reason) == ("unknown", True)


def test_a_cap_that_its_own_held_jobs_fill(rig):
    rig.add("s", 30)
    rig.tick()
    for job_id in list(rig.schedd.jobs):
        rig.schedd.hold(job_id, PERSONS_HOLD)
    rig.tick(10, seconds=15)
    assert (told(rig), "fill the cap. Job 1.0: via condor_hold" in rig.status().reason) == ("held", True)


def test_a_cap_that_other_held_jobs_fill(rig):
    for job_id in rig.schedd.submit_by_hand(10)[:4]:
        rig.schedd.hold(job_id, PERSONS_HOLD)
    rig.add("s", 30)
    rig.tick()
    assert (told(rig), "4 are held" in rig.status().reason) == ("cap_full", True)


def test_jobs_that_start_over_without_ending(rig):
    rig.schedd.hosts = {"a"}
    rig.add("s", 1)
    rig.tick()
    for _ in range(8):
        (job_id,) = rig.start_all()
        rig.tick(seconds=20)
        rig.schedd.evict(job_id)
        rig.tick()
    assert (told(rig), "has started 8 times" in rig.status().reason) == ("restarting", True)


def test_a_long_back_off(rig):
    rig.add("s", 1, retries=1, backoff_seconds=900)
    rig.tick()
    rig.schedd.finish(*rig.start_all(), Exit(1))
    rig.tick(10, seconds=15)
    assert (told(rig), "13 min more" in rig.status().reason) == ("backoff", True)


def test_a_schedd_that_is_down(rig):
    rig.add("s", 1)
    rig.schedd.is_down = True
    rig.tick()
    assert told(rig) == "schedd_error"


def test_jobs_that_stay_idle_beside_free_slots_stop_sharing_their_staged_files(rig):
    rig.schedd.match = lambda job: FREE
    for name in ("plain", "staging"):
        rig.add(name, 1)
    with rig.store.write() as session:
        sweep = sweeps.get(session, "staging")
        edits.set_description(sweep, replace(sweep.description, cargo=Cargo(staged=("reference",))))
    rig.tick(3, seconds=15)
    assert not any(job.stops_sharing for job in rig.schedd.jobs.values())
    rig.tick(12, seconds=15)
    assert {job.ad.sweep: job.stops_sharing for job in rig.schedd.jobs.values()} == {
        "plain": False,
        "staging": True,
    }
