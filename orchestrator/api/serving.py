"""Move the service, and set up what watches it."""

import logging
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.api.opening import meant, open_state
from orchestrator.host import autostart, service
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings
from orchestrator.results import Holding
from orchestrator.store.polling import schedds
from orchestrator.store.recovery import fallbacks
from orchestrator.store.sweeps import sweeps

if TYPE_CHECKING:
    from orchestrator.explain.doctor.examination import Result
    from orchestrator.host.monitoring import Written

log = logging.getLogger(__name__)


def adopt(schedd: str | None) -> str | None:
    """Serve the state folder, or else this schedd, from this host. Returns the host that did before."""
    home, _, store = open_state()
    previous = home.host
    if schedd is None:
        is_moving = not home.is_served_here
        service.adopt(home)
        if is_moving and autostart.turn_off(home):
            log.warning("Autostart was for %s. Run `htco autostart on` here.", previous)
    home.claim()
    with store.write() as session:
        schedds.move_here(session, home)
        return previous if schedd is None else schedds.take_over(session, schedd, home)


def monitoring(folder: Path, given: Mapping[str, Any], *, force: bool) -> "Written":
    from orchestrator.host import monitoring

    home = Home.locate()
    return monitoring.write(home, load_settings(home), folder, given, force=force)


def doctor(schedd: str | None) -> "Iterator[Result]":
    from orchestrator.explain.doctor.examination import examine

    return examine(schedd)


def reset_fallbacks(schedd: str | None) -> None:
    """Without a name, the fallbacks of every schedd of this state folder are reset."""
    home, _, store = open_state()
    home.claim()
    with store.write() as session:
        for served in schedds.served_by(session, home):
            if schedd in (None, served.name):
                fallbacks.reset(served)


def clean(name: str | None, *, dry_run: bool) -> list[Holding]:
    """Clean the current folder or, given a name, that sweep's share of its own folder."""
    from orchestrator.control.steer import cleaning

    home, _, store = open_state()
    if not dry_run:
        home.claim()
    own = name and meant(home, store, name)
    with store.read() as session:
        sweep = sweeps.find(session, own) if own else None
    folder = Path(sweep.description.folder if sweep else ".").absolute()
    found = cleaning.clean(home, store, folder, own, dry_run=dry_run)
    if own and not (sweep or found):
        with store.read() as session:
            sweeps.get(session, own)
    return found
