"""Let go the items whose parents are ready, each with its manifest, and say why the others wait."""

import hashlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from orchestrator.control import manifests
from orchestrator.core import course
from orchestrator.errors import InputError
from orchestrator.store import items, moves, parents, revisions, sweeps
from orchestrator.store.database import Store
from orchestrator.store.parents import Parent
from orchestrator.store.tables import Sweep
from workers.runtime import isolation
from workers.runtime.context import Context

_PAGE = 2000
_SLICE_SECONDS = 2  # for one sweep, before the next sweep or task has its turn


def merge(context: Context) -> list[str]:
    """Never calls the schedd, so it needs no lock."""
    has_more = False
    for child in context.unfinished():
        if child.state in course.GOING and child.options.after and isolation.can_reach_folder(context, child):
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
        if (child := sweeps.by_id(session, known.id)).state in course.GOING:
            moves.sweep(session, child, course.halted(reason), context.clock())


def _release(context: Context, child: Sweep) -> bool:
    """Returns whether there was time for all."""
    options, description = child.options, child.description
    deadline = time.monotonic() + _SLICE_SECONDS
    with context.store.read() as session:
        its_parents = parents.of(session, options.after)
        # A few more than top-up can use, so that a large sweep costs no more than a small one.
        enough = 2 * context.settings.cap
        wanted = enough - items.count_ready(session, child.id, context.clock(), enough)
        ready = parents.releasable(session, child, its_parents, wanted)
    written: dict[str, dict[str, str]] = {}  # by manifest, the macros for its items
    released = {}
    for item in ready:
        path = manifests.path_for(description, item.index, item.row, sweeps.changes_of(child, item))
        if path not in written:
            if not _write(context.store, child, its_parents, item.index, path, deadline):
                break
            uses = manifests.uses_outputs(description)
            written[path] = {manifests.OUTPUTS: manifests.outputs_macro(path, description)} if uses else {}
        released[item.index] = written[path]
        if time.monotonic() > deadline:
            break

    with context.store.write() as session:
        if (current := sweeps.if_unfinished(session, child.id)) is None:
            return True
        now_parents = parents.of(session, options.after)
        if _basis(current, now_parents) != _basis(child, its_parents):
            return False  # a parent was set going again meanwhile
        for index, macros in released.items():
            item = items.at(session, child.id, index)
            item.waits = False
            item.row = replace(item.row, macros=item.row.macros | macros)
            moves.announce(session, moves.ITEMS_READY)
        onward = course.with_parents(
            current.course,
            current.name,
            items.counts(session, child.id),
            [parent.facts for parent in now_parents],
            can_go=items.any_can_go(session, child.id),
            allow_partial=current.options.allow_partial,
        )
        moves.sweep(session, current, onward, context.clock())
    return len(released) == len(ready)


def _basis(child: Sweep, its_parents: Sequence[Parent]) -> str:
    facts = [child.created_at, *((parent.sweep.id, parent.sweep.reruns) for parent in its_parents)]
    return hashlib.sha256(repr(facts).encode()).hexdigest()[: manifests.BASIS_DIGITS]


def _write(
    store: Store, child: Sweep, its_parents: Sequence[Parent], index: int, path: str, deadline: float
) -> bool:
    """Go on with the item's manifest. Returns whether it is whole."""
    if manifests.is_newer(path, [child.created_at, *(parent.sweep.finished_at for parent in its_parents)]):
        return True
    draft = manifests.Draft(path, _basis(child, its_parents))
    shares = list(parents.shares(its_parents, child.options.fan_in, index))
    if last := draft.last_entry():
        at = [parent.sweep.name for parent, _ in shares].index(last["sweep"])
        parent, span = shares[at]
        shares = [(parent, range(last["index"] + 1, span.stop)), *shares[at + 1 :]]
    has_added = False
    for parent, span in shares:
        for page in _pages(store, parent.sweep, span):
            if has_added and time.monotonic() > deadline:
                return False
            draft.add(page)
            has_added |= bool(page)
    draft.finish()
    return True


def _pages(store: Store, parent: Sweep, span: range) -> Iterator[list[dict[str, Any]]]:
    """Each item's paths come from what it was run with."""
    makers: dict[object, manifests.Entries] = {}
    for start in range(0, len(span), _PAGE):
        with store.read() as session:
            done = parents.done_items(session, parent.id, span[start : start + _PAGE])
            kinds = [item.revision or repr(item.changes) for item in done]
            for item, kind in zip(done, kinds, strict=True):
                if kind not in makers:
                    recipe = revisions.recipe_at(session, parent, item.revision, item.changes)
                    makers[kind] = manifests.Entries(parent.name, recipe)
        yield [makers[kind].of(item.index, item.row) for item, kind in zip(done, kinds, strict=True)]
