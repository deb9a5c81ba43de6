"""The faults. Each takes the scene and a length in seconds, and returns once it has struck."""

import os
import resource
import signal
import sqlite3
import threading
import time
from contextlib import closing, suppress
from functools import partial

import psutil
from redis import RedisError

from orchestrator.store import stream
from tests.faults.scene import STALL_SECONDS
from tests.waiting import wait_for

ROLES = ("supervisor", "beat", "worker", "files", "call", "http", "redis")
SIGNALS = {"kill -9": signal.SIGKILL, "SIGSTOP": signal.SIGSTOP}


def _strike(attempt, what):
    """Try until the moment has come: an earlier fault may have taken the target away."""

    def guarded():
        with suppress(psutil.NoSuchProcess, KeyError, RedisError, sqlite3.OperationalError):
            return attempt()

    return wait_for(guarded, what, timeout_seconds=STALL_SECONDS, every_seconds=0.005)


def _signal(process, number):
    if process.status() in (psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED):
        return None
    process.send_signal(number)
    return process


def _resume(process):
    with suppress(psutil.NoSuchProcess):
        process.resume()


def hit_process(role, number, scene, seconds):
    """The service must deal with a stopped child by itself."""

    def hit():
        return _strike(lambda: _signal(scene.processes()[role], number), f"the {role}")

    if (role, number) == ("supervisor", signal.SIGSTOP):
        scene.outage(role, seconds, hit, _resume)
    else:
        hit()


def _during_a_submit(scene, act):
    """Call `act` with the worker's process while an attempt is committed and not confirmed."""
    since = time.time()
    task = None
    looked_at = 0

    def attempt():
        nonlocal task, looked_at
        if time.time() - looked_at > 1:
            looked_at = time.time()
            task = scene.processes().get("worker")
            scene.allow(min(scene.allowed, len(scene.runs())) + 1)  # so that there will be room to fill
        with closing(sqlite3.connect(scene.htco.home / "state.db", timeout=0)) as database:
            fresh = (
                "SELECT 1 FROM job WHERE next_step != 'closed' AND state = 'submitting' AND submitted_at > ?"
            )
            return task and database.execute(fresh, [since]).fetchone() and act(task)

    return _strike(attempt, "a submit")


def hit_before_submit(number, scene, _):
    """The read lock that we hold keeps it from confirming, and its submitter needs longer than we do."""
    _during_a_submit(scene, partial(_signal, number=number))


def hit_before_confirm(number, scene, _):
    def act(task):
        deadline = time.monotonic() + 1
        while not (submitters := task.children()) and time.monotonic() < deadline:
            pass
        if not submitters:
            return False
        task.suspend()
        with suppress(psutil.NoSuchProcess):
            while submitters[0].status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.005)
            task.send_signal(number)
        return True

    _during_a_submit(scene, act)


def flush_redis(scene, _):
    def flush():
        with stream.connect(f"unix://{scene.htco.service['redis_socket']}") as redis:
            return redis.flushall()

    _strike(flush, "Redis")


def _hit_daemon(scene, name, number):
    return _strike(lambda: (daemon := scene.pool.find(name)) and _signal(daemon, number), name)


def kill_daemon(name, scene, _):
    """A client that dies before HTCondor's procd has read its request wedges that, and the whole pool."""
    daemon = _hit_daemon(scene, name, signal.SIGSTOP)
    time.sleep(1)
    with suppress(psutil.NoSuchProcess):
        daemon.kill()


def freeze_schedd(scene, seconds):
    scene.outage("schedd", seconds, partial(_hit_daemon, scene, "schedd", signal.SIGSTOP), _resume)


def _set_history(scene, path):
    with scene.pool.config.open("a") as config:
        config.write(f"HISTORY = {path}\n")
    if schedd := scene.pool.find("schedd"):  # one that is down reads it as it starts
        with suppress(psutil.NoSuchProcess):
            schedd.send_signal(signal.SIGHUP)


def disable_history(scene, seconds):
    begin = partial(_set_history, scene, "")

    def end(_):
        _set_history(scene, "$(SPOOL)/history")

    scene.outage("history", 3 * seconds, begin, end, destroys="history")


def rotate_history_away(scene, _):
    def begin():
        for path in scene.pool.folder.glob("spool/history*"):
            path.unlink(missing_ok=True)
        _set_history(scene, "$(SPOOL)/history")

    scene.outage("history", 0, begin, lambda _: None, destroys="history")


def damage_event_logs(damage, scene, _):
    def begin():
        for path in _strike(lambda: list(scene.htco.home.glob("schedds/*/*.log")) or _nudge(scene), "a log"):
            with suppress(FileNotFoundError):
                damage(path)

    scene.outage("log", 0, begin, lambda _: None, destroys="log")


def _nudge(scene):
    scene.allow(len(scene.runs()) + 1)


def fill_disk(scene, seconds, *, during_a_submit=False):
    def fill(_=None):
        return _limit_files(scene, 0)

    begin = partial(_during_a_submit, scene, fill) if during_a_submit else fill
    scene.outage("disk", seconds, begin, lambda _: _limit_files(scene, resource.RLIM_INFINITY))


def _limit_files(scene, size):
    """The service's own writes fail as on a full disk. The schedd's do not."""
    for process in scene.processes().values():
        with suppress(psutil.Error):
            process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))
    return True


def lock_database(scene, seconds):
    def lock():
        database = sqlite3.connect(
            scene.htco.home / "state.db", isolation_level=None, check_same_thread=False
        )
        return database.execute("BEGIN EXCLUSIVE").connection

    scene.outage("database", seconds, partial(_strike, lock, "the database"), sqlite3.Connection.close)


def start_two_services(scene, _):
    scene.replace_supervisor(2)
    wait_for(lambda: len(scene.supervisors()) == 1, "one to give way", timeout_seconds=STALL_SECONDS)


def slow_schedd(scene, seconds):
    """It gets a tenth of each second."""
    over = threading.Event()

    def throttle():
        while not over.wait(0.1):
            schedd = _hit_daemon(scene, "schedd", signal.SIGSTOP)
            over.wait(0.9)
            _resume(schedd)

    thread = threading.Thread(target=throttle)
    scene.outage("schedd", 2 * seconds, thread.start, lambda _: (over.set(), thread.join()))


def hide_folder(scene, seconds):
    """As when its disk is unmounted. Where it can, HTCondor would make the folder anew."""
    folder = scene.folder_of("shipped")
    away = folder.parent.with_name("away")

    def begin():
        folder.parent.rename(away)
        folder.parent.mkdir(0o555)

    def end(_):
        away.replace(folder.parent)

    scene.outage("folder", seconds, begin, end)


def update(scene, seconds, *, is_killed):
    """A user whose command has failed or died runs it again."""
    scene.sizes["plain"] += 2
    start = partial(
        scene.htco.start, *scene.submit_command("plain"), "--update", cwd=scene.folder_of("plain")
    )
    if is_killed:
        process = start()
        time.sleep(0.5 + seconds % 1.5)
        process.kill()
        process.wait()
    wait_for(lambda: start().wait() == 0, "an update", timeout_seconds=STALL_SECONDS)


def damage_feed(damage, scene, _):
    for path in _strike(lambda: list(scene.feeds.glob("*.json")), "a feed"):
        with suppress(FileNotFoundError):
            damage(path)


def kill_groups_service(scene, _):
    scene.group_service.kill()
    scene.group_service.wait()
    scene.group_service = scene.group.serve()


def cut_off(host, scene, seconds):
    """About every other outage outlasts the jobs' lease."""
    begin = partial(scene.pool.set_link, host, "down")
    scene.outage(host, min(5 * seconds, 90), begin, lambda _: scene.pool.set_link(host, "up"))


KINDS = {
    **{
        f"{verb} of the {role}": partial(hit_process, role, number)
        for verb, number in SIGNALS.items()
        for role in ROLES
    },
    **{
        f"{verb} between {moment}": partial(hit, number)
        for verb, number in SIGNALS.items()
        for moment, hit in (
            ("commit and submit", hit_before_submit),
            ("submit and confirm", hit_before_confirm),
        )
    },
    "Redis flushed": flush_redis,
    "schedd killed": partial(kill_daemon, "schedd"),
    "schedd restarted": lambda scene, _: _hit_daemon(scene, "schedd", signal.SIGQUIT),
    "schedd frozen": freeze_schedd,
    "schedd slow": slow_schedd,
    "a sweep's folder gone": hide_folder,
    "an update": partial(update, is_killed=False),
    "kill -9 of an update": partial(update, is_killed=True),
    "feed cut off": partial(damage_feed, lambda path: os.truncate(path, 50)),
    "feed deleted": partial(damage_feed, os.unlink),
    "kill -9 of the group's service": kill_groups_service,
    "startd killed": lambda scene, seconds: kill_daemon(scene.startd, scene, seconds),
    "history disabled": disable_history,
    "history rotated away": rotate_history_away,
    "event log truncated": partial(damage_event_logs, lambda path: os.truncate(path, 0)),
    "event log deleted": partial(damage_event_logs, os.unlink),
    "disk full": fill_disk,
    "disk full during a submit": partial(fill_disk, during_a_submit=True),
    "database locked": lock_database,
    "two services started at once": start_two_services,
}
ACROSS_HOSTS = {
    **{f"{host} cut off": partial(cut_off, host) for host in ("login2", "node1", "node2")},
    "an edit": lambda scene, _: scene.pipeline.edit(),
    "an edit that breaks a stage": lambda scene, _: scene.pipeline.edit(breaks=True),
    "kill -9 of a refresh": lambda scene, _: _strike(scene.pipeline.kill_refresh, "a refresh"),
}
