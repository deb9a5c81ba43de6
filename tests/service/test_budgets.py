"""What HTCondor or a site would repeat for ever gets its true cause, and an end."""

import pytest

from orchestrator.core.polling.evidence import Exit, Hold, Phase, Requests
from tests.fake_schedd import BY_THE_JOB, BY_THE_SITE
from tests.service.test_recovery import CHECKPOINTS, OUT_OF_MEMORY, TRANSIENT, running

TOO_LONG = Hold(21, 0, "Job failed to complete in 72 hrs")
NO_IMAGE = "Singularity test failed: could not open image /no/such.sif"
ON_EXIT = Hold(3, 0, "The job attribute OnExitHold expression 'ExitCode != 0' evaluated to TRUE")


def strike(rig, seconds, how):
    """Let the sweep's one job run for so long, then hold or remove it."""
    rig.tick(2, seconds=2000)
    (job_id,) = rig.start_all()
    rig.tick(seconds=seconds)
    rig.schedd.hold(job_id, how) if isinstance(how, Hold) else rig.schedd.take_out(job_id, how)
    rig.tick(2)


@pytest.mark.parametrize("how", [TOO_LONG, "Removed due to wall time exceeded allowed max."])
def test_a_job_that_outruns_the_sites_limit_runs_once(either_rig, how):
    either_rig.add("s", 1)
    strike(either_rig, 72 * 3600, how)
    (item,) = either_rig.items()
    assert (item.state, item.cause, either_rig.status().evictions) == ("failed", "timeout", 0)
    assert "out of time after 3.0 days. Ask for more time" in item.reason


@pytest.mark.parametrize("how", [Hold(26, 0, "Policy 7"), BY_THE_SITE])
def test_a_policy_that_strikes_twice_at_the_same_run_time_is_a_time_limit(either_rig, how):
    either_rig.add("s", 1)
    for seconds in (3600, 8 * 3600):
        strike(either_rig, seconds, how)
        assert not either_rig.items()[0].state.is_final
    strike(either_rig, 8 * 3600 + 50, how)
    (item,) = either_rig.items()
    assert (item.state, item.cause, item.attempts[-1].cause) == ("failed", "timeout", "timeout")
    assert "twice after the same time" in item.reason


@pytest.mark.parametrize("how", [TOO_LONG, Hold(26, 0, "Policy 7")])
def test_a_job_that_checkpoints_resumes_after_each_time_limit(rig, how):
    rig.add("s", 1, CHECKPOINTS)
    for _ in range(3):
        strike(rig, 72 * 3600, how)
    rig.run_out()
    assert (rig.status().ok, len(rig.items()[0].attempts)) == (True, 1)


def test_a_removal_for_disk_gets_a_new_job_with_more(either_rig):
    either_rig.add("s", 1)
    strike(either_rig, 60, "Job removed by SYSTEM_PERIODIC_REMOVE due to disk usage exceeded allowed max.")
    assert either_rig.schedd.jobs[either_rig.only_job()].ad.requests.disk_kib == 2048


def test_a_job_that_cannot_start_fails_with_htcondors_reason_and_is_not_evicted(either_rig):
    rig, tries = either_rig, 0
    rig.schedd.hosts = {"a"}
    rig.add("s", 1, on_evict="resubmit")
    rig.tick()
    while rig.schedd.jobs and tries < 10:
        rig.schedd.fail_to_start(rig.only_job(), NO_IMAGE)
        tries += 1
        rig.tick(2)
    (item,) = rig.items()
    assert (tries, item.state, item.cause, rig.status().evictions) == (4, "failed", "start_failed", 0)
    assert NO_IMAGE in item.reason


def test_a_sweep_whose_jobs_all_fail_to_start_halts(rig):
    rig.schedd.hosts = {"a"}
    rig.add("s", 100)
    for _ in range(6):
        rig.tick(2)
        for job_id in rig.schedd.in_phase(Phase.IDLE):
            rig.schedd.fail_to_start(job_id, NO_IMAGE)
    assert (rig.status().state, rig.counts()["failed"]) == ("halted", 10)
    assert NO_IMAGE in rig.status().reason


def test_true_evictions_stay_free(rig):
    rig.schedd.hosts = {"a"}
    job_id = running(rig)
    for _ in range(12):
        rig.schedd.evict(job_id)
        rig.tick()
        rig.schedd.start(job_id)
        rig.tick(seconds=3600)
    rig.run_out()
    assert (rig.status().ok, rig.status().evictions) == (True, 12)


@pytest.mark.parametrize("is_removed", [False, True])
def test_a_policy_that_reacts_to_a_failure_names_it_and_retries_act(either_rig, is_removed):
    rig = either_rig
    rig.add("s", 1, retries=2)
    for _ in range(3):
        rig.tick(2, seconds=100)
        (job_id,) = rig.start_all()
        rig.schedd.hold(job_id, ON_EXIT, Exit(7))
        if is_removed:
            rig.schedd.take_out(job_id, BY_THE_JOB)
        rig.tick(2)
    (item,) = rig.items()
    assert (item.state, item.cause, item.reason.split(",")[0]) == ("failed", "job_policy", "exit code 7")
    assert [attempt.exit_code for attempt in item.attempts] == [7, 7, 7]


def test_a_policy_that_removes_held_jobs_names_the_hold_even_without_history(rig):
    rig.schedd.keeps_history = False
    for hold in (TRANSIENT, ON_EXIT):
        rig.add(name := f"s{hold.code}", 1)
        rig.tick()
        (job_id,) = rig.start_all()
        rig.schedd.hold(job_id, hold)
        rig.schedd.take_out(job_id, BY_THE_JOB)
        rig.tick()
        (item,) = rig.items(name)
        assert (item.cause, hold.reason in item.reason) == ("job_policy", True)


def test_finished_jobs_that_stay_in_the_queue_leave_only_when_their_room_is_needed(make_rig):
    rig = make_rig(cap=5)
    rig.add("s", 12, {"leave_in_queue": "true"})
    rig.run_out()
    assert (rig.counts(), len(rig.schedd.in_phase(Phase.FINISHED))) == ({"done": 12}, 2)


def test_where_they_cannot_be_made_to_leave_the_sweep_says_so_and_promises_no_time(make_rig):
    rig = make_rig(cap=5)
    rig.schedd.allows_edits = False
    rig.add("s", 12, {"leave_in_queue": "true"})
    rig.tick()
    for job_id in rig.start_all():
        rig.schedd.finish(job_id)
    rig.tick(2)
    assert (
        "5 have ended, and stay for leave_in_queue" in rig.status().reason,
        rig.status().seconds_left,
    ) == (True, None)


def test_a_request_is_not_doubled_beyond_every_machine(rig):
    rig.schedd.offers = Requests(8, 0, 200, 10**9)
    rig.add("s", 1)
    strike(rig, 60, OUT_OF_MEMORY)
    assert rig.schedd.jobs[rig.only_job()].ad.requests.memory_mib == 200
    strike(rig, 60, OUT_OF_MEMORY)
    assert "Out of memory with 200 MiB. No machine in the pool has more." in rig.items()[0].reason


@pytest.mark.parametrize("commands", [None, CHECKPOINTS])
def test_a_release_that_the_schedd_refuses_is_sent_once(rig, commands):
    rig.schedd.max_releases = 0
    job_id = running(rig, commands)
    rig.schedd.hold(job_id, TRANSIENT)
    rig.tick(20, seconds=30)
    assert (job_id in rig.schedd.jobs, rig.schedd.calls["act"]) == ((True, 1) if commands else (False, 2))
    if commands:
        assert "refuses to release it" in rig.status().reason
    else:
        rig.run_out()
        assert rig.status().ok
