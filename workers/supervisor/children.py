"""One supervised process: start it, see whether it lives, end it."""

import logging
import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

from orchestrator.system.processes import die_with, set_title

log = logging.getLogger(__name__)

_MAX_PAUSE_SECONDS = 30
_SETTLED_SECONDS = 60


def _is_stopped(pid: int) -> bool:
    """A stopped descendant counts too. psutil would look at every process of a login node to find one."""
    with suppress(psutil.Error, OSError):
        if psutil.Process(pid).status() == psutil.STATUS_STOPPED:
            return True
        return any(
            _is_stopped(int(child)) for child in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
        )
    return False


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(OSError, ValueError):
            stream.flush()


def _kill_with_group(pid: int) -> None:
    """A grandchild that was stopped before it asked to die with its parent would keep the service's lock."""
    os.kill(pid, signal.SIGKILL)
    with suppress(OSError):  # it had no group yet, or nothing is left of that
        os.killpg(pid, signal.SIGKILL)


class Child:
    """A fork of the supervisor, which has imported everything, so it starts at once and shares that memory.

    Its pid, which also names its process group, may go to a stranger once it is reaped. So only `_end`
    reaps it, after the last signal. multiprocessing would reap it at any look, or as a sibling starts.
    """

    def __init__(self, name: str, run: Callable[[], None]) -> None:
        self.name = name
        self._run = run
        self._pid: int | None = None  # stays set until the child is reaped
        self._deaths = 0
        self._not_before = 0.0
        self.started_at = 0.0

    @property
    def pid(self) -> int | None:
        """The child's pid while it lives, and otherwise None."""
        if self._pid is None or os.waitid(os.P_PID, self._pid, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            return None
        return self._pid

    def keep_alive(self) -> None:
        if (pid := self.pid) is not None:
            if _is_stopped(pid):
                self.kill("it, or a child of it, is stopped")
            return
        if self._pid is not None:
            log.warning("The %s ended with status %s; starting it again", self.name, self._end(self._pid))
            self._deaths = 0 if time.time() - self.started_at > _SETTLED_SECONDS else self._deaths + 1
            self._not_before = time.monotonic() + min(0.25 * 2 ** min(self._deaths, 10), _MAX_PAUSE_SECONDS)
        if time.monotonic() >= self._not_before:
            self._start()

    def _start(self) -> None:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it were ignored, the kernel would reap for us
        supervisor = os.getpid()
        _flush()
        pid = os.fork()
        if pid:
            self._pid = pid
            self.started_at = time.time()
            return
        status = 1
        try:
            self._main(supervisor)
            status = 0
        except SystemExit as stop:
            if isinstance(stop.code, str):
                log.error("%s", stop.code)
            else:
                status = int(stop.code or 0)
        except BaseException:
            log.exception("The %s failed", self.name)
        finally:
            _flush()
            os._exit(status)

    def _main(self, supervisor: int) -> None:
        die_with(supervisor)
        set_title(f"htco-{self.name.split()[0].lower()}")
        os.setpgid(0, 0)  # Ctrl-C is for the supervisor alone
        signal.signal(signal.SIGTTOU, signal.SIG_IGN)
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, signal.SIG_DFL)
        self._run()

    def kill(self, reason: str) -> None:
        if pid := self.pid:
            log.warning("Killing the %s, since %s", self.name, reason)
            _kill_with_group(pid)
            self._wait(10)

    def stop(self, seconds: float) -> None:
        if pid := self.pid:
            os.kill(pid, signal.SIGTERM)
            self._wait(seconds)
            self.kill("it did not stop in time")
        if self._pid is not None and self.pid is None:
            self._end(self._pid)

    def _wait(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self.pid and time.monotonic() < deadline:
            time.sleep(0.01)

    def _end(self, pid: int) -> int:
        """Kill what the dead child left behind, then reap it. Returns its exit status."""
        _kill_with_group(pid)
        self._pid = None
        return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
