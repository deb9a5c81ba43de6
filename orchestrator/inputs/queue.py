"""One queue statement: its count, variables and rows.

The bindings hold all rows in memory, ignore slices and stumble over blank lines, so rows are read here.
"""

import re
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from typing import IO

from orchestrator.condor.language import parser
from orchestrator.condor.language.macros import Commands
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_ROW_BYTES, allow_for_table, refuse_too_many, row_too_long
from orchestrator.inputs.lines import SourceLine, open_source, read_lines
from orchestrator.system import bounded

_KEYWORD = re.compile(r"(?:^|(?<=[\s(]))(in|from|matching)(?=[\s(])", re.IGNORECASE)
_VARIABLES = re.compile(r"(?:(?:^|(?<=[\s,)\d]))[A-Za-z_][\w.]*[\s,]*)*$", re.ASCII)
_QUALIFIER = re.compile(
    r"\s*(?:(?P<kind>files|dirs|any)(?=[\s(])|(?P<table>table(?:\([^()]*\)|(?=\s)))|\[(?P<slice>\S*)(?=[\s(]))",
    re.IGNORECASE,
)
_SLICE = re.compile(r"([-+]?\d+)?(?::([-+]?\d+)?(?::(\+?0*[1-9]\d*)?)?)?\](?:\(.*)?")
_WORD = re.compile(r"[^,\s]+", re.ASCII)
_SEPARATOR = re.compile(r"[, \t][ \t]*")


@dataclass
class Queue:
    """A statement without `variables` is a plain count. Rows wait in a temporary file, one a line."""

    count: int = 1
    variables: tuple[str, ...] = ()
    selection: slice = field(default_factory=lambda: slice(None))
    lines: int = 0
    blank_lines: int = 0
    spool: IO[str] | None = None

    @property
    def size(self) -> int:
        """The number of items."""
        if self.blank_lines:
            return self.count * sum(1 for _ in self._selected())
        return self.count * (len(range(self.lines)[self.selection]) if self.variables else 1)

    def store(self, rows: Iterable[str]) -> None:
        self.spool = tempfile.SpooledTemporaryFile(1 << 20, "w+", encoding="utf-8", newline="\n")  # noqa: SIM115
        remaining = iter(rows)
        while some := list(islice(remaining, 200)):
            self.spool.write("\n".join(some) + "\n")
            self.lines += len(some)
            self.blank_lines += some.count("")
            refuse_too_many(self.lines)
            bounded.allow()

    def rows(self) -> Iterator[tuple[int, dict[str, str]]]:
        """Each selected row's `$(ItemIndex)` and variables."""
        if not self.variables:
            yield 0, {}
        for number, row in self._selected():
            yield number, dict(zip(self.variables, _split(row, len(self.variables)), strict=True))

    def close(self) -> None:
        if self.spool:
            self.spool.close()

    def _selected(self) -> Iterator[tuple[int, str]]:
        if self.spool:
            self.spool.seek(0)
            chosen = range(self.lines)[self.selection]
            yield from ((n, row[:-1]) for n, row in enumerate(self.spool) if n in chosen and row != "\n")


def _split(row: str, fields: int) -> list[str]:
    """Split as HTCondor does: at commas and blanks, and the last variable takes the rest."""
    if fields == 1:
        return [row.strip(" \t")]
    if "\x1f" in row:
        values = [value.strip(" \t") for value in row.split("\x1f", fields - 1)]
    else:
        values = _SEPARATOR.split(row.strip(" \t"), fields - 1)
    return values + [""] * (fields - len(values))


def read_queue(arguments: str, commands: Commands, following: Callable[[], SourceLine | None]) -> Queue:
    """Resolve a statement. `following` gives the file's next lines, for rows between parentheses."""
    text = parser.expand(commands, arguments).strip()
    keyword = _KEYWORD.search(text)
    if not keyword:
        return Queue(_count(text))
    head = text[: keyword.start()].rstrip()
    mode = keyword[1].lower()
    rest = text[keyword.end() :]
    names = _VARIABLES.search(head)
    assert names  # the pattern also matches nothing
    queue = Queue(_count(head[: names.start()]), tuple(_WORD.findall(names[0])) or ("Item",))
    kind = table = ""
    while qualifier := _QUALIFIER.match(rest):
        end = qualifier.end()
        if qualifier["slice"] is not None:
            if not (bounds := _SLICE.fullmatch(qualifier["slice"])):
                raise InputError(
                    f"[{qualifier['slice']} is not a slice. Write [start:stop:step], step above 0."
                )
            queue.selection = slice(*(None if bound is None else int(bound) for bound in bounds.groups()))
            end = rest.index("]") + 1
        elif mode != ("from" if qualifier["table"] else "matching"):
            raise InputError(
                f"`{qualifier[0].strip()}` cannot follow `{mode}`. Put the items in parentheses."
            )
        kind = qualifier["kind"] or kind
        table = qualifier["table"] or table
        rest = rest[end:]
    rows = _rows(mode, rest.strip(), following)
    if mode == "matching":
        rows = _matches(commands, kind, rows)
    if table:
        _store_table(queue, table, rows)
    else:
        queue.store(rows)
    return queue


def _count(text: str) -> int:
    count = parser.integer(text) if text.strip() else 1
    if count is None or count < 0:
        raise InputError(
            f"`{text.strip()}` is not a number of jobs. Write `queue N`, or add `in`, `from` or `matching`"
            " and the items."
        )
    refuse_too_many(count)
    return count


def _rows(mode: str, text: str, following: Callable[[], SourceLine | None]) -> Iterator[str]:
    if text.startswith("("):
        lines = iter([text[1:-1].strip()]) if text.endswith(")") else _inline(text[1:].strip(), following)
    elif mode == "from":
        lines = _external(text)
    else:
        lines = iter([text])
    for line in lines:
        for row in [line] if mode == "from" else _WORD.findall(line):
            if len(row) > MAX_ROW_BYTES:
                raise row_too_long(f"The item that starts with {row[:20]!r}")
            yield row


def _inline(first: str, following: Callable[[], SourceLine | None]) -> Iterator[str]:
    if first:
        yield first
    while line := following():
        if line.text.startswith(")"):
            return
        yield line.text
    raise InputError("The list of items is never closed. End it with `)` on a line of its own.")


def _external(name: str) -> Iterator[str]:
    if name == "-":
        yield from (line.text for line in read_lines(sys.stdin.buffer, "standard input", is_list=True))
        return
    with open_source(name) as file:
        yield from (line.text for line in read_lines(file, name, is_list=True))


def _matches(commands: Commands, kind: str, patterns: Iterable[str]) -> Iterator[str]:
    bounded.allow(seconds=60, more_bytes=2**31)  # the folders may hold millions of files
    try:
        found = parser.list_items(commands, f"matching {kind} ({' '.join(patterns)})")
    except UnicodeError:
        raise InputError("The name of a matching file is not UTF-8. Rename the file.") from None
    except ValueError as error:
        raise InputError(f"HTCondor cannot list the matching files: {error}. Check the pattern.") from None
    return (row["Item"] for row in found)


def _store_table(queue: Queue, table: str, rows: Iterable[str]) -> None:
    """`from table` has options of its own, so HTCondor splits these rows."""
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"{row}\n" for row in rows if row)
        file.flush()
        allow_for_table(file)
        try:
            found = parser.list_items(Commands(), f"{','.join(queue.variables)} from {table} {file.name}")
        except (ValueError, IndexError) as error:
            raise InputError(f"HTCondor cannot read this table: {error}. Pass it with --table.") from None
    queue.variables = tuple(found[0]) if found else queue.variables
    queue.store("\x1f".join(row.values()) for row in found)
