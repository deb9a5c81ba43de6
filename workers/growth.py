"""Turn growth of our event logs, and commands' wake-up calls, into early polls at a gentle pace."""

import os
import re
import time
from contextlib import suppress
from pathlib import Path

from redis import Redis, RedisError

from orchestrator.home import Home

MIN_GAP_SECONDS = 1
_GAP_PER_QUERY_SECOND = 5  # a slow schedd spends at most a fifth of its time on us
_IN_FLIGHT_SECONDS = 10

# Started, evicted, terminated, removed, held, released, lost. The probe's notes and memory updates wait.
_NEWS = re.compile(rb"^0(01|04|05|09|12|13|24) \(", re.MULTILINE)


def keep_quiet(redis: Redis, home: Home, schedd: str, *, query_seconds: float) -> None:
    """Call after each queue query. The gap runs from its start."""
    gap = max(MIN_GAP_SECONDS, _GAP_PER_QUERY_SECOND * query_seconds) - query_seconds
    with suppress(RedisError):
        redis.set(_quiet_key(home, schedd), 1, px=max(1, int(gap * 1000)))


def _quiet_key(home: Home, schedd: str) -> str:
    return f"htco:{home.id}:quiet:{schedd}"


class Watcher:
    def __init__(self, redis: Redis, home: Home, schedd: str) -> None:
        self._redis, self._folder, self._key = redis, home.schedd_folder(schedd), _quiet_key(home, schedd)
        self._sizes: dict[str, int] = {}
        self._woken_at = 0
        self._wanted = True  # beat's first tick is a whole interval away
        self._wanted_at = 0.0

    @property
    def look_seconds(self) -> float:
        """Looking ten times a second would be a quarter of what an idle service costs."""
        return 0.05 if time.monotonic() - self._wanted_at < 10 else 0.5

    def should_poll(self) -> bool:
        if self._has_news():
            self._wanted, self._wanted_at = True, time.monotonic()
        # The key holds back the next one until this poll has run and set the true gap.
        if self._wanted and self._redis.set(self._key, 1, nx=True, ex=_IN_FLIGHT_SECONDS):
            self._wanted = False
            return True
        return False

    def _has_news(self) -> bool:
        news, sizes = False, {}
        with os.scandir(self._folder) as entries:
            for entry in entries:
                with suppress(FileNotFoundError):
                    if entry.name == "wake":
                        news |= entry.stat().st_mtime_ns != self._woken_at
                        self._woken_at = entry.stat().st_mtime_ns
                    elif entry.name.endswith(".log"):
                        sizes[entry.name] = entry.stat().st_size
                        news |= _grew(Path(entry.path), self._sizes.get(entry.name, 0), sizes[entry.name])
        self._sizes = sizes
        return news


def _grew(path: Path, old_size: int, size: int) -> bool:
    if size <= old_size or size - old_size > 2**20:
        return size != old_size
    with path.open("rb") as file:
        file.seek(max(0, old_size - 5))  # the last look may have cut an event's number in two
        return _NEWS.search(file.read(size - file.tell())) is not None
