"""Let go the items whose parents are ready, each with its manifest, and say why the others wait."""

import hashlib
import time
from collections.abc import Iterator, Sequence

from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.sweeps.description import Row
from orchestrator.errors import InputError
from orchestrator.files import manifests, merging, products
from orchestrator.files.merging import ParentResults
from orchestrator.store import moves
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, items, parents, revisions, sweeps, updates
from orchestrator.store.sweeps.shares import Shares
from orchestrator.store.tables import Item, Sweep
from workers.runtime import isolation
from workers.runtime.context import Context

_ITEMS_AT_ONCE = 200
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
        shares = Shares.of_sweep(session, child, theirs)
        # Only a few more go than top-up can use, so that a large sweep costs no more than a small one.
        enough = 2 * context.settings.cap
        wanted = enough - items.count_ready(session, child.id, context.clock(), enough)
        ready = shares.releasable(session, wanted)
    make = _from_parent_items if options.after_each else _from_manifests
    rows = dict(make(store, child, theirs, shares, ready, deadline))
    with store.read() as session:
        bases = shares.bases(session, sorted(rows))

    with store.write() as session:
        if (current := sweeps.if_unfinished(session, child.id)) is None:
            return True
        now_theirs = parents.all_of(current, parents.linked(session, current))
        if _editions(current, now_theirs) != _editions(child, theirs):
            return False  # The child or a parent was changed meanwhile.
        changed = {item.index: row for item in ready if (row := rows.get(item.index)) and row != item.row}
        updates.rewrite(session, current, changed)
        shares.release(session, {index: bases[index] for index, row in rows.items() if row})
        if not all(rows.values()):  # their parent items have failed, and the sweep goes on without them
            updates.follow_parents(session, current, context.clock())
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


def _from_parent_items(
    store: Store,
    child: Sweep,
    theirs: Sequence[Sweep],
    shares: Shares,
    ready: Sequence[Item],
    deadline: float,
) -> Iterator[tuple[int, Row | None]]:
    """Yield each item's new row, or None if its parent item is not done."""
    results = ParentResults(store, theirs)
    description = child.description
    for some in done_items.pages(sorted(ready, key=lambda item: item.index), _ITEMS_AT_ONCE):
        outputs = results.outputs([(shares.parents[0], [item.index for item in some])])
        for item in some:
            if item.index in outputs:
                macro = merging.outputs_macro(outputs[item.index], description)
                yield item.index, merging.with_outputs(description, item.index, item.row, macro)
            else:
                yield item.index, None
        if time.monotonic() > deadline:
            return


def _from_manifests(
    store: Store,
    child: Sweep,
    theirs: Sequence[Sweep],
    shares: Shares,
    ready: Sequence[Item],
    deadline: float,
) -> Iterator[tuple[int, Row | None]]:
    results = ParentResults(store, theirs)
    description = child.description
    edited = filter(None, (sweep.edited_at for sweep in (child, *theirs)))
    changed_at = [child.created_at, *(parent.finished_at for parent in theirs), *edited]
    written: dict[str, str | None] = {}  # by manifest, the $(ParentOutputs) of its items
    if ready and child.options.follows_parents and child.options.expect:
        _refuse_shared_results(store, child, ready)
    for item in ready:
        path = manifests.path_for(description, item.index, item.row, sweeps.changes_of(child, item))
        if path not in written:
            if not manifests.is_newer(path, changed_at):
                with store.read() as session:
                    share = shares.of(session, item.index)
                draft = manifests.Draft(path, _editions(child, theirs), is_private=description.is_private)
                if not results.write(draft, share, deadline):
                    return
            manifests.make_sendable(path, description)
            listed = manifests.listed_outputs(path)
            written[path] = (
                merging.outputs_macro(listed, description) if manifests.uses_outputs(description) else None
            )
        macro = written[path]
        yield (
            item.index,
            item.row if macro is None else merging.with_outputs(description, item.index, item.row, macro),
        )
        if time.monotonic() > deadline:
            return


def _refuse_shared_results(store: Store, child: Sweep, ready: Sequence[Item]) -> None:
    """A merge that had a single item when it was checked may have gained others."""
    files = products.Products(revisions.next_recipe(child))
    with store.read() as session:
        first = items.at(session, child.id, 0)
    of_first = set() if first.dropped else set(files.of(0, first.row).outputs)
    for item in (item for item in ready if item.index):
        if shared := of_first.intersection(files.of(item.index, item.row).outputs):
            raise InputError(
                f"Item {item.index} expects {min(shared)}, and so does item 0. "
                "Put $(Process) into that name, and run its command with --update."
            )


def _editions(child: Sweep, theirs: Sequence[Sweep]) -> str:
    facts = [(sweep.id, sweep.edition) for sweep in (child, *theirs)]
    return hashlib.sha256(repr([child.created_at, facts]).encode()).hexdigest()[: manifests.BASIS_DIGITS]
