"""`report`."""

import os
import shlex
from collections.abc import Iterator
from typing import cast

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.figures import sparkline
from orchestrator.cli.output import print_json, show, table
from orchestrator.core.text import one_line
from orchestrator.core.units import counted, duration, size
from orchestrator.core.usage.report import CrowdedHost, SlowHost
from orchestrator.results import RepeatedInput, Report

_RESOURCES = {"cpu": "CPU", "memory": "memory", "gpu": "GPU"}
_LINES = 10


@click.command()
@click.argument("name")
@flags.as_json
def report(name: str, as_json: bool) -> None:
    """Sum up what a sweep used and wasted, and what to request next time.

    USER/NAME is a watched user's sweep or batch.
    """
    found = api.watched_report(name) if api.is_watched(name) else api.Sweep(name).report()
    if as_json:
        print_json(found)
        return
    if not found["jobs"]:
        show(f"No job of {name} has finished yet.")
        return
    show(f"{name}: {'' if found['complete'] else 'the last '}{counted(found['jobs'], 'finished job')}")
    if found["no_probe"]:
        show(f"IO is not measured: {found['no_probe']}.")
    spreads = (
        ("Run time", found["run_seconds"], duration),
        ("Peak memory", found["peak_memory_bytes"], size),
    )
    rows = [
        (
            label,
            *map(form, (spread["min"], spread["median"], spread["p90"], spread["max"])),
            sparkline([n or None for n in spread["histogram"]]),
        )
        for label, spread, form in spreads
        if spread
    ]
    if rows:
        show("", table(("", "Min", "Median", "90%", "Max", "Distribution"), rows))
    show("", *_totals(found))
    for title, lines in (
        ("Slow hosts; keep off them with `requirements`", list(map(_slow, found["slow_hosts"]))),
        (
            "Hosts crowded by IO-heavy jobs; spread them with --per-host",
            list(map(_crowded, found["crowded_hosts"])),
        ),
        ("Sent again and again; stage these once", list(map(_repeated, found["repeated_inputs"]))),
        ("Next time", [f"{command} = {value}" for command, value in found["requests"].items()]),
    ):
        if lines:
            more = [f"and {len(lines) - _LINES} more"] if len(lines) > _LINES else []
            show("", Text(title, "bold"), *(f"  {one_line(line)}" for line in lines[:_LINES] + more))
    if found["should_bundle"]:
        show("", "These jobs are so short that starting them takes much of the time. Use --bundle auto.")


def _totals(found: Report) -> Iterator[str]:
    if used := found["efficiency"]:
        yield "Used of what was requested: " + ", ".join(
            f"{_RESOURCES[name]} {used[name]:.0%}" for name in used
        )
    seconds = cast(dict[str, float], found["lost_seconds"])
    lost = ", ".join(f"{duration(time)} to {name}" for name, time in seconds.items() if time)
    yield f"Useful run time: {duration(found['useful_seconds'])}. Lost: {lost or 'none'}"
    yield "Verdicts: " + ", ".join(f"{count:,} {verdict}" for verdict, count in found["verdicts"].items())


def _slow(host: SlowHost) -> str:
    return (
        f"{host['host']}: {duration(host['median_seconds'])} against "
        f"{duration(host['others_median_seconds'])} "
        f"elsewhere, over {counted(host['jobs'], 'job')}"
    )


def _crowded(host: CrowdedHost) -> str:
    elsewhere = host["uncrowded_bytes_per_second"]
    against = f" against {size(elsewhere)}/s elsewhere" if elsewhere else ""
    return f"{host['host']}: {host['most_at_once']} at once, {size(host['bytes_per_second'])}/s each{against}"


def _repeated(file: RepeatedInput) -> str:
    total = size(file["bytes"] * file["times"])
    flag = f"--stage {shlex.quote(os.path.relpath(file['path']))}"
    return f"{file['path']}: {size(file['bytes'])} × {file['times']:,} = {total}. Add {flag}"
