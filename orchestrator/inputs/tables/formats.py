"""Tables in any format, as a header and numbered rows of text."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Set
from dataclasses import dataclass, replace
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import IO, Any

from orchestrator.core.units import counted
from orchestrator.errors import InputError
from orchestrator.inputs.encodings import UNSAID, TableForm, decode
from orchestrator.inputs.limits import MAX_JSON_BYTES, MAX_ROW_BYTES, allow_for_table, row_too_long
from orchestrator.inputs.lines import open_source
from orchestrator.inputs.tables import delimited, spreadsheet, suspects
from orchestrator.inputs.tables.values import as_text

Rows = Iterator[tuple[int, list[str]]]
_ROWS_ABOVE_HEADER = 30
_NUMERALS = re.compile(r"[-+\d.,eE ]*")


@dataclass(frozen=True)
class Table:
    row_name: str  # what to put before a row's number in a message
    header: list[str]
    rows: Rows  # each as wide as the header
    size: int = 0  # at least this many rows, where that is cheap to know


def read_table(path: str, reading: TableForm, wanted: Set[str], warnings: list[str]) -> Table:
    """`wanted` holds the macros that the description mentions, which tell the header from a title."""
    file = snapshot(path)
    try:
        table = _read(file, path, reading, wanted, warnings)
    except BaseException:
        file.close()
        raise
    return replace(table, rows=_closing(file, table.rows))


def written_table(path: str) -> tuple[list[str], list[list[str]]]:
    """The header and the rows of a CSV file that a program wrote. Only comments and titles are left out."""
    with open(path, "rb") as file:
        rows = [row for row in delimited.read_rows(decode(file, path, UNSAID)[0], path, set()) if row[1]]
    width = len(rows[-1][1]) if rows else 0
    rows = list(
        dropwhile(lambda row: len(row[1]) != width and (len(row[1]) == 1 or row[1][0][:1] == "#"), rows)
    )
    if len(rows) < 2:
        raise InputError(f"{path} has no rows below a header. Its first row must name the columns.")
    (first, header), *body = rows
    if all(map(_NUMERALS.fullmatch, header)) and header[0]:
        raise InputError(f"{path}, row {first} holds numbers, not names. Add a row that names the columns.")
    for number, cells in body:
        if len(cells) != len(header):
            raise _ragged(f"{path}, row {number}", len(cells), len(header))
    return header, [cells for _, cells in body]


def snapshot(path: str) -> IO[bytes]:
    """A table is read more than once, which a pipe does not allow."""
    if os.path.isfile(path) and os.access(path, os.R_OK):
        return open(path, "rb")
    copy = tempfile.TemporaryFile()  # noqa: SIM115
    if path == "-":
        shutil.copyfileobj(sys.stdin.buffer, copy)
    else:
        with open_source(path.rstrip("|")) as pipe:
            shutil.copyfileobj(pipe, copy)
    copy.seek(0)
    return copy


def _closing(file: IO[bytes], rows: Rows) -> Rows:
    try:
        yield from rows
    finally:
        file.close()


def _read(file: IO[bytes], path: str, reading: TableForm, wanted: Set[str], warnings: list[str]) -> Table:
    allow_for_table(file)
    magic = file.read(4)
    file.seek(0)
    if magic == b"PK\3\4":
        rows = spreadsheet.read_sheet(file, path, wanted, warnings)
        return _below_header(path, rows, wanted, replace(reading, has_true_numbers=True), warnings)
    if magic in (b"\xd0\xcf\x11\xe0", b"PAR1") or magic[:2] == b"\x1f\x8b":
        raise InputError(f"{path} is an old or locked Excel file, Parquet or gzip. Save it as CSV or xlsx.")
    text, lines = decode(file, path, reading)
    start = text.read(4096).lstrip()
    text.seek(0)
    if re.match(r'\[\s*[{\]]|\{\s*"', start) or Path(path).suffix.lower() in (".json", ".jsonl", ".ndjson"):
        table = _read_json(text, path, is_array=start.startswith("["), size=os.fstat(file.fileno()).st_size)
        reading = replace(reading, as_typed=True, has_true_numbers=True)
        return replace(table, rows=suspects.checked(path, table.header, table.rows, wanted, reading))
    table = _below_header(path, delimited.read_rows(text, path, wanted), wanted, reading, warnings)
    return replace(table, size=lines - _ROWS_ABOVE_HEADER)


def _below_header(path: str, rows: Rows, wanted: Set[str], reading: TableForm, warnings: list[str]) -> Table:
    rows = dropwhile(lambda row: _is_blank(row[1]), rows)
    head = list(islice((row for row in rows if row[1] == [""] or not _is_blank(row[1])), _ROWS_ABOVE_HEADER))
    position = delimited.find_header([cells for _, cells in head], wanted)
    if position + 1 >= len(head):
        raise InputError(f"{path} has no rows below a header. Its first row must name the columns.")
    number, header = head[position]
    if position:
        warnings.append(f"{path}: row {number} is taken as the header, and what is above it is skipped.")
    if all(map(_NUMERALS.fullmatch, header)) and not wanted & set(header):
        raise InputError(f"{path}, row {number} holds numbers, not names. Add a row that names the columns.")
    named = [column for column, cell in enumerate(header) if cell.strip()]
    if len(named) == 1 and delimited.hits(header[named[0]].split(), wanted) > 1:
        raise InputError(f"{path} has blanks between its columns. Separate them with commas or tabs.")
    width = named[-1] + 1
    names = [header[column] for column in named]

    def body() -> Rows:
        last = head[position]
        tidy_width = width if len(named) == width else -1
        for number, cells in chain(head[position + 1 :], rows):
            if _is_blank(cells) and (cells != [""] or width > 1):  # `""` alone is an empty value
                continue
            if len(cells) != tidy_width:
                cells = _fit(cells, named, width, f"{path}, row {number}")
            if cells == names:
                raise InputError(f"{path}, row {number} repeats the header. Remove it.")
            yield (last := (number, cells))
        if last is head[position]:
            raise InputError(f"{path} has no rows below its header. Give it at least one.")

    return Table(f"{path}, row", names, suspects.checked(path, names, body(), wanted, reading))


def _is_blank(cells: list[str]) -> bool:
    return not "".join(cells).strip()


def _fit(cells: list[str], named: list[int], width: int, place: str) -> list[str]:
    """Columns without a name are dropped: the index that pandas writes, or a spreadsheet's margin."""
    if len(cells) < width or any(cell.strip() for cell in cells[width:]):
        raise _ragged(place, len(cells), width)
    return [cells[column] for column in named]


def _ragged(place: str, cells: int, width: int) -> InputError:
    remedy = "Put quotes around a value that holds the separator."
    if cells < width:
        remedy = "Fill in the row, or remove it if it is a note."
    return InputError(f"{place} has {counted(cells, 'cell')}, but the header has {width}. {remedy}")


def from_records(row_name: str, records: Iterable[tuple[int, object]], header: Iterable[str] = ()) -> Table:
    """Without `header`, the first record's keys are the columns. A missing key is an empty value."""
    remaining = iter(records)
    first = next(remaining, None)
    if first is None:
        raise InputError("The table has no rows. Give it at least one.")
    names = list(header or _record(first[1], f"{row_name} {first[0]}"))
    known = set(names)

    def rows() -> Rows:
        for number, item in chain([first], remaining):
            place = f"{row_name} {number}"
            record = _record(item, place)
            if extra := record.keys() - known:
                raise InputError(f"{place} has the key {extra.pop()!r}, but the first has not. Add it there.")
            yield number, [as_text(record.get(name), f"{place}, column {name}") for name in names]

    return Table(row_name, list(map(str, names)), rows())


def _record(item: object, place: str) -> Mapping[str, Any]:
    if not isinstance(item, Mapping):
        raise InputError(f'{place} is not an object. Write each row as {{"name": value, ...}}.')
    return item


def _read_json(text: IO[str], path: str, *, is_array: bool, size: int) -> Table:
    if is_array and size > MAX_JSON_BYTES:
        raise InputError(f"{path} is larger than {MAX_JSON_BYTES >> 20} MB. Save it as JSON Lines or CSV.")
    array = _parse_json(text.read(), path, 1) if is_array else None
    if not is_array and _is_one_object(text.read(8 * MAX_ROW_BYTES)):
        raise InputError(
            f"{path} is one JSON object, but a table is an array of objects, or one object a line. From"
            ' pandas, use to_json(orient="records").'
        )

    def records() -> Iterator[tuple[int, Any]]:
        if array is not None:
            yield from enumerate(array, 1)
            return
        text.seek(0)
        for number, line in enumerate(iter(lambda: text.readline(8 * MAX_ROW_BYTES), ""), 1):
            if len(line) == 8 * MAX_ROW_BYTES:  # escapes make JSON longer than its values
                raise row_too_long(f"{path}, line {number}")
            if line.strip():
                yield number, _parse_json(line, path, number)

    row_name = f"{path}, row"
    header: dict[str, None] = {}
    for number, item in records():
        header.update(dict.fromkeys(_record(item, f"{row_name} {number}")))
    if not header:
        raise InputError(f"{path} has no rows. Give it at least one object.")
    return from_records(row_name, records(), header)


def _is_one_object(text: str) -> bool:
    """Whether the text is one object that spans lines, or has a list or object for each column."""
    try:
        found = json.loads(text)
    except (ValueError, RecursionError):
        return False
    return isinstance(found, dict) and (
        "\n" in text.strip() or all(isinstance(value, dict | list) for value in found.values())
    )


def _json_object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = {key: json.dumps(value) if isinstance(value, bool) else value for key, value in pairs}
    if len(record) < len(pairs):
        raise ValueError("an object has the same key twice")
    return record


# Numbers stay as they were written: 1.10 is not 1.1.
_JSON = json.JSONDecoder(parse_float=str, parse_int=str, parse_constant=str, object_pairs_hook=_json_object)


def _parse_json(text: str, path: str, first_line: int) -> Any:
    try:
        return _JSON.decode(text)
    except (ValueError, RecursionError) as error:
        line = first_line + min(getattr(error, "lineno", 1), text.rstrip().count("\n") + 1) - 1
        raise InputError(
            f"{path}, line {line} is not valid JSON: {getattr(error, 'msg', error)}. A table is an array of"
            " objects, or one object a line."
        ) from None
