"""`collect`."""

import csv
import gc
import json
import pickle
import sys
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import IO, Any

import click

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json_list
from orchestrator.core import units
from orchestrator.core.text import cell
from orchestrator.explain import fields
from orchestrator.explain.collect import OWN

_LINES_AT_ONCE = 20  # a line may hold a whole table


@click.command()
@click.argument("name")
@click.option("--with-stale", is_flag=True, help="Also give the results of stale items.")
@flags.as_json
def collect(name: str, with_stale: bool, as_json: bool) -> None:
    """Print parameters and results as one table, in CSV.

    The results are the fields of each item's --expect files that are JSON or CSV, or
    what its function returned.
    """
    gc.set_threshold(100_000)  # pages of lines make no cycles, and searching them took a fifth of the time
    collector = api.collect(name, with_stale=with_stale)
    names: dict[str, None] = {}
    counts = Counter[str]()
    # The lines wait in a file, since the last may bring a new column, or show that one is text.
    with tempfile.TemporaryFile() as spool:
        lines = collector.lines()
        while page := list(islice(lines, _LINES_AT_ONCE)):
            for line, texts in page:
                counts["error"] += line["state"] != "done" or (
                    line["error"] is not None and not line["stale"]
                )
                counts["stale"] += bool(line["stale"])
                counts["text"] += len(line) > len(OWN) + len(texts) and _make_plain(line, line, as_json)
            names |= dict.fromkeys(chain.from_iterable(line for line, _ in page))
            pickle.dump(page, spool)
        pairs = _read_back(spool)
        if as_json:
            print_json_list(_for_json(collector.settled(line, texts), texts, counts) for line, texts in pairs)
        else:
            writer = csv.writer(sys.stdout)
            writer.writerow(map(cell, names))
            writer.writerows(map(_cell, map(collector.settled(*pair).get, names)) for pair in pairs)
    _warn(name, counts, with_stale)


def _read_back(spool: IO[bytes]) -> Iterator[tuple[dict[str, Any], list[str]]]:
    end = spool.tell()
    spool.seek(0)
    while spool.tell() < end:
        yield from pickle.load(spool)


def _make_plain(line: dict[str, Any], names: Iterable[str], as_json: bool) -> bool:
    """Return whether any of these fields had to become text, which `error` then says."""
    notes = []
    for name in [name for name in names if not fields.is_plain(line[name])]:
        lost: list[str] = []
        line[name] = fields.plain(line[name], lost, for_json=as_json)
        if lost:
            notes.append(f"{'JSON' if as_json else 'CSV'} cannot hold {lost[0]}, so in {name} it is text.")
    if notes:
        line["error"] = " ".join(filter(None, [line["error"], *notes]))
    return bool(notes)


def _for_json(line: dict[str, Any], texts: list[str], counts: Counter[str]) -> dict[str, Any]:
    counts["text"] += _make_plain(line, texts, True)
    return line


def _cell(value: Any) -> Any:
    """The writer itself leaves None empty, and gives a float all its digits."""
    kind = type(value)
    if value is None or kind is float or (kind is int and 0 <= value < 10**15):
        return value
    if kind is bool:
        return "true" if value else "false"
    return cell(str(value) if kind in (str, int) else json.dumps(value))


def _warn(name: str, counts: Counter[str], with_stale: bool) -> None:
    left_out = "" if with_stale else ", and without results unless you give --with-stale"
    for kind, words in (
        ("error", "without results; see `state` and `error`."),
        ("stale", f"stale{left_out}; see `htco status {name}`."),
        ("text", "with a value that is given as text; see `error`."),
    ):
        if counts[kind]:
            click.echo(f"Warning: {units.counted(counts[kind], 'row')} {words}", err=True)
