"""The one bound on the work that a user's file can cause.

HTCondor's macros and openpyxl have no limits of their own, and nothing can interrupt the former. So files are
read in a child, which is ended once it has computed too long without a result, or has grown too much.
"""

import os
import pickle
import signal
import traceback
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from typing import Any, NoReturn, TypeVar

import psutil

from orchestrator.core.units import MIB
from orchestrator.errors import HtcoError, InputError

T = TypeVar("T")

SECONDS = 5  # of CPU, so that a slow disk or a slow `include command` does not count
BYTES = 512 * MIB
_AT_ONCE = 500
_LOOK_SECONDS = 0.05

_parent: Connection | None = None  # set in the child


def allow(*, seconds: float = 0, more_bytes: int = 0) -> None:
    """Say that the work has come further, or that a large file justifies more of it."""
    if _parent:
        left = signal.getitimer(signal.ITIMER_VIRTUAL)[0]
        signal.setitimer(signal.ITIMER_VIRTUAL, max(left, SECONDS + seconds))
        if more_bytes:
            _parent.send(("room", more_bytes))


def call(function: Callable[[], T], what: str, remedy: str, warnings: list[str]) -> T:
    (result,) = stream(lambda: [function()], what, remedy, warnings)
    return result


def stream(produce: Callable[[], Iterable[T]], what: str, remedy: str, warnings: list[str]) -> Iterator[T]:
    """Its values and errors, and what it adds to `warnings`, arrive as if it had run here."""
    if _parent:
        yield from produce()
        return
    reader, writer = Pipe(duplex=False)
    most_bytes = psutil.Process().memory_info().rss + BYTES
    if not (child := os.fork()):
        reader.close()
        _serve(produce, writer, warnings)
    writer.close()
    try:
        while message := _receive(reader, child, most_bytes):
            match message:
                case "values", values, new_warnings:
                    warnings += new_warnings
                    yield from values
                case "room", more_bytes:
                    most_bytes += more_bytes
                case "error", error:
                    raise error
                case _:
                    return
    finally:
        reader.close()
        with suppress(ProcessLookupError, ChildProcessError):
            os.kill(child, signal.SIGKILL)
            os.waitpid(child, 0)
    raise InputError(f"{what} takes more than {SECONDS} s or {BYTES // MIB} MiB to read. {remedy}")


def _receive(reader: Connection, child: int, most_bytes: int) -> Any:
    """None if the child has passed a limit."""
    with suppress(EOFError, OSError, psutil.Error):
        while not reader.poll(_LOOK_SECONDS):
            if psutil.Process(child).memory_info().rss > most_bytes:
                return None
        return reader.recv()
    return None


def _serve(produce: Callable[[], Iterable[object]], writer: Connection, warnings: list[str]) -> NoReturn:
    global _parent
    _parent = writer
    warnings.clear()
    values: list[object] = []

    def send() -> None:
        writer.send_bytes(pickle.dumps(("values", values, warnings), pickle.HIGHEST_PROTOCOL))
        values.clear()
        warnings.clear()
        allow()

    try:
        for number in (signal.SIGVTALRM, signal.SIGTERM, signal.SIGINT):
            signal.signal(number, signal.SIG_DFL)
        allow()
        end: tuple[object, ...] = ("end",)
        try:
            for count, value in enumerate(produce()):
                values.append(value)
                if count % _AT_ONCE == 0:
                    send()
        except (HtcoError, OSError) as error:
            end = ("error", error)
        except (MemoryError, RecursionError):
            os._exit(1)
        except Exception:
            end = ("error", RuntimeError(traceback.format_exc()))
        send()
        writer.send(end)
    finally:
        os._exit(0)
