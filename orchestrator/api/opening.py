"""Open the state folder, its settings and its database."""

import os
from contextlib import suppress

from orchestrator.control.intake import identity
from orchestrator.host import logins
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.store.database import Store
from orchestrator.store.sweeps import sweeps


def open_state() -> tuple[Home, Settings, Store]:
    home = Home.locate()
    settings = load_settings(home)
    logins.offer(home)
    return home, settings, Store.open(home, settings)


def meant(home: Home, store: Store, text: str) -> str:
    """Resolve NAME or NAME:INDEX as it is meant in the present folder. A job's id stays as it is.

    So does USER/NAME, unless that sweep is one of this database.
    """
    name, colon, index = text.partition(":")
    if "/" in name:
        user, _, own = name.partition("/")
        with store.read() as session:
            sweep = sweeps.find(session, own) if own.isprintable() else None
        return own + colon + index if sweep and sweep.user == user else text
    with suppress(FileNotFoundError):  # the present folder may have been deleted
        name = identity.meant(store, name, os.getcwd(), may_write=home.is_served_here)
    return name + colon + index
