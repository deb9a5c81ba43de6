"""`pause`, `resume`, `cancel`, `retry`, `set`, `forget` and `clean`."""

from typing import Any

import click

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.endings import show_plans
from orchestrator.cli.output import print_json, show, table
from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.errors import InputError, UnavailableError

_CANCEL_SECONDS = 120

_name = click.argument("name")
_changes = click.argument("changes", nargs=-1, metavar="[COMMAND=VALUE]...")


@click.command()
@_name
def pause(name: str) -> None:
    """Submit no more jobs. Those in the queue go on."""
    api.Sweep(name).pause()
    show(f"{name} is paused. Its queued jobs go on; `htco resume {name}` submits the rest.")


@click.command()
@_name
def resume(name: str) -> None:
    """Go on after a pause or a halt."""
    rerun = api.Sweep(name).resume()
    again = f" {units.counted(rerun, 'failed item')} will run again, after the others." if rerun else ""
    show(f"{name} goes on.{again} Follow it with `htco wait {name}`.")


@click.command()
@_name
@flags.choice
def cancel(name: str, **choice: Any) -> None:
    """Cancel a sweep's unfinished items, or the chosen ones, and remove their jobs."""
    sweep = api.Sweep(name)
    if wanted := api.choice(**choice):
        count = sweep.cancel(**choice)
        told = f"{units.counted(count, 'item')} of {name} cancelled. The others go on."
        show(told if count else api.why_none(name, wanted, "cancel"))
        return
    before = api.glance(name)
    sweep.cancel()  # even a sweep that has ended may be waiting for its turn in a refresh
    if before.state.is_final:
        show(f"{name} has ended already: it is {before.state}.")
        return
    try:
        status = sweep.wait(timeout=_CANCEL_SECONDS, progress=False)
    except TimeoutError:
        reason = sweep.status().reason or "The schedd is still stopping them."
        raise UnavailableError(
            f"{name} is cancelled, but some of its jobs are still queued. {reason}"
        ) from None
    cancelled = status.counts[ItemState.CANCELLED]
    done = status.counts[ItemState.DONE]
    show(f"{name}: {units.counted(cancelled, 'item')} cancelled, {done:,} done.")


@click.command()
@_name
@_changes
@flags.choice
@flags.dry_run
def retry(name: str, changes: tuple[str, ...], dry_run: bool, **choice: Any) -> None:
    """Run failed items again, or the chosen ones, perhaps with changed submit commands.

    A change looks like request_memory=4G. A choice can include cancelled and unknown items. Done ones run
    again only with --stale, --missing or --state done.
    """
    if dry_run:
        show_plans([api.plan_retry(name, api.choice(**choice))], as_json=False)
    elif count := api.Sweep(name).retry(changes=flags.changes(changes), **choice):
        show(f"{units.counted(count, 'item')} of {name} will run again. Follow them with `htco wait {name}`.")
    else:
        show(api.why_none(name, api.choice(**choice), "retry"))


@click.command("set")
@_name
@_changes
@flags.sweep_options
def set_(name: str, changes: tuple[str, ...], **options: Any) -> None:
    """Change a sweep's options, or submit commands for its jobs to come.

    `none` takes a limit away, as in --max-queued none.
    """
    if not (changes or flags.given(options)):
        raise InputError(
            "Nothing to set. Give an option such as --retries 2, or a change such as request_memory=4G."
        )
    api.Sweep(name).set(flags.changes(changes), **flags.given(options))
    show(
        f"{name} is changed."
        + (" Jobs that are queued already keep their submit commands." if changes else "")
    )


@click.command()
@click.argument("name", nargs=-1, required=True, metavar="NAME...")
def forget(name: tuple[str, ...]) -> None:
    """Delete all that htco knows of sweeps. Their jobs' files stay."""
    for sweep in api.latest_first(name):
        sweep.forget()
        show(f"{sweep.name} is forgotten.")


@click.command()
@click.argument("name", required=False)
@click.option("--dry-run", is_flag=True, help="Say what would be freed, and delete nothing.")
@flags.as_json
def clean(name: str | None, dry_run: bool, as_json: bool) -> None:
    """Show htco's own files in this folder, and delete those that no sweep needs.

    Among those are superseded results of `map`, and all of a forgotten one's. Files that jobs wrote stay.
    """
    found = api.clean(name, dry_run=dry_run)
    if as_json:
        print_json(found)
        return
    if not found:
        show(f"htco holds no files {f'for {name}' if name else 'in this folder'}.")
        return
    rows = [
        (
            one["name"],
            one["what"],
            one["files"],
            units.size(one["bytes"]),
            units.size(one["freed_bytes"]),
            one["kept_because"],
        )
        for one in found
    ]
    files, size = sum(one["freed_files"] for one in found), sum(one["freed_bytes"] for one in found)
    verb = "would be freed" if dry_run else "freed"
    show(
        table(("sweep", "holds", "files", "size", "to free" if dry_run else "freed", "kept because"), rows),
        f"{units.size(size)} and {units.counted(files, 'file')} {verb}."
        if size or files
        else "All of it is needed.",
    )
