"""`refresh`, `accept` and `provenance`."""

from typing import Any

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.endings import follow, show_plans
from orchestrator.cli.output import moment, parameters, print_json, show, table
from orchestrator.core import units
from orchestrator.core.text import one_line
from orchestrator.errors import InputError
from orchestrator.results import Provenance

_FILES_SHOWN = 50


@click.command()
@click.argument("name")
@flags.dry_run
@flags.as_json
def refresh(name: str, dry_run: bool, as_json: bool) -> None:
    """Bring a sweep, and all that it comes after, up to date.

    It runs the items that are stale, lack their files or are not done, stage by stage. Ctrl-C only stops
    following them.
    """
    sweep = api.Sweep(name)
    if dry_run:
        show_plans(sweep.refresh(dry_run=True), as_json)
    else:
        follow(sweep.name, sweep.refresh, as_json)


@click.command()
@click.argument("name")
@flags.choice
def accept(name: str, **choice: Any) -> None:
    """Take stale results as current, all or the chosen ones."""
    if count := api.Sweep(name).accept(**choice):
        show(f"{units.counted(count, 'item')} of {name} accepted as {'it is' if count == 1 else 'they are'}.")
    else:
        show(f"No {'chosen ' * bool(api.choice(**choice))}item of {name} has a stale result to accept.")


@click.command()
@flags.job
@flags.as_json
def provenance(job: str, as_json: bool) -> None:
    """Show what made an item's result, and what has changed since.

    JOB is NAME:INDEX or NAME INDEX.
    """
    name, _, index = job.rpartition(":")
    if not (name and index.isdecimal()):
        raise InputError("Name an item, as in `htco provenance scan:17`.")
    found = api.Sweep(name).provenance(flags.whole_number(index))
    if as_json:
        print_json(found)
    else:
        _show(found)


def _show(found: Provenance) -> None:
    state = {True: "stale", False: "current", None: "not checked"}[found["stale"]]
    whose = "" if found["state"] == "done" else f"is {found['state']}. Its earlier result "
    params = f" ({parameters(found['params'])})" if found["params"] else ""
    show(Text(one_line(f"Item {found['index']} of {found['sweep']}{params} {whose}is {state}."), "bold"))
    times = [moment(time) for time in (found["started_at"], found["ended_at"]) if time]
    accepted = found["accepted"]
    facts = {
        "Command": found["command"],
        "Folder": found["folder"],
        "Job": f"{found['job_id']} on {found['host']}"
        if found["job_id"]
        else "none; its files were there already",
        "Ran": " to ".join(times),
        "Commit": found["commit"]
        and found["commit"] + (", with uncommitted changes" if found["dirty"] else ""),
        "Parents": ", ".join(
            f"{one['count']:,} of " * (one["count"] <= one["last"] - one["first"])
            + f"{one['sweep']}:{one['first']}"
            + f"-{one['last']}" * (one["last"] > one["first"])
            for one in found["parents"]
        ),
        "Packages": ", ".join(f"{name} {version}" for name, version in found["packages"].items()),
        "Variables": ", ".join(found["variables"]),
        "Written": ", ".join(found["written"]),
        "Not followed": "; ".join(found["not_followed"]),
        "Accepted": accepted and f"{moment(accepted['time'])}, although {accepted['despite']}",
    }
    details = table(("", ""), [(label, fact) for label, fact in facts.items() if fact])
    details.show_header = False
    show(details, "")
    there = sorted(
        (file for file in found["dependencies"] if file["fingerprint"]),
        key=lambda file: file["use"] != "code",
    )
    rows = [
        (file["path"], file.get("use", "output"), file["fingerprint"])
        for file in (*there[:_FILES_SHOWN], *found["outputs"])
    ]
    if rows:
        show(table(("File", "Use", "Fingerprint"), rows))
    if there[_FILES_SHOWN:]:
        show(f"--json also shows {units.counted(len(there) - _FILES_SHOWN, 'further file')}.")
    if not found["recorded"]:
        show("It ran before htco kept records, so it is judged by its files' times.")
    if found["changes"]:
        show("", "Changed since:", *(one_line(f"  {change}") for change in found["changes"]))
