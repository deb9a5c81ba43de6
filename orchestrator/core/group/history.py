"""Follow a schedd's history, which can only be read from its newest record backwards."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from orchestrator.core.polling.evidence import Ad, JobId

MOST_RECORDS = 50_000  # in one reading. By default a schedd keeps under 30,000


class Mark(NamedTuple):
    """Names a record of history. A job's id would not, since ids start over when a schedd loses its spool."""

    cluster: int
    proc: int
    submitted_at: int

    @property
    def job_id(self) -> JobId:
        return JobId(self.cluster, self.proc)


class HistoryCursor(NamedTuple):
    """A search leaves out the record that stops it, and does not say whether it found that one.

    So it stops one before the newest that was read. If the newest then comes again, nothing is lost.
    """

    newest: Mark
    stop: Mark | None = None


class HistoryRecord(NamedTuple):
    mark: Mark
    ended_at: float
    ad: Ad | None  # None unless the job is ours or watched


@dataclass(frozen=True)
class Page:
    records: Sequence[HistoryRecord]  # oldest first
    is_whole: bool = False  # it was read without a cursor, and has every job that ever left the queue
    is_disabled: bool = False


def is_whole(ended: Iterable[JobId], queued: Iterable[JobId]) -> bool:
    """Whether history still has its first record, given its jobs from the oldest on.

    A refused submit uses up an id, so this may say no to a history that is whole.
    """
    ended = list(ended)
    procs: dict[int, set[int]] = defaultdict(set)
    for job_id in (*ended, *queued):
        procs[job_id.cluster].add(job_id.proc)
    oldest = ended[0].cluster if ended else 0
    has_earlier_clusters = sum(cluster <= oldest for cluster in procs) == oldest
    return has_earlier_clusters and all(len(found) == max(found) + 1 for found in procs.values())


def news(page: Page, cursor: HistoryCursor | None) -> tuple[Sequence[HistoryRecord], bool]:
    """The records that are not read yet, and whether they follow on without a gap."""
    if cursor is None:
        return page.records, page.is_whole
    marks = [record.mark for record in page.records]
    if cursor.newest not in marks:
        return page.records, False
    return page.records[marks.index(cursor.newest) + 1 :], True


def moved(cursor: HistoryCursor | None, records: Iterable[HistoryRecord]) -> HistoryCursor | None:
    """After a crash the schedd may write a record twice, which must not stop a search."""
    for record in records:
        if cursor is None:
            cursor = HistoryCursor(record.mark)
        elif record.mark != cursor.newest:
            cursor = HistoryCursor(record.mark, cursor.newest)
    return cursor
