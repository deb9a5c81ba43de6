"""`status`."""

import sys
import time
from pathlib import Path

import click
from rich.text import Text

from orchestrator import api
from orchestrator.cli import flags
from orchestrator.cli.group import show_group, show_group_page, show_watched
from orchestrator.cli.output import moment, print_json, show, table
from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.records import staleness
from orchestrator.core.recovery.fallbacks import RESET
from orchestrator.core.text import one_line
from orchestrator.host import access, service
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings
from orchestrator.styles import columns, counts_text, state_text
from orchestrator.views import Status, shown_counts

_RECENT_SECONDS = 7 * 86400
_RECENT_SWEEPS = 10
_FRESH_SECONDS = 5


@click.command()
@click.argument("name", required=False)
@click.option("--all", "shows_all", is_flag=True, help="Also sweeps that ended long ago.")
@flags.as_json
def status(name: str | None, shows_all: bool, as_json: bool) -> None:
    """Show one sweep, or all of them, the watched users and the cap.

    USER/NAME is a watched user's sweep, DAG or batch.
    """
    if name is None:
        _overview(as_json, shows_all)
    elif api.is_watched(name):
        (print_json if as_json else show_watched)(api.watched_status(name))
    elif as_json:
        print_json(api.glance(name))
    else:
        _one(api.glance(name))


def _left(sweep: Status) -> str:
    return "" if sweep.seconds_left is None else f"about {units.duration(round(sweep.seconds_left) or 1)}"


def _one(sweep: Status) -> None:
    facts: dict[str, Text | str] = {
        "Items": Text.assemble(f"{sweep.total:,}: ", counts_text(sweep)),
        "Folder": sweep.folder,
        "Schedd": sweep.schedd,
        "Started": moment(sweep.created_at),
        "Ended": moment(sweep.finished_at) if sweep.finished_at else "",
        "Time left": _left(sweep),
        "Evictions": f"{sweep.evictions:,}" if sweep.evictions else "",
        "Resubmissions": f"{sweep.resubmissions:,}" if sweep.resubmissions else "",
    }
    details = table(("", ""), [(label, fact) for label, fact in facts.items() if fact])
    details.show_header = False
    show(Text.assemble((sweep.name, "bold"), " is ", state_text(sweep)), details)
    show(*(one_line(f"Avoiding {host} for now: {why}") for host, why in sweep.avoided_because.items()))
    if sweep.reason:
        show(sweep.reason)
    show(*map(one_line, api.remarks(sweep)))
    if sweep.checked_at and (age := time.time() - sweep.checked_at) > _FRESH_SECONDS:
        show(f"Its files were checked {units.duration(age)} ago. `htco wait {sweep.name}` checks them now.")
    _fallbacks([sweep])
    if sweep.counts[ItemState.FAILED] or sweep.counts[ItemState.UNKNOWN]:
        show(f"`htco failures {sweep.name}` says what went wrong.")
    _service(Home.locate(), [sweep], name=sweep.name)


def _overview(as_json: bool, shows_all: bool) -> None:
    found = api.overview()
    if as_json:
        print_json(found)
        return
    home = Home.locate()
    now = time.time()
    sweeps = found.sweeps if shows_all else _recent(found.sweeps, now)
    if watching := bool(found.users or load_settings(home).watches):
        show_group(found, now)
    if sweeps:
        shown = columns(sweeps)
        rows: list[tuple[Text | str | int, ...]] = [
            (
                sweep.name,
                state_text(sweep),
                *(shown_counts(sweep).get(state, 0) for state in shown),
                _left(sweep),
                _short(sweep.folder),
            )
            for sweep in sweeps
        ]
        show(table(("Sweep", "State", *(state.title() for state in shown), "Time left", "Folder"), rows), "")
    if hidden := len(found.sweeps) - len(sweeps):
        show(f"`htco status --all` also shows {units.counted(hidden, 'sweep')} that ended earlier.")
    elif not sweeps and not watching:
        show("No sweeps yet. Start one with `htco run FILE`.")
    errors = [schedd.error for schedd in found.schedds if schedd.error]
    show(
        *(
            f"{sweep.name}: {sweep.reason}"
            for sweep in sweeps
            if sweep.reason and not sweep.reason.startswith(tuple(errors))
        )
    )
    show(*(one_line(staleness.remarks(sweep.name, sweep)[0]) for sweep in sweeps if sweep.stale))
    for schedd in found.schedds:
        if schedd.polled_at is not None:
            age = units.duration(max(1, round(now - schedd.polled_at)))
            show(f"{schedd.name}: {schedd.used} jobs queued under a cap of {schedd.cap}, as of {age} ago.")
    show(*errors)
    _fallbacks(sweeps)
    _service(home, sweeps, watching=watching)
    show_group_page(home)


def _fallbacks(sweeps: list[Status]) -> None:
    if notes := dict.fromkeys(f"{sweep.schedd}: {note}" for sweep in sweeps for note in sweep.fallbacks):
        show(*map(one_line, notes), RESET)


def _recent(sweeps: list[Status], now: float) -> list[Status]:
    ends = sorted(sweep.finished_at for sweep in sweeps if sweep.finished_at)[-_RECENT_SWEEPS:]
    since = max(now - _RECENT_SECONDS, min(ends, default=0))
    return [sweep for sweep in sweeps if (sweep.finished_at or now) >= since]


def _short(folder: str) -> str:
    path = Path(folder)
    return str("~" / path.relative_to(Path.home())) if path.is_relative_to(Path.home()) else folder


def _service(home: Home, sweeps: list[Status], *, name: str | None = None, watching: bool = False) -> None:
    if not home.is_served_here:
        show(f"The service belongs to {home.host}. {home.way_on()}")
    elif announcement := service.running(home):
        show(access.addresses(home, announcement.url, name, on_terminal=sys.stdout.isatty()))
    elif waiting := [sweep.name for sweep in sweeps if not sweep.state.is_final and not sweep.reason]:
        show(f"The service is not running, so this may be out of date. `htco wait {waiting[0]}` starts it.")
    elif watching:
        show("The service is not running, so no job is being watched. `htco serve` starts it.")
    elif sweeps:
        show("The status page needs the service, which is not running. `htco serve` starts it.")
