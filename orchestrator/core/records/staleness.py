"""The one judgement of a done item: from its record, the same facts now and its parents, why it is stale."""

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from orchestrator.core import units
from orchestrator.core.records.record import (
    ABSENT,
    UNREACHED,
    Dependencies,
    Dependency,
    Fingerprint,
    Package,
    Place,
    Use,
)

_PARENT_ID = re.compile(r"(?<![\d:])\d+:(?=\d+:)")
IN_THE_ENVIRONMENT = "has changed in the environment"
_REASONS_KEPT = 5
_UPSTREAM = ", upstream in "


class Reason(NamedTuple):
    text: str
    is_certain: bool = True  # otherwise the item could not be checked, and is neither current nor stale

    @property
    def sentence(self) -> str:
        return f"{'Stale' if self.is_certain else 'Not checked'}: {self.text}."


class Present(Protocol):
    """The facts as they are now. A method raises OSError for what cannot be reached."""

    folder: str

    def is_left_out(self, path: str, file: Dependency | None) -> bool:
        """Whether --ignore names this path or package, or it has turned out to be an output."""

    def fingerprint(self, file: Dependency) -> Fingerprint: ...

    def files_in(self, place: Place) -> Sequence[str]:
        """The list is empty where the jobs write too, since a new file may be theirs."""

    def version(self, package: Package) -> str | None: ...

    def variable(self, name: str) -> str: ...

    def program(self, name: str) -> str | None: ...


@dataclass(frozen=True, kw_only=True)
class ItemFacts:
    """What is known of an item beyond its dependencies."""

    changed_commands: Sequence[str] = ()  # each as a sentence without its full stop
    basis: str | None = None  # its parents' results when it ran
    basis_now: str | None = None
    of_parents: Sequence[Reason] = ()


def reasons(facts: ItemFacts, *of_dependencies: Sequence[Reason]) -> list[Reason]:
    """An item without any is current. The lists come from `changes`, of which items share most."""
    found = [*map(Reason, facts.changed_commands), *(one for some in of_dependencies for one in some)]
    found += facts.of_parents
    if (
        facts.basis is not None
        and facts.basis_now is not None
        and not is_same_basis(facts.basis, facts.basis_now)
    ):
        found.append(Reason("its parents' results have changed"))
    return sorted(dict.fromkeys(found), key=lambda reason: not reason.is_certain)


def is_same_basis(then: str, now: str) -> bool:
    """A parent that `--again` has replaced has another id, and may yet have the same results."""
    return then == now or _PARENT_ID.sub("", then) == _PARENT_ID.sub("", now)


def changes(then: Dependencies, now: Present, known: Callable[[str], bool] | None = None) -> list[Reason]:
    """`known` tells whether the item's other dependencies have a path, which then is not new."""
    found = []
    for file in then.files:
        if not now.is_left_out(file.path, file) and (
            reason := _of_file(file, then.doubts.get(file.path), now)
        ):
            found.append(reason)
    for place in then.places:
        found += _of_place(place, {file.path for file in then.files}, known, now)
    for package in then.packages:
        if not now.is_left_out(package.name, None):
            found += _of_package(package, now)
    found += (
        Reason(f"{name} {IN_THE_ENVIRONMENT}")
        for name, value in then.variables.items()
        if now.variable(name) != value and not now.is_left_out(name, None)
    )
    found += (
        Reason(f"{name} is now {other}")
        for name, path in then.programs.items()
        if (other := now.program(name)) not in (path, None)
    )
    return found + [Reason(why) for path, why in then.doubts.items() if not path]


def _of_file(file: Dependency, doubt: str | None, now: Present) -> Reason | None:
    then = file.fingerprint
    try:
        present = now.fingerprint(file)
    except OSError as error:
        return unreached(file.path, error, now.folder)
    if then.content == UNREACHED:
        what = "could not be reached when its job ran"
    elif not then.means_the_same(present):
        what = (
            "is gone" if present.content == ABSENT else "is new" if then.content == ABSENT else "was edited"
        )
    elif doubt:
        what = doubt
    else:
        return None
    return Reason(f"{shown(file.path, now.folder)} {what}")


def _of_place(
    place: Place, its: set[str], known: Callable[[str], bool] | None, now: Present
) -> Iterator[Reason]:
    try:
        for path in now.files_in(place):
            if path not in its and not (known and known(path)) and not now.is_left_out(path, None):
                yield Reason(f"{shown(path, now.folder)} is new")
                return
    except OSError as error:
        yield unreached(place.pattern, error, now.folder)


def _of_package(package: Package, now: Present) -> Iterator[Reason]:
    try:
        if (version := now.version(package)) != package.version:
            what = f"has gone from {package.version} to {version}" if version else "is no longer installed"
            yield Reason(f"the package {package.name} {what}")
    except OSError as error:
        yield unreached(package.site, error, now.folder)


def unreached(path: str, error: OSError, folder: str) -> Reason:
    return Reason(f"{shown(path, folder)} cannot be reached ({error.strerror})", is_certain=False)


def by_times(
    file: Dependency, modified_at: float, ran_at: float, quiet_since: float | None, folder: str
) -> Reason | None:
    """Judge a file of which no fingerprint was taken. A sweep with running jobs has no `quiet_since`."""
    since = ran_at if file.use is not Use.MENTIONED else quiet_since  # it may be an output of any job
    # HTCondor rounds its times down to whole seconds.
    is_younger = since is not None and modified_at >= since + 1
    return Reason(f"{shown(file.path, folder)} is younger than its result") if is_younger else None


def from_upstream(reason: Reason, parent: str) -> Reason:
    return reason if _UPSTREAM in reason.text else reason._replace(text=f"{reason.text}{_UPSTREAM}{parent}")


def not_followed(then: Dependencies, now: Present) -> list[str]:
    return [
        f"{shown(path, now.folder)} {why}"
        for path, why in then.unchecked.items()
        if not now.is_left_out(path, None)
    ]


def shown(path: str, folder: str) -> str:
    """A name that is no text is spelt out, since a reason is stored and printed."""
    return os.fsencode(path.removeprefix(folder + "/")).decode(errors="backslashreplace")


@dataclass(frozen=True, kw_only=True)
class Standing:
    """How a sweep's done items stood at one look."""

    checked_at: float  # when it began
    seconds: float = 0  # how long it worked
    stale: int = 0
    unchecked: int = 0
    stale_because: dict[str, int] = field(default_factory=dict)  # the commonest reasons
    unchecked_because: dict[str, int] = field(default_factory=dict)
    not_followed: list[str] = field(default_factory=list)  # sentences on what the records leave out

    @classmethod
    def of(
        cls, counts: Mapping[Reason, int], not_followed: Sequence[str], now: float, seconds: float
    ) -> "Standing":
        ranked = sorted(counts.items(), key=lambda pair: -pair[1])
        stale, unchecked = (
            [(one.text, n) for one, n in ranked if one.is_certain is kind] for kind in (True, False)
        )
        return cls(
            checked_at=now,
            seconds=seconds,
            stale=sum(count for _, count in stale),
            unchecked=sum(count for _, count in unchecked),
            stale_because=dict(stale[:_REASONS_KEPT]),
            unchecked_because=dict(unchecked[:_REASONS_KEPT]),
            not_followed=list(not_followed[:_REASONS_KEPT]),
        )


def in_words(count: int, because: Mapping[str, int], name: str, state: str) -> str:
    """Say that so many items of a sweep are in this state, and for which reasons."""
    first = list(because)[:3]
    more = ["and more"] if sum(because[text] for text in first) < count else []
    verb = "is" if count == 1 else "are"
    return f"{units.counted(count, 'item')} of {name} {verb} {state}: {'; '.join(first + more)}."


class Tallied(Protocol):
    """A tally, or a status that has its figures."""

    @property
    def stale(self) -> int: ...
    @property
    def unchecked(self) -> int: ...
    @property
    def stale_because(self) -> Mapping[str, int]: ...
    @property
    def unchecked_because(self) -> Mapping[str, int]: ...
    @property
    def not_followed(self) -> Sequence[str]: ...


def remarks(name: str, tally: Tallied) -> list[str]:
    """What there is to say of a sweep's results, in sentences."""
    them = "it" if tally.stale == 1 else "them"
    ways_on = f"`htco refresh {name}` runs {them} again, and `htco accept {name}` keeps {them}."
    found = [f"{in_words(tally.stale, tally.stale_because, name, 'stale')} {ways_on}"] * bool(tally.stale)
    if any(why.endswith(IN_THE_ENVIRONMENT) for why in tally.stale_because):
        found.append("They will get the variables of the command that last submitted or updated the sweep.")
    found += [in_words(tally.unchecked, tally.unchecked_because, name, "not checked")] * bool(tally.unchecked)
    if tally.not_followed:
        found.append(
            f"Changes are not seen here: {'; '.join(tally.not_followed)}. "
            "Name the files that matter with --depends, and pass over the rest with --ignore."
        )
    return found
