"""Open the state folder, its settings and its database."""

from orchestrator.host import logins
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.store.database import Store


def open_state() -> tuple[Home, Settings, Store]:
    home = Home.locate()
    settings = load_settings(home)
    logins.offer(home)
    return home, settings, Store.open(home, settings)
