"""Is this machine, this account and this schedd fit to run sweeps?"""

import fcntl
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import psutil
from redis import RedisError

from orchestrator.condor import expressions, site
from orchestrator.condor.connection import default_name
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit import credentials
from orchestrator.condor.submit.additions import Probe
from orchestrator.core import units
from orchestrator.errors import HtcoError
from orchestrator.explain.doctor import group_checks, service_checks
from orchestrator.explain.doctor.service_checks import Answer, Level
from orchestrator.host import faults, logins, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings, origins
from orchestrator.store import stream
from orchestrator.store.database import Store
from orchestrator.store.group import history

_SECONDS = 20
_SOON_SECONDS = 6 * 3600
_LOW_BYTES = 500 * units.MIB
_LOW_INODES = 1000
_SHARED = ("nfs", "lustre", "gpfs", "afs", "auristor", "ceph", "beegfs", "cifs", "smb", "fuse")
_FS_1004 = (
    "The schedd refused file-system authentication (FS:1004). Current bindings tie that proof of identity to"
    " the connection, which older schedds cannot do. Ask the site to upgrade, or authenticate with a token"
    " (condor_token_fetch) or Kerberos. Failing that, you can export _CONDOR_{knob}=false, which gives up a"
    " protection against relayed authentication; htco never does that for you."
)


@dataclass(frozen=True, kw_only=True)
class Result:
    check: str
    level: Level
    message: str


def examine(schedd: str | None) -> Iterator[Result]:
    """One failed check never hides the others, except those that depend on it."""
    home = Home.locate()
    logins.offer(home)
    yield _run("account", lambda: ("ok", service.account()))
    try:
        settings = load_settings(home)
        yield from _settings(home, settings)
    except HtcoError as error:
        yield Result(check="settings", level="error", message=str(error))
        settings = Settings.model_construct()
    name = schedd or settings.schedd or default_name()
    yield (version := _run("version", lambda: _version(name)))
    if version.level != "error":
        yield (authentication := _run("authentication", lambda: _authentication(name)))
        if authentication.level != "error":
            yield _run("cap", lambda: _cap(name, settings))
    if settings.watches or settings.watch_schedds:
        for watched in dict.fromkeys([name] if schedd else [name, *settings.watch_schedds]):
            yield _run("watching", partial(_watching, watched, settings))
    yield _run("kerberos", lambda: _expiry(credentials.ticket(os.environ), credentials.site_uses_kerberos()))
    yield _run("proxy", lambda: _expiry(credentials.proxy(credentials.default_proxy(os.environ)), False))
    yield _run("redis", lambda: _redis(settings))
    yield (folder := _run("state folder", lambda: _folder(home)))
    if folder.level != "error":
        yield _run("locks", lambda: _locks(home.path))
        yield _run("space", lambda: _space(home.path))
        yield _run("database", lambda: _database(home, settings))
        yield _run("service", lambda: _service(home, settings))
        yield _run("last error", lambda: service_checks.last_error(home, Store.open(home, settings)))
        yield _run("omissions", lambda: service_checks.omissions(home, Store.open(home, settings)))
        yield _run("logout", lambda: service_checks.after_logout(home, settings))
        if settings.watches:
            yield _run("history", lambda: _history(Store.open(home, settings)))
        if settings.group_folder:
            polled = [name, *settings.watch_schedds]
            for check, is_well, message in group_checks.examine(
                home, settings, settings.group_folder, polled
            ):
                yield Result(check=check, level="ok" if is_well else "warning", message=message)


def _run(check: str, test: Callable[[], Answer]) -> Result:
    try:
        level, message = test()
    except (HtcoError, OSError) as error:
        level = "error"
        message = str(error)
    return Result(check=check, level=level, message=message)


def _settings(home: Home, settings: Settings) -> Iterator[Result]:
    try:
        found = origins(home, settings)
    except HtcoError as error:
        yield Result(check="settings", level="warning", message=f"The group's defaults are not used. {error}")
        return
    by_origin: dict[str, list[str]] = defaultdict(list)
    for name, origin in sorted(found.items()):
        by_origin[origin].append(name)
    for message in [f"{', '.join(names)} from {origin}" for origin, names in by_origin.items()] or [
        "defaults"
    ]:
        yield Result(check="settings", level="ok", message=message)


def _version(name: str) -> Answer:
    ours = site.bindings_version()
    theirs = site.schedd_version(name, _SECONDS)
    text = f"bindings {'.'.join(map(str, ours))}, schedd {name} {'.'.join(map(str, theirs)) or 'unknown'}"
    if theirs and abs(ours[0] - theirs[0]) > 1:
        return (
            "warning",
            f"{text}. HTCondor supports one major version apart; use closer bindings if you can.",
        )
    return "ok", text


def _authentication(name: str) -> Answer:
    try:
        identity = site.identity(name, _SECONDS)
    except HtcoError as error:
        is_fs = "FS:1004" in str(error) and site.checks_channel_binding()
        return "error", _FS_1004.format(knob=site.CHANNEL_BINDING) if is_fs else str(error)
    note = "" if site.checks_channel_binding() else f", with {site.CHANNEL_BINDING} turned off"
    return "ok", f"{identity.user} by {identity.method}{note}"


def _cap(name: str, settings: Settings) -> Answer:
    schedd = RealSchedd(name=name, service="", probe=Probe(Path(), 0, 0), timeout_seconds=_SECONDS)
    limit = schedd.owner_limit()
    cap, reserve = settings.cap_and_reserve(limit)
    queued = len(schedd.queue(owner=service.account(), watch=False))
    origin = "the schedd's MAX_JOBS_PER_OWNER" if cap < settings.cap else "the setting `cap`"
    text = f"{cap:,} jobs ({origin}), {reserve:,} kept for hand submits, {queued:,} in the queue"
    return ("ok", text) if queued < cap else ("warning", f"{text}. Nothing is submitted until some leave.")


def _watching(name: str, settings: Settings) -> Answer:
    choice = expressions.watched(settings.watch_users, settings.watch_groups, settings.watch_constraint)
    if choice is None:
        return "warning", f"Nothing is watched on {name}. Set watch_users, watch_groups or watch_constraint."
    probe = Probe(Path(), 0, 0)
    schedd = RealSchedd(name=name, service="", probe=probe, timeout_seconds=_SECONDS, watched=choice)
    owners = [
        ad.owner
        for ad in schedd.queue(owner=service.account(), watch=True)
        if ad.watched and not ad.is_cluster
    ]
    if not owners:
        return "warning", f"No job on {name} matches now. Compare with `condor_q -allusers -name {name}`."
    return "ok", f"{units.counted(len(owners), 'job')} of {units.counted(len(set(owners)), 'user')} on {name}"


def _history(store: Store) -> Answer:
    with store.read() as session:
        states = [state for state, _ in history.followed(session)]
    for state in states:
        if state.error or state.is_disabled:
            why = state.error or "It is turned off; ask the site."
            return "warning", f"Figures lack short jobs, since that of {state.schedd} cannot be read. {why}"
    if since := max((state.complete_since for state in states), default=0):
        return "ok", f"complete for the last {units.duration(max(1, time.time() - since))}"
    return "ok", "complete" if states else "not read yet; `htco serve` does that"


def _expiry(credential: credentials.Credential, is_needed: bool) -> Answer:
    if credential.expires_at is None:
        missing = f"no {credential.kind} found in {credential.place}"
        return (
            ("warning", f"{missing}, but this site sends one. {credential.remedy}")
            if is_needed
            else ("ok", missing)
        )
    left = credential.expires_at - time.time()
    if left <= 0:
        return "error" if is_needed else "warning", f"The {credential.kind} has expired. {credential.remedy}"
    text = f"valid for {units.duration(left)}"
    return ("ok", text) if left > _SOON_SECONDS else ("warning", f"{text}. {credential.remedy}")


def _redis(settings: Settings) -> Answer:
    if settings.redis_url is None:
        return "ok", f"the service starts {service.redis_server()}"
    try:
        with stream.connect(settings.redis_url) as redis:
            redis.ping()
    except (RedisError, ValueError) as error:
        return "error", f"The server at redis_url does not answer: {error} Start it, or unset redis_url."
    return "ok", "the server at redis_url answers"


def _folder(home: Home) -> Answer:
    home.prepare()
    place = home.path.resolve()
    mounts = [mount for mount in psutil.disk_partitions(all=True) if place.is_relative_to(mount.mountpoint)]
    kind = (
        max(reversed(mounts), key=lambda mount: len(mount.mountpoint)).fstype if mounts else "an unknown type"
    )
    text = f"{home.path} on {kind}"
    if (home.path / "host").exists():
        home.claim()  # This refuses if another host has claimed the folder, and names that host.
    if kind in ("tmpfs", "ramfs"):
        return "warning", f"{text}, which a reboot empties. Set HTCO_HOME to a folder on disk."
    if "afs" in kind or "auristor" in kind:
        return "warning", (
            f"{text}, which the service loses when its token expires. Prefer a local HTCO_HOME; "
            "the schedd need not be able to read it."
        )
    return "ok", f"{text}; it is shared, so use htco on this host only" if kind.startswith(_SHARED) else text


def _locks(folder: Path) -> Answer:
    remedy = "Set HTCO_HOME to a file system that has them."
    with tempfile.NamedTemporaryFile(dir=folder) as first, open(first.name, "r+b") as second:
        try:
            fcntl.lockf(first, fcntl.LOCK_EX | fcntl.LOCK_NB)  # SQLite uses this kind of lock.
            fcntl.lockf(first, fcntl.LOCK_UN)
            fcntl.flock(first, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            return "error", f"Locks fail here: {error.strerror}. {remedy}"
        try:
            fcntl.flock(second, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return "ok", "a held lock keeps others out"
    return "error", f"Locks are granted twice here. {remedy}"


def _space(folder: Path) -> Answer:
    try:
        with tempfile.TemporaryFile(dir=folder) as file:  # only a write shows a full quota
            file.write(os.urandom(units.MIB))
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        return (
            "error",
            f"Writing fails: {error.strerror}. Free some space, or set HTCO_HOME to another folder.",
        )
    free_bytes = shutil.disk_usage(folder).free
    volume = os.statvfs(folder)
    inodes = f" and {volume.f_favail:,} inodes" if volume.f_files else ""
    text = f"{units.size(free_bytes)}{inodes} free, quotas aside"
    if free_bytes < _LOW_BYTES or (volume.f_files and volume.f_favail < _LOW_INODES):
        return "warning", f"{text}. Free some, or set HTCO_HOME to another folder."
    return "ok", text


def _database(home: Home, settings: Settings) -> Answer:
    """The service may lack what this login has, such as an AFS token."""
    store = Store.open(home, settings)
    store.rehearse()
    if error := faults.last_database_error(home, settings):
        return "error", f"The service reports: {error}"
    return "ok", store.engine.dialect.name


def _service(home: Home, settings: Settings) -> Answer:
    announcement = service.running(home)
    if announcement is None:
        return "ok", "not running; `htco run` starts it"
    if announcement.settings != service.digest(settings):
        return "warning", "It was started with other settings. Yours apply after `htco stop`."
    return "ok", f"running as process {announcement.pid}, at {announcement.url or 'no port'}"
