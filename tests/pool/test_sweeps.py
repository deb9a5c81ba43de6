"""Whole sweeps through the real service, Redis, Celery and schedd. Jobs append to a ledger."""

import hashlib
import json
import re
import sqlite3
from contextlib import closing, suppress
from pathlib import Path

import psutil
import pytest

from tests.pool.private_pool import OLD
from tests.pool.sweeps import SMALL, Watch, ledger, most_queued, once_each
from tests.waiting import wait_for

pytestmark = pytest.mark.both_versions

EMPTY = hashlib.sha256().hexdigest()[:16]  # the fingerprint of a log that has not been read
# Items from GATE on wait for the file `go`, so that a test decides when the sweep may go on.
JOB = '#!/bin/sh\ntest "$1" -lt "$2" || until test -e go; do sleep 0.2; done\necho "$1" >> ledger\n'


def write_sweep(htco, count, gate=10**6):
    htco.write("job.sh", JOB)
    htco.write(
        "s.sub", f"executable = job.sh\narguments = $(Process) {gate}\nlog = user.log\n{SMALL}queue {count}\n"
    )


@pytest.fixture(scope="module")
def own_pool(start_pool):
    return start_pool(MAX_JOBS_PER_OWNER=20, zone="Asia/Tokyo")


@pytest.fixture
def placeholders(version):
    return 0 if version == OLD else 1


def test_120_items_pass_through_a_schedd_that_takes_20(own_pool, make_htco, placeholders):
    htco = make_htco(own_pool)
    write_sweep(htco, 120)
    result = htco("run", "s.sub", "--no-probe")
    assert result.stdout.startswith("s finished after")
    assert "120 done" in result.stdout
    assert re.search(r"^s: \d+/120; \d+ pending", result.stderr, re.MULTILINE)
    assert ledger(htco.work / "ledger") == once_each(120)
    assert most_queued(htco.work / "user.log") == 20 - placeholders
    wait_for(lambda: not own_pool.queue(), "the placeholder to leave")
    log = (htco.work / "user.log").read_text()
    assert (log.count("Job submitted"), "held" in log, "released" in log) == (120, False, False)
    attempts = [attempt for item in htco.json("items", "s") for attempt in item["attempts"]]
    assert len(attempts) == 120
    # The schedd's clock is nine hours ahead of the service's.
    assert all(0 <= one["ended_at"] - one["started_at"] < 60 for one in attempts)
    assert all(-2 <= one["started_at"] - one["submitted_at"] < 240 for one in attempts)

    metrics = htco.get("/metrics")
    assert 'state="done",sweep="s"' in metrics
    assert "Attached to s" in htco("run", "s.sub").stderr
    write_sweep(htco, 121)
    refused = htco("run", "s.sub", check=False)
    assert (refused.returncode, "--update" in refused.stderr) == (2, True)
    assert ledger(htco.work / "ledger") == once_each(120)
    htco("stop")


def test_our_own_cap_counts_jobs_submitted_by_hand_and_an_eviction_is_not_duplicated(
    own_pool, make_htco, placeholders
):
    htco = make_htco(own_pool, cap=8 + placeholders)
    held = f"executable = /bin/true\nhold = true\nlog = {htco.work}/user.log\nqueue 3"

    def submit_by_hand():
        own_pool.run("condor_reschedule")  # the schedd may still count the jobs of an earlier test
        return own_pool.run("condor_submit", "-terse", input=held, check=False).stdout

    by_hand = int(wait_for(submit_by_hand, every_seconds=1).split(".")[0])
    write_sweep(htco, 16, gate=0)
    htco("submit", "s.sub")
    follower, sweep = htco.start("events", "s", "--follow", "--json"), Watch(htco, "s")
    wait_for(lambda: sweep.counts() == {"running": 5, "pending": 11})
    wait_for(
        lambda: "\n001 (" in (htco.work / "user.log").read_text() and sweep.items()[0].attempts[0].started_at
    )
    wait_for(
        lambda: all(ad["NumJobStarts"] for ad in own_pool.queue("NumJobStarts", constraint="JobStatus == 2"))
    )
    wait_for(follower.output.read_text, "the follower to have read the past")
    own_pool.run("condor_vacate_job", sweep.items()[0].attempts[0].job_id)
    wait_for(lambda: sweep.status().evictions == 1)
    (htco.work / "go").touch()
    status = htco.json("wait", "s")

    assert (status["state"], status["evictions"], status["resubmissions"]) == ("done", 1, 0)
    assert ledger(htco.work / "ledger") == once_each(16)
    assert most_queued(htco.work / "user.log") == 8
    assert [attempt.evictions for attempt in sweep.items()[0].attempts] == [1]
    wait_for(lambda: [ad["ClusterId"] for ad in own_pool.queue()] == [by_hand] * 3)

    def followed():
        return [json.loads(line) for line in follower.output.read_text().split("\n")[:-1]]

    wait_for(lambda: sum(event["new"] == "done" for event in followed()) == 16)
    assert [
        event["indexes"] for event in followed() if event["cause"] == "evicted" and not event["action"]
    ] == [[0]]
    assert len({event["id"] for event in followed()}) == len(followed())
    own_pool.clear()
    htco("stop")


def test_after_kill_9_of_everything_the_same_command_finishes_the_sweep(own_pool, make_htco):
    htco = make_htco(own_pool, cap=10)
    write_sweep(htco, 30, gate=12)
    run = htco.start("run", "s.sub")
    wait_for(lambda: ledger(htco.work / "ledger").total() >= 12 and htco.service)
    run.kill()
    for process in htco.service_processes():
        with suppress(psutil.NoSuchProcess):
            process.kill()
    (htco.work / "go").touch()
    wait_for(lambda: not own_pool.queue(constraint="HtcoItem >= 0"), "the queued jobs to end unseen")
    assert "The service is not running" in htco("status", "s").stdout

    assert "30 done" in htco("run", "s.sub").stdout
    assert ledger(htco.work / "ledger") == once_each(30)
    assert most_queued(htco.work / "user.log") <= 10
    htco("stop")


def test_the_event_log_alone_settles_a_submit_that_was_never_confirmed(start_pool, make_htco):
    htco = make_htco(start_pool(HISTORY=""))
    write_sweep(htco, 30, gate=0)
    htco("submit", "s.sub", "--no-probe")
    sweep = Watch(htco, "s")
    wait_for(lambda: all(item.attempts and item.attempts[0].job_id for item in sweep.items()))
    htco("stop")
    # As a kill -9 leaves it, between the schedd's commit and ours.
    with closing(sqlite3.connect(htco.home / "state.db")) as database, database:
        database.execute("DELETE FROM transition")
        database.execute("UPDATE job SET state = 'submitting', cluster = NULL, proc = NULL, trace = NULL")
        for key, path in database.execute("SELECT id, path FROM event_log").fetchall():
            database.execute("UPDATE event_log SET offset = 0, fingerprint = ? WHERE id = ?", [EMPTY, key])
            Path(path).with_name("receipt").unlink()
    (htco.work / "go").touch()
    wait_for(lambda: not htco.pool.queue())
    assert "30 done" in htco("run", "s.sub").stdout
    assert ledger(htco.work / "ledger") == once_each(30)


def test_a_service_that_a_command_starts_has_no_endpoint_until_it_is_asked(htco):
    def has_endpoint():
        return any(child.name() == "htco-http" for child in htco.service_processes()[0].children())

    htco("submit", htco.write("s.sub", f"executable = /bin/true\nrequirements = false\n{SMALL}queue"))
    Watch(htco, "s").until(0, "idle")
    assert not has_endpoint()
    assert {"htco-beat", "htco-worker"} < {child.name() for child in htco.service_processes()[0].children()}
    assert 'sweep="s"' in htco.get("/metrics")
    assert has_endpoint()
    htco("cancel", "s")
