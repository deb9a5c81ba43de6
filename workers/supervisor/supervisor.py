"""Keep Redis, beat, a worker for each schedd and the HTTP endpoint alive, and polling."""

import logging
import os
import select
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

import psutil
from redis import RedisError

from orchestrator.condor import expressions
from orchestrator.condor.connection import default_name
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit.additions import Probe
from orchestrator.condor.submit.launcher import launcher_text
from orchestrator.errors import HtcoError, UnavailableError
from orchestrator.files import publishing
from orchestrator.host import autostart, service, succession
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import stream
from orchestrator.store.database import SCHEMA, Store
from orchestrator.store.polling import schedds
from orchestrator.store.sweeps import sweeps
from orchestrator.system.processes import call_in_child, freeze_gc
from workers.runtime.context import Context
from workers.supervisor import celery_app, private_redis, watching
from workers.supervisor.celery_app import Lane
from workers.supervisor.children import Child
from workers.supervisor.listener import Listener, url_of

log = logging.getLogger(__name__)

IDLE_SECONDS = 60
_LOOK_SECONDS = 1
_CHECK_SECONDS = 5
_LOG_BYTES = 10 * 2**20


class Supervisor:
    def __init__(
        self, home: Home, settings: Settings, listener: Listener, *, on_demand: bool, stays: bool
    ) -> None:
        """A service started on demand gives way to `htco serve`. Unless it `stays`, it leaves when idle."""
        self._home = home
        self._settings = settings
        self._on_demand = on_demand
        self._stays = stays or settings.repair_my_jobs
        self.installation = succession.Installation()
        # The launcher is read now, so that an upgrade cannot give jobs a probe that this code does not know.
        launcher_text()
        # A child migrates, so that the service does not carry Alembic for the rest of its life.
        call_in_child(lambda: Store.open(home, settings).is_shared, seconds=86400, what="The migration")
        self._store = Store.open(home, settings)
        self._watched = expressions.watched(
            settings.users_followed(service.account()), settings.watch_groups, settings.watch_constraint
        )
        # The supervisor's own reads must not wait for a database that a stopped child holds.
        self._impatient = Store(self._store.engine.url, busy_seconds=1)
        self._configured = [settings.schedd or default_name(), *settings.watch_schedds]
        self._socket = listener.follow(settings)
        self._register()
        watching.forget_unwatched(home, settings, self._store, [*self._configured, *self.busy_schedds()])
        self._private = None if settings.redis_url else private_redis.PrivateRedis(service.redis_server())
        self._redis_url = settings.redis_url or f"unix://{self._private and self._private.socket}"
        self._redis = Child("Redis server", self._private.run) if self._private else None
        self._http = Child("HTTP endpoint", partial(self._serve_http, self._socket)) if self._socket else None
        # The endpoint starts at once if it has the metrics token to write.
        self._is_http_wanted = not on_demand or settings.metrics_need_token
        self._workers: dict[tuple[str, Lane], Child] = {}
        self._beat = Child(
            "beat", lambda: celery_app.run_beat(home, settings, self._store, self._served, self._redis_url)
        )
        self._redis_answered_at = time.monotonic()

    @property
    def _served(self) -> list[str]:
        return sorted({name for name, _ in self._workers})

    def _serve_http(self, listening: socket.socket) -> None:
        from workers.web import http  # only this child needs it, and it may never be started

        http.serve(http.create_app(self._home, self._settings, self._store), listening)

    def _rest(self) -> None:
        """Most services that start on demand never get a request, so their endpoint waits for the first."""
        poller = select.poll()
        if self._socket and not self._is_http_wanted:
            poller.register(self._socket, select.POLLIN)
        self._is_http_wanted |= bool(poller.poll(_LOOK_SECONDS * 1000))

    def _register(self) -> None:
        with self._store.write() as session:
            for name in self._configured:
                if (schedd := schedds.register(session, name, self._home)).home != self._home.id:
                    log.warning(
                        "The schedd %s is left to the service on %s. `htco adopt --schedd %s` moves it here.",
                        *(name, schedd.host, name),
                    )
            busy = sweeps.busy_schedds(session, self._home.id)
            overdue_at = time.time() + self._settings.overdue_seconds
            schedds.note_service_start(session, self._home, {*self._configured, *busy}, overdue_at)

    def run(self, stopping: threading.Event, has_new_settings: Callable[[], bool]) -> None:
        """Run until `stopping` is set, the settings or htco change, or the service is idle for a minute."""
        celery_app.preload()
        freeze_gc()
        try:
            self._start_redis()
            with suppress(RedisError), stream.connect(self._redis_url) as redis:
                redis.delete(stream.key(self._home, self._store))  # it may be ahead of a restored database
            self._announce()
            busy_at = time.monotonic()
            checked_at = float("-inf")
            while not stopping.is_set() and not has_new_settings():
                if time.monotonic() - checked_at >= _CHECK_SECONDS:
                    checked_at = time.monotonic()
                    has_work = self._follow_work()
                    autostart.note_work(self._home, has_work or autostart.is_always_wanted(self._settings))
                    if has_work:
                        busy_at = checked_at
                    elif not self._stays and checked_at - busy_at > IDLE_SECONDS:
                        log.info("No work for a minute")
                        return
                    if self.installation.has_changed():
                        log.info("htco's files have changed. Starting again with the new code")
                        return
                    self._check_health()
                http = self._http if self._is_http_wanted else None
                for child in filter(None, (self._redis, http, *self._workers.values(), self._beat)):
                    child.keep_alive()
                self._rest()
        finally:
            self._shut_down()

    def busy_schedds(self) -> set[str]:
        with self._store.read() as session:
            return sweeps.busy_schedds(session, self._home.id)

    def _follow_work(self) -> bool:
        """Give each of our schedds a worker. Returns whether there is work."""
        try:
            self._impatient.is_current()  # ends the service if a newer htco has migrated the database
            with self._impatient.read() as session:
                busy = sweeps.busy_schedds(session, self._home.id)
                ours = {schedd.name for schedd in schedds.served_by(session, self._home)}
        except UnavailableError:
            return True  # the workers report it
        wanted = {*self._configured, *busy, *self._served} & ours
        for name in wanted ^ set(self._served):
            for lane in Lane:
                if name in wanted:
                    self._workers[name, lane] = Child(
                        f"{lane} of {name}", partial(self._run_worker, name, lane)
                    )
                else:
                    self._workers.pop((name, lane)).stop(3)
            self._beat.stop(1)  # Beat starts again with the new schedule.
        return bool(busy)

    def _run_worker(self, name: str, lane: Lane) -> None:
        settings = self._settings
        schedd = RealSchedd(
            name=name,
            service=self._home.id,
            probe=Probe(
                settings.probe_folder or self._home.path / "probe",
                settings.sample_seconds,
                settings.period_seconds,
            ),
            folder=self._home.schedd_folder(name),
            timeout_seconds=settings.schedd_timeout_seconds,
            watched=self._watched,
        )
        context = Context(
            home=self._home,
            settings=settings,
            store=self._store,
            redis=stream.connect(self._redis_url),
            name=name,
            schedd=schedd,
            user=service.account(),
        )
        celery_app.run_worker(context, self._redis_url, lane)

    def _start_redis(self) -> None:
        deadline = time.monotonic() + 20
        while self._redis and not self._redis_answers():
            if time.monotonic() > deadline:
                raise HtcoError(f"{service.redis_server()} does not start. Run it by hand to see why.")
            self._redis.keep_alive()
            time.sleep(0.05)
        if not self._redis and not self._redis_answers():
            log.warning("The server at redis_url does not answer. Nothing is polled until it does.")

    def _redis_answers(self) -> bool:
        with suppress(RedisError), stream.connect(self._redis_url) as redis:
            if redis.set(f"htco:{self._home.id}:served", 1, nx=True):
                # Redis was restarted or flushed. A worker does not always find its way back by itself.
                for child in (self._beat, *self._workers.values()):
                    child.stop(3)
            self._redis_answered_at = time.monotonic()
            return True
        return False

    def _announce(self) -> None:
        if (killed := service.Announcement.read(self._home)) and killed.redis_socket:
            private_redis.remove_folder(killed.redis_socket)
        url = url_of(self._socket) if self._socket else ""
        service.Announcement(
            pid=os.getpid(),
            started_at=psutil.Process().create_time(),
            url=url,
            redis_socket=str(self._private.socket) if self._private else None,
            on_demand=self._on_demand,
            settings=service.digest(self._settings),
            schema=SCHEMA,
            stays=self._stays,
        ).write(self._home)
        log.info(
            "Serving %s; %s", self._home.path, f"metrics are at {url}/metrics" if url else "no port is open"
        )

    def _check_health(self) -> None:
        self._home.claim()  # ends the service if another host has adopted the folder
        with suppress(OSError):
            os.utime(self._home.path / "service.json")
        if not self._redis_answers() and self._redis and time.monotonic() - self._redis_answered_at > 15:
            self._redis.kill("it does not answer")
            self._redis_answered_at = time.monotonic()
        # A Celery worker can stop consuming and still answer pings, so only finished tasks count.
        patience = 3 * self._settings.poll_seconds + 30
        for (name, lane), worker in self._workers.items():
            with suppress(OSError):
                pulse = celery_app.heartbeat(self._home, name, lane)
                heard_at = max(worker.started_at, pulse.stat().st_mtime if pulse.exists() else 0)
                if time.time() - heard_at > patience:
                    worker.kill("it has stopped finishing tasks")
                    self._beat.kill("polls have stopped")
        self._bound_log()

    def _bound_log(self) -> None:
        # Every process appends to the log through an inherited descriptor, so it is copied, not renamed.
        with suppress(OSError):
            if self._home.log.stat().st_size > _LOG_BYTES:
                shutil.copyfile(self._home.log, f"{self._home.log}.1")
                os.truncate(self._home.log, 0)

    def _shut_down(self) -> None:
        self._beat.stop(1)
        for (_, lane), worker in self._workers.items():
            # The worker gets time to finish a task, though killing it loses nothing either.
            worker.stop(8 if lane is Lane.SCHEDD else 3)
        if self._http:
            self._http.stop(1)
        if self._redis and self._private:
            self._redis.stop(2)
            private_redis.remove_folder(self._private.socket)
        with suppress(HtcoError):  # the tasks have said why
            publishing.publish(self._home, self._settings, self._impatient, time.time())
