"""How a command tells the service of its login's Kerberos cache."""

import json
from contextlib import suppress

from orchestrator.condor import tickets
from orchestrator.host.home import Home

_FILE = "logins.json"
_KEPT = 5  # a user may have several logins, and end them in any order


def offer(home: Home) -> None:
    """This creates no state folder and never fails a command. A cache means nothing on another host."""
    with suppress(OSError):
        if not (home.path / "host").exists() or not home.is_served_here:
            return
        cache = tickets.own_cache()
        known = offered(home)
        if cache not in known and tickets.is_alive(cache):
            home.replace(_FILE, json.dumps([cache, *known][:_KEPT]))
            for folder in home.path.glob("schedds/*"):
                (folder / "wake").touch()


def offered(home: Home) -> list[str]:
    """The caches that commands have offered, newest first."""
    with suppress(OSError, ValueError, TypeError):
        return list(map(str, json.loads((home.path / _FILE).read_text())))
    return []
