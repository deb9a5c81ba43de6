"""Match the items that a sweep's file lists now with those that are stored."""

import json
from collections import deque
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from enum import StrEnum
from itertools import chain
from typing import NamedTuple

from orchestrator.core.sweeps.description import INPUT_PLACE, NUMBERING, PARENT_OUTPUTS, Description, Row


class Stored(NamedTuple):
    number: int  # the item's index
    text: str  # its row, as `as_text` gives it
    dropped: bool
    added: bool  # `Sweep.add` brought it, so no file lists it


class Match(NamedTuple):
    number: int
    text: str | None  # the row that it is to have; None if the stored one stays
    is_new: bool = False
    is_back: bool = False  # it had been dropped


class EditKind(StrEnum):
    """What an update does to an item. Those that bring work come first, so that the sweep is soon going."""

    BACK = "back"  # it had been dropped
    OVERWRITTEN = "overwritten"  # it is back and was done, but another item has written its files since
    NEW = "new"
    ADDED = "added"  # it comes from `Sweep.add`
    SKIPPED = "skipped"  # it is new, and its files are there already
    REWRITTEN = "rewritten"
    GONE = "gone"


class ItemEdit(NamedTuple):
    kind: str
    number: int  # the item's index
    rank: float = 0
    text: str = ""  # its row


@dataclass(frozen=True)
class _Known:
    block: int
    macros: dict[str, str]


_PLAIN = _Known(0, {})
_encode = json.JSONEncoder(separators=(",", ":"), ensure_ascii=False).encode


def as_text(row: Row) -> str:
    """Empty fields are left out, so a field that `Row` gains later changes no stored row."""
    return _encode({name: value for name, value in vars(row).items() if value})


class Matcher:
    """Items match by their parameters, or by index where they have none. Equal ones match in their order.

    While both lists agree, it keeps nothing. From the first difference on it holds a number for each item.
    """

    def __init__(
        self,
        stored: Iterable[Stored],
        total: int,
        old: Description,
        new: Description,
        numbered: Collection[int],
    ) -> None:
        """`numbered` has the new blocks that use $(Row), $(ItemIndex) or $(Step)."""
        self._stored: Iterator[Stored] | None = iter(stored)
        self._first_new = self._next = total
        self._old = old
        self._new = new
        self._numbered = numbered
        self._places: dict[int, int | deque[int]] = {}
        self._unusual: dict[int, _Known] = {}
        self._dropped: set[int] = set()
        self._added: set[int] = set()
        self._counts: Callable[[str], bool] = bool

    def match(self, position: int, row: Row) -> Match | None:
        if self._stored is not None:
            stored = next(self._stored, None)
            if stored and not stored.dropped and stored.text == as_text(row):
                return Match(stored.number, None)
            self._read_rest(chain([stored] if stored else [], self._stored))
        index = self._take(_key(row.params, position, row.macros))
        if index is None:
            return None
        known = self._unusual.get(index, _PLAIN)
        row = self._renumbered(row, position, index, known)
        is_same = row.block == known.block and row.macros == known.macros
        return Match(index, None if is_same else as_text(row), is_back=index in self._dropped)

    def as_new(self, position: int, row: Row) -> Match:
        self._next += 1
        return Match(
            self._next - 1, as_text(self._renumbered(row, position, self._next - 1, None)), is_new=True
        )

    def loosen(self, stored: Iterable[Stored], counts: Callable[[str], bool]) -> None:
        """Once all rows have had their turn, let the other items match on the parameters that count."""
        left = set(self._unmatched())
        self._places = {}
        self._counts = counts
        for index, text, _, _ in (one for one in stored if one.number in left) if left else ():
            self._put(self._loose_key(json.loads(text).get("params", {}), index), index)

    def match_loosely(self, position: int, row: Row) -> Match | None:
        index = self._take(self._loose_key(row.params, position))
        if index is None:
            return None
        row = self._renumbered(row, position, index, self._unusual.get(index, _PLAIN))
        return Match(index, as_text(row), is_back=index in self._dropped)

    def _loose_key(self, params: dict[str, str], index: int) -> int:
        return _key({name: text for name, text in params.items() if self._counts(name)}, index, {})

    def gone(self) -> list[int]:
        """The stored items that nothing has matched, and that still count."""
        return sorted(
            index for index in self._unmatched() if index not in self._dropped and index not in self._added
        )

    def without_block(self) -> list[int]:
        """Unmatched items whose rows name a block that the new description lacks."""
        return [
            index
            for index in self._unmatched()
            if self._unusual.get(index, _PLAIN).block >= len(self._new.blocks)
        ]

    def _unmatched(self) -> Iterator[int]:
        self._read_rest(self._stored or ())
        for place in self._places.values():
            yield from place if isinstance(place, deque) else [place]

    def _read_rest(self, rest: Iterable[Stored]) -> None:
        self._stored = None
        for index, text, dropped, added in rest:
            fields = json.loads(text)
            macros = fields.get("macros", {})
            self._put(_key(fields.get("params", {}), index, macros), index)
            macros.pop(PARENT_OUTPUTS, None)
            if macros or fields.get("block"):
                self._unusual[index] = _Known(fields.get("block", 0), macros)
            if dropped:
                self._dropped.add(index)
            if added:
                self._added.add(index)

    def _put(self, key: int, index: int) -> None:
        if (place := self._places.setdefault(key, index)) != index:
            self._places[key] = equals = place if isinstance(place, deque) else deque([place])
            equals.append(index)

    def _take(self, key: int) -> int | None:
        place = self._places.get(key)
        if isinstance(place, deque):
            return place.popleft() if place else None
        self._places.pop(key, None)
        return place

    def _renumbered(self, row: Row, position: int, index: int, known: _Known | None) -> Row:
        """An item away from its place in the file keeps the file's $(Step), and a $(Row) of its own."""
        if position == index or row.block not in self._numbered:
            return row
        block = self._new.blocks[row.block]
        step = row.macros.get("step") or str((position - block.first_index) % block.repeat)
        if known is None:
            # This number lies beyond any that is in use.
            number = str(max(self._first_new, index - int(step)))
        else:
            earlier = self._old.blocks[known.block]
            number = known.macros.get("row") or str((index - earlier.first_index) // earlier.repeat)
        own = {name.lower() for name in block.commands}
        numbers = {name: step if name == "step" else number for name in sorted(NUMBERING - own)}
        return replace(row, macros=row.macros | numbers)


def _key(params: dict[str, str], index: int, macros: dict[str, str]) -> int:
    """The inputs 1 and "1" of a function have the same parameters, but are stored in different places."""
    return hash((frozenset(params.items()), *map(macros.get, INPUT_PLACE))) if params else -2 - index


def changed_commands(old: Description, new: Description) -> list[str]:
    """The names of the commands and macros that differ, as the file spells them."""
    names: dict[str, str] = {}
    for number in range(max(len(old.blocks), len(new.blocks))):
        before, after = (one.blocks[min(number, len(one.blocks) - 1)].commands for one in (old, new))
        texts = [{name.lower(): text for name, text in commands.items()} for commands in (before, after)]
        names |= {
            name.lower(): name
            for name in (*before, *after)
            if len({text.get(name.lower()) for text in texts}) > 1
        }
    return list(names.values())
