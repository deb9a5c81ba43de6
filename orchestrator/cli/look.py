"""`items`, `failures`, `logs` and `events`."""

import csv
import sys
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, islice
from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import moment, parameters, print_json, print_json_list, show, table, to_json
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.text import as_last_shown, cell, harmless, one_line, without_colours
from orchestrator.errors import InputError
from orchestrator.styles import state_text
from orchestrator.views import Attempt, Event, Item, shown_state

_TABLE_ROWS = 1000
_CSV_FIELDS = (
    "index",
    "state",
    "cause",
    "reason",
    "attempts",
    "job_id",
    "host",
    "exit_code",
    "exit_signal",
    "run_seconds",
    "stale",
)


@click.command()
@click.argument("name")
@flags.choice
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with a column for each parameter.")
@flags.as_json
def items(name: str, states: tuple[str, ...] | None, as_csv: bool, as_json: bool, **choice: Any) -> None:
    """List a sweep's items, with their parameters and attempts."""
    if as_csv and as_json:
        raise InputError("Give either --csv or --json.")
    sweep = api.Sweep(name)
    found = sweep.items(*states or (), **choice)
    first = list(islice(found, 1))
    found = chain(first, found)
    if as_json:
        print_json_list(found)
    elif as_csv:
        _write_csv(
            list(dict.fromkeys(key for item in sweep.items(*states or (), **choice) for key in item.params)),
            found,
        )
    else:
        while page := list(islice(found, _TABLE_ROWS)):
            show(table(("Item", "State", "Attempts", "Job", "Host", "Parameters", "Reason"), map(_row, page)))
    if not first:
        click.echo(harmless(api.why_none(name, api.choice(states=states, **choice), "list")), err=True)


def _last(item: Item) -> Attempt | None:
    return item.attempts[-1] if item.attempts else None


def _seconds(attempt: Attempt) -> float | None:
    """Only an item of a bundle has fractions."""
    if attempt.started_at is None or attempt.ended_at is None:
        return None
    seconds = round(attempt.ended_at - attempt.started_at, 3)
    return int(seconds) if seconds == int(seconds) else seconds


def _row(item: Item) -> tuple[Text | str | int | None, ...]:
    last = _last(item)
    where = (last.job_id, last.host) if last else (None, None)
    return (
        Text(str(item.index), justify="right"),
        state_text(item),
        len(item.attempts),
        *where,
        parameters(item.params),
        "Dropped by an update." if item.dropped else item.reason,
    )


def _write_csv(names: list[str], found: Iterator[Item]) -> None:
    writer = csv.writer(sys.stdout)
    writer.writerow(
        [*_CSV_FIELDS, *(cell(f"param_{name}" if name.lower() in _CSV_FIELDS else name) for name in names)]
    )
    for item in found:
        facts: list[object] = [item.index, item.state, item.cause, item.reason, len(item.attempts)]
        if last := _last(item):
            seconds = _seconds(last)
            facts += [last.job_id, last.host, last.exit_code, last.exit_signal, seconds]
        facts += [None] * (len(_CSV_FIELDS) - 1 - len(facts))
        facts += [None if item.stale is None else str(item.stale).lower()] + [
            item.params.get(name) for name in names
        ]
        writer.writerow(["" if fact is None else cell(str(fact)) for fact in facts])


@click.command()
@click.argument("name")
@click.argument("index", type=flags.whole_number, required=False)
@click.option("--follow", "-f", is_flag=True, help="Print its output as it comes, until the item has ended.")
@click.option("--attempt", type=flags.whole_number, metavar="N", help="An earlier attempt, counted from 1.")
@click.option(
    "--lines", "-n", type=flags.whole_number, metavar="N", default=50, show_default=True, help="0 shows all."
)
@flags.as_json
def logs(name: str, index: int | None, follow: bool, attempt: int | None, lines: int, as_json: bool) -> None:
    """Show an item's story, and the end of its stdout and stderr.

    The item is NAME INDEX or NAME:INDEX.
    """
    if index is None:
        name, _, digits = name.rpartition(":")
        if not (name and digits.isdecimal()):
            raise InputError("Name an item, as in `htco logs scan 17` or `htco logs scan:17`.")
        index = flags.whole_number(digits)
    if follow:
        if as_json or attempt:
            raise InputError("--follow prints the latest attempt as it is, without --json or --attempt.")
        _follow(name, index)
        return
    sweep = api.Sweep(name)
    found = sweep.logs(index, attempt=attempt, lines=lines or None)
    if as_json:
        print_json(found)
        return
    item = api.item(name, index)
    params = f" ({parameters(item.params)})" if item.params else ""
    show(Text(one_line(f"Item {index}{params}: {shown_state(item)}. {item.reason or ''}").strip(), "bold"))
    show(*map(_told, sweep.events(index)))
    for number, tried in enumerate(item.attempts, 1):
        if tried.command and attempt in (None, number):
            show(one_line(f"Attempt {number}, job {tried.job_id or '-'}: {tried.command}"))
    if found.job_id is None:
        show("\nIt has not run, so there is no output.")
        return
    is_live = not item.state.is_final and attempt in (None, len(item.attempts))
    for stream, command, path, text in (
        ("stdout", "output", found.stdout_path, found.stdout),
        ("stderr", "error", found.stderr_path, found.stderr),
    ):
        if path is None:
            show(f"\nNo {stream}: the description names no `{command}` file on this machine.")
        elif text is None and found.overwritten:
            show(f"\nIts {stream} at {one_line(path)} was overwritten by a later sweep.")
        elif text is None:
            later = " It may come when the job ends." if is_live else ""
            show(f"\nNo {stream} of this attempt is at {one_line(path)}.{later}")
        else:
            show("", Text(f"{stream}: {one_line(path)}", "bold"))
            print(harmless(as_last_shown(text)).removesuffix("\n") or "(empty)")


def _follow(name: str, index: int) -> None:
    if (state := api.item(name, index).state) in (ItemState.PENDING, ItemState.IDLE, ItemState.HELD):
        click.echo(f"Item {index} is {state}. Waiting for it to run.", err=True)
    with suppress(KeyboardInterrupt):
        for stream, text in api.follow_output(name, index):
            file = sys.stdout if stream == "output" else sys.stderr
            # A terminal draws a progress bar as the program meant it.
            states = without_colours(text).split("\r") if file.isatty() else [as_last_shown(text)]
            print("\r".join(map(harmless, states)), end="", flush=True, file=file)


@click.command()
@click.argument("name", required=False)
@click.option("--index", type=flags.whole_number, metavar="N", help="Only this item's.")
@click.option(
    "--last",
    "-n",
    type=flags.whole_number,
    metavar="N",
    help="Start with this many.  [default: all; with -f, 10]",
)
@click.option("--follow", "-f", is_flag=True, help="Go on as things happen. With --json, one object a line.")
@click.option("--user", metavar="NAME", help="Only of this user's jobs.")
@click.option("--host", metavar="NAME", help="Only what happened on this host.")
@flags.since(None)
@flags.as_json
def events(
    name: str | None, index: int | None, last: int | None, follow: bool, as_json: bool, **only: Any
) -> None:
    """Show transitions and decisions, of one sweep or of all jobs.

    USER/NAME is a watched user's sweep or batch.
    """
    if name is None and index is not None:
        raise InputError("--index needs the name of a sweep.")
    found = api.events(
        name, index, last=10 if follow and last is None and not only["since"] else last, follow=follow, **only
    )
    if as_json and not follow:
        print_json_list(found)
        return
    with suppress(KeyboardInterrupt):
        for event in found:
            print(to_json(event) if as_json else _told(event), flush=follow)


def _told(event: Event) -> str:
    more = f"+{len(event.indexes) - 1}" if len(event.indexes) > 1 else ""
    whose = f"{event.sweep}:{event.indexes[0]}{more}" if event.sweep and event.indexes else event.user
    who = "a person" if event.action == "accept" else "htco"
    what = f"{who} decided: {event.action}" if event.action else f"{event.old} -> {event.new}"
    what = "htco could not notify" if event.action == "notify" else what
    details = (event.host and f"on {event.host}", event.cause and f"[{event.cause}]", event.reason)
    return one_line(
        f"{moment(event.time)}  {whose}  {event.job_id or '-'}  {' '.join([what, *filter(None, details)])}"
    )
