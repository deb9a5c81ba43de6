"""What a command or a file of code leads to, as it is gathered, and the surroundings in which it runs."""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from orchestrator.core.records import patterns
from orchestrator.core.records.mentions import CODE_SUFFIXES, UNKNOWN, Access, suffix_of
from orchestrator.core.records.patterns import Patterns
from orchestrator.core.records.record import Package, Place, Use, not_reached
from orchestrator.files.records.disk import Disk

_SYSTEM = re.compile(
    r"/((usr/)?(s?bin|lib(32|64|x32|exec)?)|usr/(share|include|games)|usr$|etc|proc|sys|dev|run(?!/media)|boot|snap)"
    r"(/|$)"
)
_RANK = list(Use)


def is_of_the_system(path: str) -> bool:
    """An update of the login node's system says nothing of what the nodes have."""
    return _SYSTEM.match(path) is not None


def surest(*uses: Use) -> Use:
    return min(uses, key=_RANK.index)


@dataclass(kw_only=True)
class Surroundings:
    """A script changes these as it goes."""

    folders: tuple[str, ...]  # where it may be, the likeliest first
    variables: dict[str, str] = field(default_factory=dict)  # patterns; those that it has set itself
    choices: dict[str, list[str]] = field(default_factory=dict)  # the values of its loops' variables
    python: str | None = None

    def for_a_child(self, assigned: Mapping[str, str] | None = None) -> "Surroundings":
        return replace(self, variables=self.variables | dict(assigned or {}), choices={})


@dataclass
class Reach:
    code: set[str] = field(default_factory=set)
    declared: set[str] = field(default_factory=set)  # patterns
    mentions: dict[str, set[Access]] = field(default_factory=lambda: defaultdict(set))  # by pattern
    may_appear: set[str] = field(default_factory=set)  # mentions that count even where there is no file
    packages: set[Package] = field(default_factory=set)
    variables: set[str] = field(default_factory=set)
    programs: dict[str, str] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)

    @property
    def writes(self) -> list[str]:
        return [_as_wildcards(one) for one, accesses in self.mentions.items() if Access.WRITE in accesses]


@dataclass
class Resolved:
    """A reach, with its mentions looked up."""

    files: dict[str, tuple[Use, bool]] = field(default_factory=dict)  # with whether it is only listed
    places: dict[str, Place] = field(default_factory=dict)
    unchecked: dict[str, str] = field(default_factory=dict)

    def add(self, path: str, use: Use, *, is_listed: bool) -> None:
        earlier, was_listed = self.files.get(path, (use, is_listed))
        self.files[path] = (surest(use, earlier), is_listed and was_listed)


def resolve(reach: Reach, disk: Disk, project: str, holds_outputs: Callable[[str], bool]) -> Resolved:
    found = Resolved(unchecked=dict(reach.unchecked))
    writes = Patterns(one for one in reach.writes if patterns.is_literal(one) or patterns.has_a_name(one))
    wanted = dict.fromkeys(reach.declared, Use.DECLARED)
    for pattern, accesses in reach.mentions.items():
        if Access.WRITE not in accesses or accesses & {Access.READ, Access.ANY}:
            wanted.setdefault(
                pattern, Use.READ if accesses - {Access.NAME} == {Access.READ} else Use.MENTIONED
            )

    def add(path: str, use: Use, *, is_listed: bool) -> None:
        if (
            use is not Use.DECLARED
            and writes.match(path)
            and (is_listed or writes.name(path) or use is Use.READ)
        ):
            use = Use.MENTIONED
        elif suffix_of(path) in CODE_SUFFIXES and disk.is_file(path):
            use = Use.CODE
        found.add(path, use, is_listed=is_listed)

    for pattern, use in wanted.items():
        path = patterns.unescape(pattern)
        is_literal = UNKNOWN not in pattern and patterns.is_literal(pattern)
        try:
            status = disk.status(path) if is_literal else None
            if is_literal and (status is None or stat.S_ISREG(status.st_mode)):
                if status or use is Use.DECLARED or pattern in reach.may_appear:
                    add(path, use, is_listed=False)
            elif use is not Use.DECLARED and _is_too_wide(pattern, project):
                if use is Use.READ and UNKNOWN not in pattern and path != "/tmp":
                    found.unchecked[path] = "holds more than inputs"
            elif use is Use.DECLARED or not holds_outputs(_as_wildcards(path)):
                listing = disk.listing(_as_wildcards(pattern))
                for file in listing.files:
                    add(file, use, is_listed=True)
                found.unchecked |= listing.unchecked
                is_open = UNKNOWN not in pattern and reach.mentions.get(pattern) != {Access.NAME}
                found.places[_as_wildcards(pattern)] = Place(_as_wildcards(pattern), use, is_open)
        except OSError as error:
            if is_literal and (use is not Use.MENTIONED or isinstance(error, TimeoutError)):
                found.add(path, use, is_listed=False)
            elif not isinstance(error, PermissionError) or use is not Use.MENTIONED:
                found.unchecked[_as_wildcards(path)] = not_reached(error)
    for path in reach.code:
        found.add(path, Use.MENTIONED if writes.name(path) else Use.CODE, is_listed=False)
    return found


def _as_wildcards(pattern: str) -> str:
    return re.sub(rf"\*?{UNKNOWN}[*{UNKNOWN}]*", "*", pattern) if UNKNOWN in pattern else pattern


def _is_too_wide(pattern: str, project: str) -> bool:
    """The project's own folder, or one such as /tmp, is a place to be in, and no input."""
    folder = patterns.unescape(re.sub(rf"(/[*{UNKNOWN}]+)+$", "", pattern))
    return patterns.is_a_wide_folder(folder, project) or folder == os.path.expanduser("~")
