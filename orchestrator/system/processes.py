"""Run a call where a hard deadline can kill it."""

import ctypes
import gc
import os
import pickle
import select
import signal
import time
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn, TypeVar

from orchestrator.errors import HtcoError, UnavailableError

T = TypeVar("T")

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_libc = ctypes.CDLL(None)


def die_with(parent: int) -> None:
    """Have the kernel kill this process when its parent dies, even if it is stopped or blocked."""
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def set_title(title: str) -> None:
    """What `top` and `ps -e` show."""
    _libc.prctl(_PR_SET_NAME, title.encode())


def freeze_gc() -> None:
    """Or it would copy the pages that later children share, and run all through a large poll."""
    gc.freeze()
    gc.set_threshold(20_000)


def detach(function: Callable[[], None], *, keep: int) -> None:
    """Run it in a process that may outlive this one, and that holds none of our files or locks but `keep`.

    It stays in our process group, and so ends with the worker that started it.
    """
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        null = os.open(os.devnull, os.O_RDWR)
        # Replaced and not closed: objects that we inherit may still close their numbers.
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {keep, null}:
            os.dup2(null, descriptor)
        if not os.fork():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            function()
    finally:
        os._exit(0)


def call_in_child(function: Callable[[], T], *, seconds: float, what: str, transfers: bool = False) -> T:
    """The bindings hold the GIL and can block for minutes; neither a thread nor a signal handler ends that.

    The child inherits the caller's locks, and is dead by the time this returns or raises.
    If it `transfers` files, it has as long as it keeps reading or writing them.
    """
    reader, writer = os.pipe()
    parent = os.getpid()
    child = os.fork()
    if not child:
        os.close(reader)
        _answer(function, writer, parent, 0 if transfers else int(seconds) + 2)
    os.close(writer)
    try:
        if transfers:
            _wait_while_moving(reader, child, seconds)
        answer = _read(reader, time.monotonic() + seconds)
    finally:
        os.close(reader)
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    if answer is None:
        raise UnavailableError(f"{what} gave no answer within {seconds:g} s.")
    try:
        result: T
        error, result = pickle.loads(answer)
    except (EOFError, pickle.UnpicklingError):
        raise UnavailableError(f"{what} was killed before it could answer.") from None
    if error is not None:
        raise error
    return result


def _wait_while_moving(reader: int, child: int, seconds: float) -> None:
    poller = select.poll()
    poller.register(reader, select.POLLIN)
    moved = None
    while not poller.poll(seconds * 1000):
        before = moved
        with suppress(OSError), open(f"/proc/{child}/io") as counters:
            moved = counters.read()
        if moved == before and moved is not None:  # a kernel that does not count cannot show a stall
            return


def _read(reader: int, deadline: float) -> bytes | None:
    poller = select.poll()
    poller.register(reader, select.POLLIN)
    chunks = []
    while poller.poll(max(0, deadline - time.monotonic()) * 1000):
        chunks.append(os.read(reader, 1 << 20))
        if not chunks[-1]:
            return b"".join(chunks)
    return None


def _answer(function: Callable[[], object], writer: int, parent: int, alarm_seconds: int) -> NoReturn:
    try:
        die_with(parent)
        gc.disable()  # it ends soon, and a collection would copy the parent's pages
        # Should the parent be stopped, the default action of the alarm still ends a blocked C call.
        for number in (signal.SIGALRM, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        signal.alarm(alarm_seconds)
        answer: tuple[Exception | None, object]
        try:
            answer = (None, function())
        except HtcoError as error:
            answer = (error, None)
        except Exception:
            answer = (RuntimeError(traceback.format_exc()), None)
        with open(writer, "wb") as pipe:
            pickle.dump(answer, pipe, pickle.HIGHEST_PROTOCOL)
    finally:
        os._exit(0)
