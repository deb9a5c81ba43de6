"""Make one item ready for a trial: the first of a later stage, or any of a sweep."""

import os
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace

from orchestrator.condor.language import macros, paths
from orchestrator.condor.language.expansion import apply_change, expand_item, item_macros
from orchestrator.condor.language.macros import Commands
from orchestrator.control.intake import stages
from orchestrator.control.trials import stand_in
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import NUMBERING, Description, Recipe, Row
from orchestrator.core.sweeps.parents import blocking_states
from orchestrator.errors import InputError
from orchestrator.files import manifests, merging
from orchestrator.inputs import Input
from orchestrator.options import Options
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, parents, revisions, selection, sweeps
from orchestrator.store.sweeps.shares import Share, Shares
from orchestrator.store.tables import Sweep


@dataclass(frozen=True)
class TrialItem:
    source: Input  # its first item is the one to try
    schedd: str | None = None
    spool: bool | None = None
    left: list[str] = field(default_factory=list)  # afterwards, the files that it wrote apart from its sweep


@contextmanager
def of_a_later_stage(
    store: Store, source: Input, options: Options, found: Sequence[Sweep]
) -> Iterator[TrialItem]:
    source = stages.with_parents(store, source, f"try-{secrets.token_hex(3)}", options, found)
    description, row = source.description, next(source.rows)
    share = stages.share_of(store, options, found, 0, row)
    try:
        row = _with_parents(store, description, options, found, share, row)
        yield TrialItem(replace(source, rows=iter([row])))
    finally:
        if not options.after_each:
            manifests.delete(manifests.path_for(description, 0, row, {}))


@contextmanager
def of_a_sweep(store: Store, name: str, index: int, *, debugs: bool) -> Iterator[TrialItem]:
    """It gets what its next job would, in a stand-in for the project's folder."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        item = sweeps.item(session, sweep, index)
        found = parents.all_of(sweep, parents.linked_or_remade(session, sweep))
        share = Shares.of_sweep(session, sweep, found).of(session, index)
    recipe = revisions.next_recipe(sweep, item.changes)
    left: list[str] = []
    with stand_in.for_item(store, sweep, item, recipe, left) as folder:
        description, row = _on_its_own(recipe, index, item.row, folder, debugs=debugs)
        if found:
            row = _with_parents(store, description, sweep.options, found, share, row)
        source = Input(description=description, rows=iter([row]), name=name, warnings=[])
        yield TrialItem(source, sweep.schedd, sweep.options.spool, left)


def _on_its_own(
    recipe: Recipe, index: int, row: Row, folder: str, *, debugs: bool
) -> tuple[Description, Row]:
    """The item keeps its numbers, although it is the first of its trial."""
    description = recipe.description
    block = description.blocks[row.block]
    commands = Commands(block.commands)
    for command, text in recipe.changes.items():
        apply_change(commands, command, text)
    if commands.text("initialdir"):
        job = expand_item(
            description,
            index,
            row,
            ["initialdir"],
            first_cluster=recipe.first_cluster,
            changes=recipe.changes,
        )
        within = os.path.relpath(paths.working_folder(job, description.folder), description.folder)
        start = os.path.join(description.folder if within.startswith("..") else "", within)
        commands[commands.spelling("initialdir")] = macros.escape(start)
    if description.function:
        flag = "--debug" if debugs else "--show"
        commands["arguments"] = commands["arguments"].replace("$(htco_function)", f"{flag} $(htco_function)")
    own = item_macros(description, index, row)
    numbers = {name: own[name] for name in ("process", "procid", *NUMBERING) if name in own}
    cluster = (
        dict.fromkeys(("Cluster", "ClusterId"), str(recipe.first_cluster)) if recipe.first_cluster else {}
    )
    description = replace(
        description,
        folder=folder,
        blocks=(replace(block, commands=dict(commands), first_index=0),),
        macros=description.macros | cluster,
        function=None,  # what it returns is printed, and not stored
        modules={},
        parts=None,
    )
    return description, Row(params=row.params, macros=numbers | row.macros)


def _with_parents(
    store: Store, description: Description, options: Options, found: Sequence[Sweep], share: Share, row: Row
) -> Row:
    _refuse_unless_ready(store, found, share, blocking_states(allow_partial=options.allow_partial))
    results = merging.ParentResults(store, found)
    if options.after_each:
        outputs = iter([path for its in results.outputs(share).values() for path in its])
    else:
        path = manifests.path_for(description, 0, row, {})
        results.write(manifests.Draft(path, secrets.token_hex(6), is_private=True), share)
        manifests.make_sendable(path, description)
        outputs = manifests.listed_outputs(path)
    if not manifests.uses_outputs(description):
        return row
    return merging.with_outputs(description, 0, row, merging.outputs_macro(outputs, description))


def _refuse_unless_ready(
    store: Store, found: Sequence[Sweep], share: Share, blocking: Sequence[ItemState]
) -> None:
    for parent, indexes in share:
        sweep = next(one for one in found if one.id == parent.id)
        for page in done_items.pages(indexes, 500):
            with store.read() as session:
                for index, state in selection.states_within(session, sweep, page, blocking).items():
                    raise InputError(
                        f"It needs the results of {parent.name}:{index}, which is {state}. "
                        f"Try again once that is done; `htco wait {parent.name}` follows it."
                    )
