"""repair_my_jobs and the group's defaults, on a site that holds jobs. The tests share one scene."""

import json
from types import SimpleNamespace

import pytest

from tests.pool.private_pool import SECOND_HOST
from tests.waiting import wait_for

# The site holds a job that has less memory than it says it needs, and an evictable one in its first run.
HOLDS = {
    "SYSTEM_PERIODIC_HOLD": (
        "JobStatus == 2 && (RequestMemory < MY.Needs || (MY.Evictable && (NumHolds ?: 0) == 0)) =?= true"
    ),
    "SYSTEM_PERIODIC_HOLD_REASON": 'MY.Evictable ?: false ? "Making room" : "It is over its memory request"',
    "DAGMAN_USE_STRICT": 0,
    "DAGMAN_USER_LOG_SCAN_INTERVAL": 1,
}
NAP = "executable = /bin/sleep\narguments = 4\nrequest_memory = 128\n"
HELD = 5


@pytest.fixture(scope="module")
def scene(start_pool, make_htco, tmp_path_factory):
    pool = start_pool(second_startd=True, **HOLDS)
    folder = tmp_path_factory.mktemp("group")
    (folder / "defaults.toml").write_text(
        '[defaults]\nbackoff_seconds = 1\nmax_memory = "512M"\naccounting_group = "physics"\n'
    )
    (folder / "defaults.toml").chmod(0o644)
    htco = make_htco(pool, repair_my_jobs=True, poll_seconds=1, group_folder=str(folder))
    htco.serve()
    htco.write("node.sub", f"{NAP}+Needs = 200\nqueue\n")
    pool.run("condor_submit_dag", htco.write("one.dag", "JOB A node.sub\n"), cwd=htco.work)
    jobs = SimpleNamespace(
        small=pool.submit(f"{NAP}+Needs = 500\nqueue"),
        hopeless=pool.submit(f"{NAP}+Needs = 5000\nqueue"),
        evicted=pool.submit(f"{NAP}+Evictable = true\nqueue"),
        by_a_person=pool.submit(f"{NAP}hold = true\nqueue"),
        own_policy=pool.submit(f"{NAP}+Needs = 200\nperiodic_release = NumJobStarts > 9\nqueue"),
    )
    return SimpleNamespace(pool=pool, htco=htco, jobs=jobs, folder=folder)


def ended(scene, constraint):
    return json.loads(scene.pool.run("condor_history", "-json", "-constraint", constraint).stdout or "[]")


def decisions(scene, cluster):
    events = scene.htco.json("events")
    return [
        (one["action"], one["cause"]) for one in events if one["action"] and one["job_id"] == f"{cluster}.0"
    ]


def test_memory_is_raised_and_a_sites_eviction_is_released(scene):
    for cluster, memory, told in (
        (scene.jobs.small, 512, [("release", "memory")] * 2),
        (scene.jobs.evicted, 128, [("release", "site_policy")]),
    ):
        (ad,) = wait_for(lambda cluster=cluster: ended(scene, f"ClusterId == {cluster}"), "its end")
        assert (ad["ExitCode"], ad["RequestMemory"]) == (0, memory)
        assert decisions(scene, cluster) == told


def test_a_dags_node_is_mended_and_the_dag_ends_well(scene):
    (dagman,) = wait_for(lambda: ended(scene, "JobUniverse == 7"), "the DAG's end")
    assert dagman["ExitCode"] == 0


def test_nothing_is_removed_and_other_peoples_decisions_stand(scene):
    jobs = scene.jobs
    wait_for(lambda: ("leave", "memory") in decisions(scene, jobs.hopeless), "the end of its budget")
    queued = {
        ad["ClusterId"]: (ad["JobStatus"], ad["RequestMemory"]) for ad in scene.pool.queue("RequestMemory")
    }
    assert queued == {jobs.hopeless: (HELD, 512), jobs.by_a_person: (HELD, 128), jobs.own_policy: (HELD, 128)}
    assert decisions(scene, jobs.own_policy) == [("leave", "memory")]
    assert decisions(scene, jobs.by_a_person) == []


def test_a_batch_is_kept_off_a_host_where_it_fails(scene):
    scene.htco.write("fit.sh", f'#!/bin/sh\n! grep -q "^Machine = .{SECOND_HOST}" "$_CONDOR_MACHINE_AD"\n')

    def submit(requirements, count):
        return scene.pool.submit(
            f"executable = fit.sh\nbatch_name = fit\nrequirements = {requirements}\nqueue {count}",
            cwd=scene.htco.work,
        )

    waiting = submit('MY.Go =?= true\nrank = Machine == "' + SECOND_HOST + '"', 1)
    for host in ("localhost", SECOND_HOST):
        submit(f'Machine == "{host}"', 6)
    steered = f'ClusterId == {waiting} && regexp("HtcoHostAllowed", unparse(Requirements))'
    wait_for(lambda: scene.pool.queue(constraint=steered), "the edit")
    scene.pool.run("condor_qedit", waiting, "Go", "true")
    scene.pool.submit(f"{NAP}queue")  # It makes the schedd ask for a match.
    (ad,) = wait_for(lambda: ended(scene, f"ClusterId == {waiting}"), "its end")
    assert (ad["ExitCode"], ad["LastRemoteHost"].partition("@")[2]) == (0, "localhost")


def test_the_groups_accounting_group_yields_to_a_files_own(scene):
    for name, own in (("plain", ""), ("own", "accounting_group = chemistry\n")):
        scene.htco("run", scene.htco.write(f"{name}.sub", f"executable = /bin/true\n{own}queue"))
    groups = wait_for(lambda: len(found := ended(scene, "HtcoSweep isnt undefined")) == 2 and found)
    assert {ad["HtcoSweep"]: ad["AcctGroup"] for ad in groups} == {"plain": "physics", "own": "chemistry"}
    names = "defaults.accounting_group, defaults.backoff_seconds, defaults.max_memory"
    told = [one["message"] for one in scene.htco.json("doctor") if one["check"] == "settings"]
    assert f"{names} from {scene.folder}/defaults.toml" in told
