"""Find out whether a sweep that has not asked for bundles should go on in them."""

import logging
import os
import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from statistics import median

from orchestrator.condor.language import paths
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.submit import bundle_rules, containers
from orchestrator.condor.usage import sample_from_note
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.records.record import Use
from orchestrator.core.submitting import shortness
from orchestrator.core.submitting.cargo import HEAVY_SECONDS
from orchestrator.core.submitting.shortness import Shortness
from orchestrator.files.records import looks
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.status import attempts
from orchestrator.store.submitting import pace
from orchestrator.store.sweeps import conditions, items, revisions, sweeps
from orchestrator.store.tables import Item, Sweep
from orchestrator.store.usage.records import load_records
from orchestrator.system.patience import ask, patiently
from workers.runtime.context import Context
from workers.tasks.top_up import bundling

log = logging.getLogger(__name__)

_JOBS_READ = 5
_PROGRAM_BYTES = 2**25
# A bundle's items share one job, so each would find the same ad and the same ids there.
_OWN_JOB = re.compile(rb"_CONDOR_JOB_AD|\.job\.ad|_CONDOR_CHIRP|condor_chirp|htchirp")


def review(context: Context, sweep: Sweep) -> int | None:
    """Returns how many more jobs it may queue while its items may yet prove short, or None for any number."""
    known, now = sweep.shortness, context.clock()
    if sweep.options.bundle is not None or sweep.options.asks_for_bundles:
        return None
    if known and known.edition == sweep.edition:
        return None
    cargo = sweep.description.cargo
    is_heavy = cargo.is_asked_for and cargo.setup_seconds >= HEAVY_SECONDS
    with context.store.read() as session:
        pending = items.counts(session, sweep.id)[ItemState.PENDING]
        is_worth_it = known or pending >= (2 if is_heavy else shortness.FEWEST_ITEMS)
        if not is_worth_it or not (item := bundling.may_bundle_unasked(context, session, sweep)):
            return None
        if known is None and is_heavy:
            known = Shortness(
                since=now, edition=0, item_seconds=None, longest_seconds=bundling.job_seconds(sweep) / 2
            )
        elif known is None:
            found = pace.of_sweep(session, sweep, now)
            if found.item_seconds is None:
                return shortness.jobs_before_timing(found)
            if found.item_seconds > (longest := _longest_short(context, session, sweep, found.item_seconds)):
                return None
            known = Shortness(since=now, edition=0, item_seconds=found.item_seconds, longest_seconds=longest)
    known = _with_files(context, sweep, item, replace(known, edition=sweep.edition))
    if sweep.shortness is None:
        said = f"Its items are short, but stay in jobs of their own: {known.obstacle}."
        log.info("sweep=%s %s", sweep.name, said if known.obstacle else known.note(sweep.name))
    conditions.note_shortness(sweep, known)
    with context.store.write() as session:
        if current := sweeps.if_unfinished(session, sweep.id):
            conditions.note_shortness(current, known)
    return None


def _longest_short(context: Context, session: Session, sweep: Sweep, item_seconds: float) -> float:
    transfers = []
    if shortness.SHORT_SECONDS < item_seconds <= sweep.options.bundle_seconds:
        latest = jobs.by_ids(session, attempts.latest_job_ids(session, sweep, _JOBS_READ))
        records = load_records(session, latest, context.settings.period_seconds, sample_from_note)
        transfers = [record.summary.get("transfer_seconds") or 0 for record in records]
    return shortness.longest_short(median(transfers or [0]), sweep.options.bundle_seconds)


def _with_files(context: Context, sweep: Sweep, item: Item, known: Shortness) -> Shortness:
    recipe = revisions.next_recipe(sweep, item.changes)
    with context.store.read() as session:
        scope = looks.scope_of(session, sweep)
        other = items.at(session, sweep.id, int(item.index == 0))
    found = looks.at(recipe, scope, [(item.index, item.row)]).found[item.index]
    code = [
        file.path for part in (found.shared, found.own) if part for file in part.files if file.use is Use.CODE
    ]
    expansion = Expansion(recipe, (*bundle_rules.OF_ITEM, "should_transfer_files"))
    job, theirs = (expansion.of(one.index, one.row) for one in (item, other))
    own = set(paths.input_files(job, sweep.description.folder))
    own -= set(paths.input_files(theirs, sweep.description.folder))
    sent = own if containers.transfer_mode(job.get) != "no" else ()
    reader, size = patiently(lambda: (next(filter(_reads_its_job, code), None), sum(map(_size, sent))))
    if _OWN_JOB.search(job.get("arguments", "").encode(errors="replace")):
        reader = "their command line"
    obstacle = reader and f"{reader} may read its job's ad"
    return replace(known, obstacle=obstacle, most_items=shortness.most_items(size))


def _reads_its_job(path: str) -> bool:
    def search(path: str) -> bool:
        with open(path, "rb") as file:
            return bool(_OWN_JOB.search(file.read(_PROGRAM_BYTES)))

    with suppress(OSError):
        return ask(os.path.isfile, path) and ask(search, path)
    return False


def _size(path: str) -> int:
    def weigh(path: str) -> int:
        return sum(one.stat().st_size for one in (Path(path), *Path(path).rglob("*")) if one.is_file())

    with suppress(OSError):
        return ask(weigh, path)
    return 0
