"""`run`, `submit` and `wait`."""

import sys
from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json, show
from orchestrator.core import units
from orchestrator.core.states import ItemState, SweepState
from orchestrator.host import access, service
from orchestrator.host.home import Home
from orchestrator.styles import counts_text
from orchestrator.views import Status


def _starts_a_sweep(command: flags.F) -> flags.F:
    for decorator in (
        flags.as_json,
        flags.sweep_options,
        click.option("--schedd", metavar="NAME", help="The schedd to submit to, if not the usual one."),
        click.option(
            "--again", is_flag=True, help="Start afresh, and keep the old record under another name."
        ),
        click.option("--update", is_flag=True, help="Bring the sweep in line with the file and its items."),
        click.option("--name", help="The sweep's name.  [default: the file's stem]"),
        flags.description_arguments,
    ):
        command = decorator(command)
    return command


@click.command()
@_starts_a_sweep
def run(as_json: bool, **arguments: Any) -> None:
    """Start a sweep, and follow it to its end.

    The same command again attaches to the sweep. Ctrl-C only stops following it.
    """
    _follow(_submit(**arguments), as_json, minds_parents=True)


@click.command()
@_starts_a_sweep
def submit(as_json: bool, **arguments: Any) -> None:
    """Start a sweep, and leave it to the service."""
    sweep = _submit(**arguments)
    if as_json:
        print_json(sweep.status())
    else:
        show(f"Follow it with `htco wait {sweep.name}` or `htco status {sweep.name}`.")


@click.command()
@click.argument("name")
@flags.as_json
def wait(name: str, as_json: bool) -> None:
    """Follow a sweep to its end."""
    _follow(api.Sweep(name), as_json)


def _submit(
    file: str,
    assignments: tuple[str, ...],
    table: str | None,
    encoding: str | None,
    grid: tuple[str, ...],
    name: str | None,
    schedd: str | None,
    update: bool,
    again: bool,
    **options: Any,
) -> api.Sweep:
    sweep = api.submit(
        file,
        name=name,
        table=table,
        encoding=encoding,
        grid=grid,
        assignments=assignments,
        schedd=schedd,
        update=update,
        again=again,
        **flags.given(options),
    )
    status = sweep.status()
    click.echo(
        f"{sweep.name}: {units.counted(status.total, 'item')} for the schedd {status.schedd}.", err=True
    )
    if announcement := service.running(home := Home.locate()):
        click.echo(
            access.addresses(home, announcement.url, sweep.name, on_terminal=sys.stderr.isatty()), err=True
        )
    return sweep


def _follow(sweep: api.Sweep, as_json: bool, *, minds_parents: bool = False) -> None:
    try:
        status = sweep.wait()
    except KeyboardInterrupt:
        name = sweep.name
        click.echo(
            f"\n{name} goes on. Follow it with `htco wait {name}`, or end it with `htco cancel {name}`.",
            err=True,
        )
        sys.exit(130)
    stale, is_outdated = api.staleness(sweep.name)
    if as_json:
        print_json(status)
    else:
        show(*_summary(status), *filter(None, [stale]))
    if minds_parents and is_outdated:
        click.echo(f"Error: {sweep.name} was made from results that have since changed.", err=True)
    sys.exit(0 if status.ok and not (minds_parents and is_outdated) else 1)


def _summary(status: Status) -> list[Text | str]:
    name = status.name
    took = f" after {units.duration(status.finished_at - status.created_at)}" if status.finished_at else ""
    ending = {SweepState.DONE: "finished", SweepState.FAILED: "ended"}.get(
        status.state, f"was {status.state}"
    )
    lines: list[Text | str] = [Text.assemble(f"{name} {ending}{took}: ", counts_text(status), ".")]
    if status.ok and status.counts[ItemState.CANCELLED]:
        lines.append("The cancelled items were dropped by an update, or had no parent item to work on.")
    if status.evictions or status.resubmissions:
        evictions = units.counted(status.evictions, "eviction")
        lines.append(f"{evictions}, {units.counted(status.resubmissions, 'resubmission')}.")
    if status.state is SweepState.HALTED:
        lines += [
            status.reason or "",
            f"See `htco failures {name}`. After the fix, `htco resume {name}` goes on.",
        ]
    elif status.state is SweepState.CANCELLED:
        lines.append(
            f"`htco retry {name} --cause cancelled` runs the rest; `htco forget {name}` drops the sweep."
        )
    elif not status.ok:
        lines.append(f"`htco failures {name}` says why, and how to run them again.")
    return lines
