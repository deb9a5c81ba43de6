"""One sweep: its states over time, its run times, its failures and a page of its items."""

import math
import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any, TypeVar

from flask import url_for
from werkzeug.exceptions import BadRequest

from orchestrator import views
from orchestrator.core.lifecycle.states import Cause, ItemState
from orchestrator.core.status.standstill import Why
from orchestrator.core.sweeps.selection import Choice, as_ranges, readings
from orchestrator.core.units import duration
from orchestrator.explain import failures
from orchestrator.files import choosing
from orchestrator.files.records import census
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.group import watched
from orchestrator.store.group.snapshot import take_snapshot
from orchestrator.store.status import lookups, standstill, trend
from orchestrator.store.sweeps import parents, sweeps
from orchestrator.store.tables import Sweep
from workers.web.page import charts, concerns
from workers.web.page.charts import Chart, Column, Series
from workers.web.page.wording import moment

T = TypeVar("T")

# The states are drawn in this order, from the bottom of a chart and from the left of a progress bar.
STATES = (
    "done",
    "stale",
    "unchecked",
    "failed",
    "unknown",
    "cancelled",
    "dropped",
    "running",
    "held",
    "idle",
    "pending",
)
_OF_ITEMS = [state for state in STATES if state in set(ItemState)]
_QUEUED = (ItemState.RUNNING, ItemState.HELD, ItemState.IDLE)
_COLUMNS = 100
_BINS = 24
_TICKS = 4
_STAGES = 20
_FINE_SECONDS = 4
_FAILURES_READ = 500  # the most items of each cause that a refresh reads
_TEXT_CHARACTERS = 200


def gather(
    store: Store, settings: Settings, name: str, asked: Mapping[str, str], now: float
) -> dict[str, Any]:
    state = argument(asked, "state", lambda word: STATES[STATES.index(word)])
    cause = argument(asked, "cause", Cause)
    text = asked.get("q", "").replace("\0", "").strip()[:_TEXT_CHARACTERS]
    message = asked.get("message", "")
    start = argument(asked, "from", int)
    before = argument(asked, "before", int)
    with store.read() as session:
        sweep = sweeps.get(session, name)
        schedd = concerns.of_named_schedd(session, sweep.schedd, settings, now)
        stages = parents.pipeline(session, sweep)[:_STAGES]
        stuck = standstill.of_sweep(session, sweep, now)
        is_told = not sweep.reason and stuck is not None and stuck.why in (Why.SCHEDD_ERROR, Why.NOT_POLLED)
        points = trend.points(session, sweep)
        run_times = trend.run_times(session, sweep)
        queue = take_snapshot(session, sweep_id=sweep.id, now=now, settings=settings)
    status = census.status(store, sweep, now, census.GLANCE_SECONDS)
    among = range(status.total)[max(0, start or 0) : None if before is None else max(0, before)]
    if state in _OF_ITEMS and not status.counts[ItemState(state)]:
        among = range(0)
    meanings = list(_meanings(store, sweep, text))
    for meaning in meanings:
        shown_as = meaning.shown_as or state
        choice = replace(
            meaning,
            states=[ItemState(shown_as)] if shown_as in _OF_ITEMS else [],
            shown_as=shown_as,
            causes=[cause] if cause else [],
            message=meaning.message or message or None,
        )
        found = choosing.one_page(store, sweep, choice, among, backwards=before is not None)
        if found.items or found.gave_up:
            break

    def link(**position: Any) -> str:
        chosen: dict[str, Any] = {"state": state, "cause": cause, "q": text or None}
        chosen["message"] = message or None
        return url_for(".show_sweep", name=name, _anchor="items", **chosen | position)

    has_earlier = found.searched.start > 0
    has_later = bool(among) and found.searched.stop < status.total
    columns = _over_time(status, points, now)
    seconds = sorted(time for times in run_times.seconds.values() for time in times)
    return {
        "sweep": status,
        "stages": census.at_a_glance(store, stages, now) if stages[1:] else [],
        "not_understood": None if found.items else choosing.unknown_parameter(store, sweep, meanings[0]),
        "concerns": schedd * (not status.state.is_final and not is_told)
        + list(concerns.of_results(status))
        + concerns.of_jobs(name, watched.troubles_by_owner(queue)[sweep.id], is_sweep=True),
        "progress_chart": charts.draw(columns, _series(_OF_ITEMS), charts.COUNT, top=status.total),
        "queue_chart": charts.draw(columns, _series(_QUEUED), charts.COUNT),
        "histogram": _histogram(run_times, seconds[0], seconds[-1]) if seconds else None,
        "run_times": seconds
        and {
            "jobs": len(seconds),
            "is_sample": run_times.is_sample,
            "median": duration(median(seconds)),
            "slow": duration(seconds[math.ceil(0.95 * len(seconds)) - 1]),
        },
        "failures": failures.failures(store, name, follow_link=False, most_items=_FAILURES_READ),
        "wanted": {"state": state, "cause": cause, "text": text},
        "message": message,
        "found": found,
        "link": link,
        "pages": {
            "First": has_earlier and link(),
            "Previous": has_earlier and link(before=found.searched.start),
            "Next": has_later and link(**{"from": found.searched.stop}),
            "Last": has_later and link(before=status.total),
        },
    }


def _meanings(store: Store, sweep: Sweep, text: str) -> Iterator[Choice]:
    if job := re.fullmatch(r"([0-9]{1,9})\.([0-9]{1,9})", text):
        with store.read() as session:
            indexes = lookups.indexes_in_job(session, sweep, int(job[1]), int(job[2]))
        if indexes:
            yield Choice(indexes=as_ranges(indexes))
    yield from readings(text, STATES) if text else [Choice()]


def argument(asked: Mapping[str, str], name: str, parse: Callable[[str], T]) -> T | None:
    try:
        return parse(asked[name]) if asked.get(name) else None
    except ValueError:
        raise BadRequest(f"{asked[name]!r} is no value for `{name}`. Take it out of the address.") from None


def _series(states: Sequence[str]) -> list[Series]:
    return [Series(state, state, state) for state in states]


def _over_time(status: views.Status, points: list[trend.Point], now: float) -> list[Column]:
    """Each column has the counts at its end."""
    start = status.created_at
    width = max(1, (status.finished_at or now) - start) / _COLUMNS
    points = [trend.Point(-math.inf, {ItemState.PENDING: status.total}), *points]
    columns = []
    for n in range(1, _COLUMNS + 1):
        end = start + n * width
        counts = points[bisect_right(points, end, key=lambda point: point.time) - 1].counts
        if n == _COLUMNS:
            counts = {str(state): count for state, count in status.counts.items() if count}
        columns.append(Column(end - width, end, moment(end), counts))
    return columns


def _histogram(run_times: trend.RunTimes, shortest: float, longest: float) -> Chart | None:
    """The axis is logarithmic where run times differ tenfold, so that no straggler flattens the rest."""
    is_exact = any(seconds % 1 for times in run_times.seconds.values() for seconds in times)  # as in bundles
    low = max(0.01 if is_exact else 1, shortest)
    edges: Sequence[float]
    if is_exact and longest <= 10 * low and longest - shortest < _FINE_SECONDS:
        edges = [shortest + n * max(0.001, (longest - shortest) / _BINS) for n in range(_BINS + 1)]
    elif longest > 10 * low:
        edges = [low * (longest / low) ** (n / _BINS) for n in range(_BINS + 1)]
    else:  # HTCondor's times are whole seconds, so bins of another width would fill unevenly
        width = math.ceil((math.floor(longest) - math.floor(shortest) + 1) / _BINS)
        count = _TICKS * (math.floor((longest - math.floor(shortest)) / width / _TICKS) + 1)
        edges = range(math.floor(shortest), math.floor(shortest) + (count + 1) * width, width)
    bins = [Counter[str]() for _ in edges[1:]]
    for state, times in run_times.seconds.items():
        for seconds in times:
            bins[bisect_right(edges, seconds, 1, len(bins)) - 1][state] += 1
    columns = [
        Column(n, n + 1, f"{duration(edges[n])} to {duration(edges[n + 1])}", counts)
        for n, counts in enumerate(bins)
    ]
    ticks = [(100 * n / len(bins), duration(edges[n])) for n in range(0, len(edges), len(bins) // _TICKS)]
    return charts.draw(columns, _series(list(run_times.seconds)), charts.COUNT, x_ticks=ticks, gap=0.3)
