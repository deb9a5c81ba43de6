"""Each cause, from the schedd through poll and recover and back."""

from dataclasses import replace

import pytest

from orchestrator.condor.submit import credentials
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling.evidence import Exit, Hold, Phase
from orchestrator.errors import InputError
from tests.fake_schedd import BY_A_PERSON, BY_THE_JOB, BY_THE_SITE, PERSONS_HOLD

OUT_OF_MEMORY = Hold(34, 102, "Job has gone over cgroup memory limit")
OUT_OF_DISK = Hold(34, 104, "Job has exceeded its disk request")
TRANSIENT = Hold(13, 110, "Transfer input files failure: timed out")
MISSING_OUTPUT = Hold(12, 2, "Transfer output files failure: No such file or directory")
CHECKPOINTS = {"checkpoint_exit_code": "85"}


def running(rig, commands=None, **options):
    rig.add("s", 1, commands, **options)
    rig.tick()
    (job_id,) = rig.start_all()
    rig.tick()
    return job_id


def test_an_eviction_between_two_polls_is_recorded_and_not_duplicated(either_rig):
    rig = either_rig
    job_id = running(rig)
    rig.schedd.evict(job_id)
    rig.schedd.start(job_id, "b")
    rig.tick()
    rig.run_out()
    assert rig.story()[1:] == ["idle>running", "running>idle", "idle>running", "rerun", "running>done"]
    assert [(attempt.evictions, attempt.host) for attempt in rig.items()[0].attempts] == [(1, "b")]


def test_every_eviction_of_a_job_that_no_poll_saw_running_is_recorded(rig):
    rig.add("s", 1)
    rig.tick()
    for _ in range(3):
        rig.schedd.evict(*rig.start_all())
    rig.run_out()
    assert (rig.status().evictions, rig.status().resubmissions) == (3, 0)


def test_a_hold_is_no_eviction(either_rig):
    rig = either_rig
    job_id = running(rig)
    rig.schedd.hold(job_id, PERSONS_HOLD)
    rig.schedd.let_go(job_id)
    rig.tick()
    rig.run_out()
    assert (rig.status().ok, rig.status().evictions) == (True, 0)


@pytest.mark.parametrize(("hosts", "avoided"), [({"a", "b"}, ["a"]), ({"a"}, [])])
def test_repeated_evictions_steer_a_job_off_the_host_unless_it_is_the_whole_pool(rig, hosts, avoided):
    rig.schedd.hosts = hosts
    job_id = running(rig)
    rig.schedd.evict(job_id)
    rig.tick()
    assert not rig.schedd.jobs[job_id].avoid
    rig.schedd.evict(*rig.start_all())
    rig.tick()
    assert [host for host, _ in rig.schedd.jobs[job_id].avoid] == avoided


@pytest.mark.parametrize(("commands", "attempts"), [({}, 2), (CHECKPOINTS, 1)])
def test_on_evict_resubmit_replaces_a_job_unless_it_checkpoints(rig, commands, attempts):
    rig.schedd.evict(running(rig, commands, on_evict="resubmit"))
    rig.tick(2)
    assert len(rig.schedd.jobs) == 1
    rig.run_out()
    assert len(rig.items()[0].attempts) == attempts


def test_removals_by_the_site_are_resubmitted_with_back_off_up_to_a_limit(either_rig):
    rig = either_rig
    rig.schedd.take_out(running(rig, eviction_retries=1, backoff_seconds=60), BY_THE_SITE)
    rig.tick(5)
    assert (rig.counts(), rig.schedd.jobs) == ({"pending": 1}, {})
    rig.tick(seconds=60)
    rig.schedd.take_out(*rig.start_all(), BY_THE_SITE)
    rig.tick()
    (item,) = rig.items()
    assert (item.state, item.cause, len(item.attempts)) == ("failed", "site_policy", 2)
    assert "--eviction-retries" in item.reason
    assert (rig.status().evictions, rig.status().resubmissions) == (2, 1)


@pytest.mark.parametrize(
    ("hold", "reason", "state", "cause"),
    [
        (None, BY_A_PERSON, "cancelled", "person"),
        (PERSONS_HOLD, BY_THE_SITE, "cancelled", "person"),
        (TRANSIENT, BY_A_PERSON, "cancelled", "person"),
        (None, BY_THE_JOB, "failed", "job_policy"),
    ],
)
def test_other_removals_stand(either_rig, hold, reason, state, cause):
    rig = either_rig
    job_id = running(rig, retries=3)
    if hold:
        rig.schedd.hold(job_id, hold)
    rig.schedd.take_out(job_id, reason)
    rig.run_out()
    assert [(item.state, item.cause, len(item.attempts)) for item in rig.items()] == [(state, cause, 1)]


def test_a_persons_hold_stands_even_if_it_replaces_one_that_we_were_about_to_release(rig):
    job_id = running(rig)
    rig.schedd.hold(job_id, TRANSIENT)
    rig.tick()
    rig.clock.now += 60
    rig.run("poll")
    rig.schedd.let_go(job_id)
    rig.schedd.hold(job_id, PERSONS_HOLD)
    rig.run("recover")
    rig.tick(5, seconds=600)
    assert rig.schedd.in_phase(Phase.HELD) == [job_id]
    assert rig.items()[0].cause == "person"


def test_memory_is_doubled_in_place_up_to_the_maximum(either_rig):
    rig = either_rig
    job_id, requests = running(rig, max_memory="400M"), []
    while job_id in rig.schedd.jobs:
        requests.append(rig.schedd.jobs[job_id].ad.requests.memory_mib)
        rig.schedd.hold(job_id, OUT_OF_MEMORY)
        rig.tick()
        rig.start_all()
    rig.tick()
    assert requests == [128, 256, 400]
    assert (rig.items()[0].cause, rig.counts()) == ("memory", {"failed": 1})


@pytest.mark.parametrize("event_log", [True, False])
@pytest.mark.parametrize("polls_that_see_the_rerun", [0, 1])
@pytest.mark.parametrize(
    ("hold", "request_", "doubled"), [(OUT_OF_MEMORY, "memory_mib", 256), (OUT_OF_DISK, "disk_kib", 2048)]
)
def test_later_items_start_from_what_a_sibling_proved_to_need(
    make_rig, event_log, polls_that_see_the_rerun, hold, request_, doubled
):
    rig = make_rig(cap=1, event_log=event_log)
    rig.add("s", 2)
    rig.tick()
    rig.schedd.hold(*rig.start_all(), hold)
    rig.tick(1 + polls_that_see_the_rerun)
    rig.schedd.finish(*rig.start_all())
    rig.tick(2, seconds=20)
    assert getattr(rig.schedd.jobs[rig.only_job()].ad.requests, request_) == doubled


def test_a_site_can_name_its_own_holds(make_rig):
    rig = make_rig(hold_rules=[{"code": 26, "subcode": 120, "cause": "disk"}])
    job_id = running(rig)
    rig.schedd.hold(job_id, Hold(26, 120, "Over the limit"))
    rig.tick()
    assert rig.schedd.jobs[job_id].ad.requests.disk_kib == 2048


def test_transient_holds_are_retried_a_bounded_number_of_times(either_rig):
    rig = either_rig
    rig.schedd.hosts = {"a"}
    job_id = running(rig, hold_retries=2)
    for _ in range(3):
        rig.schedd.hold(job_id, TRANSIENT)
        rig.tick()
        assert not rig.schedd.in_phase(Phase.IDLE)
        rig.tick(seconds=60)
        rig.start_all()
    assert [line for line in rig.story() if ">" not in line] == ["release", "release", "fail"]
    assert (rig.counts(), rig.schedd.jobs) == ({"failed": 1}, {})


def test_the_files_own_release_policy_comes_first(rig):
    job_id = running(rig, {"periodic_release": "true"})
    rig.schedd.hold(job_id, OUT_OF_MEMORY)
    rig.tick(3, seconds=600)
    assert (rig.schedd.calls["act"], rig.schedd.calls["edit"], rig.story()[-1]) == (0, 0, "leave")


def test_a_hold_for_missing_output_reports_the_crash(either_rig):
    rig = either_rig
    rig.schedd.hold(running(rig), MISSING_OUTPUT, Exit(signal=11))
    rig.tick(2)
    (item,) = rig.items()
    assert (item.state, item.cause, item.attempts[0].exit_signal) == ("failed", "signal", 11)
    assert "SIGSEGV" in item.reason


def test_a_retry_keeps_the_failed_attempts_stderr(rig):
    job_id = running(rig, {"error": "err.$(Process)"}, retries=1)
    (rig.folder / "err.0").write_text("first")
    rig.schedd.finish(job_id, Exit(1))
    rig.run_out()
    assert (rig.folder / f"err.0.{job_id}-1").read_text() == "first"
    assert rig.status().ok


def test_an_expired_credential_pauses_the_sweep_until_it_is_renewed(rig, monkeypatch):
    expiry = [rig.clock() + 100]
    monkeypatch.setattr(credentials, "expires_at", lambda *_: expiry[0])
    rig.add("s", 20)
    rig.tick()
    held, *others = rig.start_all()
    rig.clock.now += 100
    rig.schedd.hold(held, Hold(4, 0, "bad proxy"))
    for job_id in others:
        rig.schedd.finish(job_id)
    rig.tick(5, seconds=600)
    assert (rig.status().state, rig.counts()) == ("paused", {"held": 1, "done": 9, "pending": 10})
    assert "expired" in rig.status().reason
    expiry[0] = rig.clock() + 86400
    rig.run_out()
    assert rig.status().ok


def fail_on(rig, host, count):
    for job_id in rig.schedd.in_phase(Phase.IDLE)[:count]:
        assert rig.schedd.allows(job_id, host)
        rig.schedd.start(job_id, host)
        rig.schedd.finish(job_id, Exit(127))
    rig.tick(2)


@pytest.fixture
def suspecting(make_rig):
    rig = make_rig(cap=30)
    rig.add("s", 100)
    rig.tick()
    fail_on(rig, "b", 10)
    assert (rig.status().state, rig.status().avoided_hosts, rig.start_all("b")) == ("active", ["b"], [])
    return rig


def test_a_broken_host_that_takes_all_the_first_jobs_does_not_halt_the_sweep(suspecting):
    suspecting.run_out()
    assert suspecting.counts() == {"done": 100}


def test_one_like_failure_on_another_host_halts_the_sweep_and_clears_the_first_host(suspecting):
    fail_on(suspecting, "a", 1)
    assert (suspecting.status().state, suspecting.status().avoided_hosts) == ("halted", [])


def test_a_sweep_that_no_other_host_takes_halts_after_all(suspecting):
    suspecting.tick(seconds=300)
    fail_on(suspecting, "b", 1)
    assert suspecting.status().state == "halted"


def test_a_sweep_that_no_other_host_suits_halts_at_the_next_tick_and_blames_no_host(suspecting):
    usual = suspecting.schedd.match
    suspecting.schedd.match = lambda job: replace(usual(job), suitable=0, willing=0, free=0)
    suspecting.tick()
    assert (suspecting.status().state, suspecting.status().avoided_hosts) == ("halted", [])


def test_a_broken_sweep_halts_clears_its_idle_jobs_and_resumes(make_rig):
    rig = make_rig(cap=30)
    rig.schedd.hosts = {"a"}
    rig.add("s", 100)
    rig.tick()
    fail_on(rig, "a", 10)
    assert (rig.status().state, rig.counts(), rig.schedd.jobs) == (
        "halted",
        {"failed": 10, "pending": 90},
        {},
    )
    assert "exit code 127" in rig.status().reason
    assert rig.steer("s", "resume") == 10
    rig.run_out()
    assert rig.status().ok


def test_quick_failures_beside_jobs_that_are_still_running_do_not_halt(make_rig):
    rig = make_rig(cap=30)
    rig.add("s", 100)
    rig.tick()
    for job_id in rig.start_all()[::2]:
        rig.schedd.finish(job_id, Exit(1))
    rig.tick()
    assert rig.status().state == "active"


def test_failures_past_the_maximum_halt(rig):
    rig.add("s", 100, max_failures=3)
    rig.run_out(lambda job: Exit(1 if job.index % 5 == 0 else 0))
    assert (rig.status().state, rig.counts()["failed"]) == ("halted", 4)


def test_a_bad_host_is_avoided_and_its_victims_are_rerun_for_free(make_rig):
    rig = make_rig(cap=30)
    rig.add("s", 60)
    rig.tick()
    idle = rig.schedd.in_phase(Phase.IDLE)
    for job_id in idle[:4]:
        rig.schedd.start(job_id, "a")
    for job_id in idle[4:20]:
        rig.schedd.start(job_id, "b")
        rig.schedd.finish(job_id, Exit(1))
    rig.tick()
    assert (rig.status().state, rig.counts()["failed"], rig.status().avoided_hosts) == ("active", 16, [])
    for job_id in idle[:4]:
        rig.schedd.finish(job_id)
    rig.tick()
    assert rig.status().avoided_hosts == ["b"]
    assert rig.start_all("b") == []
    rig.run_out()
    assert rig.counts() == {"done": 60}


def test_cancel_removes_only_the_sweeps_own_jobs(rig):
    by_hand = rig.schedd.submit_by_hand(2)
    rig.add("s", 20)
    rig.tick()
    first, second, *_ = rig.start_all()
    rig.schedd.finish(first)
    rig.schedd.hold(second, PERSONS_HOLD)
    rig.steer("s", "cancel")
    rig.tick(2)
    assert (rig.status().state, rig.counts()) == ("cancelled", {"done": 1, "cancelled": 19})
    assert list(rig.schedd.jobs) == by_hand


def test_retry_takes_a_choice_and_changes_and_never_an_item_that_is_done(rig):
    rig.add("s", 6)
    rig.run_out(lambda job: [Exit(0), Exit(1), Exit(signal=9)][job.index % 3])
    assert rig.retry("s", causes=[Cause.SIGNAL], changes={"request_memory": "4G"}) == 2
    assert rig.retry("s", [range(2)]) == 1
    rig.tick()
    memory = {job.index: job.ad.requests.memory_mib for job in rig.schedd.jobs.values()}
    assert memory == {1: 128, 2: 4096, 5: 4096}
    with pytest.raises(InputError, match="requst_memory"):
        rig.retry("s", changes={"requst_memory": "4G"})
    with pytest.raises(InputError, match="no item 6"):
        rig.retry("s", [range(6, 7)])


def test_where_the_schedd_refuses_edits_a_job_is_replaced_and_no_other_order_waits(rig):
    rig.schedd.allows_edits = False
    rig.add("other", 2)
    rig.add("s", 1)
    rig.tick()
    rig.schedd.hold(*rig.start_all(sweep="s"), OUT_OF_MEMORY)
    rig.steer("other", "set_options", {"priority": 3}, {})
    rig.steer("other", "cancel")
    rig.tick(4)
    assert rig.status("other").state == "cancelled"
    assert rig.schedd.jobs[rig.only_job()].ad.requests.memory_mib == 256
    assert [line for line in rig.story() if ">" not in line] == ["release", "resubmit"]


def test_a_priority_that_is_set_during_an_edit_reaches_the_job(rig):
    job_id, edit = running(rig), rig.schedd.edit
    rig.steer("s", "set_options", {"priority": 1}, {})
    rig.schedd.edit = lambda *call: rig.steer("s", "set_options", {"priority": 2}, {}) or edit(*call)
    rig.tick(2)
    assert rig.schedd.jobs[job_id].priority == 2


def test_retry_takes_a_range_as_python_means_it(rig):
    rig.add("s", 6)
    rig.run_out(lambda job: Exit(1))
    assert rig.retry("s", [range(0)]) == 0
    rig.retry("s", [range(5, 0, -2)])
    assert [item.index for item in rig.items() if item.state == "pending"] == [1, 3, 5]


@pytest.mark.parametrize("command", ["request_memory", "RequestMemory"])
def test_a_request_that_is_set_outranks_the_one_that_recovery_had_reached(rig, command):
    job_id = running(rig, max_memory="256M")
    while job_id in rig.schedd.jobs:
        rig.schedd.hold(job_id, OUT_OF_MEMORY)
        rig.tick(2)
        rig.start_all()
    rig.steer("s", "set_options", {}, {command: "8G"})
    rig.retry("s")
    rig.tick()
    assert rig.schedd.jobs[rig.only_job()].ad.requests.memory_mib == 8192


def test_a_credential_that_expires_just_before_a_submit_fails_no_item(rig, monkeypatch):
    rig.add("s", 5)
    rig.run("poll")
    monkeypatch.setattr(credentials, "expires_at", lambda *_: rig.clock() - 1)
    rig.schedd.rejects = lambda batch: "proxy has expired"
    rig.run("top_up")
    assert (rig.status().state, rig.counts()) == ("paused", {"pending": 5})


def test_a_release_policy_that_never_acts_is_given_a_day(rig):
    job_id = running(rig, {"periodic_release": "true"})
    rig.schedd.hold(job_id, OUT_OF_MEMORY)
    rig.tick(3, seconds=40_000)
    rig.tick()
    assert [line for line in rig.story() if ">" not in line] == ["leave", "release"]
    assert rig.schedd.in_phase(Phase.IDLE) == [job_id]


def test_the_files_success_exit_code_says_which_exit_is_good(either_rig):
    either_rig.add("s", 3, {"Success_Exit_Code": "$(n)"})
    either_rig.run_out(lambda job: Exit(job.index % 2))
    assert [item.state for item in either_rig.items()] == ["done", "done", "failed"]


@pytest.mark.parametrize(
    ("commands", "steps", "last", "state"),
    [({}, 0, "fail", "failed"), (CHECKPOINTS, 0, "fail", "failed"), (CHECKPOINTS, 1, "rerun", "idle")],
)
def test_a_job_that_is_lost_on_every_machine_fails_unless_it_advances(rig, commands, steps, last, state):
    rig.schedd.hosts = {"a"}
    job_id = running(rig, commands, eviction_retries=2)
    for _ in range(3):
        rig.start_all()
        for _ in range(steps):
            rig.schedd.checkpoint(job_id)
        rig.schedd.lose(job_id)
        rig.tick(2)
    assert [line for line in rig.story() if ">" not in line] == ["rerun", "rerun", last]
    assert [(item.state, item.cause) for item in rig.items()] == [(state, "machine_lost")]
