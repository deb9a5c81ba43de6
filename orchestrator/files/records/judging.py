"""Gather what the core needs to say which done items are stale. Commands, page and service all ask this."""

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from orchestrator.core.records import staleness
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.staleness import ItemFacts, Reason
from orchestrator.core.sweeps.description import Description
from orchestrator.core.sweeps.parents import Parent
from orchestrator.core.sweeps.selection import as_ranges
from orchestrator.files.records import repeated_numbers
from orchestrator.files.records.present import Now
from orchestrator.store.database import Store
from orchestrator.store.records import records, results
from orchestrator.store.records.results import GoodResult, ResultKind
from orchestrator.store.sweeps import done_items, items, parents, revisions
from orchestrator.store.sweeps.shares import Shares
from orchestrator.store.tables import Revision, Sweep
from orchestrator.system.patience import patiently

if TYPE_CHECKING:
    from orchestrator.files.records.by_times import ByTimes
    from orchestrator.files.records.commands import CommandChanges

_WINDOW_ITEMS = 50_000  # one read may pass over this many, since the poll waits for it
_PAGE_ITEMS = 500


class Ruling(NamedTuple):
    """Items that are not current, and why. One without items only shows that the work goes on."""

    indexes: Sequence[int] = ()
    reason: Reason = Reason("")


@dataclass(frozen=True)
class _Shared:
    revision: int
    has_own: bool
    reasons: list[Reason]
    paths: frozenset[int]  # their hashes, since a sweep may have many large records
    declared: tuple[str, ...]


class Judge:
    """It looks at what items share only once, so make a new one for each question."""

    def __init__(
        self,
        store: Store,
        sweep: Sweep,
        wanted: Description | None = None,
        *,
        is_for_the_caller: bool = False,
    ) -> None:
        """Items are held against the sweep as it stands, or against the `wanted` description.

        The program that has called `map` still has its modules as they were sent, whatever their files say.
        """
        self.not_followed: dict[str, None] = {}
        self.checked = Counter[str]()  # the most files, packages and variables that one record has
        self._is_for_the_caller = is_for_the_caller
        self._repeats: dict[int, bool] = {}
        self._store = store
        self._sweep = sweep
        self._wanted = wanted or sweep.description
        self._shared: dict[int, _Shared | None] = {}
        self._revisions: dict[int, Revision] = {}
        self._commands: dict[tuple[int, str | None], CommandChanges | None] = {}
        self._by_times: dict[int, ByTimes] = {}
        self._from_parents: dict[int, dict[bool, Reason]] | None = None
        with store.read() as session:
            self._written = records.written(session, sweep.id)
            self._downstream = OwnOutput()
            for key in parents.downstream_ids(session, sweep):
                self._downstream |= records.written(session, key)
            found = parents.linked_or_remade(session, sweep)
            # Without its parent, nothing says that a merge is out of date.
            self._their_sweeps = list(filter(None, found)) if all(found) else []
            self._remaining = [] if all(found) else list(filter(None, found))
            self._shares = Shares.of_sweep(session, sweep, found)
            self._parents = self._shares.parents

    @cached_property
    def _upstream(self) -> list["Judge"]:
        return [Judge(self._store, parent) for parent in self._their_sweeps]

    @cached_property
    def _of_remaining(self) -> list[Reason]:
        """With one of several parents forgotten, nothing tells which items a change in another concerns."""
        return [
            Reason(f"{parent.name} has changed, and another parent is forgotten", is_certain=False)
            for parent in self._remaining
            if max(parent.created_at, parent.edited_at or 0) > (self._sweep.finished_at or 0)
            or any(ruling.indexes for ruling in Judge(self._store, parent).rulings())
        ]

    def rulings(self, span: range | None = None) -> Iterator[Ruling]:
        """Judge the done items of a span, or all. They come in no order, each with its first reason."""
        if span is None:
            with self._store.read() as session:
                span = range(items.total(session, self._sweep.id))
            if (yield from self._is_all_current()):
                return
        for window in done_items.pages(span, _WINDOW_ITEMS):
            with self._store.read() as session:
                kinds = results.kinds(session, self._sweep.id, window)
            alike = {kind: self._of_kind(kind) for kind in kinds}
            if None in alike.values():
                for page in done_items.pages(window, _PAGE_ITEMS):
                    with self._store.read() as session:
                        done = results.of_done(session, self._sweep.id, page)
                    found = yield from self._each(done)
                    yield from (Ruling([index], its[0]) for index, its in found.items() if its)
                    yield Ruling()
                continue
            for kind, its in alike.items():
                if its and kinds[kind] == len(window):
                    yield Ruling(window, its[0])
                elif its:
                    with self._store.read() as session:
                        indexes = results.indexes_of(session, self._sweep.id, window, kind)
                    yield Ruling(indexes, its[0])
            yield Ruling()

    def within(self, span: range | None = None) -> dict[int, Reason]:
        return {index: reason for indexes, reason in self.rulings(span) for index in indexes}

    def among(self, indexes: Iterable[int]) -> dict[int, Reason]:
        wanted = set(indexes)
        spans = as_ranges(sorted(wanted), gap=20)
        return {
            index: reason for span in spans for index, reason in self.within(span).items() if index in wanted
        }

    def reasons_of(self, some: Sequence[GoodResult]) -> dict[int, list[Reason]]:
        """Return all reasons of each result. They must ascend, and should lie close together."""
        steps = self._each(some)
        try:
            while True:
                next(steps)
        except StopIteration as end:
            return dict(end.value)

    def _is_all_current(self) -> Generator[Ruling, None, bool]:
        """This spares a look at each of a million items, where nothing has changed that any could have."""
        if self._parents or self._of_remaining or self._sweep.edition:
            return False
        with self._store.read() as session:
            keys = records.lasting_ids(session, self._sweep.id)
            early = revisions.without_records(session, self._sweep)
        for kind in (
            *(ResultKind(key, 0, None, False) for key in keys),
            *(ResultKind(None, key, None, False) for key in early),
        ):
            shared = self._record(kind.record)
            if (shared and shared.has_own) or self._of_kind(kind) != []:
                return False
            yield Ruling()
        return True

    def _of_kind(self, kind: ResultKind) -> list[Reason] | None:
        """Return the reasons that all items of a kind have, or None if each must be looked at."""
        shared = self._record(kind.record)
        commands = self._commands_since(shared.revision if shared else kind.revision, kind.changes)
        if kind.is_special or self._parents or (commands and commands.depend_on_the_item):
            return None
        if self._has_repeated_numbers(shared.revision if shared else kind.revision):
            return None
        if self._lacks_fingerprints(shared) and not (
            shared is None and self._times(kind.revision).is_all_older
        ):
            return None
        facts = ItemFacts(changed_commands=commands.of_all if commands else (), of_parents=self._of_remaining)
        return staleness.reasons(facts, shared.reasons if shared else [])

    def _each(self, some: Sequence[GoodResult]) -> Generator[Ruling, None, dict[int, list[Reason]]]:
        if not some:
            return {}
        span = range(some[0].number, some[-1].number + 1)
        of_parents = yield from self._of_parents(span)
        bases = self._bases(span)
        shared = {result.record: self._record(result.record) for result in some}
        own = patiently(lambda: self._of_own(some, shared))
        found = {}
        for result in some:
            its = shared[result.record]
            is_rewritten = result.ran_row != result.row
            changes = result.changes and json.dumps(result.changes)
            commands = self._commands_since(
                its.revision if its else result.revision, changes or None, is_rewritten
            )
            facts = ItemFacts(
                changed_commands=commands.of(result.number, result.ran_row, result.row) if commands else (),
                basis=result.basis,
                basis_now=bases.get(result.number),
                of_parents=of_parents(result.number) + self._of_remaining,
            )
            by_times = (
                self._times(result.revision).of(result, its.declared if its else None, span)
                if self._lacks_fingerprints(its)
                else []
            )
            if not result.accepted and self._has_repeated_numbers(its.revision if its else result.revision):
                by_times = [Reason(repeated_numbers.REASON), *by_times]
            found[result.number] = staleness.reasons(
                facts, its.reasons if its else [], own.get(result.number, []), by_times
            )
        return found

    def _of_own(
        self, some: Sequence[GoodResult], shared: dict[int | None, _Shared | None]
    ) -> dict[int, list[Reason]]:
        now = self._now()
        found = {}
        for result in some:
            if result.own:
                its = shared[result.record]
                found[result.number] = staleness.changes(
                    result.own, now, _among(its.paths if its else frozenset())
                )
                if result.own.unchecked and len(self.not_followed) < 100:
                    self.not_followed |= dict.fromkeys(staleness.not_followed(result.own, now))
        self.checked["own"] |= bool(found)
        return found

    def _now(self) -> Now:
        return Now(
            self._sweep,
            self._wanted,
            self._written,
            self._downstream,
            is_for_the_caller=self._is_for_the_caller,
        )

    @cached_property
    def _now_for_all(self) -> Now:
        return self._now()

    def _record(self, key: int | None) -> _Shared | None:
        if key is not None and key not in self._shared:
            with self._store.read() as session:
                record = records.find(session, key)
            self._shared[key] = None
            if record:
                then = record.dependencies
                now = self._now_for_all if len(self._shared) < 100 else self._now()
                reasons = patiently(lambda: staleness.changes(then, now))
                paths = frozenset(hash(file.path) for file in then.files) if record.has_own else frozenset()
                self._shared[key] = _Shared(
                    record.revision, record.has_own, reasons[:20], paths, then.declared
                )
                self.not_followed |= dict.fromkeys(staleness.not_followed(then, now))
                files = sum(bool(file.fingerprint.content) for file in then.files)
                self.checked |= Counter(file=files, package=len(then.packages), variable=len(then.variables))
        return None if key is None else self._shared[key]

    def _revision(self, key: int) -> Revision:
        if key not in self._revisions:
            with self._store.read() as session:
                self._revisions[key] = revisions.by_id(session, key)
        return self._revisions[key]

    def _commands_since(
        self, key: int, own_changes: str | None, is_rewritten: bool = False
    ) -> "CommandChanges | None":
        """Return None where nothing can have changed, since the bindings are slow to import."""
        if (key, own_changes) not in self._commands or (
            is_rewritten and not self._commands[key, own_changes]
        ):
            then = revisions.recipe_in(self._revision(key), self._sweep)
            now = revisions.next_recipe(self._sweep, json.loads(own_changes or "null"))
            now = replace(now, description=self._wanted, expect=then.expect)
            self._commands[key, own_changes] = None
            if is_rewritten or then != now:
                from orchestrator.files.records.commands import CommandChanges

                self._commands[key, own_changes] = CommandChanges(then, now)
        return self._commands[key, own_changes]

    def _has_repeated_numbers(self, key: int) -> bool:
        if key not in self._repeats and self._sweep.description.function:
            with self._store.read() as session:
                has_several = items.total(session, self._sweep.id) > 1
            self._repeats[key] = has_several and repeated_numbers.are_in(self._revision(key).description)
        return self._repeats.get(key, False)

    def _lacks_fingerprints(self, shared: _Shared | None) -> bool:
        """The item is from before there were records, or `--depends` has been given since it ran."""
        return shared is None or not set(self._sweep.options.depends) <= set(shared.declared)

    def _times(self, key: int) -> "ByTimes":
        if key not in self._by_times:
            from orchestrator.files.records.by_times import ByTimes

            self._by_times[key] = ByTimes(self._store, self._sweep, self._revision(key), self._now)
            self.checked["by times"] = 1
        return self._by_times[key]

    def _bases(self, span: range) -> dict[int, str]:
        if not self._parents:
            return {}
        if not self._sweep.options.follows_parents:
            return dict.fromkeys(span, self._basis_of_all)
        with self._store.read() as session:
            return self._shares.bases(session, span)

    @cached_property
    def _basis_of_all(self) -> str:
        with self._store.read() as session:
            return self._shares.bases(session, range(1))[0]

    def _of_parents(self, span: range) -> Generator[Ruling, None, Callable[[int], list[Reason]]]:
        """An item has at most one certain reason from its parents, and one that is not.

        A group's items may lie anywhere, so its parents are judged whole, and once.
        """
        share, has_shares = self._sweep.options.share, self._sweep.options.follows_parents
        if share or self._from_parents is None:
            found: dict[int, dict[bool, Reason]] = defaultdict(dict)
            for parent, judge in zip(self._parents, self._upstream, strict=True):
                for indexes, reason in judge.rulings(parent.indexes_for(span, share) if share else None):
                    for whose in self._owners(parent, indexes) if indexes else ():
                        found[whose].setdefault(
                            reason.is_certain, staleness.from_upstream(reason, parent.name)
                        )
                    if not has_shares and True in found[0]:
                        break
                    yield Ruling()
                self.not_followed |= judge.not_followed
            self._from_parents = found
        known = self._from_parents
        return lambda index: list(known[index if has_shares else 0].values())

    def _owners(self, parent: Parent, indexes: Sequence[int]) -> Iterable[int]:
        if not self._sweep.options.follows_parents:
            return [0]
        with self._store.read() as session:
            return self._shares.owners(session, parent, indexes)


def _among(hashes: frozenset[int]) -> Callable[[str], bool]:
    return lambda path: hash(path) in hashes
