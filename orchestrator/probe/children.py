"""Start an item's program, and wait for its end."""

import _signal as signal  # type: ignore[import-not-found]
import os
import time

from .inherited_state import CANNOT_EXECUTE
from .launcher import CATCHABLE, end_like

HARMLESS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGWINCH, signal.SIGURG)


def spawn(
    command: "list[str]", environment: "dict[bytes, bytes]", streams: "list[int]", blocked: "set[int]"
) -> int:
    """Start a program in a session of its own. Forking Python would cost three times as much."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, []) - blocked
    try:
        actions = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
        return os.posix_spawn(
            command[0], command, environment, file_actions=actions, setsid=True, setsigmask=mask
        )
    except (AttributeError, NotImplementedError):
        pass  # before Python 3.8 or glibc 2.26
    errors, errors_in = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.setsid()
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.execve(command[0], command, environment)
        except OSError as error:
            os.write(errors_in, str(error.errno).encode())
        finally:
            os._exit(CANNOT_EXECUTE)
    os.close(errors_in)
    errno = int(os.read(errors, 100) or 0)
    os.close(errors)
    if errno:
        os.waitpid(child, 0)
        raise OSError(errno, os.strerror(errno))
    return child


def wait_for(child: int, deadline: float) -> "tuple[int, bool]":
    """The item's wait status, and whether it ran out of time. Does not return if the job is told to stop."""
    stopped_by = 0
    timed_out = False
    while True:
        left = float("inf") if timed_out else deadline - time.monotonic()
        # The caller may have taken its SIGCHLD already.
        caught = signal.sigtimedwait(CATCHABLE, 0 if has_ended(child) else max(0, min(left, 3600)))
        if caught and caught.si_signo not in HARMLESS:
            stopped_by = caught.si_signo
            send(child, stopped_by)
        if has_ended(child):
            # Clear up as HTCondor does after a job, and only then reap: that frees the group's id for others.
            send(-child, signal.SIGKILL)
            _, status = os.waitpid(child, 0)
            if stopped_by:
                end_like(stopped_by)  # the item may have exited with 0 without having finished
            return status, timed_out
        if left <= 0:
            timed_out = True
            send(-child, signal.SIGKILL)


def has_ended(child: int) -> bool:
    return bool(os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT))


def send(pid: int, number: int) -> None:
    try:  # noqa: SIM105
        os.kill(pid, number)
    except OSError:
        pass
