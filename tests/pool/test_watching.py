"""Another user's jobs on two real schedds. The tests share one scene, and run in order."""

import re
from types import SimpleNamespace

import pytest

from tests.pool.private_pool import MEMBER, MEMBER_KNOBS, SECOND_SCHEDD
from tests.waiting import wait_for

SLEEPER = "executable = /bin/sleep\narguments = 1000\n"
HELD = f"{SLEEPER}hold = true\n"


@pytest.fixture(scope="module")
def scene(start_pool, make_htco):
    pool = start_pool(second_schedd=True, **MEMBER_KNOBS)
    member = pool.as_member()
    jobs = SimpleNamespace(
        running=member.submit(f"{SLEEPER}batch_name = fit [red]\nqueue"),
        held=member.submit(f"{HELD}queue 2"),
        by_group=pool.submit(f"{HELD}accounting_group = physics.theory\nqueue"),
        by_constraint=pool.submit(f'{HELD}+ProjectName = "dune"\nqueue'),
        unwatched=pool.submit(f"{HELD}accounting_group = physicsx\nqueue"),
        elsewhere=member.submit(f"{HELD}queue 3", "-name", SECOND_SCHEDD),
    )
    htco = make_htco(
        pool,
        watch_users=[MEMBER],
        watch_groups=["physics"],
        watch_constraint='ProjectName == "dune"',
        watch_schedds=[SECOND_SCHEDD],
        poll_seconds=1,
        period_seconds=4,
        schedd_timeout_seconds=10,
    )
    htco.serve()
    return SimpleNamespace(pool=pool, member=member, jobs=jobs, htco=htco)


def metric(scene, pattern):
    match = re.search(rf"(?m)^{pattern}\S* (\S+)$", scene.htco.get("/metrics"))
    return match and float(match[1])


def wait_for_jobs(scene, state, count):
    """Wait at the metrics, which cost less than a command."""

    def found():
        series = rf'(?m)^htco_jobs\{{.*state="{state}".*user="{MEMBER}"\}} (\S+)$'
        return sum(map(float, re.findall(series, scene.htco.get("/metrics"))))

    wait_for(lambda: found() == count, f"{count} {state} jobs")


def test_status_shows_the_selected_jobs_of_both_schedds_by_user(scene):
    wait_for_jobs(scene, "held", 5)
    wait_for_jobs(scene, "running", 1)
    status = scene.htco.json("status")
    counts = {
        user["user"]: {state: n for state, n in user["counts"].items() if n} for user in status["users"]
    }
    assert counts.pop(MEMBER) == {"running": 1, "held": 5}
    assert list(counts.values()) == [{"held": 2}]  # ours, by group and by constraint
    assert status["sweeps"] == []
    text = scene.htco("status").stdout
    assert re.search(rf"(?m)^{MEMBER} +0 +1 +5\b", text)
    assert f"{MEMBER}: 5 jobs held (person). See `htco diagnose " in text


def test_doctor_counts_what_is_selected_on_each_schedd(scene):
    found = [result["message"] for result in scene.htco.json("doctor") if result["check"] == "watching"]
    assert found == ["5 jobs of 2 users on localhost", f"3 jobs of 1 user on {SECOND_SCHEDD}"]


def test_an_id_that_both_schedds_use_needs_the_schedds_name(scene):
    job = f"{scene.jobs.running}.0"
    assert scene.jobs.running == scene.jobs.elsewhere
    refused = scene.htco("diagnose", job, check=False)
    assert refused.returncode == 2
    assert f"{job}@{SECOND_SCHEDD} ({MEMBER}, held)" in refused.stderr
    for schedd, state in (("localhost", "running"), (SECOND_SCHEDD, "held")):
        assert scene.htco.json("resources", f"{job}@{schedd}")["job"]["state"] == state


def test_a_watched_job_is_measured_and_diagnosed_from_its_ads(scene):
    job = f"{scene.jobs.running}.0"
    wait_for(lambda: metric(scene, f'htco_job_verdict{{job_id="{job}".*verdict="low_cpu"'), "a verdict")
    assert scene.htco.json("diagnose", f"{scene.jobs.held}.1")["verdict"] == "held"
    wait_for(lambda: metric(scene, f'htco_job_peak_memory_bytes{{job_id="{job}"'), "its memory")
    granted = metric(scene, f'htco_job_request_memory_bytes{{job_id="{job}",schedd="localhost"')
    assert (
        scene.htco.json("resources", f"{job}@localhost")["job"]["requests"]["memory_bytes"]
        == granted
        == 2**27
    )
    assert metric(scene, f'htco_job_read_bytes_total{{job_id="{job}"') is None  # an ad's IO is a false zero
    assert metric(scene, r'htco_job_info{batch="fit \[red\]"') == 1


def test_a_frozen_schedd_does_not_hold_up_the_other(scene):
    second = scene.pool.process("schedd2")
    second.suspend()
    try:
        scene.pool.run("condor_vacate_job", f"{scene.jobs.running}.0")
        scene.member.run("condor_rm", scene.jobs.held)
        wait_for(
            lambda: metric(scene, f'htco_evictions_total{{sweep="",user="{MEMBER}"') == 1, "the eviction"
        )
        wait_for(
            lambda: metric(scene, f'htco_outcomes_total{{outcome="removed".*{MEMBER}') == 2, "the removals"
        )
        wait_for(lambda: metric(scene, f'htco_schedd_up{{schedd="{SECOND_SCHEDD}"') == 0, "the outage")
        assert metric(scene, 'htco_schedd_up{schedd="localhost"') == 1
        wait_for_jobs(scene, "held", 3)  # the frozen schedd's jobs are not taken for gone
    finally:
        second.resume()
    wait_for(lambda: metric(scene, f'htco_schedd_up{{schedd="{SECOND_SCHEDD}"') == 1, "the recovery")
    story = [(event["old"], event["new"]) for event in scene.htco.json("events") if event["user"] == MEMBER]
    assert story.count(("held", "removed")) == 2
    assert ("running", "idle") in story


def test_a_hold_that_a_sweep_would_repair_is_left_alone(scene):
    cluster = scene.member.submit(
        "executable = /bin/true\nperiodic_hold = true\nrequirements = false\n"
        'periodic_hold_reason = "over its memory limit"\nqueue'
    )
    wait_for(lambda: metric(scene, 'htco_held_jobs{cause="memory"'), "the hold")
    seen_at = metric(scene, 'htco_last_poll_timestamp_seconds{schedd="localhost"')
    wait_for(lambda: metric(scene, 'htco_last_poll_timestamp_seconds{schedd="localhost"') > seen_at + 2)
    (ad,) = scene.pool.queue("LastHoldReason", constraint=f"ClusterId == {cluster}")
    assert (ad["JobStatus"], ad.get("LastHoldReason")) == (5, None)
    assert [event for event in scene.htco.json("events") if event["action"]] == []


def test_what_is_no_longer_watched_leaves_the_metrics(scene):
    scene.htco("stop")
    del scene.htco.env["HTCO_WATCH_SCHEDDS"], scene.htco.env["HTCO_WATCH_USERS"]
    scene.htco.serve()
    for state in ("held", "running", "idle"):
        wait_for_jobs(scene, state, 0)
    text = scene.htco.get("/metrics")
    assert SECOND_SCHEDD not in text
    assert not metric(scene, 'htco_outcomes_total{outcome="unknown"')
    wait_for(lambda: metric(scene, 'htco_held_jobs{cause="person"') == 2, "the jobs that are still watched")
    assert '"ok":true' in scene.htco.get("/healthz")
