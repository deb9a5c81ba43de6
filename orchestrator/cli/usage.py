"""The group's commands: `usage`, `hosts` and `monitoring`."""

import csv
import math
import re
import shlex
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
from orchestrator.core.group.ledger import ReportPeriod
from orchestrator.core.text import cell, one_line
from orchestrator.core.units import counted
from orchestrator.errors import InputError
from orchestrator.results import Host, Usage, UsageKey

_COUNTS = ("jobs", "failed", "evictions")
_HOURS = {"core": "Core hours", "gpu": "GPU hours", "gb": "GB hours"}
_NONE = {"group": "(no group)", "sweep": "(by hand)", "batch": "(no name)", "host": "(no host known)"}

_as_csv = click.option("--csv", "as_csv", is_flag=True, help="Print CSV.")


@click.command()
@flags.since(None)
@flags.until
@click.option("--month", metavar="YYYY-MM", help="This month of UTC, instead of the last 30 days.")
@click.option("--by", type=click.Choice(get_args(UsageKey)), default="user", show_default=True)
@click.option(
    "--sort", type=click.Choice(("hours", "waste")), default="hours", help="By core hours, or unused ones."
)
@_as_csv
@flags.as_json
def usage(by: UsageKey, sort: str, as_csv: bool, as_json: bool, **when: Any) -> None:
    """Show jobs, failures, and core, GPU and GB hours.

    Hours are as requested and as used, with evicted runs and running jobs. They are compared with the
    period before.
    """
    _one_format(as_csv, as_json)
    period = _period(**when)
    rows: Sequence[Mapping[str, Any]] = api.usage(period, by)
    if sort == "waste":
        rows = sorted(rows, key=lambda row: -row["wasted_core_hours"])
    keys = (by, "user") if by in ("sweep", "batch") else (by,)
    if as_json:
        print_json(rows)
    elif as_csv:
        _write_csv([*keys, *(name for name in Usage.__annotations__ if name not in get_args(UsageKey))], rows)
    elif _show_period(period, rows):
        _show_usage(keys, rows)
        before = f"{moment(period.before)[:-3]} to {moment(period.since)[:-3]}"
        is_known = rows[0]["previous_core_hours"] is not None
        show(f"Before is the core hours from {before}." if is_known else "History lacks the period before.")


def _period(since: float | None, until: float | None, month: str | None) -> ReportPeriod:
    now = time.time()
    if month is None:
        period = ReportPeriod.of(
            max(0, min(until or now, now) - 30 * ledger.DAY) if since is None else since, until, now
        )
    elif since is not None or until is not None:
        raise InputError("Give either --month, or --since and --until.")
    elif found := re.fullmatch(r"(2\d{3})[-/](0?[1-9]|1[0-2])", month.strip(), re.ASCII):
        period = ReportPeriod.month(int(found[1]), int(found[2]), now)
    else:
        raise InputError(f"--month {month!r} is no month. Write it as 2026-11.")
    if period.since >= period.until:
        raise InputError(
            "That period is empty. Totals are kept by the hour for a week, and then by the UTC day."
        )
    return period


def _show_usage(keys: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    total: dict[str, Any] = dict.fromkeys(keys, " ") | {keys[0]: "Total"}
    for name in rows[0].keys() - keys:
        values = [row[name] for row in rows]
        total[name] = None if None in values else sum(values)
    kinds = [kind for kind in _HOURS if kind != "gpu" or total["gpu_hours"]]
    is_compared = total["previous_core_hours"] is not None
    headers = [*map(str.title, (*keys, *_COUNTS))]
    headers += [header for kind in kinds for header in (_HOURS[kind], "Used")]
    cells = [
        (
            *(one_line(row[key] or _NONE[key]) for key in keys),
            *(row[name] for name in _COUNTS),
            *(one for kind in kinds for one in _hours(row[f"{kind}_hours"], row[f"used_{kind}_hours"])),
            _hours(row["wasted_core_hours"], None)[0],
            *([_hours(row["previous_core_hours"], None)[0]] if is_compared else []),
        )
        for row in (*rows, total)
    ]
    show(table([*headers, "Wasted", *["Before"] * is_compared], cells))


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
    elif _show_period(ReportPeriod.of(since, None, time.time()), rows):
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
@click.option("--admin", metavar="ADDRESS", help="Who gets all alerts.  [default: your account on this host]")
@click.option("--relay", metavar="HOST[:PORT]", help="The mail relay.  [default: 127.0.0.1:25]")
@click.option(
    "--mail-domain", metavar="DOMAIN", help="A member gets mail as USER@DOMAIN.  [default: the admin's]"
)
@click.option("--prometheus-port", metavar="PORT", help="[default: 9090]")
@click.option("--alertmanager-port", metavar="PORT", help="[default: 9093]")
@click.option("--grafana-port", metavar="PORT", help="[default: 3000]")
@click.option("--url", metavar="URL", help="Where people reach the page, for the links in alerts.")
@click.option("--force", is_flag=True, help="Overwrite files that you have edited.")
def monitoring(folder: Path, force: bool, **options: str | None) -> None:
    """Write the files for Prometheus, Alertmanager, Grafana and systemd.

    Run it again after an upgrade, or when somebody joins or leaves the group. It remembers its options,
    and renews the files that you have not edited.
    """
    given = {name: value for name, value in options.items() if value is not None}
    page, files, admin, members, left_out = api.monitoring(folder, given, force=force)
    outcomes = list(files.values())
    show(
        f"Wrote {counted(outcomes.count('written'), 'file')} to {folder}; "
        f"{outcomes.count('unchanged')} were up to date. Alerts link to {page}.",
        f"{admin} gets all alerts. Members who get their own: {', '.join(members) or 'none'}.",
        f"The login is admin, with the password in {folder / 'prometheus/password'}.",
    )
    for name in (name for name, outcome in files.items() if outcome == "kept"):
        show(
            f"Kept your {folder / name}. Ours is beside it as {Path(name).name}.new, and --force takes that."
        )
    if left_out:
        show(f"The units lack {', '.join(left_out)}, which may hold secrets. Put those into config.toml.")
    run = shlex.quote(str(folder.absolute() / "run"))
    show(f"`{run} restart` starts Prometheus and Alertmanager with these files.")


def _one_format(as_csv: bool, as_json: bool) -> None:
    if as_csv and as_json:
        raise InputError("Give either --csv or --json.")


def _show_period(period: ReportPeriod, rows: Sequence[object]) -> bool:
    when = f"since {moment(period.since)[:-3]}"
    if period.until < math.inf:
        when = f"from {moment(period.since)[:-3]} to {moment(period.until)[:-3]}"
    show(f"{when.capitalize()}:" if rows else f"No job has run {when}.")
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
