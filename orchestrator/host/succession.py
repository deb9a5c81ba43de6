"""Replace a service that runs older code than is installed."""

import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from orchestrator.host import logout, service
from orchestrator.host.home import Home

log = logging.getLogger(__name__)

_PACKAGES = [Path(__file__).parents[2] / name for name in ("orchestrator", "workers")]
_LOOK_SECONDS = 30


@contextmanager
def replacing_older_service(home: Home, schema: str) -> Iterator[None]:
    """Migrate the database within this block, while no service that would misread it is running."""
    older = service.running(home)
    process = older.process if older and older.schema < schema and home.is_served_here else None
    if older is None or process is None:
        yield
        return
    inherited = dict(os.environ)
    in_a_scope = logout.is_under_user_systemd(older.pid) and logout.scope_helps()
    stays = older.stays or not older.on_demand
    log.warning("The service runs an older htco, and is replaced. Its jobs go on.")
    with suppress(psutil.Error):
        inherited = process.environ()  # The service's settings may be in its environment.
        if not older.on_demand:
            process.kill()  # systemd starts a unit again after a failure, and not after a clean stop
    service.stop(home, for_good=False)
    try:
        yield
    finally:
        # If systemd starts the unit again, the service that is spawned here gives way.
        service.spawn(home, *(["--stay"] if stays else []), inherited=inherited, in_a_scope=in_a_scope)


class Installation:
    """htco's source files, as they were when this process started."""

    def __init__(self) -> None:
        self._first = self._last = _fingerprint()
        self._looked_at = time.monotonic()
        self._has_changed = False

    def has_changed(self) -> bool:
        """A change counts only once two looks agree, since an install may be under way."""
        is_settling = self._last != self._first
        if not self._has_changed and (is_settling or time.monotonic() - self._looked_at >= _LOOK_SECONDS):
            now = _fingerprint()
            is_whole = all((package / "__init__.py").exists() for package in _PACKAGES)
            self._has_changed = is_settling and now == self._last and is_whole
            self._last = now
            self._looked_at = time.monotonic()
        return self._has_changed


def _fingerprint() -> int:
    facts = []
    for package in _PACKAGES:
        for path in package.rglob("*.py"):
            with suppress(OSError):
                status = path.stat()
                facts.append((str(path), status.st_size, status.st_mtime_ns))
    return hash(frozenset(facts))
