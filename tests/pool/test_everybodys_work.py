"""DAGs, factories and other jobs that were submitted by hand, against condor_q and condor_history.

The tests share one scene, and run in order.
"""

import getpass
import json
import re
from types import SimpleNamespace

import pytest

from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

ME = getpass.getuser()
SLEEPER = "executable = /bin/sleep\narguments = 1000\nrequest_memory = 32\n"
KNOBS = {
    "NUM_CPUS": 24,
    "DAGMAN_USE_STRICT": 0,  # it would refuse a folder under /tmp
    "DAGMAN_USER_LOG_SCAN_INTERVAL": 1,
    "DAGMAN_QUEUE_UPDATE_INTERVAL": 2,
    "DedicatedScheduler": '"DedicatedScheduler@$(USERNAME)@localhost"',
    "STARTD_ATTRS": "DedicatedScheduler",
    "UNUSED_CLAIM_TIMEOUT": 1,
}


def submit_dags(htco):
    htco.write("quick.sub", "executable = /bin/sleep\narguments = 0\nqueue\n")
    htco.write("long.sub", f"{SLEEPER}queue\n")
    htco.write("bad.sub", "executable = /bin/false\nqueue\n")
    htco.write("bad.dag", "JOB A quick.sub\nJOB B bad.sub\nRETRY B 1\nJOB C quick.sub\nPARENT B CHILD C\n")
    htco.write("uneven.dag", "".join(f"JOB Q{n} quick.sub\n" for n in range(4)) + "JOB L long.sub\n")
    for name in ("bad.dag", "uneven.dag"):
        htco.pool.run("condor_submit_dag", name, cwd=htco.work)


@pytest.fixture(scope="module")
def scene(start_pool, make_htco):
    pool = start_pool(**KNOBS)
    htco = make_htco(pool, watch_users=[ME], poll_seconds=1, period_seconds=2)
    htco.serve()
    submit_dags(htco)
    jobs = SimpleNamespace(
        huge=pool.submit(f"{SLEEPER}request_memory = 500G\nqueue"),
        backlog=pool.submit(f"{SLEEPER}batch_name = backlog\nmax_materialize = 3\nqueue 2003"),
        broken=pool.submit(
            f"{SLEEPER}arguments = $(s)\nrequest_memory = $(m)\nmax_materialize = 2\n"
            "queue s,m from (\n1000 32\n1 32\n1 1 +\n1 32\n1 32\n)"
        ),
        parallel=pool.submit(
            "universe = parallel\nexecutable = /bin/sleep\narguments = 4\n"
            "machine_count = 3\nbatch_name = mpi\nqueue"
        ),
        evicted=pool.submit(f"{SLEEPER}batch_name = it's [odd]\nqueue 4"),
        paused=pool.submit(f"{SLEEPER}queue"),
        crash=pool.submit(
            "executable = /bin/sh\narguments = \"-c 'exit $(Process)'\"\nbatch_name = crash\nqueue 6"
        ),
    )
    return SimpleNamespace(pool=pool, htco=htco, jobs=jobs)


def series(scene, name):
    lines = re.findall(rf"(?m)^{name}\{{(.*)\}} (\S+)$", scene.htco.get("/metrics"))
    return [(dict(re.findall(r'(\w+)="([^"]*)"', labels)), float(value)) for labels, value in lines]


def counts(scene, batch):
    return {row["state"]: value for row, value in series(scene, "htco_batch_jobs") if row["batch"] == batch}


def stopped(scene):
    return {row["batch"]: row["reason"] for row, _ in series(scene, "htco_batch_stopped")}


def history(scene, constraint="true"):
    return json.loads(scene.pool.run("condor_history", "-json", "-constraint", constraint).stdout or "[]")


def test_a_factory_shows_its_backlog_and_why_it_has_stopped(scene):
    wait_for(lambda: counts(scene, "backlog") == {"running": 3, "pending": 2000}, "the backlog")
    name = f"sleep+{scene.jobs.broken}"
    assert "RequestMemory" in wait_for(lambda: stopped(scene).get(name), "the pause")
    told = scene.htco("status", f"{ME}/{name}").stdout
    assert "is paused" in told
    assert "3 pending, 1 running, 1 done" in told
    scene.pool.run("condor_rm", f"{scene.jobs.broken}.0")
    wait_for(lambda: counts(scene, name).get("cancelled"), "its last job to leave")
    assert name in stopped(scene)
    scene.pool.run("condor_rm", scene.jobs.broken)
    wait_for(lambda: name not in stopped(scene), "the factory to leave")
    scene.pool.run("condor_hold", scene.jobs.backlog)
    wait_for(lambda: scene.htco.json("status", f"{ME}/backlog")["state"] == "paused", "the hold")
    assert "backlog" not in stopped(scene)


def test_a_failed_dag_has_its_progress_and_reason(scene):
    assert "rescue file" in wait_for(lambda: stopped(scene).get("bad.dag+1"), "the DAG's end")
    assert (scene.htco.work / "bad.dag.rescue001").exists()
    assert counts(scene, "bad.dag+1") == {"done": 1, "failed": 1, "cancelled": 1}
    assert re.search(rf"(?m)^{ME} +bad.dag\+1 +dag +failed", scene.htco("status").stdout)
    assert "DAG bad.dag+1 has stopped" in scene.htco.page("/")
    assert "Nodes ended" in scene.htco.page(f"/users/{ME}?sweep=bad.dag%2B1")
    (tries,) = wait_for(
        lambda: [one for one in scene.htco.json("failures", f"{ME}/bad.dag_1") if one["count"] == 2]
    )
    assert (tries["cause"], tries["hosts"]) == ("exit_code", {"localhost": 2})


def test_neither_a_long_node_nor_dagman_is_slow(scene):
    wait_for(lambda: counts(scene, "uneven.dag+2") == {"done": 4, "running": 1}, "the quick nodes")
    (node,) = scene.pool.queue(constraint='DAGNodeName == "L"')
    job = f"{node['ClusterId']}.0"
    wait_for(
        lambda: any(
            row["job_id"] == job and row["verdict"] == "low_cpu"
            for row, _ in series(scene, "htco_job_verdict")
        )
    )
    assert series(scene, "htco_job_slow") == []
    assert scene.htco.json("diagnose", "2.0")["job"]["requests"] == {}


def test_a_suspended_job_is_called_so(scene):
    job = f"{scene.jobs.paused}.0"
    wait_for(lambda: scene.pool.queue(constraint=f"ClusterId == {scene.jobs.paused} && NumJobStarts > 0"))
    scene.pool.run("condor_suspend", job)
    wait_for(lambda: any(row["verdict"] == "suspended" for row, _ in series(scene, "htco_job_verdict")))
    assert scene.htco.json("diagnose", job)["verdict"] == "suspended"
    scene.pool.run("condor_continue", job)
    wait_for(lambda: all(row["verdict"] != "suspended" for row, _ in series(scene, "htco_job_verdict")))


def test_the_admin_can_look_at_a_batch(scene):
    wait_for(lambda: counts(scene, "crash") == {"done": 1, "failed": 5}, "the batch's end")
    ended = {
        row["outcome"]: value
        for row, value in series(scene, "htco_batch_ended_jobs")
        if row["batch"] == "crash"
    }
    assert ended == {"done": 1, "failed": 5}
    name = f"{ME}/crash"
    assert "5 items failed: exit_code" in scene.htco("failures", name).stdout
    assert scene.htco.json("report", name)["jobs"] == 6
    assert scene.htco.json("diagnose", name)["failure"]["reason"] == "exit code 5"
    assert {event["job_id"] for event in scene.htco.json("events", name)} == {
        f"{scene.jobs.crash}.{n}" for n in range(6)
    }
    assert f"`htco status {name}` shows it" in scene.htco("wait", "crash", check=False).stderr
    assert scene.htco.json("status", f"{ME}/it_s__odd_")["name"] == "it's [odd]"
    assert scene.htco("status", f"{ME}/nothing", check=False).returncode == 2


def test_every_eviction_counts_also_between_two_polls(scene):
    its = f"ClusterId == {scene.jobs.evicted}"

    def vacate(starts):
        wait_for(
            lambda: (
                len(scene.pool.queue(constraint=f"{its} && JobStatus == 2 && NumJobStarts == {starts}")) == 4
            )
        )
        scene.pool.run("condor_vacate_job", scene.jobs.evicted)

    def counted():
        return sum(value for _, value in series(scene, "htco_evictions_total"))

    vacate(1)
    wait_for(lambda: counted() == 4, "the first evictions")
    scene.htco("stop")
    vacate(2)
    vacate(3)
    wait_for(lambda: len(scene.pool.queue(constraint=f"{its} && JobStatus == 2 && NumJobStarts == 4")) == 4)
    scene.htco.serve()
    wait_for(lambda: counted() == 12, "all evictions")


def test_a_job_that_no_machine_takes_is_flagged(scene):
    ((row, _),) = wait_for(lambda: series(scene, "htco_unmatchable_job"), "a look at the pool")
    assert row["job_id"] == f"{scene.jobs.huge}.0"
    assert f"job {row['job_id']} cannot start. No machine matches" in scene.htco("status").stdout


def test_cost_follows_the_universe(scene):
    wait_for(lambda: history(scene, f"ClusterId == {scene.jobs.parallel}"), "the parallel job")
    scene.pool.clear()
    records = [ad for ad in history(scene) if ad["JobUniverse"] != 7]

    def hours(ads):
        return pytest.approx(sum(ad["MinHosts"] * ad["RemoteWallClockTime"] for ad in ads) / 3600, abs=2e-6)

    def total():
        (row,) = scene.htco.json("usage")
        return row["jobs"], row["failed"], row["core_hours"]

    wait_for(lambda: total() == (len(records), 7, hours(records)), "the ledger")
    by_batch = {row["batch"]: row for row in scene.htco.json("usage", "--by", "batch")}
    assert by_batch["mpi"]["core_hours"] == hours(ad for ad in records if ad["JobUniverse"] == 11)
    assert by_batch["mpi"]["core_hours"] >= 3 * 4 / 3600
    assert (by_batch["bad.dag"]["jobs"], by_batch["it's [odd]"]["evictions"]) == (3, 12)
    assert [row["host"] for row in scene.htco.json("hosts") if row["failed"]] == ["localhost"]
    assert re.search(
        rf"(?m)^Total +{len(records)} +7 ", scene.htco("usage", "--by", "batch", "--sort", "waste").stdout
    )
    assert scene.htco.json("usage", "--month", "2020-01") == scene.htco.json("usage", "--until", "2d") == []
