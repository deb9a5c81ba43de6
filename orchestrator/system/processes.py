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
from contextlib import AbstractContextManager, suppress
from typing import Any, NoReturn, TypeVar

from orchestrator.errors import HtcoError, UnavailableError

T = TypeVar("T")
Send = Callable[[object], None]

_PR_SET_PDEATHSIG = 1
_PR_SET_NAME = 15
_LENGTH_BYTES = 8  # each message starts with its length
_libc = ctypes.CDLL(None)


def die_with(parent: int) -> None:
    """Have the kernel kill this process when its parent dies, even if it is stopped or blocked."""
    _libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
    if os.getppid() != parent:
        os._exit(1)


def set_title(title: str) -> None:
    """Set the name that `top` and `ps -e` show."""
    _libc.prctl(_PR_SET_NAME, title.encode())


def freeze_gc() -> None:
    """The collector would otherwise copy the pages that children share, and run all through a large poll."""
    gc.freeze()
    gc.set_threshold(20_000)


def detach(function: Callable[[], None], *, keep: int) -> None:
    """Run `function` in a process that may outlive this one, and holds no file or lock of ours but `keep`.

    It stays in our process group, and so ends with the worker that started it.
    """
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        null = os.open(os.devnull, os.O_RDWR)
        # Descriptors are replaced, not closed, since objects that we inherit may still close their numbers.
        for descriptor in {*map(int, os.listdir("/proc/self/fd"))} - {keep, null}:
            os.dup2(null, descriptor)
        if not os.fork():
            signal.signal(signal.SIGTERM, signal.SIG_DFL)
            function()
    finally:
        os._exit(0)


class Fork(AbstractContextManager["Fork"]):
    """A fork that runs `work`, which sends messages back. It is dead once its `with` block is left.

    Errors of the `expected` kinds come back as they are, and others as a RuntimeError with their traceback.
    """

    def __init__(self, work: Callable[[Send], None], *expected: type[Exception]) -> None:
        self._reader, writer = os.pipe()
        self.pid = os.fork()
        if not self.pid:
            os.close(self._reader)
            _serve(work, writer, expected)
        os.close(writer)

    def __exit__(self, *_: object) -> None:
        os.close(self._reader)
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)

    def is_silent_for(self, seconds: float) -> bool:
        poller = select.poll()
        poller.register(self._reader, select.POLLIN)
        return not poller.poll(max(0, seconds) * 1000)

    def receive(self, wait: Callable[[], None], if_dead: Exception) -> Any:
        """`wait` returns once there is data, or raises. It precedes each read, as a child can stop midway."""

        def read(length: int) -> bytearray:
            rest = memoryview(data := bytearray(length))
            while rest:
                wait()
                if not (count := os.readv(self._reader, [rest])):
                    raise if_dead
                rest = rest[count:]
            return data

        message = pickle.loads(read(int.from_bytes(read(_LENGTH_BYTES))))
        if isinstance(message, Exception):
            raise message
        return message


def _serve(work: Callable[[Send], None], writer: int, expected: tuple[type[Exception], ...]) -> NoReturn:
    def send(message: object) -> None:
        try:
            data = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
            with open(writer, "wb", closefd=False) as pipe:
                pipe.writelines([len(data).to_bytes(_LENGTH_BYTES), data])
        except Exception:  # nothing may follow half a message
            os._exit(1)

    try:
        # Only the default actions of these signals end a blocked C call.
        for number in (signal.SIGALRM, signal.SIGVTALRM, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        work(send)
    except Exception as error:
        send(error if isinstance(error, expected) else RuntimeError(traceback.format_exc()))
    finally:
        os._exit(0)


def call_in_child(function: Callable[[], T], *, seconds: float, what: str, transfers: bool = False) -> T:
    """The bindings hold the GIL and can block for minutes; neither a thread nor a signal handler ends that.

    The child inherits the caller's locks, and is dead by the time this returns or raises.
    If it `transfers` files, it has as long as it keeps reading or writing them.
    """
    parent = os.getpid()

    def work(send: Send) -> None:
        die_with(parent)
        gc.disable()  # it ends soon, and a collection would copy the parent's pages
        signal.alarm(0 if transfers else int(seconds) + 2)  # This ends the child if the parent is stopped.
        send([function()])  # Without the list, a result that is an error would be raised.

    def wait() -> None:
        if child.is_silent_for(deadline - time.monotonic()):
            raise UnavailableError(f"{what} gave no answer within {seconds:g} s.")

    with Fork(work, HtcoError) as child:
        if transfers:
            _wait_while_moving(child, seconds)
        deadline = time.monotonic() + seconds
        result: T = child.receive(wait, UnavailableError(f"{what} was killed before it could answer."))[0]
        return result


def _wait_while_moving(child: Fork, seconds: float) -> None:
    moved = None
    while child.is_silent_for(seconds):
        before = moved
        with suppress(OSError), open(f"/proc/{child.pid}/io") as counters:
            moved = counters.read()
        if moved == before and moved is not None:  # a kernel that does not count cannot show a stall
            return
