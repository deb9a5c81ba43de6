"""Rows and cells that a person reads otherwise than a job would: units, sums and decimal commas."""

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence, Set
from itertools import chain, islice

from orchestrator.errors import InputError
from orchestrator.inputs.encodings import TableForm
from orchestrator.inputs.tables.delimited import tidy_name

NumberedRow = tuple[int, list[str]]

_AS_TYPED = "--as-typed takes the table as it is."
_ROWS_SUMMED = 10_000  # nobody adds a row of sums to a longer table by hand
_ROWS_COMPARED = 30
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_WITH_COMMA = re.compile(
    r"\s*([-+]?(?:\d+|\d{1,3}(?:[. \xa0\u202f]\d{3})+)),(\d+(?:[eE][-+]?\d+)?)\s*", re.ASCII
)
_WITH_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*", re.ASCII)
_TOTAL = re.compile(
    r"\s*((grand )?totals?|sum(me|a|s)?|somme|gesamt\w*|razem|合计|总计|합계|Σ):?\s*", re.IGNORECASE
)
_NO_UNIT = re.compile(
    r"\s*([-+]?inf(inity)?|nan|n/?a|none|null|auto|default|all|off|true|false|nominal|baseline)\s*", re.I
)


def checked(
    path: str, header: Sequence[str], rows: Iterator[NumberedRow], wanted: Set[str], reading: TableForm
) -> Iterator[NumberedRow]:
    """`wanted` has the names, in lower case, of the columns that the job uses."""
    if reading.decimal_comma or not reading.as_typed:
        used = [
            at
            for at, name in enumerate(header)
            if tidy_name(name).lower() in wanted or name.lower().startswith("request")
        ]
        rows = _commas(path, header, rows, used, reading)
    return rows if reading.as_typed else _without_units_or_sums(path, header, rows)


def _commas(
    path: str, header: Sequence[str], rows: Iterator[NumberedRow], used: Sequence[int], reading: TableForm
) -> Iterator[NumberedRow]:
    for number, cells in rows:
        if reading.decimal_comma:
            for at in (at for at in used if _WITH_THOUSANDS.fullmatch(cells[at])):
                raise InputError(
                    f"{_cell(path, header, number, cells, at)} has a point, which beside decimal commas may "
                    "mark thousands. Write it with a comma, or without the point."
                )
            yield number, list(map(_with_point, cells))
            continue
        for at in used if "," in "".join(cells) else ():
            if _WITH_COMMA.fullmatch(cells[at]):
                raise InputError(
                    f"{_cell(path, header, number, cells, at)} has a comma, which few programs read in a "
                    f"number. --decimal-comma reads such commas as decimal points, and {_AS_TYPED}"
                )
        yield number, cells


def _with_point(cell: str) -> str:
    found = _WITH_COMMA.fullmatch(cell)
    return f"{re.sub('[^-+0-9]', '', found[1])}.{found[2]}" if found else cell


def _cell(path: str, header: Sequence[str], number: int, cells: Sequence[str], at: int) -> str:
    return f"{path}, row {number}, column {header[at].strip()}: {cells[at][:60]!r}"


def _without_units_or_sums(
    path: str, header: Sequence[str], rows: Iterator[NumberedRow]
) -> Iterator[NumberedRow]:
    first = list(islice(rows, _ROWS_SUMMED))
    if (at := _unit([cells for _, cells in first[:_ROWS_COMPARED]])) is not None:
        raise InputError(
            f"{_cell(path, header, *first[0], at)} stands above numbers, like a unit. "
            f"Remove the row, or {_AS_TYPED}"
        )
    last: deque[NumberedRow] = deque(maxlen=3)  # a mean may follow the sum
    for row in chain(first, rows):
        last.append(row)
        yield row
    for row in last:
        above = [cells for number, cells in first if number < row[0]]
        if (at := _sum(row[1], above)) is not None:
            raise InputError(
                f"{_cell(path, header, *row, at)} looks like part of a row of sums. "
                f"Remove the row, or {_AS_TYPED}"
            )


def _columns_of_numbers(rows: Sequence[list[str]]) -> list[int]:
    columns = ([cell for cell in column if cell.strip()] for column in zip(*rows, strict=False))
    return [at for at, cells in enumerate(columns) if cells and all(map(_NUMBER.fullmatch, cells))]


def _unit(rows: Sequence[list[str]]) -> int | None:
    """Return a column in which the first row has a unit. Such a row has a number in no column of numbers."""
    columns = _columns_of_numbers(rows[1:])
    if any(_NUMBER.fullmatch(rows[0][at]) or _NO_UNIT.fullmatch(rows[0][at]) for at in columns):
        return None
    worded = [at for at in columns if rows[0][at].strip() and not rows[0][at].lstrip(" -+")[:1].isdigit()]
    return next((at for at in worded if len(rows) > 2 or rows[0][at].lstrip()[0] in "[("), None)


def _sum(cells: list[str], above: Sequence[list[str]]) -> int | None:
    """Return a column that shows the row to be one of sums: by a word, or by its numbers and its gaps."""
    columns = [at for at in _columns_of_numbers(above) if _NUMBER.fullmatch(cells[at])]
    label = next((at for at, cell in enumerate(cells) if _TOTAL.fullmatch(cell)), None)
    if (
        label is not None
        and columns
        and not "".join(cells[:label]).strip()
        and not any(_TOTAL.fullmatch(row[label]) for row in above)
    ):
        return label
    has_gap = any(not cell.strip() and all(row[at].strip() for row in above) for at, cell in enumerate(cells))
    is_sum = all(
        math.isclose(_value(cells[at]), sum(_value(row[at]) for row in above), rel_tol=1e-4) for at in columns
    )
    return columns[0] if columns and len(above) > 1 and has_gap and is_sum else None


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").strip() or 0)
