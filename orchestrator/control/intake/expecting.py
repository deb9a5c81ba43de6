"""`--expect` and `--skip-existing` as a sweep is taken in, and files that two sweeps would both write."""

import logging
import os
from collections.abc import Iterable
from contextlib import suppress

from orchestrator.condor.language import macros
from orchestrator.condor.language.expansion import block_commands, item_macros
from orchestrator.condor.language.vocabulary import BUILT_IN_MACROS
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import products
from orchestrator.files.dependencies import Programs
from orchestrator.store.database import Store
from orchestrator.store.sweeps import items, revisions, sweeps, updates
from orchestrator.store.tables import Sweep

log = logging.getLogger(__name__)

_SWEEPS_COMPARED = 20  # only the latest sweeps are compared
_ITEMS_COMPARED = 2000  # items of each sweep in the same folder
_ITEMS_COMPARED_ELSEWHERE = 20


def check_patterns(recipe: Recipe, index: int, row: Row) -> None:
    """HTCondor would expand a misspelt macro to nothing, and every item would then fail."""
    commands = block_commands(recipe.description, row.block, None)
    commands.update(recipe.changes)
    own = {name.lower() for name in item_macros(recipe.description, index, row)}
    for pattern in recipe.expect:
        without_default = (match[1] for match in macros.PLAIN_REFERENCE.finditer(pattern) if match[2] == ")")
        for name in without_default:
            if name not in commands and name.lower() not in own | BUILT_IN_MACROS:
                known = ", ".join(f"$({column})" for column in (*row.params, "Process"))
                raise InputError(
                    f"--expect {pattern} uses $({name}), which nothing defines. The items have {known}."
                )
        if index and not commands.reach([pattern, commands.text("initialdir") or ""]) & own:
            log.warning(
                "--expect %s is the same file for all items. Single quotes keep $(...) from the shell.",
                pattern,
            )


def existing(recipe: Recipe, rows: Iterable[tuple[int, Row]]) -> list[tuple[int, Row]]:
    """Return the items whose expected files are all there."""
    files = products.Products(recipe)
    return [(index, row) for index, row in rows if not products.complaint(files.of(index, row), {})]


def skip_existing(store: Store, sweep: Sweep, now: float) -> int:
    """Mark the items whose files exist as done with the sweep's present recipe. Returns how many."""
    recipe = revisions.next_recipe(sweep)
    count = 0
    for page in items.rows(store, sweep.id):
        found = existing(recipe, page)
        fingerprints = Programs(recipe).fingerprints(found)
        if found:
            with store.write() as session:
                revision = revisions.keep(session, sweep, recipe, fingerprints, now)
                updates.skip(session, sweep, revision, [index for index, _ in found])
        count += len(found)
    return count


def warn_of_overwriting(store: Store, sweep: Sweep, *, but: str) -> None:
    """`but` names the sweep that this one replaces. Records that `--again` has kept are left out too."""
    with store.read() as session:
        others = [
            one
            for one in sweeps.all_visible(session)
            if one.name != but and one.name.rpartition(".")[0] != but and not one.replaced_at
        ]
    if not others:
        return
    ours = _written(store, sweep, _ITEMS_COMPARED)
    for other in reversed(others[-_SWEEPS_COMPARED:]):
        is_beside = other.description.folder == sweep.description.folder
        theirs = _written(store, other, _ITEMS_COMPARED if is_beside else _ITEMS_COMPARED_ELSEWHERE)
        shared = (path for path in ours if path in theirs)
        if path := next((path for path in shared if not other.state.is_final or os.path.exists(path)), None):
            log.warning(
                "Item %d would overwrite %s, which item %d of %s writes.",
                ours[path],
                path,
                theirs[path],
                other.name,
            )
            return


def _written(store: Store, sweep: Sweep, most: int) -> dict[str, int]:
    """Map each file that the first `most` items write to the first item that writes it."""
    with store.read() as session:
        rows = items.first_rows(session, sweep.id, most)
    written: dict[str, int] = {}
    with suppress(InputError, UnicodeError):  # another sweep's faults are not this one's
        files = products.Products(revisions.next_recipe(sweep))
        for index, row in rows:
            its = files.of(index, row)
            for path in filter(None, (its.stdout, *its.outputs)):
                if "$(" not in path:  # such a path has the cluster's id in it, which is new each time
                    written.setdefault(path, index)
    return written
