"""Start an item's program, and collect it."""

import _signal as signal  # type: ignore[import-not-found]
import os

from .inherited_state import CANNOT_EXECUTE


def spawn(
    command: "list[str]", environment: "dict[bytes, bytes]", streams: "list[int]", blocked: "set[int]"
) -> int:
    """Start a program in a session of its own. Forking Python would cost three times as much."""
    if b"_HTCO_ENTER" in environment:  # the job has been sent an environment or staged inputs
        command = [os.fsdecode(environment[b"_HTCO_ENTER"]), "--item", *command]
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


def reap(child: int) -> int:
    """Clear up as HTCondor does after a job, and only then reap: that frees the group's id for others."""
    send(-child, signal.SIGKILL)
    return os.waitpid(child, 0)[1]


def has_ended(child: int) -> bool:
    return bool(os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT))


def send(pid: int, number: int) -> None:
    try:  # noqa: SIM105
        os.kill(pid, number)
    except OSError:
        pass
