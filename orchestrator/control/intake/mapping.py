"""Take in a command or a function as an ordinary sweep."""

import os
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from orchestrator.condor import slots
from orchestrator.condor.language import words
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import inherited
from orchestrator.condor.submit import bundle_rules, containers, wrap
from orchestrator.control.intake import identity, intake, stages
from orchestrator.control.intake.admission import PoolAdmission
from orchestrator.core.sweeps.description import LOGIN, Row
from orchestrator.errors import InputError, UnavailableError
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
    to_transfer: Sequence[str] = (),
) -> str:
    """`describe` gets the sweep's name. `to_transfer` is for advice, should the pool share no files."""
    named = identity.name_for(store, stem, os.getcwd(), request.name)
    with folder.claimed(Path(folder.relative(named.name)).absolute(), home.id, loading.author_name()):
        _take_in(home, settings, store, describe(named.name), replace(request, named=named), to_transfer)
    return named.name


def _take_in(
    home: Home,
    settings: Settings,
    store: Store,
    mapped: Mapped,
    request: intake.Request,
    to_transfer: Sequence[str],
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
    admission = _Admission(mapped, to_transfer)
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


def files_named_in(command: Command) -> list[str]:
    named = [word for word in command.words if not word.startswith("/") and os.path.isfile(word)]
    return [os.path.normpath(word) for word in named]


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

    def __init__(self, mapped: Mapped, to_transfer: Sequence[str]) -> None:
        super().__init__()
        self._mapped = mapped
        self._to_transfer = to_transfer

    def checked(self, source: Input, schedd: str, options: Options) -> Iterator[Row]:
        self._mapped.write_start()
        yield from super().checked(source, schedd, options)
        stays_here = containers.transfer_mode(Commands(source.description.blocks[0].commands).text) == "no"
        if stays_here and (why := self._why_not_shared(options)):
            if source.description.function:
                raise InputError(f"{why}. Leave out should_transfer_files.")
            inputs = shlex.quote(",".join(self._to_transfer) or "FILE,...")
            raise InputError(
                f"{why}, so the command cannot run in this folder. Before the command, add "
                f"should_transfer_files=YES transfer_input_files={inputs}, with all else that it reads, "
                "as in 'data,{path}'. They land in the job's folder, and new files there come back."
            )

    def _why_not_shared(self, options: Options) -> str | None:
        if self.must_spool or options.spool:
            return "Spooled jobs get only the files that are sent along"
        with suppress(UnavailableError):
            (found,) = slots.matches_for([{"Requirements": wrap.on_shared_files(lambda _: None)}], 10)
            if found.machines and not found.suitable:
                return "No machine of the pool shares this one's file system"
        return None
