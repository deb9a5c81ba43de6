"""Two members run sweeps, a third submits by hand, and Prometheus scrapes only the group's service.

The tests share one scene and run in order. Prometheus runs on the files that `htco monitoring` writes.
"""

import json
import os
import re
import shutil
import signal
import socket
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.request import Request

import pytest

from tests.pool.command import get
from tests.pool.monitoring import Monitoring
from tests.pool.private_pool import SECOND_HOST
from tests.root.site import ADMIN, GROUP, ONE, THREE, TWO
from tests.waiting import wait_for

MIB = 2**20
COMPLETED = 4  # the jobs that a halted sweep withdraws have no outcome
TIMERS = {"poll_seconds": 2, "sample_seconds": 1, "period_seconds": 8}
QUOTAS = {"GROUP_NAMES": "physics", "GROUP_QUOTA_physics": 5, "NEGOTIATOR_UPDATE_AFTER_CYCLE": "true"}
GOOD_HOST = 'requirements = Machine == "localhost"\n'
# Item 0 blocks on a pipe that nobody writes to yet.
SCAN = "#!/bin/sh\n[ $1 != 0 ] || cat pipe\n"
# It writes 4 MiB a second, however late it is woken.
WRITER = """#!/usr/bin/python3
import os, time
began, written = time.monotonic(), 0
while not os.path.exists("enough"):
    with open(os.environ["_CONDOR_SCRATCH_DIR"] + "/data", "wb") as file:
        written += file.write(bytes(int((time.monotonic() - began) * 4 * 2**20) - written))
    time.sleep(0.1)
"""
CRASHES = f"executable = /bin/false\nbatch_name = crash\n{GOOD_HOST}queue 10"
SPINS_THEN_SLEEPS = "#!/bin/sh\nulimit -S -t 2\nsh -c 'while :; do :; done'\nexec sleep 1000\n"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as sock:
        return sock.getsockname()[1]


def by_hand(three, description, *arguments):
    return f"{three.pool.submit(description, *arguments, cwd=three.work)}.0"


def start_sweeps(one, two):
    os.mkfifo(one.work / "pipe")
    one.write("scan.sh", SCAN)
    scan = f"executable = scan.sh\narguments = $(Process)\nrequest_memory = 256\n{GOOD_HOST}"
    one("submit", one.write("scan.sub", f"{scan}should_transfer_files = no\nqueue 3"))
    one.write("writer.py", WRITER)
    writer = f"executable = writer.py\nrequest_memory = 512\nrequest_gpus = 1\n{GOOD_HOST}"
    one("submit", one.write("io.sub", f"{writer}should_transfer_files = no\nqueue"))
    broken = two.write("broken.sub", f"executable = /bin/false\n{GOOD_HOST}queue 30")
    two("submit", broken, "--no-probe", "--max-queued", "10")


def submit_by_hand(three):
    by_hand(three, CRASHES)
    three.write("fit.sh", '#!/bin/sh\n[ "$1" = localhost ]\n')
    for host in ("localhost", SECOND_HOST):
        by_hand(
            three, f'executable = fit.sh\narguments = {host}\nrequirements = Machine == "{host}"\nqueue 6'
        )
    three.write("long.sh", SPINS_THEN_SLEEPS)
    long = f"executable = long.sh\nrequest_cpus = 2\nrequest_memory = 1024\n{GOOD_HOST}"
    lacking = "executable = /bin/true\nshould_transfer_files = yes\ntransfer_input_files = lost.dat\n"
    return SimpleNamespace(
        long=by_hand(three, f"{long}accounting_group = physics\nqueue"),
        held=by_hand(three, f"{lacking}{GOOD_HOST}queue", "-disable"),
        idle=by_hand(three, "executable = /bin/true\nrequirements = false\nqueue"),
    )


@pytest.fixture(scope="module")
def scene(start_site, htco_of, open_folder, tmp_path_factory):
    site = start_site("--gpus", second_startd=True, **QUOTAS)
    folder = open_folder / "group"
    folder.mkdir()
    shutil.chown(folder, ADMIN, GROUP)
    folder.chmod(0o3770)
    shared = {"group_folder": str(folder), "listen": f"127.0.0.1:{free_port()}", **TIMERS}
    admin = htco_of(site, ADMIN, watch_users=["*"], **shared)
    one, two = (htco_of(site, user, **shared) for user in (ONE, TWO))
    three = htco_of(site, THREE)

    by_hand(three, CRASHES)
    wait_for(lambda: not site.queue(), "jobs that only the backfill can find")
    admin("monitoring", "files")
    service = admin.serve()
    with ExitStack() as stack:
        files = admin.work / "files/prometheus"
        monitoring = Monitoring(stack, tmp_path_factory.mktemp("monitoring"), source=files, interval="3s")
        start_sweeps(one, two)
        jobs = submit_by_hand(three)
        yield SimpleNamespace(**locals())


def until(value, expected, what):
    """Wait for it, and show the last value if it never comes."""
    seen = []
    with suppress(AssertionError):
        wait_for(lambda: seen.append(value()) or seen[-1] == expected, what)
    assert seen[-1] == expected, what


def totals(scene, expression, *labels):
    found = scene.monitoring.query(f"sum by ({', '.join(labels)}) ({expression}) > 0")
    return {tuple(row.get(label, "") for label in labels): value for row, value in found}


def firing(scene):
    found = scene.monitoring.query('ALERTS{alertstate="firing",alertname!="HtcoJobsLowCpu"}')
    return sorted((row["alertname"], row.get("user") or row.get("host", "")) for row, _ in found)


def outcomes(scene):
    return totals(scene, "htco_outcomes_total", "user", "sweep", "outcome")


def job_of(member, sweep):
    return member.json("items", sweep)[0]["attempts"][-1]["job_id"]


TROUBLES = [
    ("HtcoBatchFailing", THREE),
    ("HtcoHostFailing", SECOND_HOST),
    ("HtcoJobsHeld", THREE),
    ("HtcoJobsStalled", ONE),
    ("HtcoJobsUnmatchable", THREE),
    ("HtcoSweepHalted", TWO),
]


def test_each_trouble_raises_one_alert(scene):
    until(lambda: firing(scene), TROUBLES, "the alerts")
    rules = [rule for group in scene.monitoring.api("rules")["groups"] for rule in group["rules"]]
    assert {rule["health"] for rule in rules} == {"ok"}


def test_totals_equal_those_of_condor_q_and_condor_history(scene):
    def queued():
        states = {1: "idle", 2: "running", 5: "held"}
        ads = scene.site.queue("Owner", "HtcoSweep", constraint="HtcoPlaceholder =?= undefined")
        return Counter((ad["Owner"], ad.get("HtcoSweep", ""), states.get(ad["JobStatus"])) for ad in ads)

    expected = {(ONE, "scan", "running"): 1, (ONE, "io", "running"): 1}
    expected |= {(THREE, "", state): 1 for state in ("idle", "running", "held")}
    until(queued, expected, "the queue to settle")
    until(lambda: totals(scene, "htco_jobs", "user", "sweep", "state"), expected, "the same totals")

    ended = Counter(
        (ad["Owner"], ad.get("HtcoSweep", ""), "failed" if ad["ExitCode"] else "done")
        for ad in history(scene)
        if ad["JobStatus"] == COMPLETED
    )
    assert ended[THREE, "", "failed"] == 26
    until(lambda: outcomes(scene), ended, "every job to count once")


def history(scene):
    records = json.loads(scene.site.run("condor_history", "-json").stdout)
    return [ad for ad in records if "HtcoPlaceholder" not in ad]


def test_a_members_mail_has_the_reason_a_command_that_works_and_links_that_open(scene):
    mail = wait_for(lambda: scene.monitoring.received("member", "HtcoJobsHeld", "firing"))[-1]
    told = mail["alerts"][0]["annotations"]
    assert "lost.dat" in told["description"]
    assert f'id="{told["runbook_url"].partition("#")[2]}"' in get(told["runbook_url"])
    assert told["page_url"] == scene.admin.service["url"] + "/"

    command = told["description"].rpartition("run: htco ")[2].split()
    assert scene.three.json(*command)["verdict"] == "held"
    assert scene.three.json("resources", "1.0")["job"]["state"] == "failed"
    assert not scene.three.service


def test_a_member_sees_only_their_own_jobs_on_the_groups_page(scene):
    told = scene.one("status").stdout

    def page(path):
        token = Path(re.search(r"your token is in (\S+)\)", told)[1]).read_text().strip()
        return get(Request(scene.admin.service["url"] + path, headers={"Authorization": f"Bearer {token}"}))

    assert scene.admin.service["url"] in told
    home = page("/")
    assert "2 of 3" in home
    assert TWO not in home
    stalled = f"/jobs/{job_of(scene.one, 'scan')}"
    # It comes by the feed, or by the job's ad if a report found the starter too busy. No ad alone shows it.
    wait_for(lambda: '<p class="big">Stalled' in page(stalled), "the probe's verdict")
    for path in (f"/users/{TWO}", f"/jobs/{scene.jobs.held}"):
        with pytest.raises(HTTPError, match="403") as refusal:
            page(path)
        refusal.value.close()


def test_panels_show_the_known_workloads(scene):
    panel = scene.monitoring.panel
    job = {"schedd": "localhost", "job_id": job_of(scene.one, "io")}
    rate = pytest.approx(4 * MIB, rel=0.1)
    until(lambda: panel("job", "IO", **job).get("written"), rate, "the job's rate")
    until(lambda: panel("use", "Writing").get(f"{ONE} io"), rate, "the sweep's rate")
    until(lambda: totals(scene, "user:htco_write_bytes_per_second:sum", "user"), {(ONE,): rate}, "the user's")
    assert panel("job", "GPU", **job) == {"busy": pytest.approx(0.8), "requested": 1}
    assert panel("use", "Cores requested") == {f"{ONE} scan": 1, f"{ONE} io": 1, THREE: 2}
    assert panel("use", "Cores unused")[f"{ONE} scan"] == pytest.approx(1, abs=0.05)
    assert panel("use", "Memory requested")[f"{ONE} io"] == 512 * MIB
    assert panel("use", "GPUs unused") == {f"{ONE} io": pytest.approx(0.2)}
    assert panel("group", "Failed", user=THREE) == {"": 26}
    assert panel("trouble", "Halted sweeps") == {TWO: 1}
    assert panel("trouble", "Failing batches", user=THREE, sweep="").keys() == {THREE}
    assert panel("trouble", "Oldest holds").keys() == {scene.jobs.held}
    assert panel("hosts", "Bad hosts") == {SECOND_HOST: 6}
    assert panel("hosts", "Failures")[SECOND_HOST] == 1
    quota = {"physics quota": 5, "physics used": 2, "physics requested": 2}
    until(lambda: panel("group", "Quota"), quota, "the quota")
    wait_for(lambda: panel("use", "GPU hours").get(ONE), "GPU hours")


def test_a_broken_feed_costs_only_its_owner_and_doctor_says_so(scene):
    scene.three.pool.run("mkfifo", scene.folder / "pipe.json")
    until(lambda: firing(scene), sorted([*TROUBLES, ("HtcoFeedRefused", THREE)]), "one more alert")
    warnings = [found["message"] for found in scene.admin.json("doctor") if found["check"] == "feeds"]
    assert warnings == [
        f"The feed pipe.json of {THREE} is a link, or no plain file. Delete it.",
        "2 feeds of 2 members",
    ]
    (scene.folder / "pipe.json").unlink()


def test_only_the_admins_file_of_defaults_counts(scene):
    path = scene.folder / "defaults.toml"
    path.write_text("cap = 77\n")
    path.chmod(0o644)
    for owner, told in ((TWO, "is no plain file of the folder's owner"), (ADMIN, f"cap from {path}")):
        shutil.chown(path, owner)
        assert any(told in one["message"] for one in scene.one.json("doctor"))
    path.unlink()


def test_a_member_who_stops_their_service_loses_nothing(scene):
    before = outcomes(scene)
    for member in (scene.one, scene.two):
        member("stop")
    until(lambda: scene.monitoring.panel("trouble", "Silent members"), {ONE: 1, TWO: 0}, "the silence")
    wait_for(lambda: scene.monitoring.received("member", "HtcoFeedSilent", "firing"))
    assert ("HtcoSweepHalted", TWO) in firing(scene)
    assert totals(scene, "htco_jobs", "user", "state")[ONE, "running"] == 2

    (scene.one.work / "pipe").write_text("go on\n")
    after = before | {(ONE, "scan", "done"): 3}
    until(lambda: outcomes(scene), after, "the end of a job that no service of its owner saw")
    scene.one("wait", "scan")
    until(lambda: totals(scene, 'htco_items{sweep="scan"}', "state"), {("done",): 3}, "the feed")
    assert outcomes(scene) == after
    until(lambda: scene.monitoring.panel("trouble", "Silent members"), {ONE: 0, TWO: 0}, "the recovery")


def test_the_job_dashboard_still_answers_after_the_end(scene):
    panel = scene.monitoring.panel
    job = {"schedd": "localhost", "job_id": job_of(scene.one, "io")}
    sampled = f'htco_job_sample_timestamp_seconds{{job_id="{job["job_id"]}"}} > {time.time()}'
    wait_for(lambda: scene.monitoring.query(sampled), "a sample from after its service came back")
    (scene.one.work / "enough").touch()
    scene.one("wait", "io")
    wait_for(lambda: job["job_id"] in panel("sweep", "Earlier jobs"), "its series to end")
    (attempt,) = scene.one.json("items", "io")[0]["attempts"]
    seconds = attempt["ended_at"] - attempt["started_at"]
    assert panel("job", "Job", **job) == {ONE: 1}
    assert panel("job", "Ran for", **job) == {"": pytest.approx(seconds, rel=0.3)}
    assert 0.5 < panel("job", "Written", **job)[""] / (4 * MIB * seconds) < 1.05


def test_no_member_takes_the_port_unnoticed_while_the_admin_restarts(scene, htco_of):
    before = outcomes(scene)
    url = scene.admin.service["url"]
    scene.admin("stop")
    scene.two.env["HTCO_WATCH_USERS"] = TWO  # not even this makes it the group's
    scene.two.serve()
    assert url not in (scene.one.service.get("url"), scene.two.service["url"])
    scene.two("stop")

    stranger = htco_of(scene.site, THREE, listen=scene.shared["listen"])
    stranger.serve()
    wait_for(lambda: ("HtcoWrongService", "") in firing(scene), "the alert")
    assert ("HtcoSweepHalted", TWO) in firing(scene)
    stranger("stop")
    scene.service = scene.admin.serve()
    until(lambda: outcomes(scene), before, "the same counters")


def test_sighup_takes_good_settings_and_keeps_the_old_ones_for_bad(scene):
    process = scene.service
    config = scene.admin.home / "config.toml"
    config.write_text("metrics_job_limit = many\n")
    process.send_signal(signal.SIGHUP)
    wait_for(lambda: "The old settings stay in force" in process.output.read_text())
    assert "\nhtco_jobs_left_out 0.0\n" in scene.admin.get("/metrics")
    config.write_text("metrics_job_limit = 0\n")
    process.send_signal(signal.SIGHUP)
    wait_for(lambda: "The new settings are in force" in process.output.read_text())
    wait_for(lambda: "\nhtco_jobs_left_out 2.0\n" in scene.admin.get("/metrics"))
    assert process.poll() is None


def test_usage_is_within_two_percent_of_condor_history_with_a_service_and_without(scene):
    def long_job():
        (ad,) = scene.site.queue("NumJobStarts", "RemoteUserCpu", constraint="RequestCpus == 2")
        return ad

    scene.three.pool.run("condor_vacate_job", scene.jobs.long)
    wait_for(lambda: long_job()["JobStatus"] == 1, "the eviction")
    scene.site.clear()
    records = history(scene)

    def hours(user, weight):
        theirs = [ad for ad in records if ad["Owner"] == user]
        return pytest.approx(sum(weight(ad) for ad in theirs) / 3600, rel=0.02, abs=1e-6)

    def requested(user, attribute, unit=1):
        return hours(user, lambda ad: ad.get(attribute, 0) / unit * ad.get("RemoteWallClockTime", 0))

    expected = {
        user: {
            "jobs": sum(ad["Owner"] == user for ad in records),
            "failed": sum(
                ad["Owner"] == user and ad["JobStatus"] == COMPLETED and ad["ExitCode"] == 1 for ad in records
            ),
            "evictions": int(user == THREE),
            "core_hours": requested(user, "RequestCpus"),
            "gpu_hours": requested(user, "RequestGPUs"),
            "used_core_hours": hours(
                user, lambda ad: ad.get("CumulativeRemoteUserCpu", 0) + ad.get("CumulativeRemoteSysCpu", 0)
            ),
        }
        for user in (ONE, TWO, THREE)
    }
    expected[ONE]["gb_hours"] = requested(ONE, "RequestMemory", 1024)

    def usage(htco):
        return {
            row["user"]: {name: row[name] for name in expected[row["user"]]} for row in htco.json("usage")
        }

    until(lambda: usage(scene.admin), expected, "the ledger")
    assert usage(scene.three) == expected
    assert [row["group"] for row in scene.admin.json("usage", "--by", "group") if row["group"]] == ["physics"]
    worst = scene.admin.json("hosts")[0]
    assert (worst["host"], worst["jobs"], worst["failed"], worst["bad"]) == (SECOND_HOST, 6, 6, True)
    events = scene.admin.json("events", "--user", THREE, "--host", SECOND_HOST, "--since", "1h")
    assert Counter(event["new"] for event in events) == {"running": 6, "failed": 6}
