"""Find the items that a choice names, and say why if it names none."""

import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice

from orchestrator import views
from orchestrator.condor.language.expansion import Expansion
from orchestrator.core import units
from orchestrator.core.lifecycle.states import NOT_DONE, Cause, ItemState
from orchestrator.core.status import messages
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.selection import Choice, as_ranges, spans_within
from orchestrator.errors import InputError
from orchestrator.files import products, streams
from orchestrator.files.last_words import LastWords
from orchestrator.files.records.judging import Judge
from orchestrator.store import bulk
from orchestrator.store.database import Session, Store
from orchestrator.store.status import queries
from orchestrator.store.sweeps import done_items, items, revisions, selection, sweeps
from orchestrator.store.sweeps.selection import Candidate
from orchestrator.store.tables import Item, Sweep

_WINDOW_ITEMS = 100_000  # one read may pass over this many items, since the poll waits for it
_PAGE_ITEMS = 50  # on the status page
_PAGE_CANDIDATES = 300
_VERDICTS = {None: "done", True: "stale", False: "unchecked"}  # by whether its reason is certain


@dataclass(frozen=True, kw_only=True)
class Found:
    items: list[views.Item]
    searched: range  # the indexes of which `items` holds every match
    gave_up: bool  # time ran out before the page was full


def pages(store: Store, sweep: Sweep, choice: Choice) -> Iterator[dict[int, str | None]]:
    """Yield the chosen indexes in order, each with the reason for which it is missing."""
    with store.read() as session:
        selection.check_indexes(session, sweep, choice.indexes)
        total = items.total(session, sweep.id)
    steps = _search(store, sweep, choice, range(total), done_items.PAGE, LastWords(store, sweep))
    return (found for found, _ in steps if found)


def one_page(
    store: Store, sweep: Sweep, choice: Choice, among: range, *, backwards: bool = False, seconds: float = 0.5
) -> Found:
    """Return the first or last page of matches among these indexes. No link to a stderr is followed."""
    deadline = time.monotonic() + seconds
    words = LastWords(store, sweep, follow_link=False)
    indexes: list[int] = []
    left = among
    for found, rest in _search(store, sweep, choice, among, _PAGE_CANDIDATES, words, backwards=backwards):
        indexes += sorted(found, reverse=backwards)
        left = rest
        if len(indexes) > _PAGE_ITEMS or time.monotonic() > deadline:
            break
    shown = sorted(indexes[:_PAGE_ITEMS])
    if is_full := len(indexes) > _PAGE_ITEMS:
        searched = range(shown[0], among.stop) if backwards else range(among.start, shown[-1] + 1)
    elif left:
        searched = range(left.stop, among.stop) if backwards else range(among.start, left.start)
    else:
        searched = among
    with store.read() as session:
        page = queries.with_attempts(session, sweep, selection.load(session, sweep, shown))
    return Found(
        items=list(judged(page, lambda: Judge(store, sweep))),
        searched=searched,
        gave_up=bool(left) and not is_full,
    )


def _search(
    store: Store,
    sweep: Sweep,
    choice: Choice,
    left: range,
    most: int,
    words: LastWords,
    *,
    backwards: bool = False,
) -> Iterator[tuple[dict[int, str | None], range]]:
    """After each short read, yield the matches that it has brought and the indexes that are left."""
    wanted = "stale" if choice.stale else choice.shown_as
    judge = Judge(store, sweep) if wanted in _VERDICTS.values() else None
    if judge and not choice.states:
        choice = replace(choice, states=[ItemState.DONE])
    files = products.DoneProducts(sweep)
    if choice.message and not choice.states:  # what a healthy item says is no error
        choice = replace(choice, states=NOT_DONE)
    # Small windows let those without a chosen index be passed over, and bound the look for missing files.
    size = most if choice.indexes or choice.missing else _WINDOW_ITEMS
    while left:
        window = left[-size:] if backwards else left[:size]
        rows: dict[int, Candidate] = {}
        if spans := spans_within(choice.indexes or [window], window):
            with store.read() as session:
                rows = selection.candidates(session, sweep, choice, window, most, backwards=backwards)
        if len(rows) == most:
            window = range(min(rows), window.stop) if backwards else range(window.start, max(rows) + 1)
        left = left[: -len(window)] if backwards else left[len(window) :]
        found: dict[int, str | None] = {
            index: None
            for index, (row, _, _) in rows.items()
            if any(index in span for span in spans) and all(test.holds(row.params) for test in choice.where)
        }
        if choice.message and found:
            said = words.of({index: rows[index].row for index in found})
            found = {index: None for index, line in said.items() if messages.matches(choice.message, line)}
        if judge:
            verdicts = {index: reason.is_certain for index, reason in judge.among(found).items()}
            found = {index: None for index in found if _VERDICTS[verdicts.get(index)] == wanted}
        if choice.missing and found:
            lacking = {index: f"{path} {what}." for index, path, what in files.lacking(store, window)}
            found = {
                index: lacking.get(index)
                for index in found
                if index in lacking or rows[index][1:] == (ItemState.FAILED, Cause.MISSING_OUTPUT)
            }
        yield found, left


def narrowed(store: Store, sweep: Sweep, choice: Choice, states: Sequence[ItemState]) -> Choice | None:
    """Return the same items as a choice that SQL can judge, or None if there are none.

    That way no file is read under the write lock.
    """
    indexes = (
        [index for page in pages(store, sweep, replace(choice, states=states)) for index in page]
        if states
        else []
    )
    return Choice(indexes=as_ranges(indexes), states=states) if indexes else None


def listed(store: Store, sweep: Sweep, choice: Choice) -> Iterator[views.Item]:
    judge = cache(lambda: Judge(store, sweep))
    for page in pages(store, sweep, choice):
        for item in described(store, sweep, list(page), judge):
            yield item if item.stale else replace(item, reason=page[item.index] or item.reason)


def judged(found: Sequence[views.Item], judge: Callable[[], Judge]) -> Iterator[views.Item]:
    done = [item.index for item in found if item.state is ItemState.DONE]
    reasons = judge().among(done) if done else {}
    for item in found:
        if reason := reasons.get(item.index):
            yield replace(item, stale=reason.is_certain or None, reason=reason.sentence)
        else:
            yield item


def described(
    store: Store, sweep: Sweep, indexes: Sequence[int], judge: Callable[[], Judge] | None = None
) -> Iterator[views.Item]:
    """Yield these items, with the command line of each attempt."""
    expansions: dict[int | None, Expansion] = {}
    for some in bulk.of(indexes):
        with store.read() as session:
            found = selection.load(session, sweep, some)
            shown = queries.with_attempts(session, sweep, found)
            runs = iter(_runs(session, sweep, found, expansions))
        for item in judged(shown, judge or (lambda: Judge(store, sweep))):
            yield replace(
                item, attempts=[replace(attempt, command=_command(*next(runs))) for attempt in item.attempts]
            )


def _runs(
    session: Session, sweep: Sweep, found: Sequence[Item], expansions: dict[int | None, Expansion]
) -> list[tuple[Expansion, int, Row]]:
    by_index = {item.index: item for item in found}
    runs = []
    for attempt, job in queries.jobs_of(session, sweep, list(by_index)):
        item = by_index[attempt.index]
        if job.revision not in expansions:
            recipe = revisions.recipe_at(session, sweep, job.revision)
            expansions[job.revision] = Expansion(recipe, streams.COMMAND_LINE)
        runs.append((expansions[job.revision], item.index, attempt.row or item.row))
    return runs


def _command(expansion: Expansion, index: int, row: Row) -> str | None:
    try:
        return streams.command_line(expansion.of(index, row))
    except InputError:
        return None


def unknown_parameter(store: Store, sweep: Sweep, choice: Choice) -> str | None:
    with store.read() as session:
        columns = list(sweeps.item(session, sweep, items.total(session, sweep.id) - 1).row.params)
    for condition in choice.where:
        if condition.name.lower() not in map(str.lower, columns):
            known = (
                f"Its parameters are {', '.join(columns)}." if columns else "Its items have no parameters."
            )
            return f"No item of {sweep.name} has a parameter {condition.name}. {known}"
    return None


def why_none(store: Store, sweep: Sweep, choice: Choice, verb: str) -> str:
    """`verb` is what was to be done to the chosen items, such as `retry`."""
    name = sweep.name
    if unknown := unknown_parameter(store, sweep, choice):
        return unknown
    for part, lack in _parts(choice):
        if not any(pages(store, sweep, part)):
            return f"No item of {name} {lack}."
    states = Counter(
        "dropped" if item.dropped else item.state for item in islice(listed(store, sweep, choice), 10_000)
    )
    if not states:
        return f"No item of {name} meets all of these at once, although some meet each."
    if not choice:
        return f"No item of {name} has failed. --state, --stale and --missing choose others."
    counted = ", ".join(f"{units.counted(count, 'item')} {state}" for state, count in states.items())
    hint = (
        " Add --state done to run done items again." if verb == "retry" and ItemState.DONE in states else ""
    )
    return f"Nothing to {verb}: the choice has {counted}.{hint}"


def _parts(choice: Choice) -> Iterable[tuple[Choice, str]]:
    yield from ((Choice(where=[condition]), f"has {condition}") for condition in choice.where)
    if choice.states:
        yield Choice(states=choice.states), f"is {' or '.join(choice.states)}"
    if choice.causes:
        yield Choice(causes=choice.causes), f"has the cause {' or '.join(choice.causes)}"
    if choice.message:
        yield (
            Choice(message=choice.message, states=choice.states),
            f"ended with the message {choice.message!r}",
        )
    if choice.stale:
        yield (
            Choice(stale=True),
            "is stale. An edited submit file or environment counts after `htco run --update`",
        )
    if choice.missing:
        yield (
            Choice(missing=True),
            "that is done lacks its files, as far as --expect or the submit file names them",
        )
