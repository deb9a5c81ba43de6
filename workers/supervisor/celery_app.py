"""The Celery app: how its workers and beat are run, and how tasks are sent.

SQL is the truth and each tick enqueues whatever is outstanding. So there are no results, late
acknowledgements or retries, and a task that has waited too long is dropped.
"""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import suppress
from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Any

import psutil
from celery import Celery, beat, platforms, signals
from redis import Redis, RedisError

from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import stream
from orchestrator.store.database import Store
from workers.runtime import reactions, wakeups
from workers.runtime.context import Context, task_seconds
from workers.tasks.catalog import TASKS, run_task

log = logging.getLogger(__name__)

_WORKER_BYTES = 2**30

# Celery would rename our processes, and overwrite the environment that /proc shows of them.
platforms._setproctitle = None


class Lane(StrEnum):
    """Each schedd has a worker for each lane, so that slow work on files never delays a poll or a top-up."""

    SCHEDD = "worker"
    FILES = "files"

    @classmethod
    def of(cls, task: str) -> "Lane":
        return cls.SCHEDD if task in reactions.AT_THE_SCHEDD else cls.FILES


def heartbeat(home: Home, schedd: str, lane: Lane) -> Path:
    """The file's time is when that worker's last task ended, or by when the running one must end."""
    return home.schedd_folder(schedd) / ("heartbeat" if lane is Lane.SCHEDD else f"heartbeat-{lane}")


def _set_heartbeat(pulse: Path, seconds: float) -> None:
    with suppress(OSError):
        os.utime(pulse, (time.time() + seconds,) * 2)


def _create(redis_url: str) -> Celery:
    broker = redis_url.replace("unix://", "redis+socket://").replace("?db=", "?virtual_host=")
    if broker.startswith("rediss://") and "ssl_cert_reqs=" not in broker:  # kombu would take any certificate
        broker += f"{'&' if '?' in broker else '?'}ssl_cert_reqs=required"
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
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_transport_options={"socket_timeout": 10, "socket_connect_timeout": 10},
        worker_prefetch_multiplier=1,
        worker_enable_remote_control=False,
        worker_redirect_stdouts=False,
    )
    signals.setup_logging.connect(lambda **_: None, weak=False)  # keeps Celery from replacing our logging
    return app


def _queue(home: Home, schedd: str, lane: Lane) -> str:
    return f"htco.{home.id}.{schedd}" + ("" if lane is Lane.SCHEDD else f"/{lane}")


class _Sender:
    """Sends a task unless it already waits. Tasks read SQL when they run, so one run serves all news."""

    def __init__(self, app: Celery, redis: Redis, home: Home, settings: Settings) -> None:
        self._app = app
        self._redis = redis
        self._home = home
        self._settings = settings

    def _key(self, schedd: str, task: str) -> str:
        return f"htco:{self._home.id}:waiting:{task}:{schedd}"

    def send(self, schedd: str, tasks: Iterable[str]) -> None:
        for task in tasks:
            # The mark expires, since the task may be lost with its worker.
            if self._redis.set(self._key(schedd, task), 1, nx=True, ex=int(self._settings.poll_seconds) + 2):
                # The task must outlast those ahead of it, or a slow schedd would keep it from ever running.
                patience = len(TASKS) * task_seconds(self._settings)
                self._app.send_task(task, queue=_queue(self._home, schedd, Lane.of(task)), expires=patience)

    def note_start(self, schedd: str, task: str) -> None:
        with suppress(RedisError):
            self._redis.delete(self._key(schedd, task))


def preload() -> None:
    """Import before the fork what Celery imports at first use, so that all children share it."""
    for module in (
        "celery.apps.worker",
        "celery.worker.consumer",
        "celery.app.amqp",
        "kombu.transport.redis",
    ):
        import_module(module)


def run_worker(context: Context, redis_url: str, lane: Lane) -> None:
    """One process runs all tasks of a lane. Tasks at the schedd would take turns at its lock anyway."""
    app = _create(redis_url)
    sender = _Sender(app, context.redis, context.home, context.settings)
    pulse = heartbeat(context.home, context.name, lane)

    def register(name: str) -> None:
        def task(**arguments: Any) -> None:
            _set_heartbeat(pulse, task_seconds(context.settings))
            sender.note_start(context.name, name)
            following = run_task(context, name, **arguments)
            _set_heartbeat(pulse, 0)
            with suppress(RedisError):
                sender.send(context.name, following)
            if psutil.Process().memory_info().rss > _WORKER_BYTES:
                log.info("The %s of %s has grown large, and makes way for a new one", lane, context.name)
                os.kill(os.getpid(), signal.SIGTERM)

        app.task(name=name)(task)

    for name in TASKS:
        register(name)
    with suppress(OSError):  # a full disk must not keep the worker from starting
        pulse.touch()
    quiet = {"quiet": True, "without_gossip": True, "without_mingle": True, "without_heartbeat": True}
    # A pool would cost another process. The supervisor kills a worker whose task overstays its heartbeat.
    app.Worker(pool_cls="solo", queues=[_queue(context.home, context.name, lane)], **quiet).start()


def run_beat(home: Home, settings: Settings, store: Store, schedds: Sequence[str], redis_url: str) -> None:
    app = _create(redis_url)
    app.conf.beat_schedule = {
        f"{task} {schedd}": {
            "task": task,
            "schedule": settings.poll_seconds,
            "options": {
                "queue": _queue(home, schedd, Lane.of(task)),
                "expires": max(settings.poll_seconds, 2),
            },
        }
        for schedd in schedds
        for task in ("poll", "record_usage")  # one task for each lane, which keeps its heartbeat fresh
    }
    redis = stream.connect(redis_url)
    sender = _Sender(app, redis, home, settings)
    threading.Thread(
        target=_send_early_polls, args=(app, sender, home, schedds, redis_url), daemon=True
    ).start()
    threading.Thread(target=_react, args=(sender, redis, home, store, schedds, settings), daemon=True).start()
    if settings.group_folder and schedds:
        threading.Thread(target=_send_feed_tasks, args=(sender, schedds[0], settings), daemon=True).start()
    beat.Service(app, scheduler_cls="celery.beat:Scheduler").start()  # this scheduler writes no file


def _send_feed_tasks(sender: _Sender, schedd: str, settings: Settings) -> None:
    """Feeds have their own timer, since a poll may fail, and beat's ticks expire while their lane is busy."""
    while True:
        try:
            sender.send(schedd, ["publish_feed", *["read_feeds"] * settings.reads_feeds])
        except Exception as error:
            log.debug("No feeds this time: %s", error)  # the supervisor brings Redis back
        time.sleep(settings.poll_seconds)


def _react(
    sender: _Sender, redis: Redis, home: Home, store: Store, schedds: Sequence[str], settings: Settings
) -> None:
    """Follow the stream of moves. It is short, and a task too many does no harm, so read all of it."""
    after = "0"
    while True:
        try:
            entries = stream.read_moves(redis, home, store, after, wait_ms=4000)
            for schedd in schedds:
                sender.send(
                    schedd, reactions.to_entries(entries, schedd, has_feed=bool(settings.group_folder))
                )
            after = entries[-1].id if entries else after
        except Exception as error:
            log.debug("No reactions: %s", error)  # each tick's scan stands in
            time.sleep(1)


def _send_early_polls(
    app: Celery, sender: _Sender, home: Home, schedds: Sequence[str], redis_url: str
) -> None:
    redis = stream.connect(redis_url)
    watchers = {schedd: wakeups.Watcher(redis, home, schedd) for schedd in schedds}
    has_polled = set()
    while True:
        for schedd, watcher in watchers.items():
            try:
                if watcher.should_poll():
                    early = schedd in has_polled  # the first stands in for a tick
                    arguments = {"early": early, "scan": watcher.was_asked}
                    app.send_task(
                        "poll", kwargs=arguments, queue=_queue(home, schedd, Lane.SCHEDD), expires=10
                    )
                    has_polled.add(schedd)
                sender.send(schedd, (task for task in watcher.due_tasks() if task in TASKS))
            except Exception as error:
                log.debug("No early poll: %s", error)  # the ticks go on
                time.sleep(1)
        time.sleep(min((watcher.look_seconds for watcher in watchers.values()), default=1))
