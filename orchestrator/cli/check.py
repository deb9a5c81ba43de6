"""`check` and `doctor`."""

import shlex
import sys
from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import parameters, print_json, show
from orchestrator.core import units
from orchestrator.core.text import harmless, one_line


@click.command()
@flags.description_arguments
@flags.parent_options
@flags.shipping
@click.option(
    "--jobs",
    type=flags.whole_number,
    metavar="N",
    default=3,
    show_default=True,
    help="How many jobs to show.",
)
@click.option("--schedd", metavar="NAME", help="The schedd to ask, if not the usual one.")
@flags.as_json
def check(file: str, jobs: int, schedd: str | None, as_json: bool, **items: Any) -> None:
    """Show what a file would run, and what is wrong with it.

    Submits nothing. Exits with 2 if something is certain to fail.
    """
    of_parents, shipping = flags.take_parents(items), flags.take_shipping(items)
    found = api.trying.check(api.load(file, **items), of_parents, shipping, schedd=schedd, jobs=jobs)
    if as_json:
        print_json(found)
        sys.exit(2 if found.errors else 0)
    lines: list[Text | str] = [f"{file}: {units.counted(found.items, 'item')}."]
    for job in found.jobs:
        commands = dict(job.commands)
        program = commands.pop("shell", None) or shlex.join([commands.pop("executable", ""), *job.arguments])
        lines += [
            "",
            Text(harmless(f"Item {job.index}  {parameters(job.params)}".strip()), "bold"),
            f"  {program}",
        ]
        lines += [f"  {name} = {text}" for name, text in commands.items()]
    lines.append("")
    if folders := found.missing_folders:
        more = f" and {len(folders) - 3:,} more" if len(folders) > 3 else ""
        lines.append(f"Folders to be created: {', '.join(folders[:3])}{more}.")
    lines += [Text.assemble(("Warning: ", "yellow"), harmless(message)) for message in found.warnings]
    lines += [Text.assemble(("Error: ", "red"), harmless(message)) for message in found.errors]
    scope = f" in the first {found.checked_items:,} items" if found.checked_items < found.items else ""
    counts = (units.counted(len(found.errors), "error"), units.counted(len(found.warnings), "warning"))
    show(*lines, f"{' and '.join(counts)}{scope}.")
    sys.exit(2 if found.errors else 0)


_STYLES = {"ok": "green", "warning": "yellow", "error": "red"}


@click.command()
@click.option("--schedd", metavar="NAME", help="The schedd to ask, if not the usual one.")
@click.option(
    "--reset-fallbacks", is_flag=True, help="First have htco try again all that it leaves out of jobs."
)
@flags.as_json
def doctor(schedd: str | None, reset_fallbacks: bool, as_json: bool) -> None:
    """Check the schedd, credentials, Redis and the state folder.

    Exits with 1 if something keeps sweeps from running.
    """
    if reset_fallbacks:
        api.reset_fallbacks(schedd)
    results = []
    for result in api.doctor(schedd):
        results.append(result)
        if not as_json:
            level = (f"{result.level:<8}", _STYLES[result.level])
            show(Text.assemble(level, (f"{result.check:<16}", "bold"), one_line(result.message)))
    if as_json:
        print_json(results)
    sys.exit(1 if any(result.level == "error" for result in results) else 0)
