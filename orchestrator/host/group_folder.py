"""The files in `group_folder`: members' feeds and tokens, and the notice of the group's service.

Any member can put anything there. A file's Unix owner is the only thing about it that is believed.
"""

import errno
import hashlib
import os
import pwd
import re
import secrets
import stat
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, ValidationError

from orchestrator.core import units
from orchestrator.core.group import feed
from orchestrator.core.group.feed import BadFeedError
from orchestrator.errors import UnavailableError
from orchestrator.host.home import Home
from orchestrator.system import atomic, folders

FEED = ".json"
NOTICE = ".notice"
_TOKEN = ".token"
_TOKEN_BYTES = 24
MOST_FEEDS = 10  # this limit and the next hold for each user
_MOST_BYTES = 2 * feed.MOST_BYTES
_STALE_SECONDS = 7 * 86400
_NAME = re.compile(r"\w[\w.@+-]{0,200}", re.ASCII)

Key = tuple[str, str]  # a user, and the id of their service


class Entry(NamedTuple):
    name: str
    user: str
    status: os.stat_result

    @property
    def version(self) -> str:
        status = self.status
        return f"{status.st_uid} {status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


class FoundFeed(NamedTuple):
    key: Key
    entry: Entry
    feed: feed.Feed | None  # None if it has not changed


class Refusal(NamedTuple):
    user: str
    name: str
    problem: str

    def __str__(self) -> str:
        return f"The feed {self.name} of {self.user} {self.problem}."


class PageNotice(BaseModel):
    url: Annotated[str, Field(pattern=r"^http://[A-Za-z0-9_.:\[\]-]{1,255}:[0-9]{1,5}$")]
    host: feed.Name
    # Each refused feed's file name maps to its problem.
    refused: Annotated[dict[feed.Name, feed.Reason], Field(max_length=1000)] = {}

    @property
    def port(self) -> int:
        return int(self.url.rpartition(":")[2])


def own_name(home: Home, kind: str) -> str:
    """The name is random: jobs show the service's id, so another member could take that name first."""
    return home.write_once("feed-name", secrets.token_hex(8)) + kind


def write(home: Home, folder: Path, kind: str, content: bytes, *, modified_at: float | None = None) -> None:
    """The file appears whole, and the folder's Unix group can read it whatever the umask."""
    _reach(folder)
    try:
        with atomic.writing(folder / own_name(home, kind), 0o640, sync=False) as file:
            with suppress(PermissionError):  # we are not in that group, and the reader will say so
                os.fchown(file.fileno(), -1, folder.stat().st_gid)
            file.write(content)
            if modified_at is not None:
                file.flush()  # a later write would set the time again
                os.utime(file.fileno(), (modified_at, modified_at))
    except OSError as error:
        raise UnavailableError(
            f"Nothing can be written to the group_folder {folder}: {error.strerror}. "
            "Ask its owner to let your Unix group write there."
        ) from None


def _reach(folder: Path) -> None:
    if why := folders.why_unreachable(str(folder)):
        raise UnavailableError(f"{why.replace('Its folder', 'The group_folder', 1)} Check that setting.")


def entries(folder: Path, kind: str) -> list[Entry]:
    """List the files of this kind, the newest first."""
    _reach(folder)
    found = []
    try:
        with os.scandir(folder) as listing:
            for file in listing:
                if file.name.endswith(kind) and _NAME.fullmatch(file.name):
                    with suppress(FileNotFoundError):
                        status = file.stat(follow_symlinks=False)
                        found.append(Entry(file.name, _user(status.st_uid), status))
    except OSError as error:
        raise UnavailableError(
            f"The group_folder {folder} cannot be read: {error.strerror}. Check that setting, and its mode."
        ) from None
    return sorted(found, key=lambda entry: -entry.status.st_mtime)


def _user(uid: int) -> str:
    try:
        return pwd.getpwuid(uid).pw_name
    except KeyError:
        return str(uid)


def read(folder: Path, entry: Entry) -> bytes:
    _vet(entry.status)  # This comes before the opening, which a device or a pipe might notice.
    try:
        with open(os.open(folder / entry.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb") as file:
            _vet(status := os.fstat(file.fileno()))  # it may have been replaced since
            if status.st_uid != entry.status.st_uid:
                raise BadFeedError("has changed its owner")
            return file.read(feed.MOST_BYTES)
    except OSError as error:
        raise BadFeedError(f"cannot be read: {error.strerror}. Check its Unix group and mode") from None


def _vet(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
        raise BadFeedError("is a link, or no plain file. Delete it")
    if status.st_mode & (stat.S_IWGRP | stat.S_IWOTH):
        raise BadFeedError("can be written by others than its owner. Run `chmod go-w` on it")
    if status.st_size > feed.MOST_BYTES:
        raise BadFeedError(f"is larger than {units.size(feed.MOST_BYTES)}. Delete it")


def feeds(home: Home, folder: Path, known: Mapping[str, Key], now: float) -> Iterator[FoundFeed | Refusal]:
    """Yield every feed but our own. Those whose version is `known` are not read again."""
    own = own_name(home, FEED)
    files: Counter[str] = Counter()
    sizes: Counter[str] = Counter()
    seen = set()
    for entry in entries(folder, FEED):
        if entry.name == own:
            continue
        files[entry.user] += 1
        if files[entry.user] > MOST_FEEDS:
            if files[entry.user] == MOST_FEEDS + 1 and entry.status.st_mtime > now - _STALE_SECONDS:
                yield Refusal(
                    entry.user, entry.name, f"is one more than {MOST_FEEDS}. Delete those not in use"
                )
            continue
        try:
            _vet(entry.status)
            sizes[entry.user] += entry.status.st_size
            if sizes[entry.user] > _MOST_BYTES:
                raise BadFeedError(f"takes that user's feeds beyond {units.size(_MOST_BYTES)}")
            parsed = None if entry.version in known else feed.parse(read(folder, entry))
        except BadFeedError as error:
            yield Refusal(entry.user, entry.name, str(error))
            continue
        key = (entry.user, parsed.service) if parsed else known[entry.version]
        if key not in seen:  # a second feed with this key is an older copy
            seen.add(key)
            yield FoundFeed(key, entry, parsed)


def notices(home: Home, folder: Path) -> list[tuple[str, PageNotice]]:
    """Return other services' notices, each with its user. That of the folder's owner comes first."""
    found = [entry for entry in entries(folder, NOTICE) if entry.name != own_name(home, NOTICE)]
    owner = folder.stat().st_uid
    valid = []
    for entry in sorted(found, key=lambda entry: entry.status.st_uid != owner)[:MOST_FEEDS]:
        with suppress(BadFeedError, ValidationError):
            valid.append((entry.user, PageNotice.model_validate_json(read(folder, entry))))
    return valid


class MemberToken(NamedTuple):
    """A file that only its owner can read, named after the hash of the token in it.

    So the group's service can check a token that it cannot read, and deleting the file revokes it at once.
    """

    user: str
    name: str


def _token_name(user: str, token: str) -> str:
    return hashlib.sha256(f"{user}\n{token}".encode(errors="replace")).hexdigest() + _TOKEN


def tokens(folder: Path) -> list[MemberToken]:
    """Without the folder's sticky bit, anybody could give another's private file the name of a token."""
    private = (stat.S_IFREG | 0o600, 1, 2 * _TOKEN_BYTES + 1)
    found = (
        one
        for one in entries(folder, _TOKEN)
        if (one.status.st_mode, one.status.st_nlink, one.status.st_size) == private
    )
    listed = [MemberToken(entry.user, entry.name) for entry in found]
    return listed if not listed or folder.stat().st_mode & stat.S_ISVTX else []


def holder_of(folder: Path, token: str) -> MemberToken | None:
    return next((one for one in tokens(folder) if one.name == _token_name(one.user, token)), None)


def own_token(folder: Path) -> tuple[str, Path]:
    """Return this account's token and its file, which is made on first use."""
    user = _user(os.geteuid())
    if not folder.stat().st_mode & stat.S_ISVTX:
        raise PermissionError(errno.EPERM, "its owner should `chmod 3770` it")
    for one in tokens(folder):
        if one.user == user:
            token = (folder / one.name).read_text(errors="replace").strip()
            if one.name == _token_name(user, token):
                return token, folder / one.name
    token = secrets.token_hex(_TOKEN_BYTES)
    with atomic.writing(path := folder / _token_name(user, token)) as file:
        file.write(f"{token}\n".encode())
    return token, path
