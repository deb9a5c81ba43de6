"""One supervised process: start it, see whether it lives, end it."""

import logging
import multiprocessing
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from orchestrator.host.processes import die_with, set_title

log = logging.getLogger(__name__)

_MAX_PAUSE_SECONDS = 30
_SETTLED_SECONDS = 60


def _is_stopped(pid: int) -> bool:
    """It, or a child of its own. psutil would look at every process of a login node to find those."""
    with suppress(psutil.Error, OSError):
        if psutil.Process(pid).status() == psutil.STATUS_STOPPED:
            return True
        return any(
            _is_stopped(int(child)) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        )
    return False


def _kill_group(pid: int | None) -> None:
    """What was stopped before it could ask to die with its parent would hold the service's lock for good."""
    with suppress(OSError):
        if pid:
            os.killpg(pid, signal.SIGKILL)


class Child:
    """Forked from the supervisor, which has imported everything: it starts at once and shares that memory."""

    def __init__(self, name: str, run: Callable[[], None]) -> None:
        self.name, self._run = name, run
        self._process: multiprocessing.process.BaseProcess | None = None
        self._deaths = 0
        self._not_before = 0.0
        self.started_at = 0.0

    @property
    def pid(self) -> int | None:
        return self._process.pid if self._process and self._process.is_alive() else None

    def keep_alive(self) -> None:
        if (pid := self.pid) is not None:
            if _is_stopped(pid):
                self.kill("it, or a child of it, is stopped")
            return
        if self._process is not None:
            log.warning("The %s ended with status %s; starting it again", self.name, self._process.exitcode)
            _kill_group(self._process.pid)
            self._process.close()
            self._process = None
            self._deaths = 0 if time.time() - self.started_at > _SETTLED_SECONDS else self._deaths + 1
            self._not_before = time.monotonic() + min(0.25 * 2 ** min(self._deaths, 10), _MAX_PAUSE_SECONDS)
        if time.monotonic() >= self._not_before:
            self._process = multiprocessing.get_context("fork").Process(
                target=self._main, args=(os.getpid(),)
            )
            self._process.start()
            self.started_at = time.time()

    def _main(self, supervisor: int) -> None:
        die_with(supervisor)
        set_title(f"htco-{self.name.split()[0].lower()}")
        os.setpgid(0, 0)  # Ctrl-C is for the supervisor alone
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        self._run()

    def kill(self, reason: str) -> None:
        if self._process and self.pid:
            log.warning("Killing the %s, since %s", self.name, reason)
            _kill_group(self._process.pid)
            self._process.kill()
            self._process.join(10)

    def stop(self, seconds: float) -> None:
        if self._process and self.pid:
            self._process.terminate()
            self._process.join(seconds)
            self.kill("it did not stop in time")
            self._process = None
