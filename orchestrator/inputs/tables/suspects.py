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
_THOUSANDS = "seems to mark thousands with a comma, which few programs read. Save it without"
_ROWS_SUMMED = 10_000  # nobody adds a row of sums to a longer table by hand
_ROWS_COMPARED = 30
_NUMBER = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*", re.ASCII)
_WITH_COMMA = re.compile(
    r"\s*([-+\u2212]?(?:\d*|\d{1,3}(?:[. \xa0\u202f]\d{3})+)),(\d+(?:[eE][-+]?\d+)?(?: ?%)?)\s*", re.ASCII
)
_IN_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?\s*", re.ASCII)
_WITH_THOUSANDS = re.compile(r"\s*[-+]?[1-9]\d{0,2}(\.\d{3})+\s*", re.ASCII)
_TOTAL = re.compile(
    r"\s*((grand )?totals?|sum(me|a|s)?|somme|gesamt\w*|razem|合计|总计|합계|Σ"
    r"|all|average|avg|mean)\b[\w ]*:?\s*",
    re.IGNORECASE,
)
_UNIT = re.compile(
    r"\s*([\[(].*[\])]|%|°C?|1/\w+|[fpnuµμmckMGT]?(eV|s|m|g|K|Hz|Pa|V|J|W|b|pc|mol|rad)([/^*-]\S+)?|deg|min)\s*"
)
_MISSING = re.compile(r"\s*(|-|n/?a|nan)\s*", re.IGNORECASE)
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
            for at in used:
                if _WITH_THOUSANDS.fullmatch(cells[at]) and not reading.has_true_numbers:
                    raise InputError(
                        f"{_cell(path, header, number, cells, at)} has a point, which beside decimal commas "
                        "may mark thousands. Write it with a comma, or without the point."
                    )
                if _IN_THOUSANDS.fullmatch(cells[at]) and not _WITH_COMMA.fullmatch(cells[at]):
                    raise InputError(f"{_cell(path, header, number, cells, at)} {_THOUSANDS}.")
            yield number, list(map(_with_point, cells))
            continue
        for at in used if "," in "".join(cells) else ():
            if _IN_THOUSANDS.fullmatch(cells[at]):
                decimal = " If it is a decimal comma, give --decimal-comma." * (cells[at].count(",") == 1)
                raise InputError(
                    f"{_cell(path, header, number, cells, at)} {_THOUSANDS}.{decimal} {_AS_TYPED}"
                )
            if _WITH_COMMA.fullmatch(cells[at]):
                raise InputError(
                    f"{_cell(path, header, number, cells, at)} has a comma, which few programs read in a "
                    f"number. --decimal-comma reads such commas as decimal points, and {_AS_TYPED}"
                )
        yield number, cells


def _with_point(cell: str) -> str:
    found = _WITH_COMMA.fullmatch(cell)
    if not found:
        return cell
    whole = re.sub("[^-+0-9]", "", found[1].replace("\u2212", "-"))
    return f"{whole}.{found[2]}"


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
    columns = (
        [cell for cell in column if not _MISSING.fullmatch(cell)] for column in zip(*rows, strict=False)
    )
    return [at for at, cells in enumerate(columns) if cells and all(map(_NUMBER.fullmatch, cells))]


def _unit(rows: Sequence[list[str]]) -> int | None:
    """Return a column in which the first row has a unit: a well-known one, or one of a row of words."""
    first, columns = rows[0], _columns_of_numbers(rows[1:])
    if (known := next((at for at in columns if _UNIT.fullmatch(first[at])), None)) is not None:
        return known
    filled = [at for at, cell in enumerate(first) if not _MISSING.fullmatch(cell)]
    are_words = (
        not first[at].lstrip(" -+.")[:1].isdigit() and not _NO_UNIT.fullmatch(first[at]) for at in filled
    )
    # A word above the only column's numbers is as likely a value, such as `sqrt` or `control`.
    is_of_units = len(rows) > 2 and len(first) > 1 and set(filled) <= set(columns) and all(are_words)
    return filled[0] if filled and is_of_units else None


def _sum(cells: list[str], above: Sequence[list[str]]) -> int | None:
    """Return a column that shows the row to be one of sums or means: by its label, numbers and gaps."""
    numeric = _columns_of_numbers(above)
    columns = [at for at in numeric if _NUMBER.fullmatch(cells[at])]
    if not columns:
        return None
    totals = {at: sum(_value(row[at]) for row in above) for at in columns}
    summed = [at for at in columns if math.isclose(_value(cells[at]), totals[at], rel_tol=1e-4)]
    averaged = [
        at
        for at in columns
        if math.isclose(_value(cells[at]) * len(above), totals[at], rel_tol=1e-2)
        and len({row[at] for row in above}) > 1
    ]
    gaps = [at for at, cell in enumerate(cells) if not cell.strip() and all(row[at].strip() for row in above)]
    label = next(at for at, cell in enumerate(cells) if cell.strip())
    if _TOTAL.fullmatch(cells[label]) and not any(row[label] == cells[label] for row in above):
        is_apart = gaps or (label in numeric and not _NO_UNIT.fullmatch(cells[label]))
        return label if (summed and len(above) > 1) or averaged or is_apart else None
    # 1, 2 and 3 add up by chance, so such a row must also lack its name.
    is_telling = gaps and (gaps[0] < columns[0] or len(above) > 3)
    return columns[0] if len(above) > 1 and is_telling and summed == columns else None


def _value(cell: str) -> float:
    return float(cell.replace(",", ".").strip()) if _NUMBER.fullmatch(cell) else 0
