"""Let go the items whose parents are ready, each with its manifest, and say why the others wait."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Row
from orchestrator.core.sweeps.selection import as_ranges
from orchestrator.errors import InputError
from orchestrator.files import manifests, products
from orchestrator.store import moves
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, items, parents, sweeps, updates
from orchestrator.store.sweeps.parents import Parent
from orchestrator.store.tables import Item, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context

_SLICE_SECONDS = 2  # for one sweep, before the next sweep or task has its turn


def merge(context: Context) -> list[str]:
    """Never calls the schedd, so it needs no lock."""
    has_more = False
    for child in context.unfinished():
        if (
            child.state in sweep_state.GOING
            and child.options.parents
            and isolation.can_reach_folder(context, child)
        ):
            with isolation.alone(context, child):
                try:
                    has_more |= not _release(context, child)
                except InputError as error:
                    _halt(context, child, str(error))
                except OSError as error:
                    if isolation.can_reach_folder(context, child):
                        _halt(context, child, f"Its manifest cannot be written: {error}")
    return ["merge"] if has_more else []


def _halt(context: Context, known: Sweep, reason: str) -> None:
    with context.store.write() as session:
        if (child := sweeps.by_id(session, known.id)).state in sweep_state.GOING:
            moves.sweep(session, child, sweep_state.halted(reason), context.clock())


def _release(context: Context, child: Sweep) -> bool:
    """Returns whether there was time for all."""
    options, store = child.options, context.store
    deadline = time.monotonic() + _SLICE_SECONDS
    with store.read() as session:
        its_parents = parents.of(session, options.parents)
        # A few more than top-up can use, so that a large sweep costs no more than a small one.
        enough = 2 * context.settings.cap
        wanted = enough - items.count_ready(session, child.id, context.clock(), enough)
        ready = parents.releasable(session, child, its_parents, wanted)
    if options.after_each:
        rows = dict(_from_parent_items(store, child, its_parents[0], ready, deadline))
    else:
        rows = dict(_from_manifests(store, child, its_parents, ready, deadline))
    bases = _bases(store, child, its_parents, list(rows))

    with store.write() as session:
        if (current := sweeps.if_unfinished(session, child.id)) is None:
            return True
        now_parents = parents.of(session, options.parents)
        if _editions(current, now_parents) != _editions(child, its_parents):
            return False  # it or a parent was changed meanwhile
        changed = {item.index: row for item in ready if (row := rows.get(item.index)) and row != item.row}
        updates.rewrite(session, current, changed.items())
        for index in filter(rows.get, rows):
            item = items.at(session, child.id, index)
            item.waits = False
            item.basis = bases[index]
            moves.announce(session, moves.ITEMS_READY)
        if not all(rows.values()):  # their parent items have failed, and the sweep goes on without them
            updates.follow_parent(session, current, context.clock())
        onward = sweep_state.with_parents(
            current.course,
            current.name,
            items.counts(session, child.id),
            [parent.facts for parent in now_parents],
            can_go=items.any_can_go(session, child.id),
            allow_partial=current.options.allow_partial,
        )
        moves.sweep(session, current, onward, context.clock())
    return len(rows) == len(ready)


def _bases(store: Store, child: Sweep, its_parents: Sequence[Parent], indexes: list[int]) -> dict[int, str]:
    bases: dict[int, str] = {}
    with store.read() as session:
        if indexes and child.options.share is None:
            return dict.fromkeys(indexes, parents.bases(session, its_parents, None, range(1))[0])
        for span in as_ranges(sorted(indexes)):
            bases |= parents.bases(session, its_parents, child.options.share, span)
    return bases


def _from_parent_items(
    store: Store, child: Sweep, parent: Parent, ready: Sequence[Item], deadline: float
) -> Iterator[tuple[int, Row | None]]:
    """Each item's row, or None if its parent item is not done."""
    files = products.DoneProducts(parent.sweep)
    for span in as_ranges(sorted(item.index for item in ready)):
        done = {item.number: (item, its) for item, its in files.within(store, span)}
        for index in span:
            if index not in done:
                yield index, None
                continue
            theirs, its = done[index]
            outputs = manifests.outputs_macro(its.results, child.description)
            yield index, Row(params=inherited(theirs.row.params), macros={PARENT_OUTPUTS: outputs})
        if time.monotonic() > deadline:
            return


def _from_manifests(
    store: Store, child: Sweep, its_parents: Sequence[Parent], ready: Sequence[Item], deadline: float
) -> Iterator[tuple[int, Row | None]]:
    description = child.description
    written: dict[str, dict[str, str]] = {}  # by manifest, the macros for its items
    for item in ready:
        path = manifests.path_for(description, item.index, item.row, sweeps.changes_of(child, item))
        if path not in written:
            if not _write(store, child, its_parents, item.index, path, deadline):
                return
            written[path] = {}
            if manifests.uses_outputs(description):
                written[path][PARENT_OUTPUTS] = manifests.outputs_macro(
                    manifests.listed_outputs(path), description
                )
        yield item.index, replace(item.row, macros=item.row.macros | written[path])
        if time.monotonic() > deadline:
            return


def _editions(child: Sweep, its_parents: Sequence[Parent]) -> str:
    facts = [(sweep.id, sweep.edition) for sweep in (child, *(parent.sweep for parent in its_parents))]
    return hashlib.sha256(repr([child.created_at, facts]).encode()).hexdigest()[: manifests.BASIS_DIGITS]


def _write(
    store: Store, child: Sweep, its_parents: Sequence[Parent], index: int, path: str, deadline: float
) -> bool:
    """Go on with the item's manifest. Returns whether it is whole."""
    ends = (parent.sweep.finished_at for parent in its_parents)
    edits = filter(None, (sweep.edited_at for sweep in (child, *(parent.sweep for parent in its_parents))))
    if manifests.is_newer(path, [child.created_at, *ends, *edits]):
        return True
    draft = manifests.Draft(path, _editions(child, its_parents))
    shares = list(parents.shares(its_parents, child.options.share, index))
    if last := draft.last_entry():
        at = [parent.sweep.name for parent, _ in shares].index(last["sweep"])
        parent, span = shares[at]
        shares = [(parent, range(last["index"] + 1, span.stop)), *shares[at + 1 :]]
    has_added = False
    for parent, span in shares:
        files = products.DoneProducts(parent.sweep)
        for page in done_items.pages(span):
            if has_added and time.monotonic() > deadline:
                return False
            done = files.within(store, page)
            draft.add(
                manifests.entry(parent.sweep.name, item.number, item.ran_row, its) for item, its in done
            )
            has_added |= bool(done)
    draft.finish()
    return True
