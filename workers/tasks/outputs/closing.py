"""Close the records of attempts that have ended, and settle which of their files stand."""

import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from orchestrator.core.records import sealing
from orchestrator.core.records.mentions import LISTING_SUFFIXES, suffix_of
from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.patterns import Ignored
from orchestrator.core.records.record import (
    UNREACHED,
    Checkout,
    Dependencies,
    Harvest,
    ItemEntry,
    Use,
    is_incomplete,
)
from orchestrator.core.records.sealing import JobRun, Sealed, Watch
from orchestrator.core.recovery.results import Results
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import keeping, manifests, products, result_folders
from orchestrator.files.call_packs import Packs
from orchestrator.files.keeping import Shelf
from orchestrator.files.records import looks, opened
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.finder import Finder, ItemDependencies
from orchestrator.files.unnamed_outputs import Copies
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.records import records, results
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import parents, revisions
from orchestrator.store.sweeps.shares import Shares
from orchestrator.store.tables import Job, Record, Sweep
from orchestrator.system.patience import patiently
from workers.runtime.context import Context

_MOST_WRITTEN = 1000
_PARENT_RAN = "its parents ran again while its job was under way"


class _Ended(NamedTuple):
    number: int  # the item's index
    row: Row
    record: int | None
    own: Dependencies | None
    leftovers: dict[str, str]
    basis: str | None
    shelf: Shelf
    harvests: Sequence[Harvest | None]  # of its last good result
    is_done: bool
    has_run: bool


@dataclass(frozen=True)
class _Closed:
    ended: _Ended
    before: Record | None
    shared: Dependencies | None
    own: Dependencies | None
    outputs: list[str] | None = None
    harvests: list[Harvest | None] | None = None
    made: int | None = None


def circumstances(job: Job, busy_since: float | None = None) -> JobRun:
    """The start of a job's first run is not kept. It may have left a checkpoint, so its submit stands in."""
    started_at = job.started_at if job.starts == 1 and job.started_at else job.submitted_at
    started_at = min(started_at, jobs.trace_of(job).sending_at or started_at)
    return JobRun(
        submitted_at=job.submitted_at,
        started_at=started_at,
        busy_since=min(started_at, busy_since or started_at),
        is_spooled=job.spooled,
    )


class Closer:
    """Serves some attempts of one sweep that have all ended, so that one look at a file does for all."""

    def __init__(self, context: Context, sweep: Sweep) -> None:
        self._context = context
        self._sweep = sweep
        self._disk = Disk(4 * looks.READ_BYTES)
        self._ignored = Ignored(sweep.options.ignore, sweep.description.folder)
        self._closed: dict[int, list[_Closed]] = {}  # by job
        self._recipes: dict[int | None, tuple[Recipe, products.Products]] = {}
        self._records: dict[int | None, Record | None] = {}
        self._finders: dict[int | None, Finder] = {}
        self._again: dict[int, Dependencies] = {}
        self._has_other_code: dict[int, bool] = {}
        self._sealed: dict[object, Sealed] = {}
        self._with_nothing_else: dict[tuple[int, int], Dependencies] = {}  # by job and record
        self._checkouts: dict[int, Checkout] = {}
        self._learnt = OwnOutput()
        self._packs = Packs(sweep.description)
        self._paths: dict[int, set[str]] = {}  # of each sealed set of shared dependencies
        with context.store.read() as session:
            self._scope = looks.scope_of(session, sweep)
            self._proven = records.proven_code(session, sweep.id)
            self._busy_since = jobs.first_start(session, sweep)
            theirs = list(filter(None, parents.linked(session, sweep)))
            is_edited = any(one.edited_at for one in theirs)
            self._shares = Shares.of_sweep(session, sweep, None if is_edited else ())

    def close(self, told: Sequence[tuple[Job, Results]]) -> None:
        """The jobs must all have ended, or none. This only reads, so it can be repeated."""
        settled = (
            None if told[0][0].state.is_final else [index for _, found in told for index in found.settled]
        )
        live: dict[int, list[Any]] = {job.id: [] for job, _ in told}
        with self._context.store.read() as session:
            for attempt in attempts.to_close(session, self._sweep.id, list(live), settled):
                live[attempt.job].append(attempt)
            ended = [
                (job, one) for job, found in told for one in self._ended(session, job, found, live[job.id])
            ]
            rerun = {
                one.number for job, one in ended if one.is_done and self._has_parent_run(session, job, one)
            }
        closed = patiently(lambda: [self._close(job, one, one.number in rerun) for job, one in ended])
        self._closed |= {key: [] for key in live}
        for (job, _), its in zip(ended, closed, strict=True):
            self._closed[job.id].append(its)
        for record in {one.before.id: one.before for one in closed if one.before}.values():
            if record.id not in self._checkouts:
                folder = self._sweep.description.folder
                known = record.checkout or next(iter(self._checkouts.values()), None)
                self._checkouts[record.id] = known or looks.checkout(folder, record.dependencies)

    def _ended(self, session: Session, job: Job, found: Results, live: Sequence[Any]) -> list[_Ended]:
        if job.revision not in self._recipes:
            recipe = revisions.recipe_at(session, self._sweep, job.revision)
            self._recipes[job.revision] = (recipe, products.Products(recipe))
        done, begun, handed_back = set(found.done), {*found.outcomes, *found.begun}, set(found.handed_back)
        ended = []
        for attempt in live:
            if attempt.record not in self._records:
                self._records[attempt.record] = records.find(session, attempt.record)
            is_untold = job.starts > 0 and not found.complete and attempt.index not in handed_back
            has_run = attempt.index in begun or is_untold
            shelf = Shelf(self._sweep.id, attempt.done_by)
            ended.append(
                _Ended(
                    attempt.index,
                    attempt.row or attempt.item_row,
                    attempt.record,
                    attempt.own,
                    attempt.leftovers or {},
                    attempt.next_basis,
                    shelf,
                    attempt.harvests or (),
                    attempt.index in done,
                    has_run,
                )
            )
        return ended

    def _has_parent_run(self, session: Session, job: Job, one: _Ended) -> bool:
        share = self._shares.of(session, one.number)
        return bool(share) and results.has_run_since(session, share, job.id)

    def _close(self, job: Job, one: _Ended, has_parent_run: bool) -> _Closed:
        recipe, its_products = self._recipes[job.revision]
        closed = _Closed(one, self._records[one.record], None, None)
        if closed.before and one.has_run:
            shared, own = self._seal(job, one, closed.before)
            own = replace(own, doubts=own.doubts | {"": _PARENT_RAN}) if has_parent_run else own
            own = self._with_opened(job, one, shared, own) if recipe.description.function else own
            closed = replace(closed, shared=shared, own=own or None)
        if one.is_done:
            files = its_products.of(one.number, one.row)
            prints = products.fingerprints(files, Disk(), are_expected=bool(recipe.expect))
            closed = replace(
                closed,
                outputs=prints,
                harvests=_harvests(its_products, one, files.outputs) if recipe.expect else None,
                made=looks.made(files, prints, recipe, (job.id, job.submitted_at, one.number)),
            )
        return closed

    def _seal(self, job: Job, one: _Ended, record: Record) -> tuple[Dependencies, Dependencies]:
        shared, own = record.dependencies, one.own or Dependencies()
        if not own and (job.id, record.id) in self._with_nothing_else:
            return self._with_nothing_else[job.id, record.id], own
        run = replace(
            circumstances(job, self._busy_since),
            has_precedent=record.code in self._proven,
            written=self._scope.written,
            copied=self._recipes[job.revision][0].description.copied,
        )
        if record.id not in self._again:
            self._again[record.id] = looks.again(shared, self._disk, self._ignored)
        own_now = looks.again(own, self._disk, self._ignored, shared.files)
        anew = None
        if self._may_lead_elsewhere(record.id, shared, self._again[record.id]) or _has_other_code(
            own, own_now
        ):
            anew = self._found_anew(job, one)
        key = (job.id, record.id, anew and id(anew.shared))
        if key not in self._sealed:
            watch = Watch(sealing.vouches(run, record.held_at, self._context.clock()), record.altered)
            self._sealed[key] = self._sealed_part(
                shared, self._again[record.id], anew and anew.shared, run, watch
            )
            self._learnt |= looks.learnt(
                self._sealed[key], self._scope, self._sweep.description.folder, one.row, is_shared=True
            )
        own_anew = anew and (anew.own or Dependencies())
        sealed = self._sealed_part(
            own,
            own_now,
            own_anew,
            replace(run, busy_since=run.started_at, is_shared=False),
            sealing.UNWATCHED,
        )
        if sealed.outputs and len(self._learnt.likely) < 1000:
            self._learnt |= looks.learnt(
                sealed, self._scope, self._sweep.description.folder, one.row, is_shared=False
            )
        if not own and anew is None:
            self._with_nothing_else[job.id, record.id] = self._sealed[key].dependencies
        return self._sealed[key].dependencies, sealed.dependencies

    def _with_opened(self, job: Job, one: _Ended, shared: Dependencies, own: Dependencies) -> Dependencies:
        found = opened.by_call(self._packs, one.number, attempts.stamp(job.id, job.submitted_at))
        if found is None:
            return own
        if found.written and len(self._scope.written.sure) + len(self._learnt.sure) < _MOST_WRITTEN:
            self._learnt |= found.outputs
        if id(shared) not in self._paths:
            self._paths[id(shared)] = {file.path for file in shared.files}
        folder = self._sweep.description.folder
        return opened.added(
            own, found, self._paths[id(shared)], self._disk, self._ignored, folder, job.submitted_at
        )

    def _may_lead_elsewhere(self, key: int, before: Dependencies, now: Dependencies) -> bool:
        if key not in self._has_other_code:
            self._has_other_code[key] = _has_other_code(before, now)
        return self._has_other_code[key]

    def _found_anew(self, job: Job, one: _Ended) -> ItemDependencies:
        if job.revision not in self._finders:
            self._finders[job.revision] = Finder(self._recipes[job.revision][0], self._scope, self._disk)
        return self._finders[job.revision].of(one.number, one.row)

    def _sealed_part(
        self,
        before: Dependencies,
        now: Dependencies,
        anew: Dependencies | None,
        run: JobRun,
        watch: Watch,
    ) -> Sealed:
        """Code that was edited before the job started may lead to other files, which are found `anew`."""
        if anew is not None:
            unknown = {file.path for file in before.files if file.fingerprint.content == UNREACHED}
            files = {file.path: file for file in (*anew.files, *now.files)}
            files |= {file.path: file for file in anew.files if file.path in unknown}
            # What is installed now need not be what the job has used.
            packages = {package.name: package for package in (*anew.packages, *before.packages)}
            now = replace(
                anew, files=tuple(files.values()), packages=tuple(packages[one.name] for one in anew.packages)
            )
        earlier = {file.path: file.fingerprint for file in before.files}
        changed = (file.path for file in now.files if file.fingerprint != earlier.get(file.path))
        times = {path: when for path in (*changed, *watch.altered) if (when := self._disk.changed_at(path))}
        sealed = sealing.seal(before, now, times, run, watch)
        if anew is None or sealed.dependencies.doubts:
            return sealed
        reached = {file.path for file in anew.files}
        kept = tuple(file for file in sealed.dependencies.files if file.path in reached)
        return sealed._replace(dependencies=replace(sealed.dependencies, files=kept))

    def store(self, session: Session, its_jobs: Iterable[Job]) -> None:
        keeper = records.Keeper(session, self._sweep.id, self._context.clock())
        entries = {}
        of_attempts = {}
        for closed in (one for job in its_jobs for one in self._closed[job.id]):
            one, before = closed.ended, closed.before
            key = None
            if before and closed.shared is not None:
                key = keeper.lasting(
                    before.revision,
                    closed.shared,
                    closed.own,
                    self._checkouts[before.id],
                    has_succeeded=one.is_done,
                )
                own = None if one.is_done else closed.own
                if (key, own) != (one.record, one.own):
                    of_attempts[one.number] = {"record": key, "own": own}
            if one.is_done:
                entries[one.number] = ItemEntry(
                    record=key,
                    own=closed.own,
                    outputs=closed.outputs,
                    harvests=closed.harvests,
                    made=closed.made,
                    basis=one.basis,
                )
        records.note_attempts(session, self._sweep.id, of_attempts)
        records.enter(session, self._sweep.id, entries)
        records.learn(session, self._sweep.id, self._learnt)

    def has_files_to_settle(self, job: Job) -> bool:
        has_failed = not all(one.ended.is_done for one in self._closed[job.id])
        return job.reruns or (has_failed and bool(self._recipes[job.revision][0].expect))

    def after_failures(self, job: Job) -> None:
        """Put good results back, and mark the expected files that are left otherwise.

        The streams stay those of the failure, since they say what went wrong.
        """
        recipe, files = self._recipes[job.revision]
        for one in (closed.ended for closed in self._closed[job.id] if not closed.ended.is_done):
            with suppress(OSError):
                if job.reruns:
                    Copies.of(self._sweep, one.number, one.shelf.done_by).prune()
            with suppress(InputError):
                outputs, streams = files.with_streams(one.number, one.row)
                expected = files.of(one.number, one.row).outputs if recipe.expect else []
                harvests = dict(zip(expected, one.harvests, strict=False))
                for path in (*outputs, *streams * (not one.has_run)):
                    with suppress(OSError):  # the good file is still kept
                        left = (
                            result_folders.written_since(path, one.leftovers.get(path), streams)
                            if job.reruns and path in expected
                            else {}
                        )
                        # After a crash, some good files may be back already.
                        good = result_folders.of_harvest(left, harvests.get(path))
                        is_back = job.reruns and one.shelf.put_back(path, left.keys() - good.keys())
                        if not is_back and one.has_run and path in expected and _is_new(path, one):
                            keeping.mark_unfinished(path)

    def after_successes(self, job: Job) -> None:
        """Call this once SQL has the results. It can be repeated."""
        recipe, files = self._recipes[job.revision]
        done = [closed.ended for closed in self._closed[job.id] if closed.ended.is_done]
        for one in done if self._sweep.options.fan_in or self._sweep.options.group_by else ():
            manifests.delete(manifests.path_for(recipe.description, one.number, one.row, recipe.changes))
        for one in done if job.reruns else ():
            Copies.of(self._sweep, one.number, one.shelf.done_by).discard()
        for one in done if job.reruns or recipe.expect else ():
            outputs, streams = files.with_streams(one.number, one.row)
            written = files.written_streams(one.number, one.row) if job.reruns else []
            for path in outputs:
                keeping.mark_finished(path)
            for path in (*outputs, *streams) if job.reruns else ():
                with suppress(
                    OSError
                ):  # a stream has two places, and the unused one may hold the user's file
                    if path in streams and not os.path.lexists(path) and len(streams) > len(written):
                        one.shelf.put_back(path)
                if path in streams or os.path.lexists(path):  # on shared files, nothing demands an output
                    one.shelf.discard(path)


def _harvests(files: products.Products, one: _Ended, expected: Sequence[str]) -> list[Harvest | None] | None:
    found: list[Harvest | None] = [None] * len(expected)
    for at, path in enumerate(expected):
        with suppress(OSError):
            if os.path.isdir(path):
                streams = files.with_streams(one.number, one.row)[1]
                found[at] = result_folders.harvest(
                    result_folders.written_since(path, one.leftovers.get(path), streams)
                )
    return found if any(found) else None


def _is_new(path: str, one: _Ended) -> bool:
    with suppress(OSError):
        return products.signature(path) not in (None, one.leftovers.get(path))
    return False


def _has_other_code(before: Dependencies, now: Dependencies) -> bool:
    """A small file that is only read may name others too."""
    later = {file.path: file.fingerprint for file in now.files}
    return is_incomplete(before) or any(
        not file.fingerprint.means_the_same(later[file.path])
        for file in before.files
        if file.use is Use.CODE
        or (not file.is_listed and file.fingerprint.content and suffix_of(file.path) in LISTING_SUFFIXES)
    )
