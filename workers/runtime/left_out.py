"""What a schedd's jobs must do without."""

import logging

from orchestrator.condor.submit import containers
from orchestrator.core.recovery import fallbacks
from orchestrator.core.recovery.fallbacks import Fallback, Omission
from orchestrator.store.database import Session
from orchestrator.store.recovery import fallbacks as stored
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Item, Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def learn(context: Context, session: Session, fallback: Fallback) -> bool:
    """Return whether the fallback is new."""
    if is_news := stored.learn(context.row(session), fallback, context.clock()):
        log.warning("schedd=%s %s", context.name, fallback.note)
    return is_news


def omitted_for(context: Context, session: Session, sweep: Sweep, item: Item) -> frozenset[Omission]:
    known = stored.in_force(context.row(session), context.clock())
    image = image_of(sweep, item) if any(fallback.image for fallback in known) else ""
    return fallbacks.for_image(known, image)


def image_of(sweep: Sweep, item: Item) -> str:
    return containers.image(commands_of(sweep, item))


def commands_of(sweep: Sweep, item: Item) -> containers.Lookup:
    return containers.commands_of(sweep.description, item.index, item.row, sweeps.changes_of(sweep, item))
