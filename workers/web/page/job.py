"""One job: its verdict, its use by period, its item's attempts, and the end of its output."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from orchestrator import views
from orchestrator.core.lifecycle.states import QUEUED_JOB_STATES, ItemState, SweepState
from orchestrator.core.text import as_last_shown
from orchestrator.core.units import KIB, MIB, size
from orchestrator.errors import InputError
from orchestrator.explain import failures
from orchestrator.explain.diagnose import diagnose
from orchestrator.explain.provenance import provenance
from orchestrator.explain.resources import resources
from orchestrator.explain.subject import find_subject
from orchestrator.files import choosing
from orchestrator.files.records.judging import Judge
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.status import queries, story
from orchestrator.store.sweeps import sweeps
from orchestrator.store.tables import Sweep
from workers.web.page import charts, concerns
from workers.web.page.charts import Column, Series, Unit
from workers.web.page.wording import moment, span

_EVENTS = 200
_OUTPUT_LINES = 100
_OUTPUT_CHARACTERS = 20_000
_PERIODS = 300  # more than a chart has room for

_CORES = Unit("{:.3g}".format, least=1)
_BYTES = Unit(size, 1024, 2 * MIB)
_RATE = Unit(lambda rate: f"{size(rate)}/s", 1024, 2 * KIB)
# Each plot has a title, a unit, the request to draw, and its series.
_PLOTS: tuple[tuple[str, Unit, str, tuple[Series, ...]], ...] = (
    (
        "CPU, in cores",
        _CORES,
        "cpus",
        (
            Series("cpu_cores", "used", "running"),
            Series("cpu_wait_cores", "waiting for a core", "held", True),
        ),
    ),
    (
        "Memory",
        _BYTES,
        "memory_bytes",
        (Series("memory_bytes", "mean", "unknown"), Series("peak", "peak", "unknown", True)),
    ),
    (
        "Swap",
        _BYTES,
        "",
        (Series("swap_bytes", "mean", "held"), Series("max_swap_bytes", "peak", "held", True)),
    ),
    ("IO", _RATE, "", (Series("read_rate", "read", "done"), Series("write_rate", "written", "running"))),
    ("GPUs busy", _CORES, "gpus", (Series("gpus_busy", "used", "done"),)),
)


class TimelineRow(NamedTuple):
    """One attempt on the timeline."""

    job_id: str | None
    last: views.Event
    host: str | None
    bars: list[tuple[float, float, str, str]]  # left, width, state, and for how long


def gather(store: Store, settings: Settings, name: str, now: float) -> dict[str, Any]:
    if waiting := _without_job(store, name, now):
        return waiting
    with store.read() as session:
        subject = find_subject(session, settings, name)
        wrong = concerns.of_named_schedd(session, subject.job.schedd, settings, now)
        sweep = subject.sweep
        item = subject.item
        if sweep and item:
            events = story.events(session, sweep_id=sweep.id, index=item.index, last=_EVENTS)
            attempts = [job.id for _, job in queries.jobs_of(session, sweep, [item.index])]
            (shown,) = queries.with_attempts(session, sweep, [item])
        else:
            events = story.events(session, job=subject.job.id, last=_EVENTS)
    used = resources(store, settings, name, ask_pool=False)
    page = {
        "job": used["job"],
        "sweep": used["job"]["sweep"],
        "concerns": [] if subject.job.state.is_final else wrong,
        "item": None,
        "bundled": None,
        "outputs": [],
        "waits_for": None,
        "provenance": None,
        "state": views.shown_job_state(subject.job.state, subject.job.cause),
        # Asking the pool which machines match would let a browser's reloads reach the schedd.
        "diagnosis": diagnose(store, settings, name, ask_pool=False),
        "summary": used["summary"],
        "no_probe": used["no_probe"],
        "plots": _plots(used["periods"], used["job"]["requests"]),
        "events": events,
        **_timeline(events, now),
    }
    if sweep and item:
        attempt = attempts.index(subject.job.id) + 1
        # A job could leave a link to any of the account's files, and others than its owner see this page.
        logs = failures.logs(
            store, sweep.name, item.index, attempt=attempt, lines=_OUTPUT_LINES, follow_link=False
        )
        streams = (("stdout", logs.stdout_path, logs.stdout), ("stderr", logs.stderr_path, logs.stderr))
        outputs = [
            (stream, path, text and as_last_shown(text)[-_OUTPUT_CHARACTERS:])
            for stream, path, text in streams
        ]
        (shown,) = choosing.judged([shown], lambda: Judge(store, sweep))
        page |= {"item": shown, "outputs": outputs, "waits_for": _why_pending(store, sweep, shown, now)}
        if item.revision is not None:
            page["provenance"] = provenance(store, sweep.name, item.index)
        if subject.job.bundled:
            page["bundled"] = shown.attempts[attempt - 1]
    return page


def is_watched_job_of(store: Store, settings: Settings, name: str, user: str) -> bool:
    try:
        with store.read() as session:
            job = find_subject(session, settings, name).job
    except InputError:  # the error's message names other users' jobs and sweeps
        return False
    return job.user == user and job.sweep_id is None


def _why_pending(store: Store, sweep: Sweep, item: views.Item, now: float) -> str | None:
    if item.state is not ItemState.PENDING:
        return None
    with store.read() as session:
        status = queries.status(session, sweep, now)
    if status.state is SweepState.ACTIVE:
        return status.reason or "It waits for its turn to be submitted."
    return f"{sweep.name} is {status.state}. {status.reason or ''}".strip()


def _without_job(store: Store, name: str, now: float) -> dict[str, Any] | None:
    """An item that has had no job still has parameters, and perhaps a reason."""
    sweep_name, _, index = name.rpartition(":")
    if not (sweep_name and index.isdecimal() and len(index) < 10):
        return None
    with store.read() as session:
        sweep = sweeps.get(session, sweep_name)
        (item,) = queries.with_attempts(session, sweep, [sweeps.item(session, sweep, int(index))])
    (item,) = choosing.judged([item], lambda: Judge(store, sweep))
    has_job = any(attempt.job_id for attempt in item.attempts)
    if has_job:
        return None
    return {
        "job": None,
        "sweep": sweep_name,
        "item": item,
        "waits_for": _why_pending(store, sweep, item, now),
    }


def _plots(
    periods: Sequence[Mapping[str, Any]], requests: Mapping[str, float]
) -> dict[str, charts.Chart | None]:
    columns = [
        Column(
            period["start"],
            period["end"],
            f"{moment(period['start'])}, {span(period['seconds'])}",
            _drawn(period),
        )
        for period in periods[-_PERIODS:]
    ]
    return {
        title: charts.draw(columns, series, unit, limit=requests.get(request))
        for title, unit, request, series in _PLOTS
        if columns and (request != "gpus" or request in requests)
    }


def _drawn(period: Mapping[str, Any]) -> dict[str, float]:
    values = dict(period)
    if peak := period.get("max_memory_bytes") or period.get("peak_memory_bytes"):
        values["peak"] = peak
    for kind in ("read", "write"):
        if f"{kind}_bytes" in period and period["seconds"] > 0:
            values[f"{kind}_rate"] = period[f"{kind}_bytes"] / period["seconds"]
    return values


def _timeline(events: Sequence[views.Event], now: float) -> dict[str, Any]:
    by_job: dict[str | None, list[views.Event]] = defaultdict(list)
    for event in events:
        if not event.action:
            by_job[event.job_id].append(event)
    times = [change.time for changes in by_job.values() for change in changes]
    is_live = any(not changes[-1].new.is_final for changes in by_job.values())
    start = min(times, default=now)
    end = max([*times, now] if is_live else times, default=now)
    lanes = []
    for job_id, changes in by_job.items():
        bars = []
        spans = pairwise([*(change.time for change in changes), end])
        for change, (since, until) in zip(changes, spans, strict=True):
            if change.new in QUEUED_JOB_STATES:
                left, right = (charts.position(time, start, end) for time in (since, max(since, until)))
                bars.append((left, round(right - left, 2), str(change.new), span(until - since)))
        host = next((change.host for change in reversed(changes) if change.host), None)
        lanes.append(TimelineRow(job_id, changes[-1], host, bars))
    return {"lanes": lanes, "ticks": charts.time_ticks(start, end)}
