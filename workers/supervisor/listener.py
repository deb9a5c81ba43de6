"""The HTTP endpoint's socket. It outlasts a reload, so that no other service can take the port meanwhile."""

import socket
from contextlib import suppress

from orchestrator.errors import HtcoError
from orchestrator.host import group_folder, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings


def address_for(home: Home, settings: Settings, *, on_demand: bool) -> tuple[str, int]:
    """A member's service keeps off the group's port, also while the group's service is down.

    Any member can post a notice, so a service that may be the group's yields only to the folder's owner.
    """
    host, port = settings.address
    folder = settings.group_folder
    if folder is None:
        return host, port
    if not settings.watches and "listen" not in settings.model_fields_set:
        return host, 0
    with suppress(HtcoError, KeyError):  # the folder's owner may have no name
        holders = {user for user, notice in group_folder.notices(home, folder) if notice.port == port}
        if holders and settings.watches and not on_demand:
            holders &= {folder.owner()} - {service.account()}
        if holders:
            return host, 0
    return host, port


class Listener:
    def __init__(self, home: Home, *, on_demand: bool) -> None:
        self._home = home
        self._on_demand = on_demand
        self._address: tuple[str, int] | None = None
        self.socket: socket.socket | None = None

    def follow(self, settings: Settings) -> socket.socket | None:
        """Listen where these settings say. After an error it still listens where it did."""
        if not settings.listens:
            self.close()
            return None
        address = address_for(self._home, settings, on_demand=self._on_demand)
        if self.socket and address == self._address:
            return self.socket
        old = self.socket.getsockname()[:2] if self.socket else None
        if old and old[1] == address[1]:  # 0.0.0.0 cannot be bound beside 127.0.0.1
            self.close()
        try:
            bound = _listen(address, any_port=self._on_demand)
        except HtcoError:
            self.socket = self.socket or (old and _listen(old, any_port=False))
            raise
        self.close()
        self.socket = bound
        self._address = address
        return bound

    def close(self) -> None:
        if self.socket:
            self.socket.close()
        self.socket = None


def _listen(address: tuple[str, int], *, any_port: bool) -> socket.socket:
    host, port = address
    try:
        return socket.create_server(address, family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        if any_port and port:
            return _listen((host, 0), any_port=False)
        raise HtcoError(
            f"The service cannot listen on {host}:{port}: {error.strerror}. Change the setting listen."
        ) from None


def url_of(listening: socket.socket) -> str:
    host, port = listening.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
    return f"http://{host}:{port}"
