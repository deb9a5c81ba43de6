"""What is outdated in a sweep, and the ways out that need no job: an earlier result, or a person's word."""

import logging
import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from itertools import groupby

from orchestrator.core.lifecycle.states import NOT_DONE
from orchestrator.core.records import staleness
from orchestrator.core.records.namesakes import ItemMarks
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.record import Dependencies, ItemEntry
from orchestrator.core.records.staleness import shown
from orchestrator.core.sweeps.description import Row
from orchestrator.core.units import counted
from orchestrator.errors import InputError
from orchestrator.files import keeping, products
from orchestrator.files.keeping import Shelf
from orchestrator.files.products import DoneProducts
from orchestrator.files.records import looks, repeated_numbers
from orchestrator.files.records.commands import with_same_parents
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.finder import sent_modules
from orchestrator.files.records.judging import Judge
from orchestrator.files.records.present import Now
from orchestrator.files.unnamed_outputs import Copies
from orchestrator.store.database import Store
from orchestrator.store.records import results
from orchestrator.store.records.results import Kept
from orchestrator.store.sweeps import done_items, edits, items, parents, revisions, selection, sweeps, updates
from orchestrator.store.sweeps.shares import Shares
from orchestrator.store.tables import Sweep
from orchestrator.system.patience import patiently

log = logging.getLogger(__name__)

Clock = Callable[[], float]


def _pages(store: Store, sweep: Sweep) -> list[range]:
    with store.read() as session:
        return done_items.pages(range(items.total(session, sweep.id)))


def refuse_old_function(sweep: Sweep) -> None:
    """Only the user's script can pack a function anew, and a rerun of the old one would be stale again."""
    description = sweep.description
    now = Now(sweep, description, OwnOutput(), OwnOutput(), is_for_the_caller=False)
    modules = Dependencies(files=tuple(sent_modules(description)))
    reasons = [one.text for one in patiently(lambda: staleness.changes(modules, now)) if one.is_certain]
    if reasons or repeated_numbers.are_in(description):
        raise InputError(
            f"{sweep.name} has its function as it was when it was submitted, but "
            f"{reasons[0] if reasons else repeated_numbers.REASON}. Run its script with update=True first."
        )


def outdated(store: Store, sweep: Sweep) -> Iterator[dict[int, str]]:
    """Yield, page by page, the items that `refresh` would run, each with its reason."""
    judge = Judge(store, sweep)
    files = DoneProducts(sweep)
    for page in _pages(store, sweep):
        with store.read() as session:
            ended = selection.states_within(session, sweep, page, NOT_DONE)
        found = {index: f"it is {state}" for index, state in ended.items()}
        found |= {
            index: f"{shown(path, sweep.description.folder)} {what}"
            for index, path, what in files.lacking(store, page)
        }
        for indexes, reason in judge.rulings(page):
            found |= dict.fromkeys(indexes if reason.is_certain else (), reason.text)
            yield {}
        yield dict(sorted(found.items()))


def reinstate(
    store: Store, sweep: Sweep, clock: Clock, asked_for: Callable[[int], bool] | None = None
) -> Iterator[int]:
    """Give items whose rerun has failed their earlier results. Yields how many, page by page.

    Unless it is `asked_for`, that needs a result which is current again because what the rerun had tried was
    taken back. A rerun with nothing changed shows that somebody doubted the result.
    """
    with store.read() as session:
        first = results.first_kept(session, sweep.id)
    if first is None or sweep.replaced_at:
        return
    judge = Judge(store, sweep)
    for page in _pages(store, sweep)[first // done_items.PAGE :]:
        with store.read() as session:
            kept = results.kept(session, sweep.id, page)
        if asked_for:
            kept = [one for one in kept if asked_for(one.result.number)]
        else:
            of_good = judge.reasons_of([one.result for one in kept])
            kept = [one for one in kept if not of_good[one.result.number] and one.done_by]
            of_failed = judge.reasons_of([one.failed for one in kept if one.failed])
            kept = [one for one in kept if not one.failed or of_failed[one.result.number]]
        count = 0
        if back := list(_with_their_files(store, sweep, kept, is_asked_for=bool(asked_for))):
            with store.write() as session:
                current = sweeps.by_id(session, sweep.id)
                if count := results.reinstate(session, current, [one.result for one in back]):
                    updates.after_reruns(session, current, clock())
        yield count


def _with_their_files(
    store: Store, sweep: Sweep, kept: Sequence[Kept], *, is_asked_for: bool
) -> Iterator[Kept]:
    """A person may also take a result that is not quite as it was, such as a folder with new notes in it."""
    for revision, some in groupby(kept, key=lambda one: one.result.revision):
        with store.read() as session:
            recipe = revisions.recipe_at(session, sweep, revision)
        finder = products.Products(recipe)
        are_expected = bool(recipe.expect)
        for one in some:
            index, row = one.result.number, one.result.earlier_row or one.result.row
            files = finder.of(index, row)
            outputs, streams = finder.with_streams(index, row)
            if one.failed and not (outputs or recipe.description.function):
                continue  # nothing would show that its result is whole
            with suppress(OSError):
                torn = Copies.of(sweep, index, one.done_by).prune()
                if not is_asked_for and any(
                    ItemMarks(index, row).are_in(os.path.relpath(path, recipe.description.folder))
                    for path in torn
                ):
                    continue
                shelf = Shelf(sweep.id, one.done_by)
                for path in (*outputs, *streams):
                    shelf.put_back(path)
                    shelf.restore_copy(path)
                is_whole = one.outputs == products.fingerprints(files, Disk(), are_expected=are_expected)
                is_there = not products.missing(files, are_expected=are_expected) and not any(
                    map(keeping.is_unfinished, outputs)
                )
                if is_whole or (is_there and (one.outputs is None or (is_asked_for and are_expected))):
                    yield one


def accept(store: Store, sweep: Sweep, chosen: Collection[int] | None, clock: Clock) -> int:
    """Take the chosen items' results as current, or all. Returns how many were not."""
    count = sum(reinstate(store, sweep, clock, lambda index: chosen is None or index in chosen))
    return max(count, _accept_done(store, sweep, chosen, clock))


def _accept_done(store: Store, sweep: Sweep, chosen: Collection[int] | None, clock: Clock) -> int:
    """The results that they were made from are taken too, since an item is stale while those are."""
    with store.read() as session:
        theirs = list(filter(None, parents.linked_or_remade(session, sweep)))
        shares = Shares.of_sweep(session, sweep, theirs)
    at_first = sum(len(despite) for _, despite in _to_accept(store, sweep, chosen)) if theirs else 0
    for other in theirs if at_first else ():
        upstream = None
        if sweep.options.follows_parents and chosen is not None:
            with store.read() as session:
                found = (pair for index in chosen for pair in shares.of(session, index))
                upstream = {one for parent, indexes in found if parent.id == other.id for one in indexes}
        if count := _accept_done(store, other, upstream, clock):
            log.warning(
                "That includes %s of %s, which %s comes after.",
                counted(count, "item"),
                other.name,
                sweep.name,
            )
    count = 0
    for page, despite in _to_accept(store, sweep, chosen):
        _accept_page(store, sweep, page, despite, clock())
        count += len(despite)
    return max(count, at_first)


def _to_accept(
    store: Store, sweep: Sweep, chosen: Collection[int] | None
) -> Iterator[tuple[range, dict[int, str]]]:
    """Yield each page that has such items, with why they are not current."""
    judge = Judge(store, sweep)
    files = DoneProducts(sweep)
    for page in _pages(store, sweep):
        if chosen is None or any(index in chosen for index in page):
            lacking = files.lacking(store, page)
            folder = sweep.description.folder
            found = {
                index: f"{shown(path, folder)} {what}"
                for index, path, what in lacking
                if what == products.ALTERED
            }
            found |= {index: reason.text for index, reason in judge.within(page).items() if reason.is_certain}
            if despite := {index: why for index, why in found.items() if chosen is None or index in chosen}:
                yield page, despite


def _accept_page(store: Store, sweep: Sweep, page: range, despite: dict[int, str], now: float) -> None:
    with store.read() as session:
        done = [result for result in results.of_done(session, sweep.id, page) if result.number in despite]
    their_files = {
        item.number: its for item, its in DoneProducts(sweep).within(store, page) if item.number in despite
    }
    rows: dict[int, Row] = {result.number: result.row for result in done}
    entries: dict[int, ItemEntry] = {}
    for changes, alike in groupby(done, key=lambda result: result.changes):
        some = [(result.number, with_same_parents(result.row, result.ran_row)) for result in alike]
        entries |= looks.entries(
            store,
            sweep,
            revisions.next_recipe(sweep, changes),
            some,
            {index: their_files[index] for index, _ in some},
            now,
        )
    with store.write() as session:
        current = sweeps.by_id(session, sweep.id)
        results.accept(session, current, entries, despite, rows, now)
        edits.note_edit(current, now)
