"""Printing. Users' text never counts as Rich's markup, or as a terminal's control characters."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, is_dataclass
from datetime import datetime
from typing import Any

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from orchestrator.core.text import as_last_shown, harmless, one_line


def show(*things: RenderableType) -> None:
    width = None if sys.stdout.isatty() else 10_000  # a pipe gets whole lines
    console = Console(markup=False, highlight=False, emoji=False, width=width)
    for thing in things:
        if isinstance(thing, str | Text):
            console.print(harmless(thing) if isinstance(thing, str) else thing, soft_wrap=True)
        else:
            console.print(thing)


def table(headers: Sequence[str], rows: Iterable[Sequence[str | int | Text | None]]) -> Table:
    """Columns of whole numbers are aligned to the right."""
    rows = list(rows)
    result = Table(box=None, pad_edge=False, header_style="bold")
    for position, header in enumerate(headers):
        is_number = any(isinstance(row[position], int) for row in rows)
        result.add_column(header, justify="right" if is_number else "left", overflow="fold")
    for row in rows:
        result.add_row(*(cell if isinstance(cell, Text) else _cell(cell) for cell in row))
    return result


def _cell(value: str | int | None) -> Text:
    return Text(f"{value:,}" if isinstance(value, int) else one_line(value or ""))


def _plain(value: Any) -> Any:
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    raise TypeError(f"{type(value)} has no JSON form")


def to_json(value: Any, indent: int | None = None) -> str:
    return json.dumps(value, default=_plain, indent=indent)


def print_json(value: Any) -> None:
    print(to_json(value, indent=2))


def print_json_list(values: Iterable[Any]) -> None:
    """Print each value as it comes, since there may be millions."""
    opening = "[\n"
    encode = json.JSONEncoder(default=_plain).encode
    for value in values:
        sys.stdout.write(opening + encode(value))
        opening = ",\n"
    print("[]" if opening == "[\n" else "\n]")


def moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M:%S}"


def parameters(params: dict[str, str]) -> str:
    return " ".join(f"{name}={value}" for name, value in params.items())


def program_output(text: str, indent: int) -> list[str]:
    return [" " * indent + line[:500] for line in harmless(as_last_shown(text)).rstrip("\n").split("\n")]
