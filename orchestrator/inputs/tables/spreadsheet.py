"""An xlsx sheet as rows of text."""

import datetime
import re
import warnings as python_warnings
from collections.abc import Iterator, Set
from itertools import islice, zip_longest
from typing import IO, Any

from orchestrator.errors import InputError
from orchestrator.inputs.limits import allow_for_table
from orchestrator.inputs.tables.delimited import hits
from orchestrator.system import bounded

DAMAGED = "A workbook may have a huge cell, or a stray one far down: save it as CSV."


def read_sheet(
    file: IO[bytes], path: str, wanted: Set[str], warnings: list[str]
) -> Iterator[tuple[int, list[str]]]:
    """Read the visible sheet that names most of the wanted macros."""
    return bounded.stream(lambda: _rows(file, path, wanted, warnings), path, DAMAGED, warnings)


def _rows(
    file: IO[bytes], path: str, wanted: Set[str], warnings: list[str]
) -> Iterator[tuple[int, list[str]]]:
    import openpyxl  # slow to import, and rarely needed

    allow_for_table(file)
    try:
        with python_warnings.catch_warnings(action="ignore"):  # about styles and extensions
            values = openpyxl.load_workbook(file, read_only=True, data_only=True)
            formulas = openpyxl.load_workbook(file, read_only=True)
        sheet = _choose(
            [sheet for sheet in values.worksheets if sheet.sheet_state == "visible"], path, wanted
        )
        if len(values.worksheets) > 1:
            warnings.append(f"{path} has several sheets; only {sheet.title!r} is read.")
        twin: Any = formulas[sheet.title]
        twin.reset_dimensions()
        width = 0
        for number, (cells, written) in enumerate(zip(sheet.iter_rows(), twin.iter_rows(), strict=True), 1):
            texts = [_text(cell, source, path) for cell, source in zip_longest(cells, written)]
            width = max(width, len(texts))
            if any(texts):
                yield number, texts + [""] * (width - len(texts))
    except (InputError, MemoryError):
        raise
    except Exception as error:  # openpyxl lets through whatever a damaged file causes
        raise InputError(
            f"{path} is not a readable xlsx workbook ({error}). Save it as xlsx or CSV."
        ) from None


def _choose(sheets: list[Any], path: str, wanted: Set[str]) -> Any:
    scores = []
    for sheet in sheets:
        sheet.reset_dimensions()  # some programs record a wrong size, which would cut rows off
        head = [
            [str(v) for v in row if v is not None] for row in islice(sheet.iter_rows(values_only=True), 30)
        ]
        scores.append((max((hits(row, wanted) for row in head), default=0), any(head)))
    best = [sheet for sheet, score in zip(sheets, scores, strict=True) if score == max(scores)]
    if len(best) != 1 and (not best or max(scores)[1]):
        titles = " or ".join(repr(sheet.title) for sheet in best)
        raise InputError(f"{path}: the items could be on sheet {titles}. Save the right one by itself.")
    return best[0]


def _text(cell: Any, written: Any, path: str) -> str:
    value = cell.value
    if cell.data_type == "e" or (value is None and written.data_type == "f" and cell.data_type != "str"):
        found = value or "a formula that was never calculated"
        raise InputError(
            f"{path}, cell {written.coordinate} holds {found}. Fix it in a spreadsheet and save."
        )
    if value is None:
        return ""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        return value.date().isoformat()
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    if isinstance(value, int | float):
        text = str(value) if isinstance(value, int) else f"{value:.15g}"  # a spreadsheet's own precision
        return text.zfill(len(cell.number_format)) if re.fullmatch("0+", cell.number_format or "") else text
    return str(value)
