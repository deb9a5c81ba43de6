"""Pack a sweep's environment anew if it has changed, or if `clean` has deleted its archive."""

import os
import time
from collections.abc import Iterable
from dataclasses import replace

from orchestrator.host.home import Home
from orchestrator.store.database import Store
from orchestrator.store.sweeps import edits, parents, sweeps, updates
from orchestrator.store.tables import Sweep


def own(home: Home, store: Store, name: str, *, if_missing: bool = False) -> None:
    with store.read() as session:
        sweep = sweeps.get(session, name)
    _renew(home, store, [sweep], if_missing=if_missing)


def upstream(home: Home, store: Store, name: str) -> None:
    """This includes the sweep itself."""
    with store.read() as session:
        stages = parents.upstream(session, sweeps.get(session, name))
    _renew(home, store, stages, if_missing=False)


def later(home: Home, store: Store, name: str) -> None:
    """New items in a sweep give its later stages new ones, which need their archives."""
    with store.read() as session:
        keys = parents.downstream_ids(session, sweeps.get(session, name))
        stages = list(filter(None, (sweeps.if_present(session, key) for key in sorted(keys))))
    _renew(home, store, [one for one in stages if one.options.follows_parents], if_missing=True)


def _renew(home: Home, store: Store, stages: Iterable[Sweep], *, if_missing: bool) -> None:
    for known in stages:
        packed = known.description.cargo.environment
        if packed is None or known.replaced_at:
            continue
        is_whole = all(map(os.path.exists, (*packed.archives, packed.inventory)))
        if is_whole and (if_missing or not os.path.isdir(packed.prefix)):
            continue
        from orchestrator.control.shipping import loading  # the bindings are slow to import

        home.claim()
        environment = loading.pack_environment(known.description, packed, known.schedd, packs=True)
        if environment != packed:
            with store.write() as session:
                sweep = sweeps.by_id(session, known.id)
                renewed = replace(sweep.description.cargo, environment=environment)
                edits.set_description(sweep, replace(sweep.description, cargo=renewed))
                updates.recall_unstarted(session, sweep)
                edits.note_edit(sweep, time.time())
