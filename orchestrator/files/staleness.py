"""Which done items would now run differently. It is not stored, since a file may change at any time."""

import os
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache

from orchestrator.condor.language.expansion import Expansion, apply_change, block_commands
from orchestrator.condor.submit import environment
from orchestrator.core.sweeps.description import NUMBERING, PARENT_OUTPUTS, Description, Recipe, Row
from orchestrator.files import dependencies
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, items, parents, revisions
from orchestrator.store.sweeps.done_items import DoneItem
from orchestrator.store.tables import Revision, Sweep

# What a program sees of its job. Requests, policies and the names of its logs are not among them.
_SEEN = (
    *("executable", "arguments", "shell", "environment", "input", "initialdir", "transfer_input_files"),
    *("container_image", "docker_image", "MY.SingularityImage"),
)
PARENT = "a parent has changed"


def reasons(store: Store, sweep: Sweep, wanted: Description | None = None) -> Counter[str]:
    """How many items are stale for each reason."""
    return Counter(why for _, why in stale_items(store, sweep, wanted))


def stale_items(store: Store, sweep: Sweep, wanted: Description | None = None) -> Iterator[tuple[int, str]]:
    """Yield each stale item's index and reason, against `wanted` or else the sweep as it stands."""
    with store.read() as session:
        total = items.total(session, sweep.id)
        judges = {
            one.id: _Judge(sweep, one, wanted or sweep.description)
            for one in revisions.of_sweep(session, sweep)
        }
        found = parents.linked_or_remade(session, sweep)
        # Without its parent, nothing says that a merge is out of date.
        its_parents = parents.with_counts(session, list(filter(None, found))) if all(found) else []
    suspects = None if its_parents else [key for key, judge in judges.items() if judge.is_suspect()]
    for span in done_items.pages(range(total)) if judges else ():
        with store.read() as session:
            done = done_items.within(session, sweep.id, span, suspects=suspects)
            bases = (
                parents.bases(session, its_parents, sweep.options.share, span) if done and its_parents else {}
            )
        for item in done:
            if bases and item.basis is not None and item.basis != bases[item.number]:
                yield item.number, PARENT
            elif why := judges[item.revision].why_stale(item):
                yield item.number, why


@dataclass(frozen=True)
class _Side:
    """One recipe's share in a comparison."""

    expansion: Expansion
    texts: list[object]  # for each block, all that those commands depend on, other than the row

    @classmethod
    def of(cls, recipe: Recipe) -> "_Side":
        recipe = _without_chance(recipe)
        return cls(
            Expansion(recipe, _SEEN),
            [_texts(recipe, block) for block in range(len(recipe.description.blocks))],
        )


class _Judge:
    """Tells which of the items that ran with one revision are stale."""

    def __init__(self, sweep: Sweep, revision: Revision, wanted: Description) -> None:
        recipe = revisions.recipe_in(revision, sweep)
        self._sweep = sweep
        self._wanted = wanted
        self._revision = revision
        self._then = _Side.of(recipe)
        self._now: dict[str, _Side] = {}
        self._variables = environment.changed_variables(revision.description, wanted)
        self._programs = dependencies.Programs(recipe)
        self._edited_at = cache(self._find_edit)

    def is_suspect(self) -> bool:
        known = self._revision.programs
        return (
            bool(self._variables)
            or self._then.texts != self._side_now(None).texts
            or not known
            or dependencies.MORE in known
            or any(self._edited_at(path) is not None for path in known)
        )

    def why_stale(self, item: DoneItem) -> str | None:
        if self._variables:
            return f"{self._variables[0]} has changed in the environment"
        if self._revision.description.function != self._wanted.function:
            return "the function, or a value that it uses, has changed"
        if changed := self._changed_command(item):
            return f"{changed} has changed"
        known = self._revision.programs
        if known and dependencies.MORE not in known and not any(map(self._edited_at, known)):
            return None
        # A job that waited in the queue during the edit has run the new program.
        ran_at = item.started_at or self._revision.created_at or 0
        for path in self._programs.of(item.number, item.ran_row):
            if (self._edited_at(path) or 0) >= ran_at:
                return f"{os.path.relpath(path, self._wanted.folder)} was edited"
        return None

    def _side_now(self, own_changes: dict[str, str] | None) -> _Side:
        if (kind := repr(own_changes)) not in self._now:
            recipe = revisions.next_recipe(self._sweep, own_changes)
            self._now[kind] = _Side.of(replace(recipe, description=self._wanted))
        return self._now[kind]

    def _changed_command(self, item: DoneItem) -> str | None:
        then, now = self._then, self._side_now(item.changes)
        if item.earlier_row is None and then.texts[item.row.block] == now.texts[item.row.block]:
            return None
        before = then.expansion.of(item.number, item.ran_row)
        after = now.expansion.of(item.number, _with_same_parents(item.row, item.ran_row))
        return next(
            (name for name in _SEEN if before.get(name, "").strip() != after.get(name, "").strip()), None
        )

    def _find_edit(self, path: str) -> float | None:
        """When the program was last replaced or written, unless its content is still that of the revision."""
        now = dependencies.fingerprint(path)
        then = (self._revision.programs or {}).get(path)
        if now is not None and now != then and then != "":
            with suppress(OSError):
                status = os.stat(path)
                return status.st_mtime if then is None else max(status.st_ctime, os.lstat(path).st_ctime)
        return None


def _texts(recipe: Recipe, number: int) -> object:
    block = recipe.description.blocks[number]
    commands = block_commands(recipe.description, number, None)
    for command, text in recipe.changes.items():
        apply_change(commands, command, text)
    own = [commands.text(name) or "" for name in _SEEN]
    reached = commands.reach(own)
    numbering = (block.first_index, block.repeat) if reached & NUMBERING else None
    return own, {name: commands.get(name) for name in reached}, block.literal, numbering


def _without_chance(recipe: Recipe) -> Recipe:
    """$RANDOM_INTEGER() gives another value each time, so it is compared as it is written."""

    def inert(commands: dict[str, str]) -> dict[str, str]:
        return {name: text.replace("$RANDOM_", "RANDOM_") for name, text in commands.items()}

    blocks = tuple(replace(block, commands=inert(block.commands)) for block in recipe.description.blocks)
    return replace(
        recipe, description=replace(recipe.description, blocks=blocks), changes=inert(recipe.changes)
    )


def _with_same_parents(row: Row, ran: Row) -> Row:
    if PARENT_OUTPUTS not in ran.macros:
        return row
    return replace(row, macros=row.macros | {PARENT_OUTPUTS: ran.macros[PARENT_OUTPUTS]})
