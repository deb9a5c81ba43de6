"""Work on files at any path, of which some may lie on a file system that hangs."""

import errno
import os
import threading
from collections.abc import Callable
from itertools import count
from typing import Any, TypeVar

T = TypeVar("T")

_SECONDS = 1.5  # one system call may take this long, or up to twice that

_hanging: dict[str, threading.Thread] = {}  # by folder, the thread that waits for an answer from it
os.register_at_fork(after_in_child=_hanging.clear)


class _Errand(threading.Thread):
    def __init__(self, work: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        self._work = work
        self.call: list[str] | None = None  # a new list for each call that is under way, with its path
        self.is_given_up = False
        self.result: Any = None
        self.error: BaseException | None = None

    def run(self) -> None:
        try:
            self.result = self._work()
        except BaseException as error:
            self.error = error

    def stuck_at(self) -> str | None:
        """Wait until the work is done, or else return the path that has given no answer."""
        while self.is_alive():
            call = self.call
            self.join(_SECONDS)
            if call is not None and call is self.call:
                self.is_given_up = True
                return call[0]
        return None


def patiently(work: Callable[[], T]) -> T:
    """Run `work`, which only reads, and does that through `ask`.

    Nothing can interrupt a call that hangs. So the work has a thread of its own, and starts over in
    another, where that folder gives an error at once. Each further time, the folder above is given up.
    """
    for steps in count(1):
        errand = _Errand(work)
        errand.start()
        if (path := errand.stuck_at()) is None:
            break
        names = path.split("/")
        _hanging["/".join(names[: max(2, len(names) - steps)])] = errand
    if errand.error:
        raise errand.error
    result: T = errand.result
    return result


def ask(call: Callable[[str], T], path: str) -> T:
    for folder, thread in list(_hanging.items()) if _hanging else ():
        if not thread.is_alive():
            _hanging.pop(folder, None)
        elif f"{path}/".startswith(f"{folder}/"):
            raise TimeoutError(errno.ETIMEDOUT, "it does not answer", path)
    errand = threading.current_thread()
    if not isinstance(errand, _Errand):
        return call(path)
    errand.call = [path]
    try:
        return call(path)
    finally:
        errand.call = None
        if errand.is_given_up:
            raise SystemExit
