"""Spooling, additions that a site cannot bear, and a credd that fails, against the fake schedd."""

from dataclasses import replace

import pytest

from orchestrator.core.polling.evidence import Exit, Hold
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import Launch, Omission
from orchestrator.core.status.standstill import QUIET_SECONDS
from orchestrator.core.submitting import spooling
from orchestrator.core.submitting.spooling import Transfer
from orchestrator.store.recovery import fallbacks as stored_fallbacks
from workers.tasks.recover import own_faults


def ended_in_the_spool(rig):
    rig.add("s", 1, spool=True)
    rig.tick(2)
    (job_id,) = rig.start_all()
    rig.tick()
    rig.schedd.finish(job_id)
    return job_id


def runs(rig):
    return [[attempt.exit_code for attempt in item.attempts if attempt.host] for item in rig.items()]


def test_spooled_jobs_make_room_under_the_cap_and_each_is_fetched_once(make_rig):
    rig = make_rig(limit=6, version="25.14")
    rig.add("s", 7, spool=True)
    rig.run_out()
    assert (rig.counts(), list(rig.schedd.fetched.values())) == ({"done": 7}, [1] * 7)
    assert (rig.queued()["s"], rig.schedd.transfers()) == (0, {})


def test_an_item_waits_for_outputs_that_cannot_be_fetched_and_its_sweep_says_why(rig):
    job_id = ended_in_the_spool(rig)
    rig.schedd.fetch_errors[job_id] = "Disk quota exceeded"
    rig.tick(6, seconds=10)
    assert rig.counts() == {"running": 1}
    assert "Disk quota exceeded" in rig.status().reason
    assert rig.schedd.calls["fetch"] <= 1 + 60 // spooling.RETRY_SECONDS
    rig.schedd.fetch_errors.clear()
    rig.run_out()
    assert runs(rig) == [[0]]


def test_a_sweep_whose_outputs_cannot_be_fetched_can_be_cancelled(rig):
    rig.schedd.fetch_errors[ended_in_the_spool(rig)] = "Disk quota exceeded"
    rig.tick(2)
    rig.steer("s", "cancel")
    rig.run_out()
    assert rig.status().state == "cancelled"
    assert "done" not in rig.counts()


def test_a_job_that_left_with_its_outputs_unfetched_is_not_done(rig):
    job_id = ended_in_the_spool(rig)
    rig.run("poll")
    del rig.schedd.jobs[job_id]
    rig.run_out()
    assert (rig.counts(), rig.items()[0].reason) == ({"unknown": 1}, spooling.LOST)


@pytest.mark.parametrize(
    "fault", [{"next_submit": "crash after"}, {"next_upload": Transfer(error="Connection reset")}], ids=str
)
def test_an_upload_that_is_broken_off_costs_no_item_a_retry(rig, fault):
    vars(rig.schedd).update(fault)
    rig.add("s", 2, spool=True, hold_retries=0)
    rig.tick(5, seconds=15)
    assert [job.ad.lacks_input for job in rig.schedd.jobs.values()] == [False, False]
    rig.run_out()
    assert (rig.counts(), runs(rig)) == ({"done": 2}, [[0], [0]])


def test_jobs_that_a_restarted_schedd_never_releases_are_replaced_before_the_sweep_stands_still(rig):
    rig.add("s", 2, spool=True, hold_retries=0)
    rig.tick()
    for job in rig.schedd.jobs.values():
        job.ad = replace(job.ad, lacks_input=True)
    rig.tick(QUIET_SECONDS // 15, seconds=15)
    assert len(rig.schedd.batches) == 2
    rig.run_out()
    assert (rig.counts(), runs(rig)) == ({"done": 2}, [[0], [0]])


def test_a_job_that_is_to_make_room_while_its_upload_breaks_off_is_replaced(make_rig):
    rig = make_rig(cap=4)
    rig.schedd.next_upload = None
    rig.add("s", 4, spool=True)
    rig.tick(2)
    rig.add("other", 2)
    rig.tick(2)
    assert rig.story(3)[-1] == "resubmit"
    rig.schedd.forget_transfer(rig.schedd.batches[0].jobs[0].token.partition(".")[0])
    rig.tick(4)
    assert not any(job.ad.lacks_input for job in rig.schedd.jobs.values())
    rig.run_out()
    assert (rig.counts(), rig.counts("other")) == ({"done": 4}, {"done": 2})


def test_an_upload_may_take_hours_and_its_sweep_says_so(rig):
    rig.schedd.next_upload = None
    rig.add("s", 1, spool=True)
    rig.tick(4, seconds=3600)
    assert "The inputs of 1 job are still being sent" in rig.status().reason
    assert rig.sweep().look is None
    rig.schedd.end_upload(rig.schedd.batches[0], Transfer())
    rig.tick()
    rig.run_out()
    assert (rig.counts(), len(rig.schedd.batches)) == ({"done": 1}, 1)


def test_a_demand_for_spooling_that_no_check_saw_is_met_at_the_submit(rig, caplog):
    rig.schedd.rejects = lambda batch: None if batch.spool else "Use -spool."
    rig.add("s", 3)
    rig.tick(2)
    rig.run_out()
    assert (rig.counts(), rig.sweep().options.spool) == ({"done": 3}, True)
    assert caplog.text.count("as with --spool") == 1


def test_what_a_schedd_cannot_bear_is_left_out_for_every_sweep_and_gets_another_chance(rig):
    rig.schedd.rejects = lambda batch: None if Omission.SHELL in batch.omitted else "Not under /eos."
    rig.add("s", fallbacks.REPEATS)
    rig.run_out()
    before = rig.schedd.calls["submit"]
    rig.add("next", 1)
    rig.run_out()
    assert (rig.counts("next"), rig.schedd.calls["submit"] - before) == ({"done": 1}, 1)
    rig.schedd.rejects = lambda batch: None
    rig.clock.now += fallbacks.KEPT_SECONDS
    rig.add("later", 1)
    rig.run_out()
    assert not rig.schedd.batches[-1].omitted


def launch_of(batch):
    return Launch.CARRIED if batch.is_launched else Launch.TRIAL if batch.is_trial else Launch.OMITTED


def fail_under_the_launcher(rig, fail, how_many):
    """Ends every job, the first few that have the launcher by `fail`."""
    rig.schedd.launch = launch_of
    for _ in range(12):
        rig.tick(seconds=20)
        launched = {new.token for batch in rig.schedd.batches if batch.is_launched for new in batch.jobs}
        for job_id in rig.start_all():
            if rig.schedd.jobs[job_id].ad.token in launched and (how_many := how_many - 1) >= 0:
                fail(job_id)
            else:
                rig.schedd.finish(job_id)


def test_jobs_that_cannot_start_for_the_launcher_run_without_it_until_that_is_reset(rig):
    rig.add("s", fallbacks.REPEATS, hold_retries=0)
    fail_under_the_launcher(
        rig, lambda job_id: rig.schedd.hold(job_id, Hold(6, 2, "Failed to execute '/bin/sh'")), 99
    )
    rig.add("next", 1)
    rig.run_out()
    assert (rig.counts(), rig.schedd.batches[-1].is_launched) == ({"done": 3}, False)
    assert "under htco's launcher" in rig.status("next").fallbacks[0]
    with rig.store.write() as session:
        stored_fallbacks.reset(rig.context.row(session))
    rig.add("later", 1)
    rig.run_out()
    assert (rig.schedd.batches[-1].is_launched, rig.status("later").fallbacks) == (True, [])


@pytest.mark.parametrize(("items", "flaky"), [(1, 1), (10, 1), (10, 5)])
def test_flaky_jobs_are_not_taken_for_a_fault_of_the_launcher(rig, items, flaky):
    rig.add("s", items)
    fail_under_the_launcher(rig, lambda job_id: rig.schedd.finish(job_id, Exit(255)), flaky)
    assert sum(len(batch.jobs) for batch in rig.schedd.batches if batch.is_trial) == flaky
    assert (rig.counts(), rig.status().fallbacks) == ({"done": items}, [])


def test_a_job_whose_files_arrive_in_mid_recovery_gets_its_trial_too(rig, monkeypatch):
    rig.schedd.launch = launch_of
    rig.add("s", 2)
    rig.tick(2)
    for job_id in rig.start_all():
        rig.run("deliver")  # Only the first job has ended by now.
        rig.schedd.finish(job_id, Exit(255))
        rig.run("poll")

    def excuse_and_deliver(*arguments, excuse=own_faults.excuse, **keywords):
        excuse(*arguments, **keywords)
        rig.run("deliver")

    monkeypatch.setattr(own_faults, "excuse", excuse_and_deliver)
    rig.run("recover")
    rig.run_out()
    assert rig.counts() == {"done": 2}


def test_jobs_that_are_rejected_now_and_then_alone_go_without_the_event_log(rig):
    answers = iter(["Try later.", None, None] * fallbacks.REPEATS)
    rig.schedd.rejects = lambda batch: next(answers, None)
    rig.add("s", 7, max_queued=1)
    rig.run_out()
    assert [bool(batch.event_log) for batch in rig.schedd.batches] == [False, True] * 3 + [True]
    assert (rig.counts(), rig.status().fallbacks) == ({"done": 7}, [])


def test_a_sweep_whose_uploads_always_fail_halts_and_holds_up_no_other(rig):
    def fail_its_upload():
        is_its = rig.schedd.batches[-1].sweep == "s"
        rig.schedd.next_upload = Transfer(error="No space left in the spool" if is_its else None)

    rig.schedd.after_submit = fail_its_upload
    rig.add("s", 4, spool=True)
    rig.add("other", 1000, max_queued=2)
    rig.tick(3)
    assert "No space left" in rig.status().reason
    for _ in range(40):
        for job_id in rig.start_all(sweep="other"):
            rig.schedd.finish(job_id)
        rig.tick()
        assert rig.status("other").reason is None
    assert (rig.status().state, rig.counts(), rig.counts("other")["done"]) == ("halted", {"pending": 4}, 80)
    assert "5 times in a row" in rig.status().reason
    rig.steer("other", "cancel")
    rig.schedd.after_submit = lambda: None
    rig.steer("s", "resume")
    rig.run_out()
    assert rig.counts() == {"done": 4}


def test_an_item_that_fails_without_the_launcher_too_is_to_blame(rig):
    rig.schedd.launch = launch_of
    rig.add("s", 1)
    rig.run_out(lambda job: Exit(127))
    assert (rig.items()[0].cause, runs(rig)) == ("exit_code", [[127, 127]])
    rig.add("next", 1)
    rig.tick()
    assert rig.schedd.batches[-1].is_launched


def test_a_credd_that_fails_pauses_the_sweep_until_it_works_and_is_asked_ever_more_rarely(rig):
    rig.schedd.credd_error = "The credd is down."
    rig.add("s", 4)
    rig.tick(15, seconds=20)
    assert (rig.status().state, rig.counts()) == ("paused", {"pending": 4})
    assert "The credd is down." in rig.status().reason
    assert rig.schedd.calls["submit"] + rig.schedd.calls["credd"] < 10
    rig.schedd.credd_error = None
    rig.run_out()
    assert runs(rig) == [[0]] * 4
