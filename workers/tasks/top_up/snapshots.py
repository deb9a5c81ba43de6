"""Before a submit: note each item's dependencies, set its good results aside, and note what is left over."""

import logging
import os
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from orchestrator.core.records.record import Harvest
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import keeping, products, unnamed_outputs
from orchestrator.files.keeping import Shelf
from orchestrator.files.records import looks
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.finder import ItemDependencies, Scope
from orchestrator.files.records.looks import BatchLook
from orchestrator.files.streams import Run, run_of
from orchestrator.files.unnamed_outputs import Copies, EarlierResult
from orchestrator.store.database import Session
from orchestrator.store.records import records
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Item, Sweep
from workers.runtime.context import Context

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Rerun:
    """An item whose files hold a good result."""

    shelf: Shelf
    copies: Copies
    outputs: Sequence[str]  # their fingerprints
    harvests: Sequence[Harvest | None]
    has_its_streams: bool  # no job has started since

    @classmethod
    def of(cls, sweep: Sweep, item: Item, replaced: Item | None, last_job: int | None) -> "Rerun | None":
        """After `--again`, the item of the same index in the `replaced` sweep has probably made the files."""
        if item.revision is None and sweep.replaces is None:
            return None
        maker = replaced if replaced and item.revision is None else item
        return cls(
            Shelf(sweep.id, item.done_by),
            Copies.of(sweep, item.index, item.done_by),
            maker.outputs or (),
            maker.harvests or (),
            last_job in (None, item.done_by),
        )


def earlier_runs(
    session: Session, sweep: Sweep, chosen: Sequence[Item]
) -> tuple[dict[int, Rerun], list[Run]]:
    """Return the items whose files hold a good result, and the runs whose stderr would be overwritten."""
    indexes = [item.index for item in chosen]
    started = attempts.last_jobs(session, sweep.id, indexes)
    last = {index: job.id for index, job in started.items()}
    replaced = items.by_index(session, sweep.replaces, indexes) if sweep.replaces else {}
    reruns = {
        item.index: rerun
        for item in chosen
        if (rerun := Rerun.of(sweep, item, replaced.get(item.index), last.get(item.index)))
    }
    return reruns, [
        run_of(session, sweep, item, started[item.index]) for item in chosen if item.index in started
    ]


def take(
    context: Context,
    sweep: Sweep,
    recipe: Recipe,
    revision: int,
    rows: Sequence[tuple[int, Row]],
    reruns: Mapping[int, Rerun],
) -> BatchLook:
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
        if again := {index: row for index, row in rows if index in reruns}:
            _copy_unnamed(context, sweep, recipe, scope, look, again, reruns)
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
    return look


def _copy_unnamed(
    context: Context,
    sweep: Sweep,
    recipe: Recipe,
    scope: Scope,
    look: BatchLook,
    rows: Mapping[int, Row],
    reruns: Mapping[int, Rerun],
) -> None:
    with context.store.read() as session:
        maker = (sweep.replaces and sweeps.if_present(session, sweep.replaces)) or sweep
        scope = replace(scope, written=scope.written | records.written(session, maker.id))
        ends = attempts.good_ends(session, maker.id, list(rows)) | attempts.good_ends(
            session, sweep.id, list(rows)
        )
    earlier = {
        index: EarlierResult(row, ends.get(index), reruns[index].copies) for index, row in rows.items()
    }
    unnamed_outputs.keep(recipe, scope, look, maker.created_at, earlier)


def _set_aside(
    files: products.Products, recipe: Recipe, index: int, row: Row, rerun: Rerun, found: ItemDependencies
) -> None:
    outputs, streams = files.with_streams(index, row)
    its = files.of(index, row)
    harvests = dict(zip(its.outputs, rerun.harvests, strict=False))
    for path in files.written_streams(index, row) if rerun.has_its_streams else ():
        rerun.shelf.set_aside(path)
    for path in outputs:
        is_folder = os.path.isdir(path)
        if (is_folder and not (recipe.expect and path in its.outputs)) or (
            keeping.is_unfinished(path)
            and products.fingerprint(path, Disk()) not in filter(None, rerun.outputs)
        ):
            continue
        if not is_folder and path not in found.sent:
            rerun.shelf.set_aside(path)
        elif (
            is_folder
            and path not in found.sent
            and rerun.shelf.set_aside_from(path, harvests.get(path), streams)
        ):
            continue
        elif not rerun.shelf.copy(path):
            log.warning("item=%d %s has to stay in its place, and is too large to be copied.", index, path)


def put_back(recipe: Recipe, rows: Sequence[tuple[int, Row]], reruns: Mapping[int, Rerun]) -> None:
    """The jobs have not been submitted after all."""
    files = products.Products(recipe)
    for index, row in (one for one in rows if one[0] in reruns):
        with suppress(InputError, OSError):  # they are still kept
            outputs, streams = files.with_streams(index, row)
            for path in (*outputs, *streams * reruns[index].has_its_streams):
                reruns[index].shelf.put_back(path)
            reruns[index].copies.prune()
