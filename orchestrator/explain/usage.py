"""Who used what, and how the hosts did.

A service that watches keeps a ledger. Without one, the schedd's queue and history are read on the spot.
"""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import cast

from orchestrator.condor import expressions
from orchestrator.core.group import history, ledger, review
from orchestrator.core.group.history import Mark
from orchestrator.core.group.ledger import HOUR, Account, Amounts, Meter, Reading, ReportPeriod
from orchestrator.core.group.review import Siblings
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Ad
from orchestrator.core.recovery import host_runs
from orchestrator.core.recovery.host_runs import HostRun
from orchestrator.explain import pool_jobs
from orchestrator.host.settings import Settings
from orchestrator.results import Host, Usage, UsageKey
from orchestrator.store.database import Store
from orchestrator.store.group import history as stored_history
from orchestrator.store.group import ledger as stored_ledger
from orchestrator.store.group import review as stored_review

log = logging.getLogger(__name__)

_MOST_RUNS = 50_000


@dataclass
class _Books:
    period: ReportPeriod
    now: float
    of_hosts: bool
    totals: dict[tuple[Account, str], Amounts] = field(default_factory=lambda: defaultdict(Amounts))
    earlier: dict[tuple[Account, str], Amounts] = field(default_factory=lambda: defaultdict(Amounts))
    runs: list[HostRun] = field(default_factory=list)
    is_complete: bool = True
    has_earlier: bool = True  # the period before is complete too

    def add(self, readings: Iterable[tuple[Meter | None, Reading]], until: float) -> None:
        """Add what has not been charged yet. A running job counts as one job."""
        charges = []
        for meter, reading in readings:
            charges += ledger.advance(meter, reading, until)[1]
            if reading.spent.running_since:
                charges.append(ledger.Charge(reading.account, reading.host, until, Amounts(jobs=1)))
        for line, amounts in ledger.lines(charges, self.now).items():
            if self.period.before <= line.start < self.period.until and self.of_hosts == (
                not line.account.user
            ):
                totals = self.totals if line.start >= self.period.since else self.earlier
                totals[line.account, line.host] = totals[line.account, line.host].plus(amounts)

    def lacks(self, schedd: str, why: str) -> None:
        self.is_complete = self.has_earlier = False
        log.warning("These figures are incomplete for %s: %s", schedd, why)

    def check(self, schedd: str, complete_since: float, *, is_disabled: bool) -> None:
        self.has_earlier &= complete_since <= self.period.before
        if is_disabled:
            self.lacks(schedd, "its history is turned off.")
        elif complete_since > self.period.since:
            self.lacks(schedd, f"its history may have lost jobs that ended before {_moment(complete_since)}.")


def usage(store: Store, settings: Settings, period: ReportPeriod, by: UsageKey, now: float) -> list[Usage]:
    """Whoever ran only in the period before has a row too, so that the two totals are whole."""
    books = _books(store, settings, period, now, of_hosts=by == "host", with_runs=False)
    names = (by, "user") if by in ("sweep", "batch") else (by,)

    def summed(lines: Mapping[tuple[Account, str], Amounts]) -> dict[tuple[str, ...], Amounts]:
        totals: dict[tuple[str, ...], Amounts] = defaultdict(Amounts)
        for (account, host), amounts in lines.items():
            key = tuple(host if name == "host" else getattr(account, name) for name in names)
            if by == "batch" and account.sweep:  # condor_q shows a sweep as a batch
                key = (account.sweep, account.user)
            totals[key] = totals[key].plus(amounts)
        return totals

    totals, earlier = summed(books.totals), summed(books.earlier) if books.has_earlier else {}
    ranked = sorted({*totals, *earlier}, key=lambda key: (-totals[key].core_seconds, key))
    return [
        cast(
            Usage,
            {name: value or None for name, value in zip(names, key, strict=True)}
            | _figures(totals[key])
            | {
                "complete": books.is_complete,
                "wasted_core_hours": _hours(totals[key].core_seconds - totals[key].used_core_seconds),
                "previous_core_hours": _hours(earlier[key].core_seconds) if books.has_earlier else None,
            },
        )
        for key in ranked
    ]


def _hours(seconds: float) -> float:
    return round(max(0, seconds) / HOUR, 6)


def _figures(amounts: Amounts) -> dict[str, float | None]:
    is_unmeasured = amounts.gpu_seconds > 0 and amounts.measured_gpu_seconds <= 0
    return {
        "jobs": round(amounts.jobs),
        "failed": round(amounts.failed),
        "evictions": round(amounts.evictions),
        "core_hours": _hours(amounts.core_seconds),
        "used_core_hours": _hours(amounts.used_core_seconds),
        "gpu_hours": _hours(amounts.gpu_seconds),
        "used_gpu_hours": None if is_unmeasured else _hours(amounts.used_gpu_seconds),
        "gb_hours": _hours(amounts.gb_seconds),
        "used_gb_hours": _hours(amounts.used_gb_seconds),
    }


def hosts(store: Store, settings: Settings, since: float, now: float) -> list[Host]:
    """Return the hosts, the most troubled first."""
    books = _books(store, settings, ReportPeriod.of(since, None, now), now, of_hosts=True, with_runs=True)
    speeds = review.speeds(books.runs)
    bad = host_runs.bad_hosts(books.runs, (), now)
    found: list[Host] = [
        {
            "host": host or None,
            "jobs": round(amounts.jobs) if host else 0,  # jobs without a host never started
            "failed": round(amounts.failed),
            "evictions": round(amounts.evictions),
            "speed": round(speeds[host], 2) if host in speeds else None,
            "bad": host in bad,
            "complete": books.is_complete,
        }
        for (_, host), amounts in sorted(books.totals.items())
        if host or amounts.evictions
    ]
    return sorted(
        found, key=lambda row: (not row["bad"], -row["failed"] - row["evictions"], row["speed"] or 1)
    )


def _books(
    store: Store, settings: Settings, period: ReportPeriod, now: float, *, of_hosts: bool, with_runs: bool
) -> _Books:
    books = _Books(period, now, of_hosts)
    with store.read() as session:
        followed = stored_history.followed(session)
        if followed:
            books.totals.update(stored_ledger.totals(session, period.since, period.until, of_hosts=of_hosts))
            books.earlier.update(
                stored_ledger.totals(session, period.before, period.since, of_hosts=of_hosts)
            )
            running = {state.schedd: stored_ledger.running(session, state.schedd) for state, _ in followed}
            books.runs = stored_review.runs(session, period.since, _MOST_RUNS) if with_runs else []
    for state, polled_at in followed:
        is_current = now - polled_at <= 2 * settings.poll_seconds + 5
        books.add(
            ((meter, meter.reading) for meter in running[state.schedd].values()),
            now if is_current else polled_at,
        )
        if state.read_at is None:
            books.lacks(state.schedd, state.error or "its history is still being read.")
            continue
        books.check(state.schedd, state.complete_since, is_disabled=state.is_disabled)
        if min(now, period.until) - state.read_at > settings.overdue_seconds and not state.is_disabled:
            remedy = state.error or "`htco serve` catches up."
            books.lacks(state.schedd, f"its history was last read at {_moment(state.read_at)}. {remedy}")
    if not followed:
        _ask_schedds(books, settings)
    return books


def _ask_schedds(books: _Books, settings: Settings) -> None:
    choice = expressions.watched(settings.watch_users, settings.watch_groups, settings.watch_constraint)
    schedds = [pool_jobs.reader(settings, name, choice or "true") for name in (None, *settings.watch_schedds)]
    for schedd in {schedd.name: schedd for schedd in schedds}.values():
        queued = schedd.find(choice or "true", 0, ended=False)
        page = schedd.history_after(None, history.MOST_RECORDS)
        if not page.is_whole:
            reach = page.records[0].ended_at if page.records else books.now
            books.check(schedd.name, reach, is_disabled=page.is_disabled)
        # A job may be in both the queue and history, and its record is the later word.
        ads: dict[Mark, Ad] = {stored_ledger.mark_of(ad): ad for ad in queued}
        ads |= {record.mark: record.ad for record in page.records if record.ad}
        readings = [(ad, reading) for ad in ads.values() if (reading := ledger.read(ad, is_record=True))]
        books.add(((None, reading) for _, reading in readings), books.now)
        books.runs += filter(None, (_run(ad, reading, books.period.since) for ad, reading in readings))
    books.runs.sort(key=lambda run: run.ended_at or books.now)


def _run(ad: Ad, reading: Reading, since: float) -> HostRun | None:
    has_exited = reading.outcome in (JobState.DONE, JobState.FAILED) and ad.since >= since
    if not ad.started_at or not (has_exited or reading.spent.running_since):
        return None
    return HostRun(
        host=reading.host,
        started_at=ad.started_at,
        ended_at=ad.since if has_exited else None,
        failure=reading.outcome if reading.outcome is JobState.FAILED else None,
        siblings=Siblings.of(ad.owner, ad.sweep, ad.batch_name, ad.command),
    )


def _moment(time: float) -> str:
    return f"{datetime.fromtimestamp(time):%Y-%m-%d %H:%M}"
