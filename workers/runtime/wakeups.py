"""Turn growth of our event logs, and commands' wake-up calls, into early polls at a gentle pace.

Tasks also set alarms here, for what is due before the next tick.
"""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from redis import Redis, RedisError

from orchestrator.host.home import Home

AGAIN = "again"  # the file that a task touches, as a command touches "wake"
_ALARM = "due-"  # with a task's name, this is a file whose time says when that is to run
MIN_GAP_SECONDS = 1
_GAP_PER_QUERY_SECOND = 5  # a slow schedd spends at most a fifth of its time on us
_IN_FLIGHT_SECONDS = 10

# These events are a start, an eviction, an end, a removal, a hold, a release and a lost machine.
# The probe's notes and memory updates wait for the tick.
_NEWS = re.compile(rb"^0(01|04|05|09|12|13|24) \(", re.MULTILINE)


def keep_quiet(redis: Redis, home: Home, schedd: str, *, query_seconds: float) -> None:
    """Call this after each queue query. The gap before the next poll runs from the query's start."""
    gap = max(MIN_GAP_SECONDS, _GAP_PER_QUERY_SECOND * query_seconds) - query_seconds
    with suppress(RedisError):
        redis.set(_key(home, schedd, "quiet"), 1, px=max(1, int(gap * 1000)))


def let_news_wait(redis: Redis, home: Home, schedd: str, seconds: float) -> None:
    """Hold back early polls for this long, except for one that a person's command asks for."""
    with suppress(RedisError):
        redis.set(_key(home, schedd, "unhurried"), 1, px=int(seconds * 1000))


def set_alarm(folder: Path, task: str, seconds: float) -> None:
    path = folder / f"{_ALARM}{task}"
    with suppress(OSError):  # the next tick stands in
        path.open("a").close()
        os.utime(path, (time.time() + seconds,) * 2)


def _key(home: Home, schedd: str, kind: str) -> str:
    return f"htco:{home.id}:{kind}:{schedd}"


class Watcher:
    def __init__(self, redis: Redis, home: Home, schedd: str) -> None:
        self.was_asked = False  # a command or a task asked for the last poll
        self._redis = redis
        self._folder = home.schedd_folder(schedd)
        self._quiet = _key(home, schedd, "quiet")
        self._unhurried = _key(home, schedd, "unhurried")
        self._sizes: dict[str, int] = {}
        self._touched_at = dict.fromkeys(("wake", AGAIN), 0)
        self._reasons = {"wake"}  # beat's first tick is a whole interval away
        self._news_at = 0.0
        self._alarms: dict[str, float] = {}
        self._rung: dict[str, float] = {}

    @property
    def look_seconds(self) -> float:
        """Looking ten times a second would be a quarter of what an idle service costs."""
        return 0.1 if time.monotonic() - self._news_at < 10 else 0.5

    def should_poll(self) -> bool:
        if news := self._news():
            self._reasons |= news
            self._news_at = time.monotonic()
        if not self._reasons or ("wake" not in self._reasons and self._redis.exists(self._unhurried)):
            return False
        # The key holds back the next poll until this one has run and set the true gap.
        if self._redis.set(self._quiet, 1, nx=True, ex=_IN_FLIGHT_SECONDS):
            self.was_asked = bool(self._reasons & self._touched_at.keys())
            self._reasons = set()
        return not self._reasons

    def due_tasks(self) -> list[str]:
        """Call after `should_poll`, which reads the alarms."""
        now = time.time()
        due = {task: at for task, at in self._alarms.items() if self._rung.get(task) != at <= now}
        if due:
            self._rung |= due
            self._news_at = time.monotonic()
        return list(due)

    def _news(self) -> set[str]:
        """Return the names of the files that have news."""
        news = set()
        sizes = {}
        with os.scandir(self._folder) as entries:
            for entry in entries:
                name = entry.name
                with suppress(FileNotFoundError):
                    if name in self._touched_at and self._touched_at[name] != entry.stat().st_mtime_ns:
                        self._touched_at[name] = entry.stat().st_mtime_ns
                        news.add(name)
                    elif name.startswith(_ALARM):
                        self._alarms[name.removeprefix(_ALARM)] = entry.stat().st_mtime
                    elif name.endswith(".log"):
                        sizes[name] = entry.stat().st_size
                        if _grew(Path(entry.path), self._sizes.get(name, 0), sizes[name]):
                            news.add(name)
        self._sizes = sizes
        return news


def _grew(path: Path, old_size: int, size: int) -> bool:
    if size <= old_size or size - old_size > 2**20:
        return size != old_size
    with path.open("rb") as file:
        file.seek(max(0, old_size - 5))  # the last look may have cut an event's number in two
        return _NEWS.search(file.read(size - file.tell())) is not None
