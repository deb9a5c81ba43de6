"""Cells that reach the job as they are, but that their author probably meant otherwise."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from orchestrator.checks.findings import Finding, warning

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_SUSPECTS = (
    (re.compile(r"\s.*|.*\s"), "begins or ends with a blank, which the job gets too"),
    (re.compile(r"-?\d{1,3}([.\s]\d{3})*,\d+(\.\d+)?"), "has a comma, which few programs read in a number"),
    (re.compile(r".*[\xa0\u200b\u202f\ufeff].*"), "has an invisible character, which the job gets too"),
    (
        re.compile(r"(?=.*[\u2212\uff10-\uff19])[-\u2212]?[\d.]+"),
        "has a typographic minus or digit, which few programs read in a number",
    ),
    (re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!)"), "is a spreadsheet's error"),
)


class CellChecker:
    def __init__(self) -> None:
        self._numbers: Counter[str] = Counter()
        self._words: Counter[str] = Counter()
        self._first_word: dict[str, tuple[int, str]] = {}
        self._suspects: dict[tuple[str, str], tuple[int, str]] = {}

    def see(self, index: int, params: Mapping[str, str]) -> None:
        for name, value in params.items():
            reason = next((reason for pattern, reason in _SUSPECTS if pattern.fullmatch(value)), None)
            if reason:
                self._suspects.setdefault((name, reason), (index, value))
            elif _NUMBER.fullmatch(value):
                self._numbers[name] += 1
            elif value:
                self._words[name] += 1
                self._first_word.setdefault(name, (index, value))

    def findings(self) -> Iterator[Finding]:
        for (name, reason), (index, value) in self._suspects.items():
            yield warning(f"Item {index}: {name} = {value!r} {reason}.")
        for name, (index, value) in self._first_word.items():
            if self._numbers[name] >= 2 and self._words[name] <= max(1, self._numbers[name] // 20):
                yield warning(f"Item {index}: {name} = {value!r} is among numbers. Is it a unit or a typo?")
