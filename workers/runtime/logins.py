"""Take over the Kerberos cache of a newer login, once the service's own has gone."""

import logging
import os

from orchestrator.condor import tickets
from orchestrator.host import logins
from orchestrator.store.polling import schedds
from orchestrator.store.sweeps import conditions, sweeps
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def follow(context: Context) -> None:
    """Every call to the schedd runs in a child of this process, and so inherits the change."""
    others = [cache for cache in logins.offered(context.home) if cache != tickets.own_cache()]
    if not others or tickets.is_alive(tickets.own_cache()):
        return
    cache = next(filter(tickets.is_alive, others), None)
    if cache is None:
        return
    log.info("Going on with the Kerberos ticket in %s.", cache or "the default cache")
    if cache:
        os.environ[tickets.VARIABLE] = cache
    else:
        del os.environ[tickets.VARIABLE]
    with context.store.write() as session:  # whatever was backing off may work now
        schedds.end_pauses(context.row(session))
        for sweep in sweeps.unfinished(session, context.name):
            conditions.retry_credential_now(sweep)
