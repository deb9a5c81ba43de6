"""`collect`."""

import csv
import json
import math
import sys
import tempfile
from collections.abc import Iterator
from typing import Any

import click

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json_list
from orchestrator.core import units
from orchestrator.core.text import cell


@click.command()
@click.argument("name")
@flags.as_json
def collect(name: str, as_json: bool) -> None:
    """Print parameters and results as one table, in CSV.

    The results are the fields of each item's --expect files that are JSON or CSV.
    """
    rows = _with_warnings(name, api.collect(name))
    if as_json:
        print_json_list({key: _finite(value) for key, value in row.items()} for row in rows)
    else:
        _write_csv(rows)


def _with_warnings(name: str, rows: Iterator[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    counts = dict.fromkeys(("error", "stale"), 0)
    for row in rows:
        counts["error"] += row["state"] != "done" or row["error"] is not None
        counts["stale"] += row["stale"]
        yield row
    if counts["error"]:
        click.echo(
            f"Warning: {units.counted(counts['error'], 'row')} without results; see `state` and `error`.",
            err=True,
        )
    if counts["stale"]:
        click.echo(
            f"Warning: {units.counted(counts['stale'], 'row')} stale; see `htco items {name} --stale`.",
            err=True,
        )


def _finite(value: Any) -> Any:
    """Python writes NaN into JSON files, and other programs refuse it."""
    if isinstance(value, list):
        return list(map(_finite, value))
    if isinstance(value, dict):
        return {key: _finite(inner) for key, inner in value.items()}
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _write_csv(rows: Iterator[dict[str, Any]]) -> None:
    """The rows wait in a file, since the last of them may bring a new column."""
    names: dict[str, None] = {}
    with tempfile.TemporaryFile("w+") as spool:
        for row in rows:
            names |= dict.fromkeys(row)
            spool.write(json.dumps(row) + "\n")
        spool.seek(0)
        writer = csv.writer(sys.stdout)
        writer.writerow(map(cell, names))
        for row in map(json.loads, spool):
            writer.writerow(_cell(row.get(name)) for name in names)


def _cell(value: Any) -> str:
    if value is None or isinstance(value, float):
        return "" if _finite(value) is None else repr(value)
    return cell(value if isinstance(value, str) else json.dumps(value))
