"""From a real pool through the real service, Prometheus and Alertmanager to a webhook and to every panel.

The tests share one scene and run in order: trouble arises, is looked at, and is mended.
"""

import getpass
import json
import os
import re
import time
from contextlib import ExitStack
from functools import partial
from types import SimpleNamespace

import pytest

from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from tests.pool.monitoring import DASHBOARDS, Monitoring, serving, substitute
from tests.pool.private_pool import MEMBER, MEMBER_KNOBS, run
from tests.service import metrics_data
from tests.waiting import wait_for
from workers.web.http import create_app

ME = getpass.getuser()
# These need a group: tests/root/test_group.py checks their values.
ON_THE_ROOT_POOL = {
    "Halted sweeps",
    "Silent members",
    "Failing batches",
    "Bad hosts",
    "Quota",
    "GPU hours",
    "Earlier jobs",
}
HELD_JOBS = 6
# Item 0 blocks on a pipe that nobody writes to. Its siblings finish at once.
SWEEP = """
executable = job.sh
arguments = $(Process)
request_memory = 256M
queue 7
"""
LACKS_ITS_INPUT = f"""
executable = /bin/true
should_transfer_files = yes
transfer_input_files = missing
queue {HELD_JOBS}
"""
JOB = '#!/bin/sh\n[ "$1" != 0 ] || cat "{pipe}"\nsleep 1\n'


def with_the_rest(folder):
    """An htco whose database has what the pool's scene lacks: a job that uses a GPU, and a stuck sweep."""
    home, settings = Home(folder), Settings()
    store = Store.open(home, settings)
    with store.write() as session:
        metrics_data.add_schedd(session, home)
        figures = {"gpus_busy": 0.5, "lifetime_gpus_busy": 0.25, "gpu_memory_bytes": 2**30}
        metrics_data.add_jobs(session, 1, cluster=1, request_gpus=2, figures=figures)
        metrics_data.add_schedd(session, home, "down", error="It does not answer.")
        metrics_data.add_sweep(session, "stuck", schedd="down", credential_expires_at=time.time() + 86400)
    return create_app(home, settings, store)


@pytest.fixture(scope="module")
def scene(start_pool, make_htco, tmp_path_factory):
    pool = start_pool(**MEMBER_KNOBS)
    htco = make_htco(pool, watch_users=[MEMBER], poll_seconds=1, sample_seconds=1, period_seconds=5)
    pipe = htco.work / "pipe"
    os.mkfifo(pipe)
    htco.write("job.sh", JOB.format(pipe=pipe))
    member = pool.as_member()
    held = member.submit(
        LACKS_ITS_INPUT,
        "-disable",  # condor_submit's own check for the input
    )
    member.submit("executable = /bin/true\nrequirements = false\nqueue")
    htco.serve()
    htco("submit", htco.write("scan.sub", SWEEP))
    wait_for(
        lambda: f'user="{MEMBER}"}} {HELD_JOBS}.0' in "".join(re.findall("htco_held.*", htco.get("/metrics")))
    )

    folder = tmp_path_factory.mktemp("monitoring")
    with ExitStack() as stack:
        instance = htco.service["url"].split("/")[2]
        other_instance = stack.enter_context(serving(with_the_rest(folder / "gpu")))
        monitoring = Monitoring(stack, folder, [instance, other_instance])
        yield SimpleNamespace(
            htco=htco,
            member=member,
            held=held,
            pipe=pipe,
            monitoring=monitoring,
            instance=instance,
            other_instance=other_instance,
        )


def stalled_job(scene):
    return scene.htco.json("items", "scan")[0]["attempts"][-1]["job_id"]


def test_another_users_held_jobs_make_one_notification_for_the_admin_and_one_for_that_user(scene):
    for receiver in ("admin", "member"):
        (notification,) = wait_for(
            lambda to=receiver: scene.monitoring.received(to, "HtcoJobsHeld", "firing")
        )
        (alert,) = notification["alerts"]
        assert alert["annotations"]["summary"] == f"{HELD_JOBS} job(s) of {MEMBER} held, cause permanent_hold"
    assert notification["groupLabels"]["user"] == MEMBER
    job = re.search(rf"htco diagnose ({scene.held}\.\d+@localhost)$", alert["annotations"]["description"])[1]
    assert scene.htco.json("diagnose", job)["verdict"] == "held"


def test_our_stalled_job_is_notified_with_the_command_that_explains_it(scene):
    notification = wait_for(lambda: scene.monitoring.received("admin", "HtcoJobsStalled", "firing"))[-1]
    (alert,) = notification["alerts"]
    assert alert["annotations"]["summary"] == f"1 job(s) of {ME} (sweep scan) stalled"
    assert alert["annotations"]["description"].endswith(f"htco diagnose {stalled_job(scene)}@localhost")
    assert scene.htco.json("diagnose", stalled_job(scene))["verdict"] == "stalled"


def test_promtool_finds_nothing_wrong_with_a_real_scrape(scene):
    result = run(["promtool", "check", "metrics"], input=scene.htco.get("/metrics"))
    assert result.stdout + result.stderr == ""
    assert json.loads(scene.htco.get("/healthz"))["ok"]


def test_no_rule_fails_and_no_other_alert_fires(scene):
    rules = [rule for group in scene.monitoring.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}
    alerts = scene.monitoring.query(f'ALERTS{{instance="{scene.instance}"}}')
    firing = {labels["alertname"] for labels, _ in alerts}
    assert firing - {"HtcoJobsUnmatchable"} == {"HtcoJobsHeld", "HtcoJobsStalled"}


def test_every_panel_and_variable_has_the_expected_data(scene):
    job = stalled_job(scene)
    ((labels, _),) = scene.monitoring.query(f'htco_job_info{{job_id="{job}",instance="{scene.instance}"}}')
    real = {"instance": scene.instance, "schedd": labels["schedd"], "job_id": job}
    other = real | {"instance": scene.other_instance, "schedd": metrics_data.SCHEDD, "job_id": "1.0"}
    wait_for(lambda: scene.monitoring.query("htco_job_slow"), "the stalled job to fall behind its siblings")

    found = {}
    for dashboard in DASHBOARDS.values():
        for variable in dashboard["templating"]["list"][1:]:
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
            assert scene.monitoring.api(f"label/{label}/values", **{"match[]": substitute(selector, real)})
        for panel in dashboard["panels"]:
            for target in panel["targets"]:
                variables = real
                if panel["title"] in ON_THE_ROOT_POOL:
                    continue
                if panel["title"].startswith(("GPU", "Stuck", "Credentials")):
                    variables = other
                elif "htco_job_held{" in target["expr"]:
                    variables = real | {"job_id": f"{scene.held}.0"}
                shown = wait_for(partial(scene.monitoring.shown, target, variables), target["expr"])
                found |= {f"{dashboard['uid']}/{panel['title']}/{name}": shown[name] for name in shown}

    # Beside the member's idle job, it may have taken one to get ours offered.
    placeholders = len(scene.htco.pool.queue(constraint='JobBatchName == "htco-placeholder"'))
    expected = {
        "htco-group/Running/": 1,
        "htco-group/Idle/": 1,
        "htco-group/Held/": HELD_JOBS,
        "htco-group/Slow/": 1,
        "htco-group/Done/": 6,
        "htco-group/Failed/": 0,
        f"htco-group/Against the cap/{MEMBER}": (HELD_JOBS + 1) / 500,
        f"htco-group/Running jobs by user/{ME}": 1,
        f"htco-group/Users/{MEMBER}": HELD_JOBS + 1,
        f"htco-group/Sweeps/{ME}": pytest.approx(6 / 7),
        "htco-sweep/Items/done": 6,
        "htco-sweep/Verdicts/stalled": 1,
        "htco-job/Verdict/stalled": 1,
        "htco-job/Verdict/held: permanent_hold": 1,
        "htco-job/CPU/used": pytest.approx(0, abs=0.05),
        "htco-job/CPU/requested": 1,
        "htco-job/Memory/requested": 256 * 2**20,
        "htco-job/GPU/busy": 0.5,
        "htco-job/GPU/requested": 2,
        "htco-job/GPU memory/used": 2**30,
        "htco-use/GPUs unused/ada": 1.5,
        "htco-trouble/Stuck sweeps/ada": 1,
        "htco-trouble/Credentials/ada": pytest.approx(86400, rel=0.05),
        "htco-trouble/Held jobs/permanent_hold": HELD_JOBS,
        f"htco-trouble/Held/{scene.held}.0": 1,
        "htco-trouble/Jobs with a bad verdict/stalled": 1,
        "htco-service/Schedds unreachable/": 0,
        "htco-service/Jobs left out/": 0,
        f"htco-service/Cap/used on {real['schedd']}": 1 + placeholders,
        f"htco-service/Cap/cap on {real['schedd']}": 500,
    }
    assert {name: found.get(name) for name in expected} == expected
    age_seconds = time.time() - scene.pipe.stat().st_ctime
    for panel in ("sweep/Running jobs", "trouble/Slow against their siblings", "trouble/Bad verdicts"):
        assert 0 < found[f"htco-{panel}/{job}"] < age_seconds


def test_both_alerts_resolve_once_the_trouble_is_mended(scene):
    scene.member.run("condor_rm", scene.held)
    scene.pipe.write_text("go on\n")
    for name in ("HtcoJobsHeld", "HtcoJobsStalled"):
        wait_for(lambda name=name: scene.monitoring.received("admin", name, "resolved"), f"{name} to resolve")
    scene.htco("wait", "scan")
    assert len(scene.monitoring.received("admin", "HtcoJobsHeld", "firing")) == 1


def test_counters_survive_a_restart_and_a_stopped_service_is_notified(scene):
    def outcomes():
        lines = re.findall(r"htco_outcomes_total\{.*", scene.htco.get("/metrics"))
        return {line for line in lines if not line.endswith(" 0.0")}

    expected = {
        f'htco_outcomes_total{{outcome="done",sweep="scan",user="{ME}"}} 7.0',
        f'htco_outcomes_total{{outcome="removed",sweep="",user="{MEMBER}"}} {HELD_JOBS}.0',
    }
    wait_for(lambda: outcomes() == expected, "the outcomes")
    scene.htco("stop")
    wait_for(lambda: scene.monitoring.received("admin", "HtcoServiceDown", "firing"))
    scene.htco.serve()
    assert outcomes() == expected
