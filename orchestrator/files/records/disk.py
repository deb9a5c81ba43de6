"""The one way in which records look at files. No look is unbounded, and none opens a pipe or a device."""

import errno
import hashlib
import math
import os
import stat
import time
from collections.abc import Callable, Iterator
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import islice
from pathlib import PurePath
from typing import Any, NamedTuple, TypeVar

from orchestrator.core.records import patterns, python_source, shell_source
from orchestrator.core.records.mentions import suffix_of
from orchestrator.core.records.record import (
    ABSENT,
    FRESH,
    UNREACHED,
    Dependency,
    Fingerprint,
    Use,
    not_reached,
)
from orchestrator.core.units import MIB
from orchestrator.system.patience import ask

T = TypeVar("T")

SMALL_BYTES = MIB  # larger data goes by its size and time, so that no data set is read on a login node
CODE_BYTES = 64 * MIB
PARSED_BYTES = 2 * MIB
_LISTED_CODE_BYTES = MIB // 2
MOST_FILES = 10_000  # for one folder or pattern
_MOST_ENTRIES = 2 * MOST_FILES  # that are looked at to find them
_CHUNK_BYTES = 2**16
_MOST_UNANSWERED = 3  # that are named
_FRESH_SECONDS = 2  # some file systems keep whole seconds
_NO_FILE = (errno.ENOENT, errno.ENOTDIR, errno.ENAMETOOLONG)
SHELLS = ("sh", "bash", "dash", "zsh", "ksh")
_NEVER_LISTED = ("~", ".pyc", "__pycache__", ".manifest.jsonl")


class TooManyFilesError(Exception):
    pass


class Listing(NamedTuple):
    files: list[str]
    unchecked: dict[str, str]  # why a path is left out


class Disk:
    """One look, which remembers its answers. Methods raise OSError for a path that cannot be reached."""

    def __init__(self, read_bytes: float = math.inf) -> None:
        """Once it has read that much data, further files go by their size and time."""
        self.unanswered: dict[str, str] = {}  # why some paths were taken for no file, without proof
        self._read_bytes = read_bytes
        self._statuses: dict[str, os.stat_result | None] = {}
        self._names: dict[str, list[str] | None] = {}
        self._listed_bytes = 0
        self._listed_code: dict[str, int] = {}  # for each such file, the bytes of those up to it
        self._listings: dict[str, Listing] = {}
        self._fingerprints: dict[tuple[str, bool], Fingerprint] = {}

    def status(self, path: str) -> os.stat_result | None:
        if path not in self._statuses:
            try:
                self._statuses[path] = ask(os.stat, path)
            except ValueError:  # it holds a zero byte, or cannot be encoded
                self._statuses[path] = None
            except OSError as error:
                if error.errno not in _NO_FILE:
                    raise
                self._statuses[path] = None
        return self._statuses[path]

    def is_file(self, path: str) -> bool:
        return self._is(path, stat.S_IFREG)

    def is_folder(self, path: str) -> bool:
        return self._is(path, stat.S_IFDIR)

    def _is(self, path: str, kind: int) -> bool:
        try:
            status = self.status(path)
        except OSError as error:
            if error.errno not in (errno.EACCES, errno.ELOOP) and len(self.unanswered) < _MOST_UNANSWERED:
                self.unanswered[path] = not_reached(error)
            return False
        return status is not None and stat.S_IFMT(status.st_mode) == kind

    def changed_at(self, path: str) -> float | None:
        """It has also changed when a link on the way to it was pointed elsewhere."""
        try:
            if (status := self.status(path)) is None:
                return None
            steps = (ask(os.lstat, str(one)) for one in (path, *PurePath(path).parents))
            return max(one.st_ctime for one in (status, *steps) if not stat.S_ISDIR(one.st_mode))
        except OSError:
            return None

    def names(self, folder: str) -> list[str]:
        if folder not in self._names:
            self._names[folder] = _names(folder) if self.is_folder(folder) else []
        if (names := self._names[folder]) is None:
            raise TooManyFilesError
        return names

    def read(self, path: str, understand: Callable[..., T], *arguments: Any) -> T:
        """Return `understand(content, path, *arguments)` for a small file. It is remembered until a write."""
        status = self.status(path)
        signature = _signature(status) if status else FRESH
        read = _understood.__wrapped__ if signature.endswith(FRESH) else _understood
        result: T = read(path, signature, understand, *arguments)
        return result

    def head(self, path: str) -> bytes:
        return b"".join(_chunks(path, 512))

    def fingerprint(self, path: str, use: Use, *, by_time: bool = False) -> Fingerprint:
        status = self.status(path)
        if status is None or not stat.S_ISREG(status.st_mode):
            return Fingerprint()
        signature = _signature(status)
        is_code = use is Use.CODE
        if not by_time and (known := self._fingerprints.get((path, is_code))):
            return known
        if not by_time and status.st_size <= (CODE_BYTES if is_code else min(SMALL_BYTES, self._read_bytes)):
            self._read_bytes -= 0 if is_code else status.st_size
            digests = _digests.__wrapped__ if signature.endswith(FRESH) else _digests
            try:
                self._fingerprints[path, is_code] = Fingerprint(*digests(path, signature, is_code), signature)
                return self._fingerprints[path, is_code]
            except PermissionError:  # the nodes may read what the login node may not
                pass
        return Fingerprint(f"{status.st_size}:{status.st_mtime_ns}", "", signature)

    def fingerprint_again(self, file: Dependency, project: str) -> Fingerprint:
        """Return one that can be compared with the file's."""
        then = file.fingerprint
        status = self.status(file.path)
        if status is None and then.content != ABSENT:
            self._check_reach(file.path, project)
        if status and _signature(status) == then.signature and not then.signature.endswith(FRESH):
            return then
        return self.fingerprint(file.path, file.use, by_time=then.is_by_time)

    def _check_reach(self, path: str, project: str) -> None:
        """A file is not gone for being on a file system that is not mounted just now."""
        real, home = (ask(os.path.realpath, one) for one in (path, project))
        if self.status(project if real.startswith(home + "/") else os.path.dirname(real)) is None:
            raise FileNotFoundError(errno.ENOENT, "its folder is not there")

    def dependency(self, path: str, use: Use, *, is_listed: bool = False) -> Dependency:
        """Code that is only listed is parsed while there is little of it, and else counts as data does."""
        try:
            if is_listed and use is Use.CODE and (status := self.status(path)):
                self._listed_code[path] = self._listed_code.get(path, self._listed_bytes + status.st_size)
                self._listed_bytes = max(self._listed_bytes, self._listed_code[path])
            how = Use.READ if is_listed and self._listed_code.get(path, 0) > _LISTED_CODE_BYTES else use
            return Dependency(path, use, self.fingerprint(path, how), is_listed)
        except OSError:
            return Dependency(path, use, Fingerprint(UNREACHED), is_listed)

    def listing(self, pattern: str) -> Listing:
        """The files that a pattern stands for. Hidden files, backups and environments are passed over."""
        if pattern not in self._listings:
            lister = _Lister(self)
            try:
                files = sorted(set(islice(lister.matching("", pattern.split("/")[1:]), MOST_FILES + 1)))
                if len(files) > MOST_FILES:
                    raise TooManyFilesError
                self._listings[pattern] = Listing(files, lister.unchecked)
            except TooManyFilesError:
                why = f"has more than {MOST_FILES:,} files to look through"
                self._listings[pattern] = Listing([], {patterns.unescape(pattern): why})
        return self._listings[pattern]


class _Lister:
    def __init__(self, disk: Disk) -> None:
        self.unchecked: dict[str, str] = {}
        self._disk = disk
        self._entries = 0

    def matching(self, path: str, rest: list[str], above: tuple[object, ...] = ()) -> Iterator[str]:
        while rest and patterns.is_literal(rest[0]):
            path = f"{path}/{patterns.unescape(rest[0])}"
            rest = rest[1:]
        try:
            status = self._disk.status(path or "/")
            if status is None or (rest and not stat.S_ISDIR(status.st_mode)):
                return
            if stat.S_ISREG(status.st_mode):
                yield path
            elif not stat.S_ISDIR(status.st_mode):
                self.unchecked[path] = "is a pipe, a socket or a device"
            elif (identity := (status.st_dev, status.st_ino)) in above or len(above) > 100:
                self.unchecked[path] = "is a link that leads in a circle"
            else:
                yield from self._inside(path, rest, above, identity)
        except OSError as error:
            if error.errno == errno.ELOOP:
                self.unchecked[path] = "is a link that leads in a circle"
            elif isinstance(error, PermissionError) and above:
                self.unchecked[path] = "may not be read"
            else:
                raise

    def _inside(
        self, folder: str, rest: list[str], above: tuple[object, ...], identity: object
    ) -> Iterator[str]:
        names = self._disk.names(folder or "/")
        self._entries += len(names) + 1
        if self._entries > 2 * _MOST_ENTRIES:
            raise TooManyFilesError
        if "pyvenv.cfg" in names or "conda-meta" in names:
            return
        is_deep = not rest or rest[0] == "**"
        if is_deep and rest[1:]:
            yield from self.matching(folder, rest[1:], above)
        for name in names:
            is_hidden = name.startswith(".") and not (rest and rest[0].startswith("."))
            if not is_hidden and not name.endswith(_NEVER_LISTED) and (is_deep or fnmatchcase(name, rest[0])):
                onward = rest if is_deep and rest[1:] else rest[1:]
                yield from self.matching(f"{folder}/{name}", onward, (*above, identity))


def language_of(path: str, head: bytes) -> str:
    """Return "python", "shell", "binary" or "text"."""
    interpreter = [os.path.basename(word) for word in head.partition(b"\n")[0][2:].split()] * head.startswith(
        b"#!"
    )
    if suffix_of(path) == ".py" or any(word.startswith((b"python", b"pypy")) for word in interpreter):
        return "python"
    if b"\0" in head:
        return "binary"
    is_shell = any(os.fsdecode(word) in SHELLS for word in interpreter) or suffix_of(path) in (
        ".sh",
        ".bash",
        ".zsh",
    )
    return "shell" if is_shell else "text"


def as_text(content: bytes) -> str:
    """Paths in a file are bytes, as the system's are."""
    return content.decode("utf-8-sig", errors="surrogateescape")


def _signature(status: os.stat_result) -> str:
    is_fresh = abs(time.time() - status.st_ctime) < _FRESH_SECONDS
    written = hash((status.st_ino, status.st_size, status.st_mtime_ns)) % 2**48
    return f"{written:x}.{status.st_ctime_ns % 2**48:x}{FRESH * is_fresh}"


def _names(folder: str) -> list[str] | None:
    with ask(os.scandir, folder) as entries:
        names: list[str] = []
        while some := ask(lambda _: [entry.name for entry in islice(entries, 500)], folder):
            if len(names := names + some) > _MOST_ENTRIES:
                return None
    return names


def _chunks(path: str, most: int) -> Iterator[bytes]:
    descriptor = ask(lambda _: os.open(path, os.O_RDONLY | os.O_NONBLOCK), path)
    try:
        while most > 0 and (chunk := ask(lambda _: os.read(descriptor, min(most, _CHUNK_BYTES)), path)):  # noqa: B023
            most -= len(chunk)
            yield chunk
    finally:
        os.close(descriptor)


@lru_cache(4096)
def _understood(path: str, _signature: str, understand: Callable[..., Any], *arguments: Any) -> Any:
    return understand(b"".join(_chunks(path, 8 * PARSED_BYTES)), path, *arguments)


@lru_cache(2 * MOST_FILES)
def _digests(path: str, _signature: str, is_code: bool) -> tuple[str, str]:
    digest = hashlib.sha256()
    content = b""
    for chunk in _chunks(path, CODE_BYTES + 1):
        digest.update(chunk)
        content += chunk[: PARSED_BYTES + 1 - len(content)] if is_code else b""
    language = language_of(path, content[:512]) if is_code and len(content) <= PARSED_BYTES else ""
    syntax = ""
    if language == "python":
        syntax = python_source.syntax(content)
    elif language == "shell":
        syntax = shell_source.syntax(as_text(content))
    return digest.hexdigest()[:32], syntax
