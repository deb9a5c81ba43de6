"""Change a sweep's options, and the submit commands of its jobs to come."""

import time
from collections import deque
from collections.abc import Callable, Collection, Mapping
from typing import Any

from orchestrator.condor.language.vocabulary import main_spelling
from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.errors import InputError
from orchestrator.host.messaging import check_urls
from orchestrator.options import FIXED
from orchestrator.store import moves
from orchestrator.store.database import Session, Store
from orchestrator.store.sweeps import edits, items, revisions, selection, sweeps
from orchestrator.store.tables import Sweep

_ITEMS_CHECKED = 5000  # this bounds the transaction; top-up runs later items singly if they do not fit


def set_options(
    session: Session, sweep: Sweep, options: Mapping[str, Any], changes: Mapping[str, str]
) -> None:
    old = sweep.options
    new = old.updated(options)
    if fixed := [name for name in FIXED if getattr(old, name) != getattr(new, name)]:
        raise InputError(
            f"{fixed[0]} cannot change once a sweep is submitted. Start it afresh with --again, or under "
            "another name with --name."
        )
    if sweep.state is SweepState.WAITING and new.allow_partial != old.allow_partial:
        moves.sweep(session, sweep, sweep_state.ACTIVE, time.time())
    edits.set_options(sweep, new)
    if new.notify != old.notify:
        check_urls(new.notify)
    if (new.expect, new.depends) != (old.expect, old.depends):
        _check_patterns(session, sweep)
    changes = checked_changes(session, sweep, changes)
    _forget_earlier(session, sweep, changes, range(items.AT_ONCE))
    edits.drop_changes(sweep, _is_among(changes))
    edits.add_changes(sweep, changes)
    if new.asks_for_bundles and (changes or not old.asks_for_bundles):
        _check_bundles(session, sweep)


def set_the_rest(store: Store, name: str, changes: Mapping[str, str]) -> None:
    """Call after `set_options`, which reaches only a large sweep's first items."""
    with store.read() as session:
        total = items.total(session, sweeps.get(session, name).id)
    for first in range(items.AT_ONCE, total, items.AT_ONCE):
        store.give_way()
        with store.write() as session:
            _forget_earlier(session, sweeps.get(session, name), changes, range(first, first + items.AT_ONCE))


def forget_changes(session: Session, sweep: Sweep, names: Collection[str]) -> None:
    """Drop what recovery, `retry` or `set` gave these commands, which would outrank the file's values."""
    _forget_earlier(session, sweep, names, range(items.total(session, sweep.id)))
    edits.drop_changes(sweep, _is_among(names))


def _forget_earlier(session: Session, sweep: Sweep, names: Collection[str], span: range) -> None:
    if names:
        selection.drop_own_changes(session, sweep, _is_among(names), span)


def _is_among(names: Collection[str]) -> Callable[[str], bool]:
    commands = set(map(main_spelling, names))
    return lambda name: main_spelling(name) in commands


def _check_patterns(session: Session, sweep: Sweep) -> None:
    from orchestrator.control.intake.expecting import check_patterns  # the bindings are slow to import

    total = items.total(session, sweep.id)
    check_patterns(
        revisions.next_recipe(sweep), sweep.options, total - 1, sweeps.item(session, sweep, total - 1).row
    )


def _check_bundles(session: Session, sweep: Sweep) -> None:
    from orchestrator.condor.submit import bundle_rules  # the bindings are slow to import

    some = items.first_in(session, sweep.id, ItemState.PENDING, _ITEMS_CHECKED)
    rows = ((item.index, item.row) for item in some)
    deque(bundle_rules.checked(sweep.description, rows, sweep.changes), maxlen=0)


def checked_changes(session: Session, sweep: Sweep, changes: Mapping[str, str]) -> dict[str, str]:
    # The case of an attribute's name is the user's; that of a command does not matter.
    changes = {
        name if name[:1] == "+" or "." in name else name.lower(): str(text) for name, text in changes.items()
    }
    if changes:
        from orchestrator.condor.submit.additions import check_changes  # the bindings are slow to import
        from orchestrator.inputs import rehearsal

        row = sweeps.item(session, sweep, 0).row
        rehearsal.with_changes(sweep.description, row, sweep.changes | changes)
        check_changes(sweep.description, row, sweep.changes | changes)
    return changes
