"""Move the service, and set up what watches it."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from orchestrator.api.opening import open_state
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import load_settings
from orchestrator.store.polling import schedds
from orchestrator.store.recovery import fallbacks

if TYPE_CHECKING:
    from orchestrator.explain.doctor.examination import Result
    from orchestrator.host.monitoring import Written


def adopt(schedd: str | None) -> str | None:
    """Serve the state folder, or else this schedd, from this host. Returns the host that did before."""
    home, _, store = open_state()
    previous = home.host
    if schedd is None:
        service.adopt(home)
    home.claim()
    with store.write() as session:
        schedds.move_here(session, home)
        return previous if schedd is None else schedds.take_over(session, schedd, home)


def monitoring(folder: Path, url: str | None, *, force: bool) -> "Written":
    from orchestrator.host import monitoring

    home = Home.locate()
    return monitoring.write(home, load_settings(home), folder, url, force=force)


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
