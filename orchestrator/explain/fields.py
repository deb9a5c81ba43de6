"""What a job has made, as the fields of a table, with no value changed on the way."""

import dataclasses
import datetime
import enum
import math
import numbers
import os
import re
from array import array
from collections.abc import Iterator, Mapping
from decimal import Decimal
from functools import cached_property
from typing import Any

from orchestrator.core.text import as_number

_NOT_FINITE = re.compile(r"[-+]?(inf(inity)?|nan)", re.IGNORECASE)
_EXACT_IN_A_FLOAT = 2**53
_LONGEST_INTEGER_BITS = 14_000  # Python refuses to print a longer one
_PLAIN = (str, bool, type(None))


def of(value: Any, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Whatever has named parts gives a field for each, with dotted names. Anything else is `result`."""
    parts = None if type(value) in (float, int, *_PLAIN) else _parts(value)
    if parts is None:
        yield prefix or "result", value
    for name, part in parts or ():
        yield from of(part, f"{prefix}.{name}" if prefix else name)


def _parts(value: Any) -> list[tuple[str, Any]] | None:
    if isinstance(value, Mapping):
        return [(str(name), part) for name, part in value.items()]
    if isinstance(value, tuple) and hasattr(value, "_fields"):
        return list(zip(value._fields, value, strict=False))
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        return [(field.name, getattr(value, field.name, None)) for field in dataclasses.fields(value)]
    if hasattr(value, "iloc"):
        return _parts_of_pandas(value)
    names = getattr(getattr(value, "dtype", None), "names", None)  # NumPy's structured arrays have some
    return [(name, value[name]) for name in names] if names else None


def _parts_of_pandas(value: Any) -> list[tuple[str, Any]]:
    """A Series with words for labels is a record. Otherwise each column is a list, and so is an index."""
    index = value.index
    if value.ndim == 1 and index.is_unique and len(index) and all(isinstance(label, str) for label in index):
        return list(zip(index, value.tolist(), strict=True))
    is_counting = index.names == [None] and list(index) == list(range(len(index)))
    levels = [(name or "index", index.get_level_values(at)) for at, name in enumerate(index.names)]
    columns = value.items() if value.ndim == 2 else [("result" if value.name is None else value.name, value)]
    return [
        (".".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name), column.tolist())
        for name, column in (*levels * (not is_counting), *columns)
    ]


class _Column:
    """The numbers of one column so far. Those that are written as Python would take little room."""

    def __init__(self, *, is_a_parameter: bool) -> None:
        self.is_text = False
        self._is_a_parameter = is_a_parameter
        self._integers = array("q")
        self._floats = array("d")
        self._others: dict[float, str] = {}

    def see(self, text: str) -> None:
        number = _number(text)
        if isinstance(number, str):
            self.is_text = True
        elif number is None:
            return
        elif text != repr(number) or abs(number) >= 2**63:
            self.is_text = self._others.setdefault(number, text) != text and self._counts(number)
        elif isinstance(number, int):
            self._integers.append(number)
        else:
            self._floats.append(number)

    def _counts(self, number: float) -> bool:
        """Programs write one result as 5 and another as 5.0, and a zero in many ways."""
        return self._is_a_parameter or (number != 0 and isinstance(number, float))

    @cached_property
    def has_numbers(self) -> bool:
        """It has not if two of its values would become one, as 1.1 and 1.10 would."""
        if self.is_text or not (self._integers or self._floats or self._others):
            return False
        integers = self._integers if self._is_a_parameter else ()
        if integers and not {*self._floats, *self._others}.isdisjoint(integers):
            return False
        return not any(number in self._others and self._counts(number) for number in self._floats)


class TextColumns:
    """Parameters and the cells of CSV files are text. A column is one of numbers only if all of it is."""

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}

    def see(self, name: str, value: str | list[str], *, is_a_parameter: bool) -> None:
        column = self._columns.get(name) or self._columns.setdefault(
            name, _Column(is_a_parameter=is_a_parameter)
        )
        for text in (value,) if isinstance(value, str) else value:
            if not column.is_text:
                column.see(text)

    def settled(self, name: str, value: str | list[str]) -> Any:
        if isinstance(value, list):
            return [self.settled(name, text) for text in value]
        return _number(value) if self._columns[name].has_numbers else value or None


def _number(text: str) -> int | float | str | None:
    if text.isdecimal() and text.isascii() and text[0] != "0" and len(text) < 100:
        return int(text)
    if (text := text.strip()) in ("", "NA"):  # the latter is how R writes a missing value
        return None
    number = as_number(text)
    if number == 0 and Decimal(text):  # it is too small for a float
        return text
    return float(text) if isinstance(number, str) and _NOT_FINITE.fullmatch(text) else number


def is_plain(value: Any) -> bool:
    kind = type(value)
    return (
        kind in _PLAIN
        or (kind is int and value.bit_length() < _LONGEST_INTEGER_BITS)
        or (kind is float and math.isfinite(value))
    )


def plain(value: Any, lost: list[str], *, for_json: bool) -> Any:
    """Return what JSON can hold, and add to `lost` what has become text for that. CSV can hold `inf`."""
    if is_plain(value):
        return value
    if isinstance(value, float):
        if math.isfinite(value) or not for_json:
            return float(value)
        lost.append("a number that is not finite")
        return "NaN" if math.isnan(value) else "-Infinity" if value < 0 else "Infinity"
    if isinstance(value, enum.Enum):
        return plain(value.value, lost, for_json=for_json)
    if type(value).__name__ in ("NAType", "NaTType"):  # these are how pandas writes a missing value
        return None
    if (parts := _parts(value)) is not None:
        named = {name: plain(part, lost, for_json=for_json) for name, part in parts}
        return named if len(named) == len(parts) else plain(parts, lost, for_json=for_json)
    if _is_a_time(value):  # `tolist` may make integers of those
        return value.astype(str).tolist()
    if hasattr(value, "tolist") and type(listed := value.tolist()) is not type(value):
        return plain(listed, lost, for_json=for_json)
    if isinstance(value, list | tuple | range | set | frozenset):
        members = sorted(value, key=repr) if isinstance(value, set | frozenset) else value
        return [plain(member, lost, for_json=for_json) for member in members]
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, str | os.PathLike | Decimal):
        return str(value)
    lost.append(f"a {type(value).__name__}" if type(value) is not int else "so long an integer")
    return hex(value) if type(value) is int else repr(value)


def _is_a_time(value: Any) -> bool:
    return getattr(getattr(value, "dtype", None), "kind", "") in ("M", "m")


def exact_type(values: list[Any]) -> str | None:
    """Name the type for a column that pandas would make floats of, at the cost of some integer's digits."""
    integers = [
        int(value) for value in values if isinstance(value, numbers.Integral) and not _is_a_time(value)
    ]
    if not integers or max(map(abs, integers)) <= _EXACT_IN_A_FLOAT or len(integers) == len(values):
        return None
    is_whole = len(integers) + sum(value is None for value in values) == len(values)
    return "Int64" if is_whole and max(map(abs, integers)) < 2**63 else "object"
