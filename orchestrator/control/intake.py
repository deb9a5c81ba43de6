"""Take a description in: check it, store it, or find that it is a sweep that we have already."""

import logging
import re
import time
from collections import deque
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sqlmodel import Session

from orchestrator.checks.checker import Checker
from orchestrator.condor import site
from orchestrator.condor.connection import default_name
from orchestrator.condor.submit import bundle_rules
from orchestrator.condor.submit.environment import CREDENTIAL_VARIABLES, named_variables
from orchestrator.condor.submit.wrap import why_not
from orchestrator.control import ordering, steering
from orchestrator.core.description import Row
from orchestrator.core.states import SweepState
from orchestrator.errors import InputError, UnavailableError
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.inputs import Input
from orchestrator.options import Options
from orchestrator.store import loading, schedds, sweeps
from orchestrator.store.database import Store
from orchestrator.store.loading import Digest
from orchestrator.store.tables import Schedd, Sweep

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
) -> None:
    loading.erase_abandoned(store)
    with store.read() as session:
        exists = sweeps.find(session, name)
    # A bad option is reported before a long load.
    chosen = (exists.options if exists else settings.defaults).updated(options)
    source = ordering.with_parents(store, source, name, chosen)
    digest = Digest(source.description)
    if exists:
        deque(digest.pass_through(source.rows), maxlen=0)
        with store.write() as session:
            _attach(session, sweeps.get(session, name), source, digest, schedd, options)
        return

    ordering.check_placement(source.description, chosen)
    sweep = _begin(home, settings, store, source, schedd or settings.schedd or default_name(), chosen)
    kept = False
    try:
        loading.add_items(store, sweep.id, digest.pass_through(_checked(source, sweep.schedd, chosen)))
        ordering.arrange(store, sweep)
        with store.write() as session:
            if twin := sweeps.find(session, name):  # the same command, started twice at once
                _attach(session, twin, source, digest, schedd, options)
                return
            sweep = session.get_one(Sweep, sweep.id)
            sweep.name, sweep.digest = name, str(digest)
            sweep.state, sweep.created_at = SweepState.ACTIVE, time.time()
            kept = True
    finally:
        if not kept:
            loading.erase(store, sweep.id)
    if sweep.options.probe and (reason := why_not(source.description)):
        log.warning(
            "%s runs without the probe, since %s. Its usage comes from job ads, without IO.", name, reason
        )


def _begin(
    home: Home, settings: Settings, store: Store, source: Input, schedd: str, options: Options
) -> Sweep:
    with store.read() as session:
        known = session.get(Schedd, schedd)
    if known and known.home != home.id:
        log.info("The service on %s submits its jobs, from its next poll on.", known.host)
    else:
        try:
            site.identity(schedd, seconds=10)
        except UnavailableError as error:
            if schedd != (settings.schedd or default_name()) and not known:
                raise  # probably misspelt, and the sweep would wait for good
            log.warning("%s The sweep will start when it is back.", error)
    sweep = Sweep(
        name="",
        state=SweepState.LOADING,
        schedd=schedd,
        user=service.account(),
        description=source.description,
        options=options,
        created_at=time.time(),
    )
    loading.hide(sweep)
    with store.write() as session:
        schedds.register(session, schedd, home)
        session.add(sweep)
    return sweep


def _checked(source: Input, schedd: str, options: Options) -> Iterator[Row]:
    checker = Checker(source.description, schedd=schedd, waits=bool(options.after))
    rows = source.rows
    if options.bundle != 1:
        rows = bundle_rules.checked(source.description, enumerate(rows), {})
    for index, row in enumerate(rows):
        checker.see(index, row)
        yield row
    findings = checker.findings()
    for message in (*source.warnings, *(finding.message for finding in findings if not finding.is_error)):
        log.warning("%s", message)
    if errors := [finding.message for finding in findings if finding.is_error]:
        raise InputError("\n".join([*errors, "Nothing was submitted."]))
    checker.send_credentials()
    checker.create_folders()


def _attach(
    session: Session,
    sweep: Sweep,
    source: Input,
    digest: Digest,
    schedd: str | None,
    options: Mapping[str, Any],
) -> None:
    if sweep.digest != str(digest) or schedd not in (None, sweep.schedd):
        other = "other content" if sweep.digest != str(digest) else f"the schedd {sweep.schedd}"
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
