"""`try`."""

import os
import re
import signal
import sys
from contextlib import AbstractContextManager
from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json, show
from orchestrator.core import units
from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.text import as_last_shown, harmless
from orchestrator.errors import InputError
from orchestrator.views import Trial

_USAGE = (
    ("seconds", "run time", units.duration),
    ("cpu_seconds", "CPU time", units.duration),
    ("peak_memory_bytes", "peak memory", units.size),
    ("read_bytes", "read", units.size),
    ("write_bytes", "written", units.size),
)


@click.command("try", cls=flags.WithCommand)
@click.argument("file", metavar="FILE|NAME:INDEX")
@flags.item_arguments
@flags.parent_options
@flags.shipping
@click.option("--here", is_flag=True, help="Run it in this terminal. A function stops in the debugger.")
@click.option("--interactive", is_flag=True, help="Open a shell on a node instead, with condor_submit -i.")
@click.option("--schedd", metavar="NAME", help="The schedd to submit to, if not the usual one.")
@flags.as_json
def try_(
    file: str,
    here: bool,
    interactive: bool,
    schedd: str | None,
    as_json: bool,
    words: list[str],
    **items: Any,
) -> None:
    """Run a file's first item, or any item of a sweep, on an execute node, and show the result.

    A sweep and its results stay as they are. COMMAND runs in the item's place, with the same requests,
    environment and input files. Ctrl-C removes the job.
    """
    if interactive and (words or as_json or here):
        raise InputError("--interactive opens a shell on a node, so it takes no command, --json or --here.")
    if here and as_json:
        raise InputError("--here gives the item this terminal, so it prints no JSON.")
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the job is removed, as after Ctrl-C
        signal.signal(number, signal.default_int_handler)
    result = None
    with _item(file, items, debugs=here) as item:
        if interactive:
            code = api.trying.interactively(item, schedd=schedd)
        elif here:
            code = api.trying.here(item, words)
        else:
            result = api.trying.on_a_node(item, words, schedd=schedd)
            code = 0 if result.state is ItemState.DONE else 1
    if result:
        print_json(result) if as_json else show(*_lines(result))
    if item.left:
        more = f" and {len(item.left) - 1:,} more" * (len(item.left) > 1)
        click.echo(
            harmless(f"The trial wrote {os.path.relpath(item.left[0])}{more}."),
            err=True,
        )
    sys.exit(code)


def _item(file: str, items: dict[str, Any], *, debugs: bool) -> AbstractContextManager[Any]:
    if re.fullmatch(r"[^/]+:\d{1,18}", file) and not os.path.exists(file):
        if any(items.values()):
            raise InputError(f"{file} has its commands, parameters and parents from its sweep. Give it none.")
        return api.trying.stored_item(file, debugs=debugs)
    if stray := next((word for word in items["assignments"] if "=" not in word), None):
        raise InputError(f"{stray!r} is not NAME=VALUE. Put `--` before a command.")
    of_parents, shipping = flags.take_parents(items), flags.take_shipping(items)
    return api.trying.first_item(api.load(file, **items), of_parents, shipping)


def _lines(result: Trial) -> list[Text | str]:
    lines: list[Text | str] = []
    for name, text in (("stdout", result.stdout), ("stderr", result.stderr)):
        if text:
            lines += [Text(name, "bold"), as_last_shown(text).removesuffix("\n"), ""]
    if result.exit_signal is not None:
        ending = f"was killed by signal {result.exit_signal}"
    else:
        ending = "did not finish" if result.exit_code is None else f"exited with {result.exit_code}"
    job = f"Job {result.job_id}" if result.job_id else "The job"
    lines.append(f"{job} {ending}{f' on {result.host}' if result.host else ''}.")
    if result.reason and result.state is not ItemState.DONE and result.cause is not Cause.EXIT_CODE:
        lines.append(result.reason)
    if result.attempts > 1:
        lines.append(f"It took {result.attempts} attempts: it was evicted, or needed more than it requests.")
    figures = [f"{label} {word(result.usage[key])}" for key, label, word in _USAGE if key in result.usage]
    return lines + ([f"Usage: {', '.join(figures)}."] if figures else [])
