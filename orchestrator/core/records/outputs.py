"""Tell what a sweep's jobs write from what a person edits while they run.

No look from outside can be sure, and a first run must never end stale for its own output. So a file that
changes under running jobs is their output, unless something speaks for an edit.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

from orchestrator.core.records import patterns
from orchestrator.core.records.mentions import SETTINGS_SUFFIXES, suffix_of
from orchestrator.core.records.patterns import Patterns
from orchestrator.core.records.record import ABSENT, Dependency, Use

_WORD = re.compile(r"[a-z]+")
_OF_OUTPUTS = frozenset(
    "out outs output outputs stdout stderr err log logs res result results best cache checkpoint checkpoints "  # noqa: SIM905
    "ckpt state status progress summary db sqlite lock tmp temp pid done".split()
)
_OF_INPUTS = frozenset({"in", "input", "inputs", "raw", "config", "conf", "cfg", "settings"})


@dataclass(frozen=True)
class OwnOutput:
    """Patterns of what a sweep writes."""

    sure: frozenset[str] = field(default_factory=frozenset)  # no such file is a dependency
    likely: frozenset[str] = field(default_factory=frozenset)  # these only decide a doubtful case
    # By path, the content of each file that was taken for output only because nothing spoke against it.
    suspected: dict[str, str] = field(default_factory=dict)

    def __or__(self, other: "OwnOutput") -> "OwnOutput":
        return OwnOutput(self.sure | other.sure, self.likely | other.likely, other.suspected | self.suspected)

    def __bool__(self) -> bool:
        return bool(self.sure or self.likely or self.suspected)

    @cached_property
    def surely(self) -> Patterns:
        return Patterns(self.sure)

    @cached_property
    def probably(self) -> Patterns:
        return Patterns(self.likely)

    @cached_property
    def by_name(self) -> Patterns:
        return Patterns(filter(patterns.has_a_name, self.likely))

    @cached_property
    def perhaps(self) -> Patterns:
        return Patterns(map(patterns.of_its_kind, self.likely))

    def covers(self, path: str, use: Use, *, is_listed: bool) -> bool:
        """A file that something names is left out only if that very file is written, and nothing reads it."""
        return self.surely.match(path) if is_listed else use is Use.MENTIONED and self.surely.name(path)


def of_description(shapes: Iterable[str]) -> OwnOutput:
    """`shapes` match the items' streams and outputs. One such as `data/*.txt` might match inputs too."""
    shapes = frozenset(shapes)
    sure = (
        shape
        for shape in shapes
        if patterns.is_literal(shape) or patterns.has_a_name(shape) or suffix_of(shape)[1:] in _OF_OUTPUTS
    )
    return OwnOutput(frozenset(sure), shapes)


class Writer(Enum):
    PERSON = auto()
    JOB = auto()
    EITHER = auto()  # the file counts as the job has left it, so that a later edit is seen


def judge(
    before: Dependency, content: str, written: OwnOutput, *, has_precedent: bool, is_shared: bool
) -> Writer:
    """Judge a file that has got this content while jobs ran.

    With a precedent, an earlier job of the same program has ended well, and `written` has what it wrote.
    """
    folder, name = os.path.split(before.path.lower())
    words = set(_WORD.findall(name))
    is_hinted = written.probably.match(before.path) or bool(words & _OF_OUTPUTS)
    is_of_their_kind = written.perhaps.match(before.path)
    if before.fingerprint.content == ABSENT:
        is_input = before.use is not Use.MENTIONED and has_precedent and not (is_hinted or is_of_their_kind)
        return Writer.PERSON if is_input or (before.use.is_certain and not before.is_listed) else Writer.JOB
    if before.use is not Use.MENTIONED:
        return Writer.PERSON
    if is_hinted:
        return Writer.JOB
    folder_words = set(_WORD.findall(os.path.basename(folder)))
    if is_shared and (suffix_of(name) in SETTINGS_SUFFIXES or (words | folder_words) & _OF_INPUTS):
        return Writer.PERSON
    if before.is_listed or not is_shared:
        is_output = not has_precedent or (before.is_listed and is_of_their_kind)
        return Writer.JOB if is_output else Writer.PERSON
    if before.path in written.suspected:  # a second change shows that the jobs write it
        return Writer.EITHER if written.suspected[before.path] == content else Writer.JOB
    return Writer.PERSON if has_precedent else Writer.EITHER
