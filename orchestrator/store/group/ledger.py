"""Meters, and the totals by hour and day that they are charged to."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

from sqlalchemy import and_, delete, exists, func, select
from sqlmodel import Session, col

from orchestrator.core.group import ledger
from orchestrator.core.group.history import Mark
from orchestrator.core.group.ledger import NOTHING, Account, Amounts, Charge, LineKey, Reading
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Ad, JobId
from orchestrator.core.units import GIB
from orchestrator.store import bulk, counters
from orchestrator.store.polling import jobs
from orchestrator.store.polling.sightings import Sighting
from orchestrator.store.tables import Job, LedgerLine, Meter

# Each amount that is also a counter, with that counter's unit.
COUNTERS = {
    "core_seconds": ("htco_requested_core_seconds_total", 1),
    "used_core_seconds": ("htco_used_core_seconds_total", 1),
    "gpu_seconds": ("htco_requested_gpu_seconds_total", 1),
    "used_gpu_seconds": ("htco_used_gpu_seconds_total", 1),
    "gb_seconds": ("htco_requested_memory_byte_seconds_total", GIB),
    "used_gb_seconds": ("htco_used_memory_byte_seconds_total", GIB),
}
METER_SECONDS = 2 * ledger.DAY  # this long, an ended job's meter keeps its record from being charged again

_KEYS = ("start", *Account._fields, "host")
_MARK = (col(Meter.cluster), col(Meter.proc), col(Meter.submitted_at))
_OF_JOB = and_(
    col(Job.schedd) == Meter.schedd, col(Job.cluster) == Meter.cluster, col(Job.proc) == Meter.proc
)


def mark_of(ad: Ad) -> Mark:
    return Mark(*ad.job_id, int(ad.submitted_at))


def meters(session: Session, schedd: str, job_ids: Iterable[JobId]) -> dict[Mark, ledger.Meter]:
    wanted = set(job_ids)
    found = {}
    ordered = sorted(wanted)
    for first in range(0, len(ordered), 200):
        clusters, procs = map(set, zip(*ordered[first : first + 200], strict=True))
        query = select(*_MARK, col(Meter.meter)).where(
            col(Meter.schedd) == schedd, col(Meter.cluster).in_(clusters), col(Meter.proc).in_(procs)
        )
        for cluster, proc, submitted_at, meter in session.connection().execute(query):
            if (cluster, proc) in wanted:
                found[Mark(cluster, proc, submitted_at)] = meter
    return found


def take_sightings(session: Session, schedd: str, sightings: Sequence[Sighting], now: float) -> None:
    """The sightings must have been committed first."""
    readings = {
        mark_of(seen.ad): reading
        for seen in sightings
        if seen.ad and (reading := ledger.read(seen.ad, is_record=not seen.in_queue))
    }
    gone = {jobs.job_id(seen.job): seen.job for seen in sightings if not seen.ad and not seen.in_queue}
    known = meters(session, schedd, [*gone, *(mark.job_id for mark in readings)])
    for mark, meter in known.items():
        if (job := gone.get(mark.job_id)) and meter.reading.outcome is None:
            readings[mark] = ledger.after_leaving(meter.reading, job.state, job.ended_at)
    charge(session, schedd, known, readings, now)


def charge(
    session: Session,
    schedd: str,
    known: Mapping[Mark, ledger.Meter],
    readings: Mapping[Mark, Reading],
    now: float,
) -> None:
    charges: list[Charge] = []
    rows = []
    for mark, reading in readings.items():
        meter, due = ledger.advance(known.get(mark), reading, now)
        charges += due
        if meter != known.get(mark):
            rows.append({"schedd": schedd, **mark._asdict(), "updated_at": now, "meter": meter})
    bulk.upsert(session, Meter, rows, replace=("updated_at", "meter"))
    _add(session, ledger.lines(charges, now))
    by_user: dict[str, Amounts] = defaultdict(Amounts)
    for one in charges:
        by_user[one.account.user] = by_user[one.account.user].plus(one.amounts.beyond(NOTHING))
    for user, amounts in by_user.items():
        for name, (metric, unit) in COUNTERS.items():
            counters.count(session, metric, "", getattr(amounts, name) * unit, user=user)


def _add(session: Session, lines: Mapping[LineKey, Amounts]) -> None:
    rows = [
        dict(zip(_KEYS, (line.start, *line.account, line.host), strict=True)) | amounts._asdict()
        for line, amounts in lines.items()
    ]
    bulk.upsert(session, LedgerLine, rows, add=Amounts._fields)


def running(session: Session, schedd: str) -> dict[Mark, ledger.Meter]:
    query = (
        select(*_MARK, col(Meter.meter))
        .join_from(Job, Meter, _OF_JOB)
        .where(col(Job.schedd) == schedd, jobs.OPEN, col(Job.state) == JobState.RUNNING)
    )
    found = session.connection().execute(query)
    return {Mark(*mark): meter for *mark, meter in found if meter.reading.spent.running_since}


def totals(
    session: Session, since: float, until: float, *, of_hosts: bool
) -> dict[tuple[Account, str], Amounts]:
    keys: list[Any] = [getattr(LedgerLine, name) for name in _KEYS[1:]]
    sums = [func.sum(getattr(LedgerLine, name)) for name in Amounts._fields]
    kind = col(LedgerLine.user) == "" if of_hosts else col(LedgerLine.user) != ""
    query = (
        select(*keys, *sums)
        .where(col(LedgerLine.start).between(int(since), int(min(until, 2**62)) - 1), kind)
        .group_by(*keys)
    )
    return {(Account(*row[:4]), row[4]): Amounts(*row[5:]) for row in session.connection().execute(query)}


def users_since(session: Session, since: float) -> Collection[str]:
    return session.scalars(
        select(col(LedgerLine.user)).where(col(LedgerLine.start) >= int(since)).distinct()
    ).all()


def tidy(session: Session, schedd: str, history_read_at: float, now: float) -> None:
    """Add old hours up to days, and drop the meters of jobs whose record cannot come again."""
    hours = (col(LedgerLine.start) < ledger.hourly_since(now), col(LedgerLine.start) % ledger.DAY != 0)
    columns = [getattr(LedgerLine, name) for name in (*_KEYS, *Amounts._fields)]
    days: dict[LineKey, Amounts] = defaultdict(Amounts)
    for start, user, group, sweep, batch, host, *amounts in session.connection().execute(
        select(*columns).where(*hours)
    ):
        line = LineKey(ledger.bucket_of(start, now).start, Account(user, group, sweep, batch), host)
        days[line] = days[line].plus(Amounts(*amounts))
    session.exec(delete(LedgerLine).where(*hours))
    _add(session, days)
    old = (col(Meter.schedd) == schedd, col(Meter.updated_at) < history_read_at - METER_SECONDS)
    session.exec(delete(Meter).where(*old, ~exists().where(_OF_JOB, jobs.OPEN)))
