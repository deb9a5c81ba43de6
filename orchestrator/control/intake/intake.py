"""Take a description in: as a new sweep, in place of an old one, as an update, or as a sweep that we have."""

import json
import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from orchestrator.condor.connection import default_name
from orchestrator.condor.submit.environment import CREDENTIAL_VARIABLES, named_variables
from orchestrator.condor.submit.wrap import why_not
from orchestrator.control.intake import expecting, identity, moved_projects, ordering, stages
from orchestrator.control.intake.admission import Admission
from orchestrator.control.shipping import loading as shipping
from orchestrator.control.shipping import unsent
from orchestrator.control.shipping.loading import Wish
from orchestrator.control.steer import settings, steering
from orchestrator.control.update import changes_since, planning, updating
from orchestrator.core import units
from orchestrator.core.lifecycle.states import SweepState
from orchestrator.core.sweeps import naming
from orchestrator.core.sweeps.description import Description, Row, split_files
from orchestrator.core.sweeps.naming import Named
from orchestrator.errors import InputError, UnavailableError
from orchestrator.files.records import looks
from orchestrator.host.home import Home
from orchestrator.host.messaging import check_urls
from orchestrator.host.settings import Settings
from orchestrator.inputs import Input
from orchestrator.options import Options
from orchestrator.results import RunPlan
from orchestrator.store.database import Session, Store
from orchestrator.store.polling import jobs, schedds
from orchestrator.store.sweeps import (
    edits,
    items,
    large_updates,
    loading,
    parents,
    revisions,
    sweeps,
    updates,
)
from orchestrator.store.tables import Sweep

log = logging.getLogger(__name__)

_AFRESH = "--again starts afresh and keeps the old record, and --name gives this one another name."


@dataclass(frozen=True, kw_only=True)
class Request:
    name: str | None = None
    named: Named | None = None  # set if the caller has had to settle the name already
    schedd: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    wish: Wish = Wish()  # noqa: RUF009 (frozen)
    update: bool = False
    again: bool = False
    # If the sweep was there before, this is called with each given item's index.
    on_match: Callable[[Sequence[int]], None] = lambda indexes: None
    # If it only attaches, this is called with what was given, which may differ in its environment.
    on_attach: Callable[[Description], None] = lambda description: None
    on_plan: Callable[[RunPlan], None] | None = None  # makes it a dry run, and is called with what would run


def take_in(
    home: Home, settings: Settings, store: Store, source: Input, request: Request, admission: Admission
) -> str:
    """Returns the sweep's name."""
    if request.update and request.again:
        raise InputError("Give either --update, which keeps what is done, or --again, which starts afresh.")
    loading.erase_abandoned(store)
    large_updates.discard_abandoned(store)
    named = request.named or identity.name_for(store, source.name, source.description.folder, request.name)
    name = named.name
    with store.read() as session:
        exists = sweeps.find(session, name)
    if exists and exists.update_id is not None:
        large_updates.finish(store, exists.id, admission.clock)
        return take_in(home, settings, store, source, replace(request, named=named), admission)
    keeps = exists if exists and not request.again else None
    options = expecting.with_macros(request.options)
    request = replace(request, options=identity.with_own_parents(store, options, named, keeps))
    # A bad option is reported before a long load.
    chosen = (keeps.options if keeps else settings.defaults).updated(request.options)
    if keeps and _kind(keeps.description) != _kind(source.description):
        raise InputError(
            f"There is a sweep named {name} already, made from {_kind(keeps.description)}. {_AFRESH}"
        )
    its_parents = identity.parents_for(store, name, chosen, keeps, admission.clock)
    source = source.in_parts(_parts_so_far(store, keeps, source.description))
    source = stages.with_parents(store, source, name, chosen, its_parents)
    description = shipping.asked(source.description, request.wish, (keeps or source).description.cargo)
    if (keeps is None or request.update) and not request.on_plan:
        schedd = keeps.schedd if keeps else request.schedd or settings.schedd
        description = admission.loaded(description, schedd, chosen)
    source = replace(source, description=description)
    if keeps is None or request.update:
        source = stages.refuse_too_many_outputs(store, source, chosen, its_parents)
    with store.read() as session:
        dropped = items.dropped_indexes(session, its_parents[0].id) if chosen.after_each else set()
    source = replace(source, rows=expecting.distinct(source.description, chosen.expect, source.rows, dropped))
    if request.on_plan:
        request.on_plan(
            planning.of_intake(
                store, name, keeps or exists, source, is_new=keeps is None, updates=request.update
            )
        )
        return name
    if keeps is None:
        return _Loader(home, settings, store, admission).as_new(
            source, named, request, chosen, its_parents, exists
        )
    if request.schedd not in (None, keeps.schedd):
        raise InputError(f"There is a sweep named {name} already, on the schedd {keeps.schedd}. {_AFRESH}")
    keeps = identity.renew(store, keeps, admission.clock())
    if request.update:
        request.on_match(_update(store, keeps, source, request.options, chosen, admission))
    else:
        request.on_match(_attach(store, keeps, source, request, admission.clock))
    return name


def _parts_so_far(store: Store, sweep: Sweep | None, wanted: Description) -> list[tuple[str, ...]]:
    """Another number of parts is a request to split anew."""
    if sweep is None or not wanted.parts or wanted.parts != sweep.description.parts:
        return []
    with store.read() as session:
        total = items.total(session, sweep.id)
    stored = (one.text for one in updates.stored_rows(store, sweep.id, total) if not one.dropped)
    return list({tuple(split_files(sweep.description, Row(**json.loads(text)))): None for text in stored})


def _kind(description: Description) -> str:
    return (
        "a function" if description.function else "a command" if description.map_folder else "a submit file"
    )


def _attach(
    store: Store, sweep: Sweep, source: Input, request: Request, clock: Callable[[], float]
) -> Sequence[int]:
    with updating.compared(store, sweep, source.description, source.rows) as found:
        differences = found.in_words
    # `SAMPLE=b htco run` must not pass for the sweep that ran with $ENV(SAMPLE) = a.
    named = named_variables(source.description.blocks)
    if sweep.state.is_final:
        differences += [f"$ENV({name}) changed" for name in found.variables if name in named]
    if differences:
        ways = f"--update brings it in line and keeps what is done, {_AFRESH}"
        raise InputError(
            f"There is a sweep named {sweep.name} already, with other content: {'; '.join(differences)}. "
            + ways
        )

    with store.write() as session:
        sweep = sweeps.get(session, sweep.name)
        settings.set_options(session, sweep, request.options, {})
        # Each login has its own Kerberos cache.
        fresh = {
            name: text
            for name, text in source.description.environment.items()
            if name in CREDENTIAL_VARIABLES
        }
        edits.set_description(
            sweep, replace(sweep.description, environment=sweep.description.environment | fresh)
        )
    changes_since.after_attaching(store, sweep, found.description, found.variables, clock)
    request.on_attach(found.description)
    return found.matched


def _update(
    store: Store,
    sweep: Sweep,
    source: Input,
    options: Mapping[str, Any],
    chosen: Options,
    admission: Admission,
) -> Sequence[int]:
    steering.refuse_new_work(sweep)
    rows = admission.checked(source, sweep.schedd, chosen)
    with updating.compared(store, sweep, source.description, rows) as found:
        if admission.must_spool:
            options = {**options, "spool": True}
        if not updating.apply(store, found, options, admission.clock):
            raise UnavailableError(
                f"Another command changed {sweep.name} meanwhile, so it was not updated. Try again."
            )
    with store.read() as session:
        sweep = sweeps.get(session, sweep.name)
    changes_since.after_update(
        store, sweep, found.new.count + len(found.back), len(found.gone), admission.clock
    )
    return found.matched


@dataclass(frozen=True)
class _Loader:
    home: Home
    settings: Settings
    store: Store
    admission: Admission

    def as_new(
        self,
        source: Input,
        named: Named,
        request: Request,
        options: Options,
        its_parents: Sequence[Sweep],
        replaces: Sweep | None,
    ) -> str:
        store, name = self.store, named.name
        if replaces:
            with store.read() as session:
                _refuse_if_at_work(session, replaces)
        ordering.check_placement(source.description, options)
        check_urls(options.notify)
        landmarks = moved_projects.landmarks(source.description.folder)
        schedd = self._schedd(request.schedd or (replaces.schedd if replaces else None))
        with store.write() as session:
            schedds.register(session, schedd, self.home)
            sweep = loading.add_hidden(
                session,
                stem=named.stem,
                schedd=schedd,
                user=self.admission.user,
                description=source.description,
                options=options,
                landmarks=landmarks,
                created_at=self.admission.clock(),
            )
            edits.set_parents(sweep, its_parents)
        kept = False
        try:
            loading.add_items(store, sweep, self.admission.checked(source, sweep.schedd, options))
            if options.group_by:
                stages.sort_into_groups(store, sweep, its_parents)
            self._prepare(sweep, name, replaces)
            with store.write() as session:
                twin = sweeps.find(session, name)
                if twin is None or (replaces and twin.id == replaces.id):
                    self._bring_in(session, sweeps.by_id(session, sweep.id), name, twin, its_parents)
                    kept = True
            if twin and not kept:  # the same command, started twice at once
                rows = (row for page in items.rows(store, sweep.id) for _, row in page)
                _attach(store, twin, replace(source, rows=rows), request, self.admission.clock)
        finally:
            if not kept:
                loading.erase(store, sweep.id)
        if kept and options.probe and (reason := why_not(source.description)):
            log.warning(
                "%s runs without the probe, since %s. Its usage comes from job ads, without IO.", name, reason
            )
        return name

    def _schedd(self, schedd: str | None) -> str:
        usual = self.settings.schedd or default_name()
        schedd = schedd or usual
        with self.store.read() as session:
            known = schedds.find(session, schedd)
        if known and known.home != self.home.id:
            log.info("The service on %s submits its jobs, from its next poll on.", known.host)
        else:
            # A name that is new to us and gets no answer is probably misspelt, and would wait for good.
            self.admission.check_schedd(schedd, must_answer=not known and schedd != usual)
        return schedd

    def _prepare(self, sweep: Sweep, name: str, replaces: Sweep | None) -> None:
        """The sweep must still be hidden."""
        with self.store.read() as session:
            last = items.at(session, sweep.id, items.total(session, sweep.id) - 1)
        expecting.check_patterns(revisions.next_recipe(sweep), sweep.options, last.index, last.row)
        ordering.arrange(self.store, sweep)
        self._look_at_dependencies(sweep, name, last.index, last.row)
        if sweep.options.skip_existing:
            count = expecting.skip_existing(self.store, sweep, replaces, self.admission.clock())
            log.info(
                "%s of %s will not run, since the expected files are there.",
                units.counted(count, "item"),
                name,
            )
        else:
            expecting.warn_of_overwriting(self.store, sweep, but=name)

    def _look_at_dependencies(self, sweep: Sweep, name: str, index: int, row: Row) -> None:
        with self.store.read() as session:
            scope = looks.scope_of(session, sweep)
        recipe = revisions.next_recipe(sweep)
        found = looks.at(recipe, scope, [(index, row)], 0).found[index]
        changes_since.warn_of_what_is_not_followed(sweep, name, found.shared)
        self.admission.check_sending(recipe, index, row, found, sweep.schedd, sweep.options)
        if sweep.description.cargo.has_dependencies:
            cargo = replace(sweep.description.cargo, own_bytes=unsent.own_bytes(recipe, index, row, found))
            with self.store.write() as session:
                edits.set_description(
                    sweeps.by_id(session, sweep.id), replace(sweep.description, cargo=cargo)
                )

    def _bring_in(
        self, session: Session, sweep: Sweep, name: str, old: Sweep | None, its_parents: Sequence[Sweep]
    ) -> None:
        now = self.admission.clock()
        if old:
            _refuse_if_at_work(session, old)
            kept = naming.for_old_record(
                Named(old.name, old.stem, old.description.folder), sweeps.names(session)
            )
            edits.keep_as_record(session, old, kept, now)
            steering.cancel(session, old)
            parents.hand_over(session, old, sweep)
            edits.succeed(session, sweep, old)
            log.info("The earlier %s is kept as %s.", name, old.name)
        if self.admission.must_spool:
            edits.set_options(sweep, sweep.options.updated({"spool": True}))
        loading.reveal(session, sweep, name, now)
        has_changed = any(sweeps.by_id(session, one.id).edition != one.edition for one in its_parents)
        (updates.follow_new_parents if has_changed else updates.follow_parents)(session, sweep, now)
        for child in parents.children(session, sweep):
            updates.follow_new_parents(session, child, now)
        if sweep.options.skip_existing:
            sweeps.take_up(session, sweep, now)


def _refuse_if_at_work(session: Session, old: Sweep) -> None:
    """The old sweep and the new one would otherwise write the same files."""
    if old.state is SweepState.ACTIVE or jobs.open_jobs(session, old.schedd, sweep=old.id):
        raise InputError(
            f"{old.name} is still at work. Without --again, the same command attaches to it. "
            f"To start afresh, run `htco cancel {old.name}` first."
        )
