"""`collect`."""

import csv
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from itertools import chain, islice
from typing import Any

import click

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json_list
from orchestrator.core import units
from orchestrator.core.text import cell

_ROWS_AT_ONCE = 20  # a row may hold a whole table


@click.command()
@click.argument("name")
@click.option("--with-stale", is_flag=True, help="Also give the results of stale items.")
@flags.as_json
def collect(name: str, with_stale: bool, as_json: bool) -> None:
    """Print parameters and results as one table, in CSV.

    The results are the fields of each item's --expect files that are JSON or CSV, or
    what its function returned.
    """
    rows = _with_warnings(name, api.collect(name, with_stale=with_stale), with_stale)
    if as_json:
        print_json_list(map(_plain, rows))
    else:
        _write_csv(rows)


def _with_warnings(name: str, rows: Iterator[dict[str, Any]], with_stale: bool) -> Iterator[dict[str, Any]]:
    counts = dict.fromkeys(("error", "stale"), 0)
    for row in rows:
        counts["error"] += row["state"] != "done" or (row["error"] is not None and not row["stale"])
        counts["stale"] += bool(row["stale"])
        yield row
    if counts["error"]:
        click.echo(
            f"Warning: {units.counted(counts['error'], 'row')} without results; see `state` and `error`.",
            err=True,
        )
    if counts["stale"]:
        left_out = "" if with_stale else ", and without results unless you give --with-stale"
        click.echo(
            f"Warning: {units.counted(counts['stale'], 'row')} stale{left_out}; see `htco status {name}`.",
            err=True,
        )


def _plain(value: Any) -> Any:
    """What JSON can hold. A function may return anything, and other programs refuse Python's NaN."""
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        value = value.tolist()
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    if isinstance(value, dict):
        return {str(key): _plain(inner) for key, inner in value.items()}
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if value is None or isinstance(value, str | int) else repr(value)


def _write_csv(rows: Iterator[dict[str, Any]]) -> None:
    """The rows wait in a file, since the last of them may bring a new column."""
    names: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as spool:
        while page := list(islice(rows, _ROWS_AT_ONCE)):
            names |= dict.fromkeys(chain.from_iterable(page))
            print(json.dumps([list(map(_cell, map(row.get, names))) for row in page]), file=spool)
        spool.seek(0)
        writer = csv.writer(sys.stdout)
        writer.writerow(map(cell, names))
        for lines in map(json.loads, spool):
            writer.writerows(cells + [""] * (len(names) - len(cells)) for cells in lines)


def _cell(value: Any) -> str:
    if not isinstance(value, str | int | None):
        value = _plain(value)
    if isinstance(value, str):
        return cell(value)
    if value is None or isinstance(value, float):
        return "" if value is None else repr(value)
    if isinstance(value, bool):
        return "true" if value else "false"
    return cell(str(value) if type(value) is int else json.dumps(value))
