"""`run`, `submit`, `map` and `wait`."""

import sys
from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json, program_output, show
from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.text import one_line
from orchestrator.errors import InputError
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
    ):
        command = decorator(command)
    return command


@click.command()
@flags.description_arguments
@_starts_a_sweep
def run(as_json: bool, **arguments: Any) -> None:
    """Start a sweep, and follow it to its end.

    The same command again attaches to the sweep. Ctrl-C only stops following it.
    """
    _follow(_submit(**arguments), as_json, fails_if_outdated=True)


@click.command()
@flags.description_arguments
@_starts_a_sweep
def submit(as_json: bool, **arguments: Any) -> None:
    """Start a sweep, and leave it to the service."""
    sweep = _submit(**arguments)
    if as_json:
        print_json(sweep.status())
    else:
        show(f"Follow it with `htco wait {sweep.name}` or `htco status {sweep.name}`.")


@click.command("map", cls=flags.WithCommand)
@flags.item_arguments
@click.option(
    "--commands", "lines", metavar="FILE", help="One shell line for each item; - is standard input."
)
@click.option("--print", "prints", is_flag=True, help="Print the equivalent submit file, and run nothing.")
@_starts_a_sweep
def map_command(prints: bool, as_json: bool, name: str | None, schedd: str | None, **options: Any) -> None:
    """Run a command for each item, without a submit file.

    In the command, {name} stands for an item's value and {index} for its number. Write {{ and }} for
    braces. It runs in this folder and environment, and in bundles unless --bundle says otherwise.
    """
    typed = {key: options.pop(key) for key in ("words", "lines", "table", "encoding", "grid", "assignments")}
    if stray := next((word for word in typed["assignments"] if "=" not in word), None):
        raise InputError(f"{stray!r} is no NAME=VALUE. Put -- before the command.")
    typed["expect"] = options["expect"]
    if prints:
        for line in api.submit_file_for(typed, name):
            print(line)
        return
    sweep = api.map_command(typed, name=name, schedd=schedd, **flags.given(options))
    _follow(_announced(sweep), as_json, fails_if_outdated=True)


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
    return _announced(sweep)


def _announced(sweep: api.Sweep) -> api.Sweep:
    status = sweep.status()
    click.echo(
        f"{sweep.name}: {units.counted(status.total, 'item')} for the schedd {status.schedd}.", err=True
    )
    if announcement := service.running(home := Home.locate()):
        click.echo(
            access.addresses(home, announcement.url, sweep.name, on_terminal=sys.stderr.isatty()), err=True
        )
    return sweep


def _follow(sweep: api.Sweep, as_json: bool, *, fails_if_outdated: bool = False) -> None:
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
        show(*_summary(status, sweep), *filter(None, [stale]))
    if fails_if_outdated and is_outdated:
        click.echo(f"Error: {sweep.name} was made from results that have since changed.", err=True)
    sys.exit(0 if status.ok and not (fails_if_outdated and is_outdated) else 1)


def _summary(status: Status, sweep: api.Sweep) -> list[Text | str]:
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
            *_commonest_message(sweep),
            f"See `htco failures {name}`. After the fix, `htco resume {name}` goes on.",
        ]
    elif status.state is SweepState.CANCELLED:
        lines.append(
            f"`htco retry {name} --cause cancelled` runs the rest; `htco forget {name}` drops the sweep."
        )
    elif not status.ok:
        lines += [*_commonest_message(sweep), f"`htco failures {name}` says why, and how to run them again."]
    return lines


def _commonest_message(sweep: api.Sweep) -> list[str]:
    said = [(message, group) for group in sweep.failures() for message in group.messages if message.stderr]
    if not said:
        return []
    message, group = max(said, key=lambda pair: pair[0].count)
    like = f", like that of {message.count - 1:,} more," if message.count > 1 else ""
    return [
        f"Item {message.index}'s stderr{like} ends with:",
        *program_output(message.stderr or "", 2),
        *map(one_line, group.shared or message.shared),
    ]
