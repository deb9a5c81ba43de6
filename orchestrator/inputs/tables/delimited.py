"""CSV and its relatives: which separator, and which row is the header."""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from functools import partial
from itertools import islice
from typing import IO

from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_ROW_BYTES, row_too_long

_SEPARATORS = ",\t;|"
_NO_SEPARATOR = "\x1f"
_SAMPLE_LINES = 50


def tidy_name(header: str) -> str:
    """Turn blanks and hyphens into underscores, and drop the `#` with which NumPy starts a header."""
    return re.sub(r"[\s-]+", "_", header.strip().removeprefix("#").strip() or header.strip())


def hits(cells: Sequence[str], wanted: Set[str]) -> int:
    return len(wanted & {tidy_name(cell).lower() for cell in cells})


def _width(cells: Sequence[str]) -> int:
    return sum(1 for cell in cells if cell.strip())


def find_header(rows: Sequence[Sequence[str]], wanted: Set[str]) -> int:
    """The first row that names most of the wanted macros; failing that, the first that is not a title."""
    scores = [hits(cells, wanted) for cells in rows]
    widest = max(map(_width, rows), default=0)
    plausible = [n for n, cells in enumerate(rows) if _width(cells) > 1 or widest == 1]
    if not plausible or (len(rows[0]) > 1 and plausible[0] == 0 and scores[0]):
        return 0
    best = max(plausible, key=lambda n: scores[n])
    return best if scores[best] or not any(scores) else scores.index(max(scores))


def read_rows(text: IO[str], path: str, wanted: Set[str]) -> Iterator[tuple[int, list[str]]]:
    sample = list(islice(_lines(text, path), _SAMPLE_LINES))
    text.seek(0)
    lines = _lines(text, path)
    if declared := re.fullmatch(r'"?sep=(.)"?\s*', sample[0] if sample else ""):  # Excel's own hint
        separator = declared[1]
        skipped = 1
        next(lines)
    else:
        separator = _separator(sample, path, wanted)
        skipped = 0
    head = _split(sample[skipped:], separator)
    header = head[find_header(head, wanted)] if head else []
    # In a table typed by hand as `a, b, c`, the blanks after the separators belong to no value.
    spaced = len(header) > 1 and all(cell.startswith(" ") for cell in header[1:] if cell)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)
    number = skipped
    try:
        for cells in reader:
            yield (
                number + 1,
                [cell.strip(" ") for cell in cells] if spaced and header[0].endswith(" ") else cells,
            )
            number = reader.line_num + skipped
    except csv.Error as error:
        raise InputError(
            f"{path}, row {number + 1} has a quote that is not closed, or text after one ({error})."
            ' Write a value with quotes as "a ""b"" c".'
        ) from None


def _lines(text: IO[str], path: str) -> Iterator[str]:
    limit = 2 * MAX_ROW_BYTES  # doubled quotes make a line longer than its values
    for number, line in enumerate(iter(partial(text.readline, limit), ""), 1):
        if len(line) == limit:
            raise row_too_long(f"{path}, row {number}")
        yield line


def _split(sample: list[str], separator: str) -> list[list[str]]:
    try:
        return [cells for cells in csv.reader(sample, delimiter=separator) if _width(cells)]
    except csv.Error:
        return []


def _separator(sample: list[str], path: str, wanted: Set[str]) -> str:
    """Choose the separator whose header names the wanted macros and is as wide as the rows below it."""
    scores: dict[str, tuple[int, bool, float]] = {}
    for separator in _SEPARATORS:
        if rows := _split(sample, separator):
            position = find_header(rows, wanted)
            header = rows[position]
            agreeing = Counter(map(len, rows[position:]))[len(header)] / len(rows[position:])
            scores[separator] = (hits(header, wanted), len(header) > 1, agreeing)
    if not scores:
        return ","
    best = [separator for separator, score in scores.items() if score == max(scores.values())]
    if not scores[best[0]][1]:  # one column, whose values may hold any separator
        return _NO_SEPARATOR
    if len(best) > 1 and not (path.lower().endswith(".tsv") and "\t" in best):
        raise InputError(
            f"{path} could be separated by {best[0]!r} or by {best[1]!r}. Say which in a first line such"
            f" as sep={best[0]}"
        )
    return "\t" if "\t" in best else best[0]
