"""Take over the Kerberos cache of a newer login, once the service's own has gone."""

import logging
import os
from dataclasses import replace

from orchestrator.condor import tickets
from orchestrator.host import logins
from orchestrator.store.sweeps import sweeps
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
        schedd = context.row(session)
        schedd.retry_at = schedd.refused_until = 0
        for sweep in sweeps.unfinished(session, context.name):
            if sweep.credential_fault:
                sweep.credential_fault = replace(sweep.credential_fault, retry_at=0)
