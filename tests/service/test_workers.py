"""A real Celery worker on a real Redis: what it tells the supervisor, and when it makes way."""

import ssl
import time
from contextlib import contextmanager
from multiprocessing import get_context

import pytest

from tests.redis_server import real_redis
from tests.service.rig import SCHEDD, Rig
from tests.waiting import wait_for
from workers.runtime.context import task_seconds
from workers.supervisor import celery_app
from workers.supervisor.celery_app import Lane

FORK = get_context("fork")


@contextmanager
def worker_with_a_poll(rig):
    with real_redis() as url:
        queue = celery_app._queue(rig.home, SCHEDD, Lane.SCHEDD)
        processes = [
            FORK.Process(target=celery_app.run_worker, args=(rig.context, url, Lane.SCHEDD)),
            FORK.Process(target=lambda: celery_app._create(url).send_task("poll", queue=queue)),
        ]
        for process in processes:
            process.start()
        try:
            yield processes[0]
        finally:
            for process in processes:
                process.kill()
                process.join()


def test_a_running_task_sets_the_heartbeat_to_its_deadline_and_its_end_takes_that_back(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    started, may_end = FORK.Event(), FORK.Event()

    def poll(_):
        started.set()
        may_end.wait()

    monkeypatch.setitem(celery_app.TASKS, "poll", poll)
    pulse = celery_app.heartbeat(rig.home, SCHEDD, Lane.SCHEDD)
    before = time.time()
    with worker_with_a_poll(rig) as worker:
        wait_for(started.is_set, every_seconds=0.05)
        assert before <= pulse.stat().st_mtime - task_seconds(rig.settings) <= time.time()
        may_end.set()
        wait_for(lambda: pulse.stat().st_mtime <= time.time(), every_seconds=0.05)
        assert worker.is_alive()


def test_a_worker_that_has_grown_large_ends_its_task_and_then_leaves(tmp_path, monkeypatch):
    rig = Rig(tmp_path)
    ran = FORK.Event()
    monkeypatch.setitem(celery_app.TASKS, "poll", lambda _: ran.set())
    monkeypatch.setattr(celery_app, "_WORKER_BYTES", 0)
    with worker_with_a_poll(rig) as worker:
        wait_for(lambda: not worker.is_alive(), every_seconds=0.05)
        assert (ran.is_set(), worker.exitcode) == (True, 0)


@pytest.mark.parametrize("options", ["", "?ssl_ca_certs=/etc/ca.pem"])
def test_celery_checks_the_certificate_of_redis(options):
    with celery_app._create(f"rediss://127.0.0.1:1/0{options}") as app:
        assert app.connection().ssl["ssl_cert_reqs"] == ssl.CERT_REQUIRED
