"""Store what a schedd's history adds: jobs that no poll saw, and every job's final cost."""

from collections.abc import Collection, Iterable, Sequence

from sqlmodel import Session, col, select

from orchestrator.core.group import history
from orchestrator.core.group import ledger as pure
from orchestrator.core.group.history import HistoryRecord
from orchestrator.core.polling.diff import Diff
from orchestrator.core.polling.evidence import Ad
from orchestrator.core.recovery.rules import HoldRule
from orchestrator.store.group import ledger
from orchestrator.store.polling import jobs, sightings
from orchestrator.store.polling.sightings import Sighting
from orchestrator.store.tables import HistoryState, Job, Schedd

_REST_SECONDS = 3
_REST_AFTER_TIMEOUT_SECONDS = 120  # the workers' other tasks wait while a search hangs
_REST_IF_DISABLED_SECONDS = 600
_FEWEST_RECORDS = 2000


def state_of(session: Session, schedd: str, now: float) -> HistoryState:
    """A state that is made here is saved only if the session writes."""
    state = session.get(HistoryState, schedd)
    if state is None:
        session.add(state := HistoryState(schedd=schedd, started_at=now))
    return state


def note_reading(state: HistoryState, read_at: float, *, is_disabled: bool) -> None:
    state.read_at = read_at
    state.not_before = read_at + (_REST_IF_DISABLED_SECONDS if is_disabled else _REST_SECONDS)
    state.is_disabled = is_disabled
    state.error = None
    state.most_records = history.MOST_RECORDS


def note_failure(
    state: HistoryState, error: str, poll_seconds: float, now: float, *, timed_out: bool
) -> None:
    state.error = error
    state.not_before = now + (_REST_AFTER_TIMEOUT_SECONDS if timed_out else 2 * poll_seconds)
    if timed_out and state.cursor is None:  # a backfill that is too large for the deadline would never end
        state.most_records = max(_FEWEST_RECORDS, state.most_records // 2)


def note_gap(state: HistoryState, complete_since: float) -> None:
    state.complete_since = max(state.complete_since, complete_since)
    state.cursor = None


def advance(state: HistoryState, records: Iterable[HistoryRecord]) -> None:
    state.cursor = history.moved(state.cursor, records)


def note_accrual(state: HistoryState, now: float) -> None:
    state.accrued_at = now


def followed(session: Session) -> list[tuple[HistoryState, float]]:
    """Return each polled schedd's history state, with the time of its last good poll."""
    query = select(HistoryState, Schedd.polled_at).join(Schedd).order_by(col(Schedd.name))
    return [(state, polled_at) for state, polled_at in session.exec(query) if polled_at is not None]


def charge(session: Session, schedd: str, ads: Collection[Ad], now: float, *, charged_before: float) -> None:
    """A job that ended before `charged_before` and has no meter was charged, and its meter has expired."""
    known = ledger.meters(session, schedd, (ad.job_id for ad in ads))
    readings = {
        mark: reading
        for ad in ads
        if ((mark := ledger.mark_of(ad)) in known or ad.since >= charged_before)
        and (reading := pure.read(ad, is_record=True))
    }
    ledger.charge(session, schedd, known, readings, now)


def add_unseen(
    session: Session,
    schedd: str,
    ads: Collection[Ad],
    rules: Sequence[HoldRule],
    now: float,
    *,
    counted_since: float,
) -> None:
    """The caller must hold the schedd's lock, or a poll that has just seen a job would add it too."""
    found = select(Job.cluster, Job.proc, Job.submitted_at, Job.sweep_id).where(
        Job.schedd == schedd,
        col(Job.cluster).in_({ad.job_id.cluster for ad in ads}),
        col(Job.proc).in_({ad.job_id.proc for ad in ads}),
    )
    # A sweep's job is matched without its submit time, which is our own and not the ad's.
    known = {(cluster, proc, None if sweep else at) for cluster, proc, at, sweep in session.exec(found)}
    unseen = {
        ledger.mark_of(ad): sighting_of(schedd, ad, rules, now)
        for ad in ads
        if (*ad.job_id, ad.submitted_at) not in known and not (ad.token and (*ad.job_id, None) in known)
    }
    sightings.commit(session, list(unseen.values()), now, counted_since=counted_since)


def sighting_of(schedd: str, ad: Ad, rules: Sequence[HoldRule], now: float) -> Sighting:
    """Make a sighting of a job that is known only from its history record."""
    job = jobs.draft_watched(schedd, ad)
    diff = Diff(jobs.record_of(job), now=now, log_intact=False, rules=rules)
    diff.whole_life(ad)
    return Sighting(job, diff, ad=ad)
