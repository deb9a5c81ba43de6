"""The Celery app: its tasks, its beat schedule, and how a worker and beat are run.

SQL is the truth and each poll enqueues whatever is outstanding. So there are no results, late
acknowledgements or retries, and a task that has waited too long is dropped.
"""

import logging
import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from celery import Celery, beat, signals
from redis import RedisError

from orchestrator.errors import HtcoError
from orchestrator.host.home import Home
from orchestrator.host.processes import die_with
from orchestrator.host.settings import Settings
from orchestrator.store import stream
from workers.runtime import wakeups
from workers.runtime.context import Context, task_seconds
from workers.tasks.look_at_pool import look_at_pool
from workers.tasks.merge import merge
from workers.tasks.poll.task import poll
from workers.tasks.record_usage import record_usage
from workers.tasks.recover.task import recover
from workers.tasks.top_up.task import top_up

log = logging.getLogger(__name__)

TASKS: dict[str, Callable[..., list[str] | None]] = {
    task.__name__: task for task in (poll, recover, merge, top_up, look_at_pool, record_usage)
}


def run_task(context: Context, name: str, **arguments: Any) -> list[str]:
    """Run one task, keep its books and publish its transitions. Returns the tasks that are to follow."""
    started, following, failed = time.monotonic(), None, True
    try:
        following, failed = TASKS[name](context, **arguments), False
    except HtcoError as error:
        log.warning("%s: %s", name, error)
    except Exception:
        log.exception("%s failed; the next poll will send it again", name)
    context.tally.add(name, time.monotonic() - started, failed)
    with suppress(HtcoError, RedisError):  # the next task catches up
        context.tally.save_if_due(context.store)
        stream.publish(context.redis, context.home, context.store)
    return following or []


def heartbeat(home: Home, schedd: str) -> Path:
    """Bears the time at which the schedd's last task ended, or by which the running one must."""
    return home.schedd_folder(schedd) / "heartbeat"


def _expect_pulse(pulse: Path, seconds: float) -> None:
    with suppress(OSError):
        os.utime(pulse, (time.time() + seconds,) * 2)


def _create(redis_url: str, settings: Settings) -> Celery:
    broker = redis_url.replace("unix://", "redis+socket://").replace("?db=", "?virtual_host=")
    # Celery lets these override any configuration, and a user may have set them for an app of their own.
    for name in (
        "CELERY_BROKER_URL",
        "CELERY_BROKER_READ_URL",
        "CELERY_BROKER_WRITE_URL",
        "CELERY_RESULT_BACKEND",
    ):
        os.environ.pop(name, None)
    app = Celery("htco", broker=broker)
    app.conf.update(
        task_ignore_result=True,
        task_time_limit=task_seconds(settings),
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 10},
        worker_prefetch_multiplier=1,
        worker_lost_wait=0.5,  # there is no result to wait for
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
        worker_max_memory_per_child=1_000_000,  # KiB
    )
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps ours
    return app


def _queue(home: Home, schedd: str) -> str:
    return f"htco.{home.id}.{schedd}"


def run_worker(context: Context, redis_url: str) -> None:
    """One process runs a schedd's tasks, since they would take turns at its lock anyway."""
    app, queue = _create(redis_url, context.settings), _queue(context.home, context.name)
    pulse, parent = heartbeat(context.home, context.name), os.getpid()

    def register(name: str) -> None:
        def task(**arguments: Any) -> None:
            _expect_pulse(pulse, task_seconds(context.settings))
            following = run_task(context, name, **arguments)
            _expect_pulse(pulse, 0)
            for other in following:
                # It must outlast the tasks ahead of it, or a slow schedd would keep it from ever running.
                app.send_task(other, queue=queue, expires=len(TASKS) * task_seconds(context.settings))

        app.task(name=name)(task)

    def on_start(**_: Any) -> None:
        die_with(parent)
        with suppress(OSError):  # a full disk must not keep the worker from starting
            pulse.touch()

    for name in TASKS:
        register(name)
    signals.worker_process_init.connect(on_start, weak=False)
    quiet = {"quiet": True, "without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    app.Worker(pool_cls="prefork", concurrency=1, queues=[queue], **quiet).start()


def run_beat(home: Home, settings: Settings, schedds: Sequence[str], redis_url: str) -> None:
    app = _create(redis_url, settings)
    app.conf.beat_schedule = {
        schedd: {
            "task": "poll",
            "schedule": settings.poll_seconds,
            "options": {"queue": _queue(home, schedd), "expires": max(settings.poll_seconds, 2)},
        }
        for schedd in schedds
    }
    threading.Thread(target=_send_early_polls, args=(app, home, schedds, redis_url), daemon=True).start()
    beat.Service(app, scheduler_cls="celery.beat:Scheduler").start()  # this scheduler writes no file


def _send_early_polls(app: Celery, home: Home, schedds: Sequence[str], redis_url: str) -> None:
    redis = stream.connect(redis_url)
    watchers = {schedd: wakeups.Watcher(redis, home, schedd) for schedd in schedds}
    has_polled = set()
    while True:
        for schedd, watcher in watchers.items():
            try:
                if watcher.should_poll():
                    early = schedd in has_polled  # the first stands in for a tick
                    app.send_task("poll", kwargs={"early": early}, queue=_queue(home, schedd), expires=10)
                    has_polled.add(schedd)
            except Exception as error:
                log.debug("No early poll: %s", error)  # the ticks go on
                time.sleep(1)
        time.sleep(min((watcher.look_seconds for watcher in watchers.values()), default=1))
