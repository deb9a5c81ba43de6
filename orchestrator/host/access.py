"""The tokens that guard the HTTP endpoint, and how commands tell of the status page."""

import secrets
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from orchestrator.errors import UnavailableError
from orchestrator.host.home import Home

Purpose = Literal["page", "metrics"]

_SHORTEST = 16


def token_path(home: Home, purpose: Purpose) -> Path:
    return home.path / f"{purpose}-token"


def token(home: Home, purpose: Purpose) -> str:
    """A token is made on first use and read on every use, so that deleting its file revokes it at once."""
    path = token_path(home, purpose)
    try:
        found = home.write_once(path.name, secrets.token_hex(24))
    except (OSError, UnicodeError) as error:
        raise UnavailableError(f"{path} cannot be used: {error}. Delete it to get a new token.") from None
    if len(found) < _SHORTEST:
        raise UnavailableError(
            f"{path} holds fewer than {_SHORTEST} characters. Delete it to get a new token."
        )
    return found


def admits(home: Home, purpose: Purpose, given: str) -> bool:
    return secrets.compare_digest(given.strip().encode(errors="replace"), token(home, purpose).encode())


def addresses(home: Home, url: str, sweep: str | None = None, *, on_terminal: bool) -> str:
    """Only a terminal gets the token: output that is redirected often ends up where others can read it."""
    if not url:
        return 'There is no status page and there are no metrics, since listen is "none".'
    page = f"{url}/sweeps/{quote(sweep)}" if sweep else f"{url}/"
    try:
        secret = token(home, "page")
        page += f"?token={quote(secret)}" if on_terminal else f" (its token is in {token_path(home, 'page')})"
    except UnavailableError as error:  # a command that has just started a sweep must not fail over this
        page += f" ({error})"
    return f"Status page: {page}\nMetrics: {url}/metrics"
