"""Two services, each with its own state folder and real schedd, share PostgreSQL and Redis."""

import json
from contextlib import closing

import psutil
import pytest

from tests.pool.private_pool import SECOND_SCHEDD
from tests.pool.sweeps import SMALL, Watch, ledger, once_each
from tests.postgresql import Server
from tests.redis_server import real_redis
from tests.waiting import wait_for

JOB = '#!/bin/sh\nuntil test -e "$1.go"; do sleep 0.2; done\necho "$2" >> "$1.ledger"\n'
ITEMS = 6


@pytest.fixture(scope="module")
def database():
    with closing(Server()) as server:
        yield server


@pytest.fixture(scope="module")
def redis_url():
    with real_redis() as url:
        yield url


@pytest.fixture(scope="module")
def services(database, redis_url, start_pool, make_htco):
    pool = start_pool(second_schedd=True)
    shared = {"database_url": database.create_database(), "redis_url": redis_url}
    shared |= {"cap": 4, "poll_seconds": 1, "schedd_timeout_seconds": 5}  # three jobs and the placeholder
    # The first also names the other's schedd, and must leave it alone all the same.
    near = make_htco(pool, watch_schedds=SECOND_SCHEDD, **shared)
    far = make_htco(pool, schedd=SECOND_SCHEDD, **shared)
    for htco in (far, near):
        htco.server = htco.serve()
    return near, far


def submit(htco, name, *options, universe="vanilla"):
    if not (htco.work / "job.sh").exists():  # writing it as a job starts would leave doubt of what that ran
        htco.write("job.sh", JOB)
    text = f"universe = {universe}\nexecutable = job.sh\narguments = {name} $(Process)\n"
    htco.write(f"{name}.sub", f"{text}{SMALL}queue {ITEMS}\n")
    htco("submit", f"{name}.sub", *options)
    return Watch(htco, name)


def test_a_frozen_schedd_delays_only_its_own_sweep_and_one_service_shows_both(services, database):
    near, far = services
    follower = near.start("events", "--follow", "--json", "--last", "1000")
    # A frozen schedd also holds up the negotiator, which jobs of the local universe do without.
    here, there = submit(near, "here", universe="local"), submit(near, "there", "--schedd", SECOND_SCHEDD)
    wait_for(lambda: there.counts() == here.counts() == {"running": 3, "pending": 3})
    assert "sweep=there" in far.server.output.read_text()
    assert "sweep=there" not in near.server.output.read_text()
    assert f"htco adopt --schedd {SECOND_SCHEDD}" in near.server.output.read_text()
    refused = near("adopt", "--schedd", SECOND_SCHEDD, check=False)
    assert (refused.returncode, "still follows 3 jobs" in refused.stderr) == (1, True)

    schedd = near.pool.process("schedd2")
    schedd.suspend()
    try:
        wait_for(lambda: "gave no answer" in (there.status().reason or ""))
        (near.work / "here.go").touch()
        assert here.until_ended().ok
    finally:
        schedd.resume()
    database.stop()
    (near.work / "there.go").touch()
    wait_for(lambda: "cannot be used" in far.server.output.read_text())
    database.start()
    assert "6 done" in near("wait", "there").stdout

    assert ledger(near.work / "here.ledger") == ledger(near.work / "there.ledger") == once_each(ITEMS)
    status = far.json("status")
    assert {sweep["name"]: sweep["state"] for sweep in status["sweeps"]} == {"here": "done", "there": "done"}
    metrics = far.get("/metrics")
    assert len(status["schedds"]) == metrics.count("\nhtco_cap_jobs{") == 2
    assert 'state="done",sweep="here"' in metrics

    def done():
        events = map(json.loads, follower.output.read_text().split("\n")[:-1])
        return sorted(event["sweep"] for event in events if event["new"] == "done")

    wait_for(lambda: done() == ["here"] * ITEMS + ["there"] * ITEMS)


def test_a_schedd_without_jobs_moves_to_another_service_and_sigterm_leaves_nothing(services):
    near, far = services
    near("adopt", "--schedd", SECOND_SCHEDD)
    (near.work / "moved.go").touch()
    assert submit(near, "moved", "--schedd", SECOND_SCHEDD).until_ended().ok
    assert "sweep=moved" in near.server.output.read_text()
    assert "sweep=moved" not in far.server.output.read_text()

    processes = psutil.Process(near.server.pid).children(recursive=True)
    near.server.terminate()
    assert near.server.wait() == 0
    wait_for(lambda: not any(process.is_running() and process.status() != "zombie" for process in processes))
    assert near.service == {}
