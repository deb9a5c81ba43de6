"""`--grid mass=10,20,50 --grid seed=1..100`: the product of some axes."""

import csv
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Context, Decimal

from orchestrator.errors import InputError
from orchestrator.inputs.limits import refuse_too_many
from orchestrator.inputs.tables.values import as_text

_NUMBER = r"-?\d+(?:\.\d+)?"
_RANGE = re.compile(rf"({_NUMBER})\.\.({_NUMBER})(?:\.\.({_NUMBER}))?", re.ASCII)
# Ranges as other languages write them, or mistyped ones.
_NEARLY_A_RANGE = re.compile(r"[{\[]?-?\d[\d.eE]*\s*\.\.+\s*-?\d[-\d.eE\s]*[}\]]?", re.ASCII)
_MAYBE_A_RANGE = re.compile(r"\d+[-:]\d+", re.ASCII)
_LONGEST_RANGE = 300
_EXACT = Context(prec=2 * _LONGEST_RANGE)  # the default would round to 28 digits

Grid = Iterable[str] | Mapping[str, Iterable[object]]


class Axis:
    """A name and its values. Ranges stay unexpanded, since one may have millions."""

    def __init__(self, name: str, parts: Sequence["str | _Range"]) -> None:
        self.name = name
        self._parts = parts
        self.size = sum(1 if isinstance(part, str) else part.size for part in parts)
        if not self.size:
            raise InputError(f"The grid gives {name} no values. Write {name}=1,2,3 or {name}=1..100.")

    def words(self) -> list[str]:
        """The values that were written out."""
        return [part for part in self._parts if isinstance(part, str)]

    def __iter__(self) -> Iterator[str]:
        for part in self._parts:
            yield from [part] if isinstance(part, str) else part


class _Range:
    """FIRST..LAST or FIRST..LAST..STEP, both ends included; 01..10 keeps its width."""

    def __init__(self, match: re.Match[str]) -> None:
        if len(match[0]) > _LONGEST_RANGE:
            raise InputError(f"A range has more than {_LONGEST_RANGE} characters. List its values instead.")
        self._first = Decimal(match[1])
        self._step = Decimal(match[3] or 1)
        span = _EXACT.subtract(Decimal(match[2]), self._first)
        if (match[3] is None and "." in match[1] + match[2]) or not self._step or span * self._step < 0:
            raise InputError(f"The range {match[0]} needs a step that leads to its end: FIRST..LAST..STEP.")
        self.size = int(_EXACT.divide_int(span, self._step)) + 1
        self._width = len(match[1]) if re.match(r"0\d", match[1]) else 0

    def __iter__(self) -> Iterator[str]:
        return (f"{_EXACT.fma(n, self._step, self._first):f}".zfill(self._width) for n in range(self.size))


def read_grid(grid: Grid, warnings: list[str]) -> list[Axis]:
    if isinstance(grid, Mapping):
        axes = [_from_values(name, values) for name, values in grid.items()]
    else:
        axes = [_from_text(text) for text in ([grid] if isinstance(grid, str) else grid)]
    for axis in axes:
        if axis.size == 1 and any(map(_MAYBE_A_RANGE.fullmatch, axis.words())):
            warnings.append(
                f"The grid's {axis.name} is the one value {axis.words()[0]}. A range is FIRST..LAST."
            )
    return axes


def product(axes: Sequence[Axis], start: dict[str, str]) -> Iterator[dict[str, str]]:
    """`start` extended by every combination. The last axis changes fastest."""
    if not axes:
        yield start
        return
    for value in axes[0]:
        yield from product(axes[1:], {**start, axes[0].name: value})


def _from_text(text: str) -> Axis:
    name, equals, values = text.partition("=")
    if not equals or not name.strip():
        raise InputError(f"The grid axis {text!r} has no name. Write NAME=1,2,3 or NAME=1..100.")
    try:
        fields = next(csv.reader([values], skipinitialspace=True, strict=True), [])
    except csv.Error:
        raise InputError(f'The quotes in {text!r} do not pair up. Quote whole values: "a,b",c.') from None
    for field in fields:
        if _NEARLY_A_RANGE.fullmatch(field) and not _RANGE.fullmatch(field):
            raise InputError(
                f"{field} is not a range. Write FIRST..LAST or FIRST..LAST..STEP, in plain digits."
            )
    return Axis(name.strip(), [_Range(m) if (m := _RANGE.fullmatch(field)) else field for field in fields])


def _from_values(name: str, values: Iterable[object]) -> Axis:
    if isinstance(values, str):
        return _from_text(f"{name}={values}")
    if not isinstance(values, Iterable):
        raise InputError(f"The grid's {name} is a single value. Give it a list.")
    texts: list[str] = []
    for value in values:
        texts.append(as_text(value, f"The grid's {name}"))
        refuse_too_many(len(texts))
    return Axis(name, texts)
