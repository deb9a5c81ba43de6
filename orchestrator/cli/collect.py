"""`collect`."""

import csv
import gc
import sys
from collections import Counter

import click

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json_list
from orchestrator.core import units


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
    counts = Counter[str]()
    rows = api.collect(name, counts, with_stale=with_stale, as_json=as_json)
    if as_json:
        print_json_list(rows)
    else:
        csv.writer(sys.stdout).writerows(rows)
    _warn(name, counts, with_stale)


def _warn(name: str, counts: Counter[str], with_stale: bool) -> None:
    left_out = "" if with_stale else ", and without results unless you give --with-stale"
    for kind, words in (
        ("error", "without results; see `state` and `error`."),
        ("stale", f"stale{left_out}; see `htco status {name}`."),
        ("text", "with a value that is given as text; see `error`."),
    ):
        if counts[kind]:
            click.echo(f"Warning: {units.counted(counts[kind], 'row')} {words}", err=True)
