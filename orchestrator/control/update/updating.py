"""Compare a sweep with its file as it is now, and bring it in line: all of it, or nothing."""

import json
import re
import tempfile
from array import array
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import cache
from itertools import islice, repeat
from typing import IO, Any

from orchestrator.condor.language import words
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import is_command
from orchestrator.condor.submit.environment import changed_variables
from orchestrator.control.intake import expecting, ordering
from orchestrator.control.steer import settings, steering
from orchestrator.core import units
from orchestrator.core.lifecycle.states import SweepState
from orchestrator.core.sweeps.description import LOGIN, NUMBERING, Description, Row, without_parents
from orchestrator.core.sweeps.updating import EditKind, ItemEdit, Match, Matcher, as_text, changed_commands
from orchestrator.errors import InputError, UnavailableError
from orchestrator.files.products import DoneProducts
from orchestrator.inputs.limits import refuse_too_many
from orchestrator.inputs.tables import parameters
from orchestrator.store import bulk
from orchestrator.store.database import Store
from orchestrator.store.sweeps import (
    done_items,
    edits,
    items,
    large_updates,
    revisions,
    selection,
    sweeps,
    updates,
)
from orchestrator.store.tables import Sweep

_IN_MEMORY_BYTES = 2**24
_TRIES = 20

RowMaker = Callable[[Iterable[Any]], Iterable[Row]]


class _Rows:
    """Items that wait for the commit. Beyond a few megabytes they wait in a file."""

    def __init__(self, file: IO[str]) -> None:
        self._file = file
        self.count = 0

    def add(self, index: int, text: str, rank: float = 0) -> None:
        self._file.write(f"{index} {rank!r} {text}\n")
        self.count += 1

    def as_stored(self) -> Iterator[tuple[int, float, str]]:
        self._file.seek(0)
        for line in self._file:
            index, rank, text = line[:-1].split(" ", 2)
            yield int(index), float(rank), text

    def parsed(self) -> Iterator[tuple[int, Row]]:
        return ((index, Row(**json.loads(text))) for index, _, text in self.as_stored())


@dataclass(kw_only=True)
class Difference:
    sweep: Sweep  # as it was when it was compared
    description: Description
    commands: list[str]
    variables: list[str]
    new: _Rows
    rewritten: _Rows
    back: list[int] = field(default_factory=list)  # items that had been dropped
    gone: list[int] = field(default_factory=list)
    without_block: list[int] = field(default_factory=list)
    matched: "array[int]" = field(default_factory=lambda: array("i"))  # each given item's index

    @property
    def in_words(self) -> list[str]:
        """The list is empty if nothing differs. The environment varies by login, and is left out."""
        more = f" and {len(self.commands) - 5} more" if len(self.commands) > 5 else ""
        is_other_function = self.sweep.description.function != self.description.function
        what = "the function, or a value that it uses," if is_other_function else ", ".join(self.commands[:5])
        parts = {
            f"{what}{more} changed": self.commands,
            f"{units.counted(self.new.count + len(self.back), 'item')} added": self.new.count or self.back,
            f"{units.counted(len(self.gone), 'item')} gone": self.gone,
            f"{units.counted(self.rewritten.count, 'item')} changed": self.rewritten.count,
        }
        return [text for text, applies in parts.items() if applies]


@contextmanager
def compared(
    store: Store, sweep: Sweep, description: Description, rows: Iterable[Row], *, adding: bool = False
) -> Iterator[Difference]:
    """With `adding`, the rows come on top of the stored ones."""
    old = sweep.description
    login = {name: text for name, text in description.macros.items() if name == LOGIN}
    description = replace(
        description, macros=old.macros | login
    )  # $(SUBMIT_TIME) and the date stay the sweep's
    is_other_kind = old.blocks[0].literal != description.blocks[0].literal
    with _spool() as new, _spool() as rewritten:
        found = Difference(
            sweep=sweep,
            description=description,
            commands=changed_commands(old, description)
            + ["the source of its items"] * is_other_kind
            + ["--stage or --env"] * (old.cargo.asked != description.cargo.asked),
            variables=changed_variables(old, description),
            new=_Rows(new),
            rewritten=_Rows(rewritten),
        )
        if sweep.options.follows_parents:
            _compare_shared_row(store, found, rows)
        else:
            _match(store, found, rows, adding=adding)
        yield found


def _compare_shared_row(store: Store, found: Difference, rows: Iterable[Row]) -> None:
    """Such items follow their parents' by themselves. Only those of `--fan-in` have a row from the file."""
    last = deque(rows, maxlen=1)  # reading them runs the checks
    for page in items.rows(store, found.sweep.id) if found.sweep.options.fan_in else ():
        for index, row in page:
            if without_parents(row) != last[0]:
                found.rewritten.add(index, as_text(last[0]))


def _spool() -> "tempfile.SpooledTemporaryFile[str]":
    return tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES, "w+", encoding="utf-8", newline="\n")


def _match(store: Store, found: Difference, rows: Iterable[Row], *, adding: bool) -> None:
    sweep, blocks = found.sweep, found.description.blocks
    with store.read() as session:
        total = items.total(session, sweep.id)
        columns = set(items.at(session, sweep.id, total - 1).row.params)
    texts = [[*block.commands.values(), *sweep.options.expect, *sweep.options.depends] for block in blocks]
    reached = [Commands(block.commands).reach(its) for block, its in zip(blocks, texts, strict=True)]
    numbered = {number for number, names in enumerate(reached) if names & NUMBERING}
    matcher = Matcher(
        updates.stored_rows(store, sweep.id, total), total, sweep.description, found.description, numbered
    )
    is_used = _usage_test(found.description, set().union(*reached))
    rank = cache(lambda: ordering.ranking(store, sweep))

    def note(position: int, row: Row, match: Match) -> None:
        if match.is_new:
            found.new.add(match.number, str(match.text), rank()(match.number, row.params))
        elif match.text is not None and not adding:
            found.rewritten.add(match.number, match.text)
        if match.is_back:
            found.back.append(match.number)
        found.matched[position] = match.number

    with _spool() as file:
        unmatched = _Rows(file)
        for position, row in enumerate(rows):
            found.matched.append(0)
            if match := matcher.match(position, row):
                note(position, row, match)
            elif adding or (not unmatched.count and all(map(is_used, (*columns, *row.params)))):
                note(position, row, matcher.as_new(position, row))
            else:
                unmatched.add(position, as_text(row))
        if first := next(unmatched.parsed(), None):
            both = columns & first[1].params.keys()
            # Where the job uses no parameter, they are all that tells its items apart.
            counts = is_used if any(map(is_used, first[1].params)) else both.__contains__
            matcher.loosen(updates.stored_rows(store, sweep.id, total), counts)
        for position, row in unmatched.parsed():
            note(position, row, matcher.match_loosely(position, row) or matcher.as_new(position, row))
    refuse_too_many(total + found.new.count)
    if not adding:
        found.gone = matcher.gone()
        found.without_block = matcher.without_block()


def _usage_test(description: Description, reached: set[str]) -> Callable[[str], bool]:
    """A test for whether a parameter can reach the job. A function gets its whole input."""
    texts = (text for block in description.blocks for text in block.commands.values())
    may_use_any = bool(description.function) or any(re.search(r"\$\w*\([^()]*\$", text) for text in texts)

    @cache
    def is_used(name: str) -> bool:
        macro = words.macro_for(name) if description.map_folder else name
        return may_use_any or macro.lower() in reached or is_command(macro) or bool(re.search("[.+]", macro))

    return is_used


def apply(
    store: Store,
    found: Difference,
    options: Mapping[str, Any],
    clock: Callable[[], float],
    *,
    adding: bool = False,
) -> bool:
    """Returns False, and changes nothing, if another command has changed the sweep since it was compared."""
    chosen = found.sweep.options.updated(options)
    recipe = replace(revisions.next_recipe(found.sweep), description=found.description, expect=chosen.expect)
    pages = (
        expecting.existing(store, found.sweep, recipe, found.new.parsed(), found.sweep, clock())
        if chosen.skip_existing
        else ()
    )
    existing = {index: updates.skipped(index, entry) for page in pages for index, entry in page.items()}
    changes = _item_edits(store, found, existing, adding=adding)
    first = list(islice(changes, large_updates.SLICE))
    staged = large_updates.stage(store, changes)
    try:
        with store.write() as session:
            now = clock()
            sweep = sweeps.get(session, found.sweep.name)
            if (sweep.id, sweep.edition) != (found.sweep.id, found.sweep.edition) or sweep.update_id:
                return False
            steering.refuse_new_work(sweep)
            earlier = sweep.description
            edits.set_description(sweep, found.description)
            settings.forget_changes(session, sweep, found.commands)
            large_updates.commit(session, sweep, staged, earlier, now)
            has_other_environment = bool(found.variables) or earlier.macros != found.description.macros
            has_other_environment |= earlier.cargo.environment != found.description.cargo.environment
            if found.commands or has_other_environment:
                updates.recall_unstarted(session, sweep)
            if found.in_words or has_other_environment or first:
                updates.apply(session, sweep, first, now)
            settings.set_options(session, sweep, options, {})
            updates.follow_parents(session, sweep, now)
            # An update follows the repair of a halted sweep. More points for it are no repair.
            if not (adding and sweep.state is SweepState.HALTED):
                sweeps.take_up(session, sweep, now)
    finally:
        if staged is not None:
            large_updates.discard(store, staged)
    large_updates.finish(store, sweep.id, clock)
    return True


def _item_edits(
    store: Store, found: Difference, existing: Mapping[int, ItemEdit], *, adding: bool
) -> Iterator[ItemEdit]:
    yield from (ItemEdit(EditKind.BACK, index) for index in found.back)
    products = DoneProducts(found.sweep)
    for page in done_items.pages(sorted(found.back)):
        with store.read() as session:
            done = products.done_in(session, page, dropped=True)
        overwritten = (item.number for item in done if products.altered(item, products.of(item)))
        yield from (ItemEdit(EditKind.OVERWRITTEN, index) for index in overwritten)
    for index, rank, text in found.new.as_stored():
        yield ItemEdit(EditKind.ADDED if adding else EditKind.NEW, index, rank, text)
        if index in existing:
            yield existing[index]
    for some in bulk.of(found.without_block):
        with store.read() as session:
            homeless = selection.load(session, found.sweep, some)
        for item in homeless:
            yield ItemEdit(EditKind.REWRITTEN, item.index, text=as_text(replace(item.row, block=0)))
    yield from (ItemEdit(EditKind.REWRITTEN, *row) for row in found.rewritten.as_stored())
    yield from (ItemEdit(EditKind.GONE, index) for index in found.gone)


def add(
    store: Store, name: str, given: Iterable[Any], clock: Callable[[], float], rows_of: RowMaker | None = None
) -> list[int]:
    """Returns each item's index. One that the sweep has already is not added again."""
    items_given = list(given) if rows_of else parameters.as_list(given)
    for _ in range(_TRIES):
        with store.read() as session:
            sweep = sweeps.get(session, name)
            model = items.at(session, sweep.id, items.total(session, sweep.id) - 1).row
        if sweep.update_id is not None:
            large_updates.finish(store, sweep.id, clock)
            continue
        if sweep.description.parts:
            raise InputError(f"{name} splits files. To take in new ones, run its command with --update.")
        if sweep.options.follows_parents or not model.params:
            why = "come from its parents" if sweep.options.follows_parents else "have no parameters"
            raise InputError(f"Nothing can be added to {name}, since its items {why}.")
        rows = rows_of(items_given) if rows_of else _like(model, sweep.description, items_given)
        with compared(store, sweep, sweep.description, rows, adding=True) as found:
            if found.new.count:
                expecting.check_distinct(
                    store, sweep, sweep.options.expect, (row for _, row in found.new.parsed())
                )
            if not found.in_words or apply(store, found, {}, clock, adding=True):
                return list(found.matched)
    raise UnavailableError(f"Other commands keep changing {name}, so nothing was added. Try again.")


def _like(model: Row, description: Description, given: Iterable[Any]) -> Iterator[Row]:
    block = description.blocks[model.block]
    for params in parameters.like(model.params, block, given):
        yield from repeat(Row(block=model.block, params=params), block.repeat)
