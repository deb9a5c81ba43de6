"""The last error line of many items' stderr."""

from collections.abc import Mapping
from functools import cache

from orchestrator.condor.language import paths
from orchestrator.condor.language.expansion import Expansion
from orchestrator.core.status import messages
from orchestrator.core.sweeps.description import Recipe, Row
from orchestrator.errors import InputError
from orchestrator.files import streams
from orchestrator.files.call_packs import Packs
from orchestrator.store import bulk
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import revisions
from orchestrator.store.tables import Job, Sweep

_LINES = 40
_BYTES = 16_384


class LastWords:
    def __init__(self, store: Store, sweep: Sweep, *, follow_link: bool = True) -> None:
        self._store = store
        self._sweep = sweep
        self._follow_link = follow_link
        self._records = Packs(sweep.description)
        self._prepared = cache(self._prepare)

    def of(self, rows: Mapping[int, Row]) -> dict[int, str]:
        """Return each item's last error line by index, which is empty if it said nothing or has not run."""
        said = dict.fromkeys(rows, "")
        for some in bulk.of(sorted(rows)):
            with self._store.read() as session:
                runs = attempts.last_jobs(session, self._sweep.id, some)
            for index, job in sorted(runs.items()):
                said[index] = messages.last_error_line(self._stderr(index, rows[index], job))
        return said

    def _prepare(self, revision: int | None) -> tuple[Recipe, Expansion]:
        with self._store.read() as session:
            recipe = revisions.recipe_at(session, self._sweep, revision)
        return recipe, Expansion(recipe, paths.PATH_COMMANDS)

    def _stderr(self, index: int, row: Row, job: Job) -> str:
        stamp = attempts.stamp(job.id, job.submitted_at)
        if self._sweep.description.packs_streams and (
            packed := self._records.text(index, stamp, "error", _LINES)
        ):
            return packed
        recipe, expansion = self._prepared(job.revision)
        run = streams.Run(recipe=recipe, index=index, row=row, job_id=job.job_id, starts=job.starts)
        try:
            path = run.path("error", expansion)
        except InputError:
            return ""
        for place in (run.kept(path), path) if path else ():
            if text := streams.tail(place, _LINES, follow_link=self._follow_link, most_bytes=_BYTES):
                return text
        return ""
