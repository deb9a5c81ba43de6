"""`failures`."""

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import parameters, print_json, program_output, show
from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.text import one_line
from orchestrator.views import Failure, Message


@click.command()
@click.argument("name")
@flags.as_json
def failures(name: str, as_json: bool) -> None:
    """Show what went wrong, grouped by cause and by what the program said.

    USER/NAME is a watched user's sweep or batch, whose output stays theirs.
    """
    groups = api.watched_failures(name) if api.is_watched(name) else api.Sweep(name).failures()
    if as_json:
        print_json(groups)
        return
    if not groups:
        show(f"No item of {name} has failed.")
    for group in groups:
        _show(group)


def _show(group: Failure) -> None:
    show(Text(f"{units.counted(group.count, 'item')} {group.state}: {group.cause}", "bold"))
    show(*(f"  {one_line(sentence)}" for sentence in group.shared))
    if group.hosts:
        show("  On " + one_line(", ".join(f"{host} ({count:,})" for host, count in group.hosts.items())))
    for item in group.examples:
        params = f" ({parameters(item.params)})" if item.params else ""
        show(one_line(f"  Item {item.index}{params}: {item.reason or 'no reason was given'}"))
    if len(group.messages) > 1:
        for message in group.messages:
            _show_message(message)
        rest = group.count - sum(message.count for message in group.messages)
        rounding = len(group.messages) * group.messages[0].is_estimate
        show(*[f"\n  {rest:,} more said something rarer."] * (rest > rounding), "")
    elif group.stderr:
        show(f"  Item {group.examples[0].index}'s stderr ends with:", *program_output(group.stderr, 4))
    if not group.examples:
        show(f"  To see more: {one_line(group.command)}", "")
        return
    if group.state is ItemState.UNKNOWN:
        show("  These may have run. Look at their output before you run them again.")
    show(f"  Run them {'all ' * (len(group.messages) > 1)}again: {group.command}", "")


def _show_message(message: Message) -> None:
    count = f"{'About ' * message.is_estimate}{message.count:,}"
    show(
        "",
        Text(
            one_line(f"  {count} said{f': {message.text}' if message.text else ' nothing.'}"),
            "bold",
        ),
    )
    show(*(f"    {one_line(sentence)}" for sentence in message.shared))
    if message.stderr:
        show(f"    Item {message.index}'s stderr ends with:", *program_output(message.stderr, 6))
    show(f"    Run these again: {message.command}")
