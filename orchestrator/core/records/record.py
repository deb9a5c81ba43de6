"""What an attempt depended on. These values are stored as JSON, and their paths are absolute."""

import hashlib
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from orchestrator.core.sweeps.description import Row

ABSENT = ""  # the fingerprint of a file that does not exist
UNREACHED = "?"  # and of one that could not be looked at
_NOT_REACHED = "could not be reached"
FRESH = "!"  # ends the signature of a file so young that a further write might get the same times
SENT = "sent"  # the signature of a module that travels with its function, so that no edit reaches a job


class Use(StrEnum):
    """How sure it is that a job reads a file, surest first."""

    CODE = "code"
    DECLARED = "declared"
    READ = "read"  # the code opens it for reading
    MENTIONED = "mentioned"  # it may as well be an output

    @property
    def is_certain(self) -> bool:
        return self in (Use.CODE, Use.DECLARED)


class Fingerprint(NamedTuple):
    content: str = ABSENT  # a digest or, for a large file, SIZE:TIME
    syntax: str = ""  # a digest of code without its comments
    signature: str = ""  # WRITE.CHANGE, from the inode. An equal one spares reading the file

    @property
    def is_by_time(self) -> bool:
        return ":" in self.content

    def means_the_same(self, other: "Fingerprint") -> bool:
        if self.is_by_time != other.is_by_time:  # one look had no time to read the file
            return self.has_signature_of(other)
        return self.content == other.content or bool(self.syntax and self.syntax == other.syntax)

    def has_signature_of(self, other: "Fingerprint") -> bool:
        """Only a write counts, since a job may well run `chmod +x` on its own program."""
        return self.signature.partition(".")[0] == other.signature.partition(".")[0]


class Dependency(NamedTuple):
    path: str
    use: Use
    fingerprint: Fingerprint
    is_listed: bool = False  # a folder or a wildcard stands for it, and nothing names it


class Place(NamedTuple):
    """A folder or a pattern that stands for the files which it matches."""

    pattern: str
    use: Use
    is_open: bool  # the job reads whatever is there, so a new file is a change


class Package(NamedTuple):
    name: str
    version: str
    site: str  # the folder that it is installed in


@dataclass(frozen=True, kw_only=True)
class Dependencies:
    """Either what a sweep's items share, or the rest of one item's."""

    files: tuple[Dependency, ...] = ()
    places: tuple[Place, ...] = ()
    packages: tuple[Package, ...] = ()
    variables: dict[str, str] = field(default_factory=dict)  # digests of the values, which may be secrets
    programs: dict[str, str] = field(default_factory=dict)  # where the submitter's PATH led, by name
    declared: tuple[str, ...] = ()  # the patterns of --depends
    unchecked: dict[str, str] = field(default_factory=dict)  # why a path or pattern is not followed
    doubts: dict[str, str] = field(default_factory=dict)  # by path, why it is not known what the job saw

    def __bool__(self) -> bool:
        return any(vars(self).values())

    @property
    def code(self) -> str:
        """A digest that is equal for jobs of the same program."""
        prints = (file.fingerprint for file in self.files if file.use is Use.CODE)
        return digest(" ".join(one.syntax or one.content for one in prints))


@dataclass(frozen=True)
class Checkout:
    commit: str | None = None  # None outside a git repository
    is_dirty: bool | None = None


@dataclass(frozen=True, kw_only=True)
class Acceptance:
    """A person has taken a result as current. The item has a new record, and this keeps the true one."""

    at: float
    despite: str  # why it was stale
    row: Row  # as the item had it then
    record: int | None = None
    own: Dependencies | None = None


class Harvest(NamedTuple):
    """The files that an attempt has written in an expected folder, without a list of them."""

    first: int  # their times lie between these, in nanoseconds
    last: int
    names: str  # a digest, which shows whether the times still tell them from others


@dataclass(frozen=True, kw_only=True)
class ItemEntry:
    """An item's part of a record."""

    record: int | None  # None for a job that an earlier release submitted
    own: Dependencies | None = None
    outputs: list[str] | None = None  # a fingerprint for each of its results
    harvests: list[Harvest | None] | None = None  # likewise, if some are folders
    made: int | None = None  # stands for its results, in the basis of the items that come after it
    basis: str | None = None


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()[:16]


def result_number(facts: object) -> int:
    """Stand for a result by 39 bits, so that the sum over ten million items fits into SQL's integers."""
    return int(digest(repr(facts)), 16) >> 25


def not_reached(error: OSError) -> str:
    return f"{_NOT_REACHED} ({error.strerror})"


def is_incomplete(found: Dependencies) -> bool:
    """Whether a path gave no answer, so that the search could not go on from it."""
    is_unreached = any(file.fingerprint.content == UNREACHED for file in found.files)
    return is_unreached or any(why.startswith(_NOT_REACHED) for why in found.unchecked.values())
