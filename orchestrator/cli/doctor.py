"""`doctor`."""

import sys

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.output import print_json, show
from orchestrator.core.text import one_line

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
