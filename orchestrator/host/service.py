"""Find, start and stop the service, from outside it."""

import fcntl
import hashlib
import json
import os
import pwd
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path

import psutil

from orchestrator.errors import HtcoError, UnavailableError
from orchestrator.host import logout
from orchestrator.host.home import ALIVE_SECONDS, Home
from orchestrator.host.settings import Settings

_START_SECONDS = 120
_STOP_SECONDS = 30


@dataclass(frozen=True, kw_only=True)
class Announcement:
    """`service.json`. The service removes it when it is stopped, and leaves it behind when it is killed."""

    pid: int
    started_at: float
    url: str  # empty if it does not listen
    redis_socket: str | None
    on_demand: bool
    settings: str  # a digest
    schema: str  # the database's schema, as the service's code knows it
    stays: bool  # it does not leave when it is idle

    def write(self, home: Home) -> None:
        home.replace("service.json", json.dumps(asdict(self)))

    @classmethod
    def read(cls, home: Home) -> "Announcement | None":
        try:
            facts = json.loads((home.path / "service.json").read_text())
            if facts.keys() >= cls.__dataclass_fields__.keys():
                return cls(**{name: facts[name] for name in cls.__dataclass_fields__})
            stranger = _process(facts["pid"], facts["started_at"])
        except (OSError, ValueError, AttributeError, KeyError, TypeError):
            return None
        if stranger:
            raise HtcoError(
                f"The service runs a release that this one cannot replace. Run `kill {stranger.pid}`, "
                "and then this command again. Its jobs go on."
            )
        return None

    @staticmethod
    def withdraw(home: Home) -> None:
        (home.path / "service.json").unlink(missing_ok=True)

    @property
    def process(self) -> psutil.Process | None:
        return _process(self.pid, self.started_at)


def _process(pid: int, started_at: float) -> psutil.Process | None:
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if abs(process.create_time() - started_at) < 2 and process.status() != psutil.STATUS_ZOMBIE:
            return process
    return None


def account() -> str:
    if os.geteuid() == 0:
        raise HtcoError(
            "HTCondor takes no jobs from root. Run htco as the account that is to own the jobs, "
            "for example with `sudo -u NAME htco ...`."
        )
    return pwd.getpwuid(os.geteuid()).pw_name


def redis_server() -> str:
    path = os.pathsep.join([os.environ.get("PATH", ""), str(Path(sys.executable).parent)])
    for name in ("redis-server", "valkey-server"):
        if found := shutil.which(name, path=path):
            return os.path.abspath(found)
    raise HtcoError(
        "Neither redis-server nor valkey-server is on PATH or beside Python. Install one "
        "(`apt install redis-server`; without root, `conda install -c conda-forge valkey-server`), "
        "or set redis_url to a server that is running."
    )


def check_can_serve(home: Home, settings: Settings) -> None:
    account()
    home.claim()
    if settings.redis_url is None and not running(home):
        redis_server()


def digest(settings: Settings) -> str:
    """The digest covers the settings that the service reads at its start."""
    text = settings.model_dump_json(exclude={"defaults", "use_systemd"})
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def try_lock(home: Home, mode: int = fcntl.LOCK_EX) -> int | None:
    """The descriptor that holds the service's lock, or None if another process has it."""
    descriptor = os.open(home.path / "service.lock", os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except OSError as error:
        os.close(descriptor)
        if isinstance(error, BlockingIOError):
            return None
        raise HtcoError(
            f"{home.path} is on a file system without locks ({error.strerror}). "
            "Set HTCO_HOME to one that has them."
        ) from error
    return descriptor


def _is_locked(home: Home) -> bool:
    descriptor = try_lock(home, fcntl.LOCK_SH)
    if descriptor is not None:
        os.close(descriptor)
    return descriptor is None


def running(home: Home) -> Announcement | None:
    announcement = Announcement.read(home)
    return announcement if announcement and announcement.process else None


def command(
    home: Home, *flags: str, inherited: Mapping[str, str] = os.environ
) -> tuple[list[str], dict[str, str]]:
    """Return the service's arguments and environment. No user's `workers.py` can stand in for ours."""
    search = [str(Path(__file__).parents[2]), *inherited.get("PYTHONPATH", "").split(os.pathsep)]
    environment = {
        "HTCO_HOME": str(home.path),
        "PYTHONPATH": os.pathsep.join(dict.fromkeys(filter(None, search))),
    }
    return [sys.executable, "-P", "-m", "workers", *flags], {**inherited, **environment}


def spawn(
    home: Home,
    *flags: str,
    inherited: Mapping[str, str] = os.environ,
    in_a_scope: bool = False,
    on_demand: bool = True,
) -> subprocess.Popen[bytes]:
    arguments, environment = command(home, *["--on-demand"] * on_demand, *flags, inherited=inherited)
    with home.log.open("ab") as output:
        started = subprocess.Popen(
            [*logout.IN_A_SCOPE, *arguments] if in_a_scope else arguments,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )
    _detached.append(started)
    return started


def ensure(home: Home, settings: Settings) -> Announcement:
    """Start the service, detached, unless it is up. Commit the work first: an idle one may be leaving."""
    check_can_serve(home, settings)
    started = None
    deadline = time.monotonic() + _START_SECONDS
    while (announcement := running(home)) is None:
        if started and started.poll() and not _is_locked(home):
            last_words = home.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise UnavailableError(f"The service did not start: {last_words} See {home.log}.")
        if (not started or started.poll() == 0) and not _is_locked(home):
            started = spawn(home, in_a_scope=settings.use_systemd and logout.scope_helps())
        if time.monotonic() > deadline:
            raise UnavailableError(f"The service did not start within {_START_SECONDS} s. See {home.log}.")
        time.sleep(0.1)
    return announcement


# Dropping the handle of a child that still runs would raise a ResourceWarning in the user's program.
_detached: list[subprocess.Popen[bytes]] = []


def stopped_at(home: Home) -> int | None:
    """When `stop` last ended the service. A command that follows a sweep must not undo that."""
    with suppress(FileNotFoundError):
        return (home.path / "stopped").stat().st_mtime_ns
    return None


def stop(home: Home, *, for_good: bool = True) -> bool:
    """Return whether the service was running. Jobs stay in the queue."""
    home.claim()
    announcement = Announcement.read(home)
    process = announcement and announcement.process
    if announcement and process:
        if for_good:
            with suppress(OSError):
                (home.path / "stopped").touch()
        with suppress(psutil.NoSuchProcess):
            process.terminate()
            process.resume()
            deadline = time.monotonic() + _STOP_SECONDS
            while announcement.process:
                if time.monotonic() > deadline:
                    process.kill()
                time.sleep(0.05)
    if for_good:
        home.has_work.unlink(missing_ok=True)
    return process is not None


def adopt(home: Home) -> None:
    """Locks and process ids mean nothing across hosts, but a service that is alive leaves traces."""
    if home.is_served_here:
        return
    if home.shows_a_live_service:
        raise HtcoError(
            f"The service on {home.host} is still running. Run `htco stop` there. "
            f"If that host has just died, try again in {ALIVE_SECONDS} s."
        )
    Announcement.withdraw(home)
    home.replace("host", socket.gethostname())
