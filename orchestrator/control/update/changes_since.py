"""Say what has changed since a sweep's items ran, so that old results do not pass for new ones."""

import logging
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime

from orchestrator.condor.language.macros import Commands
from orchestrator.core import units
from orchestrator.core.records import staleness
from orchestrator.core.records.record import Dependencies
from orchestrator.core.records.staleness import Standing
from orchestrator.core.sweeps.description import Description
from orchestrator.files import products
from orchestrator.files.records import census, refreshing
from orchestrator.files.records.judging import Judge
from orchestrator.store.database import Store
from orchestrator.store.status import queries
from orchestrator.store.sweeps import done_items, items, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.wording import worded

log = logging.getLogger(__name__)

_LOOK_SECONDS = 3  # this bounds the search for missing files, each a round trip on a network file system


def after_attaching(
    store: Store, sweep: Sweep, wanted: Description, changed_variables: list[str], clock: Callable[[], float]
) -> None:
    """A change, or that nothing will run, is logged as a warning, since Python hides lower levels."""
    sentences = [f"Attached to {sweep.name}, which was submitted earlier."]
    if sweep.finished_at:
        sentences.append(
            f"Nothing ran now: it ended on {datetime.fromtimestamp(sweep.finished_at):%Y-%m-%d at %H:%M}."
        )
    changes = _reinstate(store, sweep, clock)
    judge = Judge(store, sweep, wanted)
    tally = census.whole(judge, clock())
    changes += staleness.remarks(sweep.name, tally)
    if changed_variables:
        changes.append(f"It keeps its earlier {', '.join(changed_variables)} until you run it with --update.")
    if sweep.finished_at and (missing := _missing_in_words(store, sweep)):
        changes.append(missing)
    if sweep.finished_at and not tally.stale and not tally.unchecked and not changed_variables:
        changes.insert(0, _unchanged_in_words(judge.checked, has_parents=bool(sweep.parent_ids)))
    log.log(logging.WARNING if changes else logging.INFO, "%s", worded(" ".join([*sentences, *changes])))


def _reinstate(store: Store, sweep: Sweep, clock: Callable[[], float]) -> list[str]:
    count = sum(refreshing.reinstate(store, sweep, clock))
    return [f"The earlier results of {units.counted(count, 'item')} hold again."] * bool(count)


def _unchanged_in_words(checked: Counter[str], *, has_parents: bool) -> str:
    things = [
        "its commands",
        *(units.counted(checked[kind], kind) for kind in ("file", "package", "variable") if checked[kind]),
        *["each item's own files"] * checked["own"],
        *["the times of its files"] * checked["by times"],
        *["its parents' results"] * has_parents,
    ]
    return f"Checked and unchanged: {', '.join(things)}."


def after_update(store: Store, sweep: Sweep, new: int, gone: int, clock: Callable[[], float]) -> None:
    said = _reinstate(store, sweep, clock)
    with store.read() as session:
        sweep = sweeps.by_id(session, sweep.id)
    status = census.status(store, sweep, clock())
    for sentence in (*said, *staleness.remarks(sweep.name, status)):
        log.warning("%s", worded(sentence))
    dropped = f"{gone:,} dropped, " if gone else ""
    log.info(
        "Updated %s: %s%s new, %s done, of which %s stale.",
        *(sweep.name, dropped, f"{new:,}", f"{queries.done_in(status):,}", f"{status.stale:,}"),
    )


def warn_of_what_is_not_followed(sweep: Sweep, name: str, shared: Dependencies) -> None:
    """A sweep that is only submitted should not learn of this when it has ended."""
    words = [
        f"{staleness.shown(path, sweep.description.folder)} {why}" for path, why in shared.unchecked.items()
    ]
    for sentence in staleness.remarks(name, Standing(checked_at=0, not_followed=words[:5])):
        log.warning("%s", worded(sentence))


def warn_of_unwritten_outputs(store: Store, sweep: Sweep) -> None:
    """On a shared file system HTCondor transfers nothing, and so never notices a missing output."""
    names_outputs = any(
        Commands(block.commands).text("transfer_output_files") for block in sweep.description.blocks
    )
    remedy = "The file names it in transfer_output_files. With --expect, such an item would fail."
    if names_outputs and not sweep.options.expect and (words := _missing_in_words(store, sweep, remedy)):
        log.warning("%s", worded(words))


def warn_of_missing_files(store: Store, sweep: Sweep) -> None:
    if sweep.options.expect and (words := _missing_in_words(store, sweep)):
        log.warning("%s", words)


def _missing_in_words(store: Store, sweep: Sweep, remedy: str = "") -> str | None:
    remedy = remedy or f"`htco refresh {sweep.name}` runs those again."
    with store.read() as session:
        total = items.total(session, sweep.id)
    files = products.DoneProducts(sweep)
    deadline = time.monotonic() + _LOOK_SECONDS
    lacking: list[tuple[int, str, str]] = []
    scope = ""
    for page in done_items.pages(range(total)):
        if time.monotonic() > deadline:
            scope = f" among the first {page.start:,}"
            break
        lacking += files.lacking(store, page)
    if not lacking:
        return None
    lack = "lacks" if len(lacking) == 1 else "lack"
    first = " ".join(lacking[0][1:]) + ", for one" * (len(lacking) > 1)
    return f"{units.counted(len(lacking), 'done item')}{scope} {lack} a file: {first}. {remedy}"
