"""The group's commands: `usage`, `hosts` and `monitoring`."""

import csv
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, get_args

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import moment, print_json, show, table
from orchestrator.core.group import ledger
from orchestrator.core.text import cell
from orchestrator.core.units import counted
from orchestrator.errors import InputError
from orchestrator.results import Host, Usage, UsageKey

_COUNTS = ("jobs", "failed", "evictions")
_HOURS = {"core": "Core hours", "gpu": "GPU hours", "gb": "GB hours"}
_NONE = {"group": "(no group)", "sweep": "(by hand)", "host": "(no host known)"}

_as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


@click.command()
@flags.since("30d")
@click.option("--by", type=click.Choice(get_args(UsageKey)), default="user", show_default=True)
@_as_csv
@flags.as_json
def usage(since: float, by: UsageKey, as_csv: bool, as_json: bool) -> None:
    """Show jobs, failures, and core, GPU and GB hours.

    Hours are as requested and as used, with evicted runs and running jobs.
    """
    _one_format(as_csv, as_json)
    rows: Sequence[Mapping[str, Any]] = api.usage(since, by)
    keys = ("sweep", "user") if by == "sweep" else (by,)
    if as_json:
        print_json(rows)
    elif as_csv:
        _write_csv([*keys, *(name for name in Usage.__annotations__ if name not in get_args(UsageKey))], rows)
    elif _show_period(since, rows):
        kinds = [kind for kind in _HOURS if kind != "gpu" or any(row["gpu_hours"] for row in rows)]
        headers = [*map(str.title, (*keys, *_COUNTS))]
        headers += [header for kind in kinds for header in (_HOURS[kind], "Used")]
        cells = [
            (
                *(row[key] or _NONE[key] for key in keys),
                *(row[name] for name in _COUNTS),
                *(one for kind in kinds for one in _hours(row[f"{kind}_hours"], row[f"used_{kind}_hours"])),
            )
            for row in rows
        ]
        show(table(headers, cells))


@click.command()
@flags.since("7d")
@_as_csv
@flags.as_json
def hosts(since: float, as_csv: bool, as_json: bool) -> None:
    """Show failures, evictions and speed by host, over all users."""
    _one_format(as_csv, as_json)
    rows = api.hosts(since)
    if as_json:
        print_json(rows)
    elif as_csv:
        _write_csv(list(Host.__annotations__), rows)
    elif _show_period(since, rows):
        cells = [
            (
                row["host"] or _NONE["host"],
                row["jobs"],
                row["failed"],
                row["evictions"],
                None if row["speed"] is None else f"{row['speed']:.2f}×",
                Text("fails jobs that do well elsewhere", "red") if row["bad"] else None,
            )
            for row in rows
        ]
        show(table(("Host", "Jobs", "Failed", "Evictions", "Speed", ""), cells))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
@click.option("--url", metavar="URL", help="Where people reach the page, for the links in alerts.")
@click.option("--force", is_flag=True, help="Overwrite files that you have edited.")
def monitoring(folder: Path, url: str | None, force: bool) -> None:
    """Write the files for Prometheus, Grafana and systemd.

    They are alert rules, dashboards, units and runbooks, with this service's addresses filled in.
    Run it again after an upgrade: it renews the files that you have not edited.
    """
    page, files = api.monitoring(folder, url, force=force)
    outcomes = list(files.values())
    show(
        f"Wrote {counted(outcomes.count('written'), 'file')} to {folder}; "
        f"{outcomes.count('unchanged')} were up to date. Alerts link to {page}."
    )
    for name in (name for name, outcome in files.items() if outcome == "kept"):
        show(
            f"Kept your {folder / name}. Ours is beside it as {Path(name).name}.new, and --force takes that."
        )
    if files["prometheus/alertmanager.yml"] == "written":
        show(f"Next, put your mail relay and addresses into {folder / 'prometheus/alertmanager.yml'}.")


def _one_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise InputError("Give either --csv or --json.")


def _show_period(since: float, rows: Sequence[object]) -> bool:
    start = moment(ledger.bucket_of(since, time.time()).start)[:-3]
    show(f"Since {start}:" if rows else f"No job has run since {start}.")
    return bool(rows)


def _hours(requested: float, used: float | None) -> tuple[Text, Text]:
    def number(hours: float) -> str:
        return (
            f"{hours:,.0f}" if hours >= 100 or not hours else f"{hours:.1f}" if hours >= 1 else f"{hours:.3f}"
        )

    share = f" ({used / requested:4.0%})" if used is not None and requested else ""
    return Text(number(requested), justify="right"), Text(
        "" if used is None else number(used) + share, justify="right"
    )


def _write_csv(names: list[str], rows: Sequence[Mapping[str, Any]]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(names)
    for row in rows:
        writer.writerow(cell(row[name]) if isinstance(row[name], str) else row[name] for name in names)
