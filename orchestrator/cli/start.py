"""`run`, `submit`, `map` and `wait`."""

import sys
import time
from typing import Any

import click

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.endings import follow, show_plans
from orchestrator.cli.output import print_json, show
from orchestrator.core import units
from orchestrator.errors import InputError
from orchestrator.host import access, autostart, service
from orchestrator.host.home import Home
from orchestrator.results import RunPlan

_LONG_ITEMS = 500  # more than most schedds take at once, so the service has to stay


def _starts_a_sweep(command: flags.F) -> flags.F:
    for decorator in (
        flags.as_json,
        flags.dry_run,
        flags.sweep_options,
        flags.shipping,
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
def run(as_json: bool, dry_run: bool, **arguments: Any) -> None:
    """Start a sweep, and follow it to its end.

    The same command again attaches to the sweep. Ctrl-C only stops following it.
    """
    if dry_run:
        show_plans([_plan(**arguments)], as_json)
    else:
        sweep = _submit(**arguments)
        follow(sweep.name, sweep.wait, as_json)


@click.command()
@flags.description_arguments
@_starts_a_sweep
def submit(as_json: bool, dry_run: bool, **arguments: Any) -> None:
    """Start a sweep, and leave it to the service."""
    if dry_run:
        show_plans([_plan(**arguments)], as_json)
        return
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
    typed = {key: options.pop(key) for key in ("words", "lines", *flags.ITEMS)}
    if stray := next((word for word in typed["assignments"] if "=" not in word), None):
        raise InputError(f"{stray!r} is no NAME=VALUE. Put -- before the command.")
    typed["patterns"] = [*options["expect"], *options["depends"]]
    if prints and flags.take_shipping(options):
        raise InputError(
            "No submit file does what --stage and --env do. Leave them out, and give them to `htco run`."
        )
    if prints:
        for line in api.submit_file_for(typed, name):
            print(line)
        return
    began = time.time()
    sweep = api.map_command(typed, name=name, schedd=schedd, **flags.given(options))
    if isinstance(sweep, dict):
        show_plans([sweep], as_json)
    else:
        follow(sweep.name, _announced(sweep, began).wait, as_json)


@click.command()
@click.argument("name")
@flags.as_json
def wait(name: str, as_json: bool) -> None:
    """Follow a sweep to its end."""
    sweep = api.Sweep(name)
    follow(sweep.name, sweep.wait, as_json)


def _submit(file: str, name: str | None, schedd: str | None, **options: Any) -> api.Sweep:
    items = {key: options.pop(key) for key in flags.ITEMS}
    began = time.time()
    return _announced(api.submit(file, name=name, schedd=schedd, **items, **flags.given(options)), began)


def _plan(file: str, name: str | None, schedd: str | None, **options: Any) -> RunPlan:
    source = api.load(file, **{key: options.pop(key) for key in flags.ITEMS})
    return api.plan_submit(source, name=name, schedd=schedd, **flags.given(options))


def _announced(sweep: api.Sweep, began: float) -> api.Sweep:
    """Only the command that has made the sweep gives its page. Later ones have warnings to show."""
    status = api.glance(sweep.name)
    count = status.total - sum(status.dropped.values())
    click.echo(f"{sweep.name}: {units.counted(count, 'item')} for the schedd {status.schedd}.", err=True)
    if status.created_at >= began and (announcement := service.running(home := Home.locate())):
        click.echo(
            access.addresses(home, announcement.url, sweep.name, on_terminal=sys.stderr.isatty()), err=True
        )
    if status.created_at >= began and count > _LONG_ITEMS:
        _mention_autostart(Home.locate())
    return sweep


def _mention_autostart(home: Home) -> None:
    if not autostart.is_on(home) and not (told := home.path / "told-of-autostart").exists():
        told.touch()
        click.echo(
            "This may take a while. With `htco autostart on`, it goes on by itself after a reboot.", err=True
        )
