"""Which files are sent along with a job, what that costs it, and which machines can run an environment."""

import hashlib
import posixpath
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from orchestrator.core.records.record import Dependency, Use
from orchestrator.core.units import MIB

LARGE_BYTES = 10 * MIB  # for one file that all items need
MOST_STAGED_FILES = 10_000
HEAVY_SECONDS = 2  # a shorter set-up is lost in the start of its job
_ALL_BYTES = 100 * MIB
_SENT_BYTES_A_SECOND = 30 * MIB
_UNPACKED_BYTES_A_SECOND = 80 * MIB
_FIRST_SCOPE = 2**30
# By OpSysAndVer. No attribute of a machine tells its glibc.
_OF_RED_HAT = {6: 12, 7: 17, 8: 28, 9: 34, 10: 39}
_OF_DEBIAN = {9: 24, 10: 28, 11: 31, 12: 36, 13: 41}
_OF_UBUNTU = {16: 23, 18: 27, 20: 31, 22: 35, 24: 39}
_GLIBC = {
    **{
        f"{name}{release}": minor
        for name in ("CentOS", "RedHat", "SL", "AlmaLinux", "Rocky")
        for release, minor in _OF_RED_HAT.items()
    },
    **{f"Debian{release}": minor for release, minor in _OF_DEBIAN.items()},
    **{f"Ubuntu{release}": minor for release, minor in _OF_UBUNTU.items()},
    "AmazonLinux2": 26,
}


@dataclass
class Sorted:
    """An item's dependencies, by how they can reach a sandbox. The paths are absolute."""

    small: list[str] = field(default_factory=list)
    large: dict[str, list[Dependency]] = field(default_factory=dict)  # by the file or folder to stage
    outside: list[Dependency] = field(default_factory=list)  # they have no path from the job's folder

    def to_send(self, *, with_large: bool) -> list[str]:
        large = (file.path for files in self.large.values() for file in files if is_needed(file))
        return sorted([*self.small, *(large if with_large else ())])


def is_within(path: str, places: Iterable[str]) -> bool:
    return any(path == place or path.startswith(place.rstrip("/") + "/") for place in places)


def is_needed(file: Dependency) -> bool:
    """A job that lacks a file which is only named will fail. One that lists a folder may not notice."""
    return file.use is not Use.MENTIONED or file.is_listed


def sort_out(
    files: Iterable[Dependency], sizes: Mapping[str, int], folder: str, *, are_shared: bool
) -> Sorted:
    """An item's own files cross once in any case, so none of them counts as large.

    A folder is sent whole or not at all, since a part of it would give a wrong result without an error.
    """
    found = Sorted()
    groups: dict[str, list[Dependency]] = {}
    for file in files:
        if not is_within(file.path, [folder]):
            found.outside.append(file)
        elif file.use is Use.DECLARED or not are_shared:
            found.small.append(file.path)
        else:
            top = posixpath.join(folder, posixpath.relpath(file.path, folder).partition("/")[0])
            is_in_a_folder = file.is_listed and file.use is not Use.CODE
            groups.setdefault(top if is_in_a_folder else file.path, []).append(file)
    for name, group in groups.items():
        own = [sizes[file.path] for file in group]
        if max(own) > LARGE_BYTES or sum(own) > _ALL_BYTES:
            found.large[posixpath.commonpath([file.path for file in group]) if group[1:] else name] = group
        else:
            found.small += (file.path for file in group)
    return found


def setup_seconds(sent_bytes: int, unpacked_bytes: int) -> float:
    return sent_bytes / _SENT_BYTES_A_SECOND + unpacked_bytes / _UNPACKED_BYTES_A_SECOND


def can_be_common(paths: Collection[str]) -> bool:
    """For a node that takes no common files, HTCondor splits their list at blanks."""
    return all(len(path.split()) == 1 for path in paths)


def scope(facts: Sequence[object]) -> int:
    """The DAGManJobId under which jobs share their common files. No schedd has come near such a cluster id.

    A node knows its copy by names alone, so each version of the files has a scope of its own.
    """
    return _FIRST_SCOPE + int(hashlib.sha256(ascii(facts).encode()).hexdigest(), 16) % (_FIRST_SCOPE - 1)


def systems_before(glibc_minor: int) -> list[str]:
    return [name for name, minor in _GLIBC.items() if minor < glibc_minor]
