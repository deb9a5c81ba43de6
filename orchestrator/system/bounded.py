"""The one bound on the work that a user's file can cause.

HTCondor's macros and openpyxl have no limits of their own, and nothing can interrupt the former. So files are
read in a child, which is ended once it has computed too long without a result, or has grown too much.
"""

import os
import signal
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import psutil

from orchestrator.core.units import MIB
from orchestrator.errors import HtcoError, InputError
from orchestrator.system.processes import Fork, Send

T = TypeVar("T")

SECONDS = 5  # of CPU, so that a slow disk or a slow `include command` does not count
BYTES = 512 * MIB
_AT_ONCE = 500
_LOOK_SECONDS = 0.05

_send: Send | None = None  # set in the child


def allow(*, seconds: float = 0, more_bytes: int = 0) -> None:
    """Give the child more time because its work has advanced, or more memory for a large file."""
    if _send:
        left = signal.getitimer(signal.ITIMER_VIRTUAL)[0]
        signal.setitimer(signal.ITIMER_VIRTUAL, max(left, SECONDS + seconds))
        if more_bytes:
            _send(("room", more_bytes))


def call(function: Callable[[], T], what: str, remedy: str, warnings: list[str]) -> T:
    (result,) = stream(lambda: [function()], what, remedy, warnings)
    return result


def stream(produce: Callable[[], Iterable[T]], what: str, remedy: str, warnings: list[str]) -> Iterator[T]:
    """Run `produce` in a child. Its values, errors and additions to `warnings` arrive as if it ran here."""
    if _send:
        yield from produce()
        return
    most_bytes = psutil.Process().memory_info().rss + BYTES
    too_much = InputError(f"{what} takes more than {SECONDS} s or {BYTES // MIB} MiB to read. {remedy}")

    def wait() -> None:
        while child.is_silent_for(_LOOK_SECONDS):
            try:
                if psutil.Process(child.pid).memory_info().rss > most_bytes:
                    raise too_much
            except (OSError, psutil.Error):  # a child that cannot be watched has no bound
                raise too_much from None

    # `die_with` is not used: it acts when the forking thread ends, and another may read the rest.
    with Fork(lambda send: _produce(produce, send, warnings), HtcoError, OSError) as child:
        while message := child.receive(wait, too_much):
            match message:
                case "values", values, new_warnings:
                    warnings += new_warnings
                    yield from values
                case "room", more_bytes:
                    most_bytes += more_bytes


def _produce(produce: Callable[[], Iterable[object]], send: Send, warnings: list[str]) -> None:
    global _send
    _send = send
    warnings.clear()
    values: list[object] = []

    def flush() -> None:
        send(("values", values, warnings))
        values.clear()
        warnings.clear()
        allow()

    allow()
    try:
        for count, value in enumerate(produce()):
            values.append(value)
            if count % _AT_ONCE == 0:
                flush()
    except (MemoryError, RecursionError):
        os._exit(1)
    finally:
        flush()
    send(None)
