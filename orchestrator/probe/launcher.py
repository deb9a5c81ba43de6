"""Runs the job as a child, passes signals on, and ends the way the job ended.

All measuring happens in another thread, so a probe that fails or hangs cannot fail the job.
"""

import _signal as signal  # type: ignore[import-not-found]
import _thread
import os

from .inherited_state import CANNOT_EXECUTE, become, cannot_execute, run_bare

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable

    from .family import Family

LAST_REPORT_SECONDS = 5.0
PR_SET_DUMPABLE = 4
PR_SET_CHILD_SUBREAPER = 36
# 32 and 33 belong to the C library.
CATCHABLE = set(range(1, signal.NSIG)) - {signal.SIGKILL, signal.SIGSTOP, 32, 33}


def main(config: str, command: "list[str]") -> None:
    blocked = CATCHABLE - signal.pthread_sigmask(signal.SIG_BLOCK, CATCHABLE)
    if not config:  # a bundle without the probe has no config
        return run_bare(command, blocked)
    try:
        from .family import Family

        failures, failures_in = os.pipe()
        prctl(PR_SET_CHILD_SUBREAPER, 1)  # double-forked workers stay in the tree
        family = Family()
        job = os.fork()
    except Exception:
        return run_bare(command, blocked)
    if not job:
        try:
            os.setsid()  # as HTCondor does; it also keeps the job's `kill 0` from coming back through us
            os.write(failures_in, become(command, blocked).encode())
        finally:
            os._exit(CANNOT_EXECUTE)
    os.close(failures_in)
    family.failure = os.read(failures, 500).decode()
    return accompany(job, config, family)


def adopt(job: str, clock_at_launch: str, errno: str, config: str, program: str) -> None:
    """Take over from the doorman, who has started the job and blocked all signals."""
    try:
        from .family import Family

        family = Family(float(clock_at_launch))
    except Exception:
        return end_like(wait_for(int(job), reap_unmeasured))
    family.failure = cannot_execute(program, int(errno)) if int(errno) else ""
    return accompany(int(job), config, family)


def accompany(job: int, config: str, family: "Family") -> None:
    try:
        _thread.start_new_thread(measure, (config, family))
    except RuntimeError:
        family.reported.release()
    status = wait_for(job, family.reap)
    family.ended.release()
    family.reported.acquire(timeout=LAST_REPORT_SECONDS)
    return end_like(status)


def measure(config: str, family: "Family") -> None:
    try:
        from .watcher import watch

        watch(config, family)
    except BaseException:
        pass  # stderr is the job's
    finally:
        family.reported.release()


def reap_unmeasured(job: int) -> "int | None":
    pid, status = os.waitpid(job, os.WNOHANG)
    return status if pid else None


def wait_for(job: int, reap: "Callable[[int], int | None]") -> int:
    signal.pthread_kill(_thread.get_ident(), signal.SIGCHLD)  # the doorman may have taken the real one
    while True:
        number = signal.sigwait(CATCHABLE)
        if number == signal.SIGCHLD:
            status = reap(job)
            if status is not None:
                return status
        else:
            try:  # noqa: SIM105
                os.kill(job, number)
            except PermissionError:
                pass  # it has become another user


def end_like(status: int) -> None:
    if os.WIFSIGNALED(status):
        number = os.WTERMSIG(status)
        prctl(PR_SET_DUMPABLE, 0)  # our core file would replace the job's
        if number in CATCHABLE:
            signal.signal(number, signal.SIG_DFL)
            signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
        os.kill(os.getpid(), number)
        os._exit(128 + number)  # reached only as process 1, which no signal of its own can kill
    os._exit(os.WEXITSTATUS(status))


def prctl(option: int, value: int) -> None:
    try:
        import ctypes

        ctypes.CDLL(None).prctl(option, ctypes.c_ulong(value), 0, 0, 0)
    except Exception:
        pass
