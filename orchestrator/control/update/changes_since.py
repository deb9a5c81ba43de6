"""Say what has changed since a sweep's items ran, so that old results do not pass for new ones."""

import logging
import time
from collections import Counter
from datetime import datetime

from orchestrator.condor.language.macros import Commands
from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.sweeps.description import Description
from orchestrator.files import choosing, products, staleness
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items, items
from orchestrator.store.tables import Sweep

log = logging.getLogger(__name__)

_LOOK_SECONDS = 3  # this bounds the search for missing files, each a round trip on a network file system


def after_attaching(store: Store, sweep: Sweep, wanted: Description, changed_variables: list[str]) -> None:
    """A change, or that nothing will run, is logged as a warning, since Python hides lower levels."""
    sentences = [f"Attached to {sweep.name}, which was submitted earlier."]
    if sweep.finished_at:
        sentences.append(
            f"Nothing ran now: it ended on {datetime.fromtimestamp(sweep.finished_at):%Y-%m-%d at %H:%M}."
        )
    changes = [stale_in_words(sweep.name, staleness.reasons(store, sweep, wanted))]
    if changed_variables:
        changes.append(f"It keeps its earlier {', '.join(changed_variables)} until you run it with --update.")
    if sweep.finished_at:
        changes.append(
            _missing_in_words(store, sweep, f"`htco retry {sweep.name} --missing` runs those again.")
        )
    said = [change for change in changes if change] or ["Nothing has changed since."] * bool(
        sweep.finished_at
    )
    log.log(logging.WARNING if said else logging.INFO, "%s", " ".join([*sentences, *said]))


def after_update(store: Store, sweep: Sweep, new: int, gone: int) -> None:
    with store.read() as session:
        done = items.counts(session, sweep.id)[ItemState.DONE]
    stale = staleness.reasons(store, sweep)
    if stale:
        log.warning("%s", stale_in_words(sweep.name, stale))
    dropped = f"{gone:,} dropped, " if gone else ""
    log.info(
        "Updated %s: %s%s new, %s done, of which %s stale.",
        sweep.name,
        dropped,
        f"{new:,}",
        f"{done:,}",
        f"{stale.total():,}",
    )


def stale_in_words(name: str, reasons: Counter[str]) -> str | None:
    if not reasons:
        return None
    count = reasons.total()
    why = "; ".join(reason for reason, _ in reasons.most_common(3))
    return (
        f"{units.counted(count, 'item')} of {name} {'is' if count == 1 else 'are'} stale: {why}. "
        f"`htco retry {name} --stale` runs {'it' if count == 1 else 'them'} again."
    )


def warn_of_unwritten_outputs(store: Store, sweep: Sweep) -> None:
    """On a shared file system HTCondor transfers nothing, and so never notices a missing output."""
    names_outputs = any(
        Commands(block.commands).text("transfer_output_files") for block in sweep.description.blocks
    )
    remedy = "The file names it in transfer_output_files. With --expect, such an item would fail."
    if names_outputs and not sweep.options.expect and (words := _missing_in_words(store, sweep, remedy)):
        log.warning("%s", words)


def _missing_in_words(store: Store, sweep: Sweep, remedy: str) -> str | None:
    with store.read() as session:
        total = items.total(session, sweep.id)
    files = products.DoneProducts(sweep)
    deadline = time.monotonic() + _LOOK_SECONDS
    lacking: list[tuple[int, str]] = []
    scope = ""
    for page in done_items.pages(range(total)):
        if time.monotonic() > deadline:
            scope = f" among the first {page.start:,}"
            break
        lacking += choosing.missing_within(store, sweep, files, page)
    if not lacking:
        return None
    lack = "lacks" if len(lacking) == 1 else "lack"
    return (
        f"{units.counted(len(lacking), 'done item')}{scope} {lack} a file, such as {lacking[0][1]}. {remedy}"
    )
