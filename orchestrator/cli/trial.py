"""`try`."""

import signal
import sys
from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json, show
from orchestrator.core import units
from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.text import as_last_shown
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
@flags.description_arguments
@click.option("--interactive", is_flag=True, help="Open a shell on a node instead, with condor_submit -i.")
@click.option("--schedd", metavar="NAME", help="The schedd to submit to, if not the usual one.")
@flags.as_json
def try_(
    file: str,
    assignments: tuple[str, ...],
    interactive: bool,
    schedd: str | None,
    as_json: bool,
    words: list[str],
    **items: Any,
) -> None:
    """Run the first item on an execute node, and show the result.

    COMMAND runs in its place, with the same requests, environment and input files. Ctrl-C removes the job.
    """
    if interactive and (words or as_json):
        raise InputError("--interactive opens a shell, so it takes neither a command nor --json.")
    if stray := next((word for word in assignments if "=" not in word), None):
        raise InputError(f"{stray!r} is not NAME=VALUE. Put `--` before a command.")
    source = api.load(file, assignments=assignments, **items)
    if interactive:
        sys.exit(api.try_interactively(source, schedd=schedd))
    for number in (signal.SIGTERM, signal.SIGHUP):  # so that the job is removed, as after Ctrl-C
        signal.signal(number, signal.default_int_handler)
    result = api.try_out(source, words, schedd=schedd)
    if as_json:
        print_json(result)
    else:
        show(*_lines(result))
    sys.exit(0 if result.state is ItemState.DONE else 1)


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
