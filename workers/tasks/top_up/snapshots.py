"""Before a submit: note each item's dependencies, set its good results aside, and note what is left over."""

import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from orchestrator.core.records import patterns
from orchestrator.core.records.patterns import Patterns
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import products
from orchestrator.files.keeping import Shelf
from orchestrator.files.records import looks
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.finder import ItemDependencies
from orchestrator.store.records import records
from orchestrator.store.tables import Item, Sweep
from workers.runtime.context import Context


@dataclass(frozen=True)
class Rerun:
    """An item whose files hold a good result."""

    shelf: Shelf
    outputs: list[str] | None  # their fingerprints
    has_its_streams: bool  # no job has started since

    @classmethod
    def of(cls, sweep: Sweep, item: Item, last_job: int | None) -> "Rerun | None":
        if item.revision is None and sweep.replaces is None:
            return None
        return cls(Shelf(sweep.id, item.done_by), item.outputs, last_job in (None, item.done_by))


def take(
    context: Context,
    sweep: Sweep,
    recipe: Recipe,
    revision: int,
    rows: Sequence[tuple[int, Row]],
    reruns: Mapping[int, Rerun],
) -> None:
    """Raises OSError if a good result cannot be set aside."""
    with context.store.read() as session:
        scope = looks.scope_of(session, sweep)
    look = looks.at(recipe, scope, rows)
    files = products.Products(recipe)
    leftovers: dict[int, dict[str, str]] = {}
    with suppress(InputError):  # the submit will say what is wrong
        for index, row in rows:
            if index in reruns:
                _set_aside(files, recipe, index, row, reruns[index], look.found[index])
            with suppress(OSError):
                expected = files.of(index, row).outputs if recipe.expect else []
                leftovers[index] = {path: mark for path in expected if (mark := products.signature(path))}
    with context.store.write() as session:
        keeper = records.Keeper(session, sweep.id, context.clock())
        values = {
            index: {
                "record": keeper.record(revision, found.shared).id,
                "own": found.own,
                "leftovers": leftovers.get(index) or None,
            }
            for index, found in look.found.items()
        }
        records.note_attempts(session, sweep.id, values)
        records.learn(session, sweep.id, look.written)


def _set_aside(
    files: products.Products, recipe: Recipe, index: int, row: Row, rerun: Rerun, found: ItemDependencies
) -> None:
    """A folder may hold others' files too, so it is moved only if it is just what this item has left."""
    outputs, streams = files.with_streams(index, row)
    its = files.of(index, row)
    for path in outputs:
        is_needed = path in found.sent or Patterns([patterns.escape(path)]).match(its.folder)
        if not is_needed and not os.path.isdir(path):
            rerun.shelf.set_aside(path)
        elif not os.path.isdir(path) or (recipe.expect and path in its.outputs):
            disk = Disk()
            is_its = products.fingerprint(path, disk) in filter(None, rerun.outputs or ())
            if is_its and not is_needed and not any(one.startswith(f"{path}/") for one in found.sent):
                rerun.shelf.set_aside(path)
            elif inside := disk.listing(patterns.escape(path)).files:
                rerun.shelf.copy(path, sum(map(os.path.getsize, inside)))
    for path in streams if rerun.has_its_streams else ():
        if not os.path.isdir(path):
            rerun.shelf.set_aside(path)


def put_back(recipe: Recipe, rows: Sequence[tuple[int, Row]], reruns: Mapping[int, Rerun]) -> None:
    """The jobs have not been submitted after all."""
    files = products.Products(recipe)
    for index, row in (one for one in rows if one[0] in reruns):
        with suppress(InputError, OSError):  # they are still kept
            outputs, streams = files.with_streams(index, row)
            for path in (*outputs, *streams * reruns[index].has_its_streams):
                reruns[index].shelf.put_back(path)
