"""A bundle's two files. The service appends to the plan and the runner to the results, a JSON object a line.

The plan's first line has the bundle's terms and first items. Later ones have one of these:

    items   more to run
    recall  indexes that are not to start
    stop    indexes that are not to start, or to go on
    close   no more items will come
"""

import errno
import json
import os
import sys
import time

from .workplace import INBOX, OUTBOX

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAN = INBOX + "/plan"
RESULTS = OUTBOX + "/results"
_SYNC_SECONDS = 0.2
_SURE_SECONDS = 2  # whatever ends a job may make its item fail first


class GrowingPlan:
    def __init__(self) -> None:
        """Call in the bundle's folder."""
        self.path = os.path.abspath(PLAN)
        with open(self.path, "rb") as file:
            first = file.readline()
        self.terms: dict[str, Any] = native(json.loads(first.decode()))
        self.offset = len(first)
        self.is_gone = False

    def news(self) -> "list[dict[str, Any]]":
        """A network file system shows what was appended only to those who open the file anew."""
        try:
            with open(self.path, "rb") as file:
                file.seek(self.offset)
                data = file.read()
        except OSError as error:
            self.is_gone = error.errno in (errno.ENOENT, errno.ESTALE)
            return []
        whole = data.partition(b"\0")[0].rpartition(b"\n")[0]  # zeros stand for what has yet to arrive
        self.offset += len(whole)
        return list(map(native, parse(whole)))


class Journal:
    """While the job runs, the service believes the lines before the last `sync`."""

    def __init__(self) -> None:
        """Call in the bundle's folder."""
        self.file = os.open(RESULTS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        with open(RESULTS, "rb") as file:
            self.earlier = parse(file.read())
        self.ahead: list[int] = []  # files that must reach the server before the lines that tell of them
        self.failures: list[tuple[float, dict[str, Any]]] = []
        self.synced_at = float("-inf")
        self.has_news = False

    def write(self, **line: "Any") -> None:
        os.write(self.file, ("\n" + json.dumps(line)).encode())  # a torn line must not spoil the next
        self.has_news = True

    def hold_back(self, failure: "dict[str, Any]") -> None:
        """A failure is the item's own once the runner has outlived it for a while."""
        self.failures.append((time.monotonic() + _SURE_SECONDS, failure))

    def tend(self) -> float:
        """Write what is due. Returns when there will be more to do."""
        now = time.monotonic()
        while self.failures and self.failures[0][0] <= now:
            self.write(sure=True, **self.failures.pop(0)[1])
        if self.has_news and now >= self.synced_at + _SYNC_SECONDS:
            self._sync()
        times = [due for due, _ in self.failures[:1]] + [self.synced_at + _SYNC_SECONDS] * self.has_news
        return min(times, default=float("inf"))

    def close(self, **last: "Any") -> None:
        for _, failure in self.failures:
            self.write(**failure)
        self.write(end=True, **last)
        self._sync()
        os.close(self.file)

    def _sync(self) -> None:
        """NFS sends a file's writes at any close, which unlike fsync costs nothing on a local disk."""
        for file in self.ahead:
            os.close(os.dup(file))
        self.write(sync=True)
        os.close(os.dup(self.file))
        self.synced_at = time.monotonic()
        self.has_news = False


def parse(data: bytes) -> "list[dict[str, Any]]":
    lines = []
    for text in data.decode(errors="replace").split("\n"):
        try:  # noqa: SIM105
            lines.append(json.loads(text))
        except ValueError:
            pass  # a kill has torn it
    return lines


def native(value: "Any") -> "Any":
    """The plan's text stands for UTF-8, whatever this node's locale."""
    if sys.getfilesystemencoding() == "utf-8":
        return value
    if isinstance(value, dict):
        return {native(key): native(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(native, value))
    return os.fsdecode(value.encode("utf-8", "surrogateescape")) if isinstance(value, str) else value
