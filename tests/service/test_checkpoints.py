"""A checkpoint stays until its item is done, and progress costs no budget."""

import contextlib

import pytest

from orchestrator.core.polling.evidence import Hold, Phase
from tests.fake_schedd import BY_A_PERSON, Crash
from tests.service.test_budgets import TOO_LONG
from tests.service.test_recovery import CHECKPOINTS

OWN_LIMIT = Hold(46, 0, "The job exceeded allowed job duration of 1+00:00")
DAY = 86400


def run_for_a_day(rig, how=TOO_LONG, *, advances=True, is_spooled=True):
    rig.tick(2, seconds=1 if advances else 2000)
    (job_id,) = rig.start_all()
    if advances:
        rig.schedd.checkpoint(job_id, is_spooled=is_spooled)
    rig.tick(seconds=DAY)
    rig.schedd.hold(job_id, how) if isinstance(how, Hold) else rig.schedd.take_out(job_id, how)
    rig.tick(3, seconds=1)
    return job_id


def given_up(rig, commands=CHECKPOINTS, **options):
    rig.add("s", 1, commands, eviction_retries=0, **options)
    run_for_a_day(rig)
    job_id = run_for_a_day(rig, advances=False)
    rig.tick(2)
    assert (rig.counts(), rig.schedd.jobs[job_id].ad.is_kept) == ({"failed": 1}, True)
    return job_id


@pytest.mark.parametrize("how", [TOO_LONG, OWN_LIMIT, Hold(26, 0, "Policy 7")])
def test_twelve_slices_cost_no_budget_and_no_back_off(either_rig, how):
    either_rig.add("s", 1, CHECKPOINTS)
    for _ in range(12):
        job_id = run_for_a_day(either_rig, how)
        assert either_rig.schedd.jobs[job_id].ad.phase is Phase.IDLE
        assert not either_rig.schedd.jobs[job_id].avoid
        assert "start over" not in (either_rig.status().reason or "")
    either_rig.run_out()
    assert (either_rig.status().ok, len(either_rig.items()[0].attempts)) == (True, 1)


@pytest.mark.parametrize(("is_spooled", "state"), [(False, "idle"), (True, "failed")])
def test_a_removal_at_the_limit_is_free_only_if_the_checkpoint_outlives_the_job(rig, is_spooled, state):
    rig.add("s", 1, CHECKPOINTS)
    run_for_a_day(rig, "Removed due to wall time exceeded allowed max.", is_spooled=is_spooled)
    assert rig.counts() == {state: 1}


def test_timeout_counts_all_slices_of_an_attempt(rig):
    rig.add("s", 1, CHECKPOINTS, timeout=int(2.5 * DAY))
    for _ in range(3):
        assert not rig.items()[0].state.is_final
        run_for_a_day(rig)
    (item,) = rig.items()
    assert (item.state, item.cause, "--timeout" in item.reason) == ("failed", "timeout", True)


@pytest.mark.parametrize("options", [{}, {"spool": True}])
def test_retry_takes_over_the_kept_job_even_if_that_fills_the_cap(make_rig, options):
    rig = make_rig(cap=1)
    job_id = given_up(rig, **options)
    rig.retry("s")
    rig.run_out()
    assert rig.status().ok
    assert [attempt.job_id for attempt in rig.items()[0].attempts] == [str(job_id)] * 2
    assert len(rig.schedd.batches) == 1


@pytest.mark.parametrize("fault", ["crash before", "crash after", "error before", "error after"])
def test_a_resume_that_is_cut_off_makes_no_second_job(rig, fault):
    given_up(rig)
    rig.retry("s")
    rig.schedd.next_submit = fault
    with contextlib.suppress(Crash):
        rig.tick()
    rig.run_out()
    assert (rig.status().ok, len(rig.schedd.batches)) == (True, 1)


def test_an_item_starts_afresh_once_its_kept_job_is_removed(rig):
    rig.schedd.take_out(given_up(rig), BY_A_PERSON)
    rig.retry("s")
    rig.run_out()
    assert (rig.status().ok, len(rig.schedd.batches)) == (True, 2)


@pytest.mark.parametrize("way", ["update", "again"])
def test_a_checkpoint_is_not_used_for_other_work(rig, way):
    job_id = given_up(rig)
    rig.add("s", 1, CHECKPOINTS | {"arguments": "other"}, **{way: True})
    rig.retry("s")
    rig.run_out()
    assert (rig.status().ok, len(rig.schedd.batches), job_id in rig.schedd.jobs) == (True, 2, False)


def test_a_result_is_stale_if_its_code_was_edited_after_the_checkpoint(rig):
    (script := rig.folder / "sim.sh").write_text("#!/bin/sh\necho 1\n")
    given_up(rig, CHECKPOINTS | {"executable": str(script)})
    script.write_text("#!/bin/sh\necho 22\n")
    rig.retry("s")
    rig.run_out()
    assert (rig.counts(), len(rig.schedd.batches), rig.status().ok) == ({"done": 1}, 1, False)


def test_a_full_cap_names_the_kept_jobs(make_rig):
    rig = make_rig(cap=1)
    given_up(rig)
    rig.add("t", 1)
    rig.tick(3, seconds=100)
    assert "1 hold failed items' checkpoints" in rig.status("t").reason


def test_timeout_counts_evicted_runs_too(rig):
    rig.add("s", 1, CHECKPOINTS, timeout=int(2.5 * DAY))
    rig.tick()
    for _ in range(3):
        assert not rig.items()[0].state.is_final
        (job_id,) = rig.start_all()
        rig.schedd.checkpoint(job_id, is_spooled=True)
        rig.tick(seconds=DAY)
        rig.schedd.evict(job_id)
        rig.tick(3, seconds=1)
    assert (rig.counts(), rig.items()[0].cause, rig.schedd.jobs[job_id].ad.is_kept) == (
        {"failed": 1},
        "timeout",
        True,
    )


def test_the_checkpoint_that_a_resumed_job_came_with_is_no_progress(rig):
    given_up(rig)
    rig.retry("s")
    run_for_a_day(rig, advances=False)
    assert rig.counts() == {"failed": 1}


def test_a_checkpoint_is_kept_although_only_a_retry_asked_for_checkpoints(rig):
    rig.add("s", 1, eviction_retries=0)
    run_for_a_day(rig, advances=False)
    rig.retry("s", changes={"checkpoint_exit_code": "85"})
    run_for_a_day(rig)
    job_id = run_for_a_day(rig, advances=False)
    rig.tick(2)
    assert (rig.counts(), rig.schedd.jobs[job_id].ad.is_kept) == ({"failed": 1}, True)


def test_a_spooled_job_is_not_resumed_with_files_that_are_out_of_date(rig):
    (script := rig.folder / "sim.sh").write_text("#!/bin/sh\necho 1\n")
    job_id = given_up(rig, CHECKPOINTS | {"executable": str(script)}, spool=True)
    script.write_text("#!/bin/sh\necho 22\n")
    rig.retry("s")
    rig.run_out()
    (item,) = rig.items()
    assert (item.state, "sim.sh was edited" in item.reason, f"condor_rm {job_id}" in item.reason) == (
        "failed",
        True,
        True,
    )
    assert rig.schedd.jobs[job_id].ad.is_kept


def test_an_item_no_longer_promises_a_checkpoint_that_is_gone(rig):
    rig.schedd.take_out(given_up(rig), BY_A_PERSON)
    rig.tick(2)
    assert rig.items()[0].reason.endswith("Its job has since left the queue, with its checkpoint.")


def test_the_kept_job_of_a_dropped_item_is_removed(rig):
    job_id = given_up(rig)
    rig.add("s", ["other"], CHECKPOINTS, update=True)
    rig.run_out()
    rig.tick(2)
    assert job_id not in rig.schedd.jobs


def test_a_hold_while_its_folder_is_away_does_not_cost_the_checkpoint(rig):
    (folder := rig.folder / "project").mkdir()
    rig.add("s", 1, CHECKPOINTS, folder=folder)
    job_id = run_for_a_day(rig)
    away = folder.rename(rig.folder / "away")
    rig.schedd.hold(job_id, Hold(14, 2, "Cannot access initial working directory"))
    rig.tick(3)
    away.rename(folder)
    rig.tick(3, seconds=600)
    assert job_id in rig.schedd.jobs
