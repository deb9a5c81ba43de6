"""Take in a command or a function as an ordinary sweep."""

import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from orchestrator.checks import site_checks
from orchestrator.checks.site_checks import SpoolingNeeded
from orchestrator.condor.connection import default_name
from orchestrator.condor.language import words
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import inherited
from orchestrator.condor.submit import bundle_rules, containers
from orchestrator.control.intake import identity, intake, stages
from orchestrator.control.intake.admission import PoolAdmission
from orchestrator.control.shipping.loading import shares_no_files
from orchestrator.core.sweeps.description import AS_AT_HOME, LOGIN, Block, Description, Row
from orchestrator.errors import InputError
from orchestrator.files import call_packs
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.inputs import Input
from orchestrator.inputs.mapped import commands, folder
from orchestrator.inputs.mapped.commands import Command, Typed
from orchestrator.inputs.mapped.description import Mapped
from orchestrator.options import Options
from orchestrator.store.database import Store
from orchestrator.store.sweeps import edits, loading, sweeps
from orchestrator.store.tables import Sweep

_TRANSFER = "Give should_transfer_files=YES."


def read_command(store: Store, settings: Settings, typed: Typed, given: Mapping[str, Any]) -> Command:
    options, found = identity.parents_meant(store, given)
    columns = stages.inherited_columns(store, options, found)
    names = list(inherited(dict.fromkeys(columns, ""))) if found else None
    return commands.read(typed, settings.defaults.assignments, names)


def take_in(
    home: Home,
    settings: Settings,
    store: Store,
    stem: str,
    describe: Callable[[str], Mapped],
    request: intake.Request,
) -> str:
    """`describe` gets the sweep's name."""
    named = identity.name_for(store, stem, os.getcwd(), request.name)
    with folder.claimed(Path(folder.relative(named.name)).absolute(), home.id, loading.author_name()):
        _take_in(home, settings, store, describe(named.name), replace(request, named=named))
    return named.name


def _take_in(
    home: Home,
    settings: Settings,
    store: Store,
    mapped: Mapped,
    request: intake.Request,
) -> None:
    name = str(mapped.source.name)
    with store.read() as session:
        earlier = sweeps.find(session, name)
    first = next(mapped.source.rows)
    source = replace(mapped.source, rows=chain([first], mapped.source.rows))
    if earlier and earlier.description.map_folder and not request.on_plan:
        _renew_start(store, earlier, mapped)
    defaults: Options = settings.defaults
    if "bundle" not in defaults.model_fields_set and _can_bundle(mapped, first):
        defaults = defaults.updated({"bundle": "auto"})
    options = dict(request.options)
    for option in filter(options.get, ("expect", "depends", "ignore")):
        patterns = [options[option]] if isinstance(options[option], str | os.PathLike) else options[option]
        options[option] = [mapped.template.fill(str(pattern)) for pattern in patterns]
    order: list[Sequence[int]] = []
    on_match = request.on_match
    request = replace(request, options=options, on_match=order.append)
    admission = _Admission(mapped)
    intake.take_in(
        home, settings.model_copy(update={"defaults": defaults}), store, source, request, admission
    )
    if order and source.description.function:
        with store.read() as session:
            sweep = sweeps.get(session, name)
        call_packs.remember_order(sweep, order[0])
        on_match(order[0])


def _renew_start(store: Store, known: Sweep, mapped: Mapped) -> None:
    """A script from before a move has the project's old place in its paths."""
    start = known.description.start_script
    if not os.path.exists(start) or os.path.getmtime(start) < (known.relocated_at or 0):
        mapped.write_start()
        login = {LOGIN: mapped.source.description.macros[LOGIN]}
        with store.write() as session:
            sweep = sweeps.by_id(session, known.id)
            edits.set_description(sweep, replace(sweep.description, macros=sweep.description.macros | login))


def describe_command(
    store: Store, settings: Settings, command: Command, request: intake.Request, name: str
) -> Mapped:
    """A command runs in its folder, unless no job could get there. A sweep keeps the way that it has."""
    with store.read() as session:
        earlier = None if request.again else sweeps.find(session, name)
    if command.transfers:
        is_sent = False
    elif earlier and (earlier.description.is_as_at_home or not request.update):
        is_sent = earlier.description.is_as_at_home
    else:
        schedd = request.schedd or (earlier.schedd if earlier else settings.schedd) or default_name()
        spool = (
            (earlier.options if earlier else settings.defaults)
            .updated({"spool": request.options["spool"]} if "spool" in request.options else {})
            .spool
        )
        is_sent = spool or shares_no_files(schedd) or _demands_spooling(command, schedd)
    if is_sent:
        command = replace(
            command,
            assigned=Commands({**command.assigned, "should_transfer_files": "YES", AS_AT_HOME: "true"}),
        )
    return commands.describe(name, command)


def _demands_spooling(command: Command, schedd: str) -> bool:
    if not (policy := site_checks.policy_of(schedd)).rules:
        return False
    job = {"executable": "htco-start", "transfer_executable": "false", "should_transfer_files": "NO"}
    block = Block(commands={name: text for name, text in command.assigned.items() if "$" not in text} | job)
    description = Description(folder=os.getcwd(), environment={}, blocks=(block,))
    return any(
        isinstance(one, SpoolingNeeded)
        for one in site_checks.check_job(description, 0, Row(), schedd, policy)
    )


def _can_bundle(mapped: Mapped, first: Row) -> bool:
    """The user has not asked for bundles, so a description that forbids them is no mistake."""
    description = mapped.source.description
    assigned = Commands(description.blocks[0].commands)
    for_all = [text for name, text in assigned.items() if name.lower() not in bundle_rules.OF_ITEM]
    varying = {"process", *(words.macro_for(name).lower() for name in mapped.template.names)}
    try:
        next(bundle_rules.checked(description, [(0, first)], {}))
    except InputError:
        return False
    return not assigned.reach(for_all) & varying


class _Admission(PoolAdmission):
    """Only a new sweep and an update are checked, so only they take on this login's environment."""

    def __init__(self, mapped: Mapped) -> None:
        super().__init__()
        self._mapped = mapped

    def checked(self, source: Input, schedd: str, options: Options) -> Iterator[Row]:
        self._mapped.write_start()
        yield from super().checked(source, schedd, options)
        if containers.transfer_mode(Commands(source.description.blocks[0].commands).text) != "no":
            return
        if self.must_spool or options.spool:
            raise InputError(f"Spooled jobs get only the files that are sent along. {_TRANSFER}")
        if shares_no_files(schedd):
            raise InputError(f"No machine of the pool shares this one's file system. {_TRANSFER}")
