"""Tell what a sweep's jobs write from what a person edits while they run.

No look from outside can be sure, and a first run must never end stale for its own output. So a file that
changes under running jobs is their output, unless something speaks for an edit.
"""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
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

    def __or__(self, other: "OwnOutput") -> "OwnOutput":
        return OwnOutput(self.sure | other.sure, self.likely | other.likely)

    def __sub__(self, other: "OwnOutput") -> "OwnOutput":
        return OwnOutput(self.sure - other.sure, self.likely - other.likely)

    def __bool__(self) -> bool:
        return bool(self.sure or self.likely)

    @cached_property
    def surely(self) -> Patterns:
        return Patterns(self.sure)

    @cached_property
    def probably(self) -> Patterns:
        return Patterns(self.likely)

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


def is_output(before: Dependency, written: OwnOutput, *, has_precedent: bool) -> bool:
    """Judge a file that has changed while jobs ran.

    With a precedent, an earlier job of the same program has ended well, and `written` has what it wrote.
    """
    folder, name = os.path.split(before.path.lower())
    words = set(_WORD.findall(name))
    is_hinted = written.perhaps.match(before.path) or bool(words & _OF_OUTPUTS)
    if before.fingerprint.content == ABSENT:
        is_input = before.use is not Use.MENTIONED and has_precedent and not is_hinted
        return not is_input and (before.is_listed or not before.use.is_certain)
    if before.use is not Use.MENTIONED:
        return False
    folder_words = set(_WORD.findall(os.path.basename(folder)))
    is_named_as_input = suffix_of(name) in SETTINGS_SUFFIXES or bool((words | folder_words) & _OF_INPUTS)
    if is_named_as_input and not words & _OF_OUTPUTS and not written.probably.match(before.path):
        return False
    return is_hinted or not has_precedent
