"""Which files in an expected folder are an attempt's. The user may keep inputs and notes there too."""

import os
import stat
from collections.abc import Collection
from contextlib import suppress
from itertools import chain, islice

from orchestrator.core.records.record import Harvest, digest

MOST_ENTRIES = 100_000


def entries(folder: str) -> dict[str, os.stat_result]:
    """Return all below the folder by relative name, folders included, apart from what htco keeps there."""
    walk = os.walk(folder, onerror=_fail)
    below = (os.path.join(inner, name)[len(folder) :] for inner, *names in walk for name in chain(*names))
    return {
        name[1:]: os.lstat(folder + name) for name in islice(below, MOST_ENTRIES) if "/.htco-" not in name
    }


def _fail(error: OSError) -> None:
    raise error


def files(folder: str, but: Collection[str] = ()) -> dict[str, os.stat_result]:
    with suppress(FileNotFoundError, NotADirectoryError):
        return {
            name: status
            for name, status in entries(folder).items()
            if not stat.S_ISDIR(status.st_mode) and f"{folder}/{name}" not in but
        }
    return {}


def written_since(folder: str, signature: str | None, but: Collection[str]) -> dict[str, os.stat_result]:
    """`signature` is the folder's from before the attempt, so that only the file system's clock is used."""
    since = int(signature.partition(":")[0]) if signature else -1
    return {name: status for name, status in files(folder, but).items() if status.st_ctime_ns > since}


def harvest(written: dict[str, os.stat_result]) -> Harvest:
    times = [status.st_mtime_ns for status in written.values()]
    return Harvest(min(times, default=0), max(times, default=0), digest(repr(sorted(written))))


def of_harvest(found: dict[str, os.stat_result], its: Harvest | None) -> dict[str, os.stat_result]:
    return {
        name: status for name, status in found.items() if its and its.first <= status.st_mtime_ns <= its.last
    }
