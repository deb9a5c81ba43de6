"""What `doctor` says of the service itself, whose environment may differ from this login's."""

import time
from typing import Literal

from orchestrator.condor import tickets
from orchestrator.core import units
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.recovery.fallbacks import RESET
from orchestrator.host import logout, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.polling import schedds
from orchestrator.store.recovery import fallbacks
from orchestrator.store.sweeps import sweeps

Level = Literal["ok", "warning", "error"]
Answer = tuple[Level, str]

_LOG_BYTES = 2**16


def last_error(home: Home, store: Store) -> Answer:
    """An error that lasts fails the check, while one that is over is only shown."""
    with store.read() as session:
        served = schedds.served_by(session, home) if home.has_id else []
        paused = [
            f"{sweep.name} is paused. {sweep.reason}"
            for schedd in served
            for sweep in sweeps.unfinished(session, schedd.name)
            if sweep.cause is Cause.CREDENTIAL
        ]
    lasting = [*filter(None, (schedd.error or schedd.refusal for schedd in served)), *paused]
    if lasting and service.running(home):
        is_offered = tickets.is_alive(tickets.own_cache())
        offer = " It has been offered this login's ticket, so look again in a minute." if is_offered else ""
        return "error", f"The service reports: {lasting[0]}{offer}"
    last = lasting[0] if lasting else _last_complaint(home)
    return "ok", f"none now; the last was: {last}" if last else "none"


def _last_complaint(home: Home) -> str | None:
    if not home.log.exists():
        return None
    with home.log.open("rb") as file:
        file.seek(max(0, home.log.stat().st_size - _LOG_BYTES))
        lines = file.read().decode(errors="replace").splitlines()
    return next((line for line in reversed(lines) if line.split(" ")[2:3] in (["WARNING"], ["ERROR"])), None)


def omissions(home: Home, store: Store) -> Answer:
    now = time.time()
    with store.read() as session:
        notes = [
            f"{schedd.name}, {units.duration(now - since)} ago: {fallback.note}"
            for schedd in (schedds.served_by(session, home) if home.has_id else [])
            for fallback, since in fallbacks.in_force(schedd, now).items()
        ]
    return "ok", " ".join([*notes, RESET]) if notes else "none"


def after_logout(home: Home, settings: Settings) -> Answer:
    """Say whether a logout ends the running service, or else the one that a command would start now."""
    running = service.running(home)
    if running and logout.is_system_unit(running.pid):
        return "ok", "the service survives it, as a unit of the system"
    would_use_systemd = settings.use_systemd and not running and logout.scope_helps()
    survives, words = logout.outlook(
        logout.policy(),
        in_user_systemd=logout.is_under_user_systemd(running.pid) if running else would_use_systemd,
        may_use_systemd=settings.use_systemd,
    )
    return "ok" if survives else "warning", words
