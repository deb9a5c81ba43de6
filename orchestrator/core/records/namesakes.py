"""Tell by their names which files in a folder may be one item's."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from itertools import chain

from orchestrator.core.sweeps.description import Row

_MARK = re.compile(r"\d+|[^\W\d_]+")
_DIGITS = re.compile(r"\d+")
_LAST_ZEROS = re.compile(r"(?<=\d)(?:(\.\d*[1-9])|\.)0+(?!\d)")
_MOST_ALIKE = 1000  # a mark that more names have tells none of them apart
MOST_GUESSES = 50


def marks(text: str) -> set[str]:
    """The numbers and words in a text. `run_007.txt` has `run`, `7` and `txt`."""
    return {one.lstrip("0") or "0" for one in _MARK.findall(_LAST_ZEROS.sub(r"\1", text))}


class ItemMarks:
    def __init__(self, index: int, row: Row) -> None:
        self.of_values = marks(" ".join(row.params.values()))
        self.all = self.of_values | marks(f"{index} {row.macros.get('process', '')}")

    def are_in(self, text: str) -> bool:
        return not self.all.isdisjoint(marks(text))


class Namesakes:
    """The names in one folder. It rather gives too many than too few."""

    def __init__(self, names: Iterable[str]) -> None:
        self._numbers: dict[str, set[str]] = {}
        self._by_mark: dict[str, list[str]] = defaultdict(list)
        by_shape: dict[str, list[set[str]]] = defaultdict(list)
        for name in names:
            its = marks(name)
            self._numbers[name] = set(filter(str.isdecimal, its))
            for mark in its:
                self._by_mark[mark].append(name)
            by_shape[_DIGITS.sub("", name)].append(self._numbers[name])
        self.all = list(self._numbers)
        self.plain = _few([name for name, numbers in self._numbers.items() if not numbers])
        for alike in (one for one in by_shape.values() if one[1:]):
            constant = set.intersection(*alike)  # such as those of `v2` and `.h5`
            for numbers in alike:
                numbers -= constant

    def of(self, item: ItemMarks) -> list[str]:
        """The names whose numbers are all the item's, and those that have the most of its values."""
        numbered = self._having(filter(str.isdecimal, item.all))
        counts = Counter(self._having(item.of_values))
        most = max(counts.values(), default=0)
        best = [name for name, count in counts.items() if count == most]
        return list(
            dict.fromkeys([*(one for one in numbered if self._numbers[one] <= item.all), *_few(best)])
        )

    def _having(self, wanted: Iterable[str]) -> Iterable[str]:
        each = (self._by_mark.get(mark, ()) for mark in sorted(wanted))
        return chain.from_iterable(names for names in each if len(names) <= _MOST_ALIKE)


def _few(names: list[str]) -> list[str]:
    return names if len(names) <= MOST_GUESSES else []
