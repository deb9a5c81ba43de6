"""Take a description in: check it, store it, or find that it is a sweep that we have already."""

import logging
import re
from collections import deque
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from orchestrator.condor.connection import default_name
from orchestrator.condor.submit.environment import CREDENTIAL_VARIABLES, named_variables
from orchestrator.condor.submit.wrap import why_not
from orchestrator.control import ordering, steering
from orchestrator.control.admission import Admission
from orchestrator.core import course
from orchestrator.core.description import Description
from orchestrator.errors import InputError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.inputs import Input
from orchestrator.options import Options
from orchestrator.store import loading, moves, schedds, sweeps
from orchestrator.store.database import Session, Store
from orchestrator.store.loading import Digest
from orchestrator.store.tables import Sweep

log = logging.getLogger(__name__)

# Safe as it stands in a shell command, a URL, a label and a submit description; NAME:INDEX needs the colon.
_NAME = re.compile(r"\w[\w.+@-]{0,99}")


def name_for(source: Input, name: str | None) -> str:
    if name is None and source.name:
        name = re.sub(r"[^\w.+@-]+", "-", source.name).lstrip(".+@-")[:100]
    if name is None or not _NAME.fullmatch(name):
        given = "The sweep has no name" if name is None else f"{name!r} cannot be a sweep's name"
        raise InputError(
            f"{given}. Give one of up to 100 letters, digits and `._+@-`, starting with a letter or digit."
        )
    return name


def take_in(
    home: Home,
    settings: Settings,
    store: Store,
    source: Input,
    name: str,
    schedd: str | None,
    options: Mapping[str, Any],
    admission: Admission,
) -> None:
    loading.erase_abandoned(store)
    with store.read() as session:
        exists = sweeps.find(session, name)
    # A bad option is reported before a long load.
    chosen = (exists.options if exists else settings.defaults).updated(options)
    source = ordering.with_parents(store, source, name, chosen)
    digest = Digest(exists.description if exists else source.description)
    if exists:
        deque(digest.pass_through(source.rows), maxlen=0)
        with store.write() as session:
            _attach(session, sweeps.get(session, name), source, digest, schedd, options)
        return

    ordering.check_placement(source.description, chosen)
    sweep = _begin(home, settings, store, source, schedd, chosen, admission)
    kept = False
    try:
        loading.add_items(
            store, sweep.id, digest.pass_through(admission.checked(source, sweep.schedd, chosen))
        )
        ordering.arrange(store, sweep)
        with store.write() as session:
            if twin := sweeps.find(session, name):  # the same command, started twice at once
                _attach(session, twin, source, digest, schedd, options)
                return
            sweep = sweeps.by_id(session, sweep.id)
            sweep.name = name
            if admission.must_spool:
                sweep.options = sweep.options.updated({"spool": True})
            sweep.digest = str(digest)
            sweep.created_at = admission.clock()
            moves.sweep(session, sweep, course.ACTIVE, sweep.created_at)
            kept = True
    finally:
        if not kept:
            loading.erase(store, sweep.id)
    if sweep.options.probe and (reason := why_not(source.description)):
        log.warning(
            "%s runs without the probe, since %s. Its usage comes from job ads, without IO.", name, reason
        )


def _begin(
    home: Home,
    settings: Settings,
    store: Store,
    source: Input,
    schedd: str | None,
    options: Options,
    admission: Admission,
) -> Sweep:
    schedd = schedd or settings.schedd or default_name()
    with store.read() as session:
        known = schedds.find(session, schedd)
    if known and known.home != home.id:
        log.info("The service on %s submits its jobs, from its next poll on.", known.host)
    else:
        # A name that is new to us and gets no answer is probably misspelt, and the sweep would wait for good.
        admission.check_schedd(
            schedd, must_answer=not known and schedd != (settings.schedd or default_name())
        )
    with store.write() as session:
        schedds.register(session, schedd, home)
        return loading.add_hidden(
            session,
            schedd=schedd,
            user=admission.user,
            description=source.description,
            options=options,
            created_at=admission.clock(),
        )


def _attach(
    session: Session,
    sweep: Sweep,
    source: Input,
    digest: Digest,
    schedd: str | None,
    options: Mapping[str, Any],
) -> None:
    is_same = sweep.digest == str(digest) and _as_written(sweep.description) == _as_written(
        source.description
    )
    if not is_same or schedd not in (None, sweep.schedd):
        other = f"the schedd {sweep.schedd}" if is_same else "other content"
        first = "" if sweep.state.is_final else f"`htco cancel {sweep.name}` and "
        raise InputError(
            f"There is a sweep named {sweep.name} already, with {other}. Give this one another name with "
            f"--name, or drop the old one with {first}`htco forget {sweep.name}`."
        )
    _compare_environment(sweep, source)
    steering.set_options(session, sweep, options, {})
    # Each login has its own Kerberos cache.
    fresh = {
        name: value for name, value in source.description.environment.items() if name in CREDENTIAL_VARIABLES
    }
    sweep.description = replace(sweep.description, environment=sweep.description.environment | fresh)
    log.info("Attached to %s, which was submitted earlier.", sweep.name)


def _as_written(description: Description) -> object:
    """What the user decides. The environment differs from one login to the next, and the rest is derived."""
    blocks = description.blocks
    return description.folder, [(b.commands, b.first_index, b.repeat, b.literal) for b in blocks]


def _compare_environment(sweep: Sweep, source: Input) -> None:
    """`SAMPLE=b htco run` must not pass for the sweep that ran with SAMPLE=a."""
    then, now = sweep.description.environment, source.description.environment
    names = named_variables(source.description.blocks) - set(CREDENTIAL_VARIABLES)
    if changed := ", ".join(f"$ENV({name})" for name in sorted(names) if then.get(name) != now.get(name)):
        if sweep.state.is_final:
            raise InputError(
                f"{sweep.name} has run already, with another {changed}. Give this one another name with "
                f"--name, or drop the old one with `htco forget {sweep.name}`."
            )
        log.warning("%s keeps the %s that it was submitted with.", sweep.name, changed)
