"""The options that name files, as a sweep is taken in, and files that would be written twice."""

import glob
import json
import logging
import os
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache
from itertools import chain, islice
from typing import Any

from orchestrator.condor.language import macros
from orchestrator.condor.language.expansion import Expansion, block_commands, item_macros
from orchestrator.condor.language.vocabulary import BUILT_IN_MACROS
from orchestrator.core.records import patterns
from orchestrator.core.records.record import ItemEntry
from orchestrator.core.sweeps.description import NUMBERING, PARENT_OUTPUTS, Description, Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import keeping, products
from orchestrator.files.records import looks
from orchestrator.files.records.judging import Judge
from orchestrator.options import Options
from orchestrator.store.database import Store
from orchestrator.store.records import results
from orchestrator.store.sweeps import done_items, items, revisions, sweeps, updates
from orchestrator.store.tables import Sweep

log = logging.getLogger(__name__)

_SWEEPS_COMPARED = 20  # only the latest sweeps are compared
_ITEMS_COMPARED = 2000  # items of each sweep in the same folder
_ITEMS_COMPARED_ELSEWHERE = 20


def with_macros(options: Mapping[str, Any]) -> dict[str, Any]:
    """Let `{mass}` stand for `$(mass)` in the patterns of --depends and --ignore, as it does for `map`."""

    def filled(text: object) -> str:
        return re.sub(
            r"\{([A-Za-z_]\w*)\}",
            lambda name: f"$({'Process' if name[1] == 'index' else name[1]})",
            str(text),
        )

    given = {name: texts for name in ("depends", "ignore") if (texts := options.get(name))}
    lists = {
        name: [texts] if isinstance(texts, str | os.PathLike) else texts for name, texts in given.items()
    }
    return {**options, **{name: list(map(filled, texts)) for name, texts in lists.items()}}


def _check_macros(recipe: Recipe, flag: str, given: Sequence[str], index: int, row: Row) -> None:
    """HTCondor would expand a misspelt macro to nothing."""
    commands = block_commands(recipe.description, row.block, None)
    commands.update(recipe.changes)
    own = {name.lower() for name in item_macros(recipe.description, index, row)}
    for pattern in given:
        without_default = (match[1] for match in macros.PLAIN_REFERENCE.finditer(pattern) if match[2] == ")")
        for name in without_default:
            if name not in commands and name.lower() not in own | BUILT_IN_MACROS:
                known = ", ".join(f"$({column})" for column in (*row.params, "Process"))
                raise InputError(
                    f"{flag} {pattern} uses $({name}), which nothing defines. The items have {known}."
                )


def check_patterns(recipe: Recipe, options: Options, index: int, row: Row) -> None:
    """A misspelt --expect would fail every item, and a misspelt --depends would never change."""
    _check_macros(recipe, "--expect", options.expect, index, row)
    _check_macros(recipe, "--depends", options.depends, index, row)
    # A later stage's inputs may not have been made yet.
    for pattern in () if options.parents else options.depends:
        its = replace(recipe, changes=recipe.changes | {"htco_depends": pattern})
        path = Expansion(its, ["htco_depends"]).of(index, row).get("htco_depends", "")
        if not next(glob.iglob(patterns.within(recipe.description.folder, path), recursive=True), None):
            raise InputError(
                f"--depends {path} matches no file. Give a path from {recipe.description.folder}."
            )


def distinct(
    description: Description, expect: Sequence[str], rows: Iterable[Row], dropped: Collection[int] = ()
) -> Iterator[Row]:
    """Pass the rows on, and refuse two items that expect the same file, where each would take the other's."""
    names = _ExpectedNames(description, expect)
    seen: set[int] = set()
    for index, row in enumerate(rows):
        for name in () if index in dropped else names.of(index, row):
            if hash(name) in seen:
                _check_macros(Recipe(description, {}, None), "--expect", expect, index, row)
                varying = ", ".join(f"$({column})" for column in row.params) or "$(Process)"
                raise InputError(
                    f"Item {index} expects {name}, and so does an earlier one. Put all that tells items "
                    f"apart into --expect: {varying}. Single quotes keep $(...) from the shell."
                )
            seen.add(hash(name))
        yield row


def check_distinct(store: Store, sweep: Sweep, expect: Sequence[str], further: Iterable[Row] = ()) -> None:
    with store.read() as session:
        total = items.total(session, sweep.id)
    stored = (
        Row(**json.loads(one.text)) for one in updates.stored_rows(store, sweep.id, total) if not one.dropped
    )
    if expect:
        deque(distinct(sweep.description, expect, chain(stored, further)), maxlen=0)


class _ExpectedNames:
    """Fills plain references in by itself, since HTCondor would take a minute for a million items."""

    def __init__(self, description: Description, expect: Sequence[str]) -> None:
        self._recipe = Recipe(description, {}, None, expect)
        self._products = products.Products(self._recipe)
        self._forms: dict[object, list[str] | None] = {}

    def of(self, index: int, row: Row) -> Iterable[str]:
        kind = (row.block, *row.params)
        if kind not in self._forms:
            self._forms[kind] = self._form(index, row) if self._recipe.expect else []
        forms = self._forms[kind]
        if forms is None or (forms and any("$" in value for value in row.params.values())):
            return dict.fromkeys(self._products.of(index, row).outputs)
        return dict.fromkeys(form.format(*row.params.values()) for form in forms)

    def _form(self, index: int, row: Row) -> list[str] | None:
        """Return a format for each file that may be another item's too, or None if formats will not do."""
        commands = block_commands(self._recipe.description, row.block, None)
        texts = [*self._recipe.expect, commands.text("initialdir") or ""]
        reached = commands.reach(texts)
        whole = "".join([*texts, *(commands.get(name, "") for name in reached)])
        if reached & (NUMBERING | row.macros.keys() | {PARENT_OUTPUTS}) or re.search(
            r"\$\w+\(|\$\([^()]*[:(]", whole
        ):
            return None
        marked = replace(row, params={name: f"htcoMark{at}Mark" for at, name in enumerate(row.params)})
        first, second = (self._products.of(number, marked).outputs for number in (index, index + 1))
        alike = (path for path, other in zip(first, second, strict=True) if path == other)
        return [
            re.sub(r"htcoMark(\d+)Mark", r"{\1}", path.replace("{", "{{").replace("}", "}}"))
            for path in alike
        ]


def existing(
    store: Store,
    sweep: Sweep,
    recipe: Recipe,
    rows: Iterable[tuple[int, Row]],
    earlier: Sweep | None,
    now: float,
) -> Iterator[dict[int, ItemEntry]]:
    """Yield, page by page, a record for each item whose expected files are there.

    They must be no failure's, and no stale result of the `earlier` sweep or of those that it has replaced.
    """
    stale = cache(lambda: set(map(hash, _stale_files(store, earlier))))
    finder = products.Products(recipe)
    rows = iter(rows)
    while page := list(islice(rows, done_items.PAGE)):
        files = {index: finder.of(index, row) for index, row in page}
        there = {
            index: its
            for index, its in files.items()
            if not products.complaint(its, {})
            and not any(map(keeping.is_unfinished, its.outputs))
            and stale().isdisjoint(map(hash, its.outputs))
        }
        yield looks.entries(store, sweep, recipe, [one for one in page if one[0] in there], there, now)


def skip_existing(store: Store, sweep: Sweep, replaces: Sweep | None, now: float) -> int:
    """Mark the items whose files exist as done with the sweep's present recipe. Returns how many."""
    rows = chain.from_iterable(items.rows(store, sweep.id))
    count = 0
    for entries in filter(None, existing(store, sweep, revisions.next_recipe(sweep), rows, replaces, now)):
        with store.write() as session:
            updates.skip(session, sweep, entries)
        count += len(entries)
    return count


def _stale_files(store: Store, old: Sweep | None) -> Iterator[str]:
    """The files that are still those of stale items, in a sweep and in all that it has replaced."""
    while old:
        files, judge = products.DoneProducts(old), Judge(store, old)
        stale = {index for index, reason in judge.within().items() if reason.is_certain}
        with store.read() as session:
            total = items.total(session, old.id)
        for page in done_items.pages(range(total)):
            with store.read() as session:
                dropped = results.of_dropped(session, old.id, page)
            reasons = judge.reasons_of(dropped) if dropped else {}
            stale.update(index for index, its in reasons.items() if any(one.is_certain for one in its))
            if stale.isdisjoint(page):
                continue
            with store.read() as session:
                done = files.done_in(session, page) + files.done_in(session, page, dropped=True)
            for item in (one for one in done if one.number in stale):
                if not files.altered(item, its := files.of(item)):
                    yield from its.outputs
        with store.read() as session:
            old = next((one for one in sweeps.all_visible(session) if one.id == old.replaces), None)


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
