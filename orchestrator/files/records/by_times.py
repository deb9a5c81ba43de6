"""Judge files of which no fingerprint was taken when an item ran.

That goes for all files of an item from before there were records, apart from its program, and for those
that `--depends` has added since.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property

from orchestrator.core.records import staleness
from orchestrator.core.records.record import Dependency, Fingerprint, Use
from orchestrator.core.records.staleness import Reason
from orchestrator.files.records import looks
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.finder import Finder
from orchestrator.files.records.present import Now
from orchestrator.store.database import Store
from orchestrator.store.records import results
from orchestrator.store.records.results import GoodResult
from orchestrator.store.sweeps import items, revisions, selection
from orchestrator.store.tables import Revision, Sweep
from orchestrator.system.patience import patiently

_EXAMPLES = 50


class ByTimes:
    """For the items of one revision."""

    def __init__(self, store: Store, sweep: Sweep, revision: Revision, look: Callable[[], Now]) -> None:
        self._store = store
        self._sweep = sweep
        self._revision = revision
        self._look = look
        self._made_at = revision.created_at or sweep.created_at
        self._span = range(0)
        self._started_at: dict[int, float] = {}
        with store.read() as session:
            self._scope = looks.scope_of(session, sweep)
            self._quiet_since = results.quiet_since(session, sweep, otherwise=self._made_at)
        self._begin()

    def _begin(self) -> None:
        self._now = self._look()
        self._finder = Finder(
            revisions.recipe_in(self._revision, self._sweep), self._scope, Disk(read_bytes=0)
        )

    @cached_property
    def is_all_older(self) -> bool:
        """Whether a sample of the items shares all its files, and none is younger than their first job."""
        with self._store.read() as session:
            total = items.total(session, self._sweep.id)
            sample = selection.load(
                session, self._sweep, [*range(0, total, -(-total // _EXAMPLES)), total - 1]
            )

        def look() -> bool:
            found = [self._finder.of(item.index, item.earlier_row or item.row) for item in sample]
            has_own = any(
                one.own and any(file.fingerprint.content for file in one.own.files) for one in found
            )
            return (
                not has_own
                and all(one.shared == found[0].shared for one in found)
                and not self._reasons(found[0].shared.files, self._made_at)
            )

        return total > _EXAMPLES and patiently(look)

    def of(self, result: GoodResult, declared: Sequence[str] | None, span: range) -> list[Reason]:
        """`declared` has the patterns that its record covers, if it has one. Results come span by span."""
        if span != self._span:
            self._span = span
            self._begin()
            with self._store.read() as session:
                self._started_at = results.started_at(session, self._sweep.id, span)

        def look() -> list[Reason]:
            if declared is None:
                found = self._finder.of(result.number, result.ran_row)
                files: Iterable[Dependency] = (*found.shared.files, *(found.own.files if found.own else ()))
            else:
                added = [text for text in self._sweep.options.depends if text not in declared]
                paths = self._finder.declared_by(result.number, result.ran_row, added)
                files = (Dependency(path, Use.DECLARED, Fingerprint()) for path in paths)
            ran_at = (
                result.accepted.at if result.accepted else self._started_at.get(result.number, self._made_at)
            )
            return self._reasons(files, ran_at)

        return patiently(look)

    def _reasons(self, files: Iterable[Dependency], ran_at: float) -> list[Reason]:
        return list(
            filter(
                None,
                (self._of_file(file, ran_at) for file in files if not self._now.is_left_out(file.path, file)),
            )
        )

    def _of_file(self, file: Dependency, ran_at: float) -> Reason | None:
        disk = self._now.disk
        try:
            status = disk.status(file.path)
        except OSError as error:
            return (
                staleness.unreached(file.path, error, self._now.folder)
                if file.use is not Use.MENTIONED
                else None
            )
        if status is None:
            return None
        if then := (self._revision.programs or {}).get(file.path):
            with suppress(OSError):
                is_same = disk.fingerprint(file.path, Use.CODE).content == then
                # A job that waited in the queue during the edit has run the new program.
                is_edited = not is_same and (disk.changed_at(file.path) or 0) >= ran_at
                return (
                    Reason(f"{staleness.shown(file.path, self._now.folder)} was edited")
                    if is_edited
                    else None
                )
        return staleness.by_times(file, status.st_mtime, ran_at, self._quiet_since, self._now.folder)
