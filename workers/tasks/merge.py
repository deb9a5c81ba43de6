"""Let go the items whose parents are ready, each with its manifest, and say why the others wait."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Row
from orchestrator.core.sweeps.parents import Parent, shares
from orchestrator.core.sweeps.selection import as_ranges
from orchestrator.errors import InputError
from orchestrator.files import manifests, products
from orchestrator.store import moves
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, items, parents, sweeps, updates
from orchestrator.store.tables import Item, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context

_SLICE_SECONDS = 2  # one sweep gets this long before the next sweep or task has its turn


def merge(context: Context) -> list[str]:
    """This task never calls the schedd, so it needs no lock."""
    has_more = False
    for child in context.unfinished():
        if (
            child.state in sweep_state.GOING
            and child.parent_ids
            and child.update_id is None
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
            moves.sweep(session, child, sweep_state.halted(child.explained_state, reason), context.clock())


def _release(context: Context, child: Sweep) -> bool:
    """Return whether there was time to release all ready items."""
    options, store = child.options, context.store
    deadline = time.monotonic() + _SLICE_SECONDS
    with store.read() as session:
        theirs = parents.all_of(child, parents.linked(session, child))
        its_parents = parents.with_counts(session, theirs)
        # Only a few more go than top-up can use, so that a large sweep costs no more than a small one.
        enough = 2 * context.settings.cap
        wanted = enough - items.count_ready(session, child.id, context.clock(), enough)
        ready = parents.releasable(session, child, its_parents, wanted)
    if options.after_each:
        rows = dict(_from_parent_items(store, child, theirs[0], ready, deadline))
    else:
        rows = dict(_from_manifests(store, child, theirs, its_parents, ready, deadline))
    bases = _bases(store, child, its_parents, list(rows))

    with store.write() as session:
        if (current := sweeps.if_unfinished(session, child.id)) is None:
            return True
        now_theirs = parents.all_of(current, parents.linked(session, current))
        if _editions(current, now_theirs) != _editions(child, theirs):
            return False  # The child or a parent was changed meanwhile.
        changed = {item.index: row for item in ready if (row := rows.get(item.index)) and row != item.row}
        updates.rewrite(session, current, changed)
        parents.release(session, current, {index: bases[index] for index, row in rows.items() if row})
        if not all(rows.values()):  # their parent items have failed, and the sweep goes on without them
            updates.follow_parent(session, current, context.clock())
        onward = sweep_state.with_parents(
            current.explained_state,
            current.name,
            items.counts(session, child.id),
            parents.with_counts(session, now_theirs),
            can_go=items.any_can_go(session, child.id),
            allow_partial=current.options.allow_partial,
        )
        moves.sweep(session, current, onward, context.clock())
    return len(rows) == len(ready)


def _bases(store: Store, child: Sweep, its_parents: Sequence[Parent], indexes: list[int]) -> dict[int, str]:
    bases: dict[int, str] = {}
    with store.read() as session:
        if indexes and child.options.share is None:
            return dict.fromkeys(indexes, parents.bases(session, its_parents, child.options, range(1))[0])
        for span in as_ranges(sorted(indexes)):
            bases |= parents.bases(session, its_parents, child.options, span)
    return bases


def _from_parent_items(
    store: Store, child: Sweep, parent: Sweep, ready: Sequence[Item], deadline: float
) -> Iterator[tuple[int, Row | None]]:
    """Yield each item's new row, or None if its parent item is not done."""
    files = products.DoneProducts(parent)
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
    store: Store,
    child: Sweep,
    theirs: Sequence[Sweep],
    its_parents: Sequence[Parent],
    ready: Sequence[Item],
    deadline: float,
) -> Iterator[tuple[int, Row | None]]:
    description = child.description
    written: dict[str, dict[str, str]] = {}  # by manifest, the macros for its items
    for item in ready:
        path = manifests.path_for(description, item.index, item.row, sweeps.changes_of(child, item))
        if path not in written:
            its_shares = list(shares(its_parents, child.options.share, item.index))
            if not _write(store, child, theirs, its_shares, path, deadline):
                return
            written[path] = {}
            if manifests.uses_outputs(description):
                written[path][PARENT_OUTPUTS] = manifests.outputs_macro(
                    manifests.listed_outputs(path), description
                )
        yield item.index, replace(item.row, macros=item.row.macros | written[path])
        if time.monotonic() > deadline:
            return


def _editions(child: Sweep, theirs: Sequence[Sweep]) -> str:
    facts = [(sweep.id, sweep.edition) for sweep in (child, *theirs)]
    return hashlib.sha256(repr([child.created_at, facts]).encode()).hexdigest()[: manifests.BASIS_DIGITS]


def _write(
    store: Store,
    child: Sweep,
    theirs: Sequence[Sweep],
    spans: list[tuple[Parent, range]],
    path: str,
    deadline: float,
) -> bool:
    """Go on with an item's manifest. Returns whether it is whole."""
    ends = (parent.finished_at for parent in theirs)
    edited = filter(None, (sweep.edited_at for sweep in (child, *theirs)))
    if manifests.is_newer(path, [child.created_at, *ends, *edited]):
        return True
    draft = manifests.Draft(path, _editions(child, theirs))
    if last := draft.last_entry():
        at = [parent.name for parent, _ in spans].index(last["sweep"])
        parent, span = spans[at]
        spans = [(parent, range(last["index"] + 1, span.stop)), *spans[at + 1 :]]
    has_added = False
    for parent, span in spans:
        files = products.DoneProducts(next(sweep for sweep in theirs if sweep.id == parent.id))
        for page in done_items.pages(span):
            if has_added and time.monotonic() > deadline:
                return False
            done = files.within(store, page)
            draft.add(manifests.entry(parent.name, item.number, item.row, its) for item, its in done)
            has_added |= bool(done)
    draft.finish()
    return True
