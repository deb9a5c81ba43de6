"""What jobs cost. Each reading of a job's ad gives its totals so far, and only the difference is charged.

So reading an ad twice charges nothing, and the job's record in history corrects whatever went before.
"""

import calendar
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator.core.group.batches import family
from orchestrator.core.lifecycle.states import JobState
from orchestrator.core.polling.evidence import Ad, Phase, Role, Spent
from orchestrator.core.units import GIB

HOUR = 3600
DAY = 86400
_HOURLY_DAYS = 7  # after that, a day's hours are added up
_LONGEST_SECONDS = 400 * DAY  # a job's owner can write any time into its ad


class Amounts(NamedTuple):
    """New fields go at the end, since meters store them by position."""

    jobs: float = 0  # that have ended
    failed: float = 0
    evictions: float = 0
    seconds: float = 0
    core_seconds: float = 0
    used_core_seconds: float = 0
    gpu_seconds: float = 0
    used_gpu_seconds: float = 0
    measured_gpu_seconds: float = 0
    gb_seconds: float = 0
    used_gb_seconds: float = 0

    def plus(self, other: "Amounts", times: float = 1) -> "Amounts":
        return Amounts(*[mine + times * theirs for mine, theirs in zip(self, other, strict=True)])

    def beyond(self, other: "Amounts") -> "Amounts":
        return Amounts(*[max(0, mine - theirs) for mine, theirs in zip(self, other, strict=True)])


NOTHING = Amounts()


class Account(NamedTuple):
    """Whom a job is charged to. A part is empty where the job has none."""

    user: str = ""
    group: str = ""
    sweep: str = ""
    batch: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Reading:
    account: Account
    host: str
    spent: Spent
    since: float  # when the job entered its state
    outcome: JobState | None = None
    is_record: bool = False  # from history, which has the last word

    def totals(self, now: float) -> Amounts:
        spent = self.spent
        running = 0 if spent.running_since is None else max(0, now - spent.running_since)
        seconds = min(spent.seconds + running, _LONGEST_SECONDS)
        gpu_seconds = spent.gpus * seconds
        return Amounts(
            jobs=int(self.outcome is not None),
            failed=int(self.outcome is JobState.FAILED),
            evictions=spent.evictions,
            seconds=seconds,
            core_seconds=spent.cpus * seconds,
            used_core_seconds=spent.cpu_seconds,
            gpu_seconds=gpu_seconds,
            used_gpu_seconds=(spent.gpus_busy or 0) * seconds,
            measured_gpu_seconds=0 if spent.gpus_busy is None else gpu_seconds,
            gb_seconds=spent.memory_bytes / GIB * seconds,
            used_gb_seconds=spent.peak_memory_bytes / GIB * seconds,
        )


@dataclass(frozen=True, slots=True)
class Meter:
    reading: Reading
    charged: Amounts = NOTHING


class Charge(NamedTuple):
    account: Account
    host: str
    end: float
    amounts: Amounts


def outcome_of(ad: Ad) -> JobState | None:
    if ad.phase is not Phase.FINISHED:
        return JobState.REMOVED if ad.phase is Phase.REMOVED else None
    if ad.exit is None:
        return JobState.UNKNOWN
    return JobState.DONE if ad.exit.code == ad.success_code else JobState.FAILED


def read(ad: Ad, *, is_record: bool) -> Reading | None:
    """Returns None for a placeholder or a manager, and for a job that has neither run nor ended."""
    outcome = outcome_of(ad)
    if ad.placeholder_of or ad.role is Role.MANAGER or (ad.spent is None and outcome is None):
        return None
    return Reading(
        account=Account(
            ad.owner, ad.group or "", ad.sweep or "", "" if ad.token else family(ad.batch_name or "")
        ),
        host=ad.host or "",
        spent=ad.spent or Spent(),
        since=ad.since,
        outcome=outcome,
        is_record=is_record,
    )


def after_leaving(reading: Reading, state: JobState, ended_at: float | None) -> Reading:
    """Estimate the last reading of a job that has left the queue, until its record is read."""
    spent = reading.spent
    is_timed = ended_at is not None and state is not JobState.UNKNOWN
    last_run = max(0, (ended_at or 0) - spent.running_since) if is_timed and spent.running_since else 0
    return replace(
        reading,
        spent=spent._replace(seconds=spent.seconds + last_run, last_run_seconds=last_run, running_since=None),
        since=ended_at or reading.since,
        outcome=state if state.is_final else None,
    )


def advance(meter: Meter | None, reading: Reading, now: float) -> tuple[Meter, list[Charge]]:
    if meter and meter.reading.is_record and not reading.is_record:
        return meter, []
    old = meter.reading if meter else None
    charged = meter.charged if meter else NOTHING
    end = now if reading.spent.running_since else min(now, reading.since)
    charges = []

    def charge(host: str, amounts: Amounts) -> None:
        nonlocal charged
        if any(amounts):
            charges.append(Charge(reading.account, host, end, amounts))
            charged = charged.plus(amounts)

    if (evictions := reading.spent.evictions - charged.evictions) > 0:
        charge(_evicting_host(old, reading), Amounts(evictions=evictions))
    if old and old.host and old.host != reading.host:  # the rest of the earlier run belongs to its host
        earlier = reading.spent.seconds - reading.spent.last_run_seconds
        rest = replace(old, spent=old.spent._replace(seconds=earlier, running_since=None))
        charge(old.host, rest.totals(now).beyond(charged))
    totals = reading.totals(now)
    charge(reading.host, totals.plus(charged, -1) if reading.is_record else totals.beyond(charged))
    return Meter(reading, charged), charges


def _evicting_host(old: Reading | None, reading: Reading) -> str:
    """An ad names only the last host, so an eviction that no poll saw has none."""
    if reading.spent.running_since is None and reading.outcome is None:
        return reading.host
    return old.host if old and old.spent.running_since else ""


def hourly_since(now: float) -> int:
    return (int(now) // DAY - _HOURLY_DAYS) * DAY


def bucket_of(time: float, now: float) -> range:
    """The hour that holds this time or, if that is over a week ago, the day in UTC."""
    length = HOUR if time >= hourly_since(now) else DAY
    start = int(time // length) * length
    return range(start, start + length)


class ReportPeriod(NamedTuple):
    """A stretch of whole buckets, and where the one that it is compared with begins."""

    since: int
    until: float  # infinite if it is still going on
    before: int

    @classmethod
    def of(cls, since: float, until: float | None, now: float) -> "ReportPeriod":
        start = bucket_of(since, now).start
        end = bucket_of(until, now).start if until is not None and until < now else math.inf
        return cls(start, end, bucket_of(max(0, start - (min(end, now) - start)), now).start)

    @classmethod
    def month(cls, year: int, month: int, now: float) -> "ReportPeriod":
        """Months are those of UTC, like the days of the ledger."""
        starts = (divmod(12 * year + month - 1 + step, 12) for step in (0, 1, -1))
        since, until, before = (calendar.timegm((year, number + 1, 1, 0, 0, 0)) for year, number in starts)
        return cls(since, until if until < now else math.inf, before)


class LineKey(NamedTuple):
    """A user's share of a bucket or, with an empty account, a host's.

    Both in one line would make nearly a line for each job, on a pool with thousands of hosts.
    """

    start: int
    account: Account
    host: str


def lines(charges: Iterable[Charge], now: float) -> dict[LineKey, Amounts]:
    found: dict[LineKey, Amounts] = {}
    for charge in charges:
        for start, amounts in _spread(charge, now):
            for line in (LineKey(start, charge.account, ""), LineKey(start, Account(), charge.host)):
                found[line] = found.get(line, NOTHING).plus(amounts)
    return found


def _spread(charge: Charge, now: float) -> Iterator[tuple[int, Amounts]]:
    """Time goes evenly to the buckets that the run covered, and counts to the last of them."""
    amounts = charge.amounts
    last = bucket_of(charge.end, now)
    time = charge.end - max(0, amounts.seconds)
    timed = amounts._replace(jobs=0, failed=0, evictions=0)
    while time < last.start:
        bucket = bucket_of(time, now)
        share = NOTHING.plus(timed, (bucket.stop - time) / timed.seconds)
        yield bucket.start, share
        amounts = amounts.plus(share, -1)
        time = bucket.stop
    yield last.start, amounts
