"""Follow a sweep while it runs: its progress, or its events."""

import logging
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace

from redis import RedisError

from orchestrator.control.follow.progress import show_progress
from orchestrator.core.lifecycle.states import NOT_DONE, Cause, ItemState, SweepState
from orchestrator.core.sweeps.selection import Choice
from orchestrator.core.text import harmless
from orchestrator.errors import HtcoError, UnavailableError
from orchestrator.host import faults, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import stream
from orchestrator.store.database import Session, Store
from orchestrator.store.polling import schedds
from orchestrator.store.recovery import fallbacks
from orchestrator.store.status import lookups, queries, story
from orchestrator.store.sweeps import notices, selection, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.views import Event, Item, Status
from orchestrator.wording import worded

log = logging.getLogger(__name__)

_LOOK_SECONDS = 0.5
_FEW_ITEMS = 10
_START_SECONDS = 10
_COMMAND_SECONDS = 5
_REPEAT_SECONDS = 1800
_PAGE = 2000


def wait(
    home: Home,
    settings: Settings,
    store: Store,
    name: str,
    timeout: float | None,
    progress: bool,
    judged: Callable[[], Status] | None = None,
) -> Status:
    """The last line shows the `judged` status. Before that, the service's count of stale items may be old."""
    with show_progress(progress) as show:
        seen = looks(home, settings, store, name, timeout)
        for status, is_over in seen if progress else telling(seen):
            if is_over:
                break
            if status.state is not SweepState.DONE:  # otherwise it waits to be refreshed
                show(replace(status, stale=0, unchecked=0))
        if status.options.get("on_finish"):
            status = _after_its_command(store, name)
        show(status := judged() if judged else replace(status, stale=0, unchecked=0))
    return status


def _after_its_command(store: Store, name: str) -> Status:
    """Give the --on-finish command a moment, so that one which fails at once is reported."""
    deadline = time.monotonic() + _COMMAND_SECONDS
    while True:
        with store.read() as session:
            sweep = sweeps.get(session, name)
            if time.monotonic() > deadline or not notices.is_command_under_way(session, sweep):
                return queries.status(session, sweep, time.time())
        time.sleep(_LOOK_SECONDS / 5)


def looks(
    home: Home, settings: Settings, store: Store, name: str, timeout: float | None
) -> Iterator[tuple[Status, bool]]:
    """Yield the sweep's status a few times a second, and whether the wait is over. The service is kept up."""
    started = time.monotonic()
    began_at = time.time()
    stopped_at = service.stopped_at(home)
    logged: set[str] = set()
    if not home.is_served_here and not home.shows_a_live_service:
        log.warning("The service belongs to %s. %s", home.host, home.way_on())
    is_nearly_over = False
    while True:
        try:
            with store.read() as session:
                sweep = sweeps.get(session, name)
                status = queries.status(session, sweep, time.time())
                is_over = _is_over(session, sweep)
                notes = [note for note in _notes_since(session, sweep, began_at) if note not in logged]
        except UnavailableError as error:  # a locked database delays the sweep, and so the wait
            log.warning("%s", error)
            time.sleep(5)
        else:
            logged.update(notes)
            is_nearly_over = (
                status.total - status.finished <= _FEW_ITEMS and not status.counts[ItemState.IDLE]
            )
            for note in notes:
                log.info("Note: %s", note)
            yield status, is_over
            if home.is_served_here and not service.running(home) and _has_work(home, store, status):
                if service.stopped_at(home) != stopped_at:
                    raise HtcoError(f"The service was stopped. `htco wait {name}` starts it and goes on.")
                service.ensure(home, settings)
        if timeout is not None and time.monotonic() - started > timeout:
            raise TimeoutError(f"{name} has not ended after {timeout:g} s. It goes on in the background.")
        # With little left, the caller is about to go on, or to add the item that a kept slot waits for.
        time.sleep(_LOOK_SECONDS / 4 if is_nearly_over else _LOOK_SECONDS)


def telling(seen: Iterator[tuple[Status, bool]]) -> Iterator[tuple[Status, bool]]:
    """Log why the sweep is not moving, for a caller that shows no progress."""
    told: dict[str, float] = {}
    for status, is_over in seen:
        kind = re.sub(r"[\d,.]+", "", status.reason or "")  # its counts and times keep changing
        if kind and not is_over and time.monotonic() > told.get(kind, 0):
            told[kind] = time.monotonic() + _REPEAT_SECONDS
            log.warning("%s: %s", status.name, worded(harmless(status.reason or "")))
        yield status, is_over


def as_completed(
    home: Home, settings: Settings, store: Store, name: str, timeout: float | None
) -> Iterator[Item]:
    """Yield each item as it ends, and again after a retry. The caller may steer between any two."""
    from orchestrator.files import choosing  # the bindings are slow to import

    yielded: set[int] = set()
    first_job: int | None = None  # earlier jobs had been settled at the last look
    edition = next_job = None
    for status, is_over in telling(looks(home, settings, store, name, timeout)):
        with store.read() as session:
            sweep = sweeps.get(session, name)
            if yielded and next_job is not None and sweep.edition != edition:
                yielded -= selection.rerun_since(session, sweep, next_job, range(max(yielded) + 1))
                is_over = is_over and _is_over(session, sweep)
            edition, next_job = sweep.edition, selection.next_job(session)
            if status.finished == len(yielded) and not is_over:
                continue
            ended = () if first_job is None else selection.ended_by_jobs(session, sweep, first_job)
            first_job = selection.first_unsettled_job(session, sweep)
        news = [index for index in dict.fromkeys(ended) if index not in yielded]
        if is_over or len(yielded) + len(news) < status.finished:  # some have ended without a job, or earlier
            pages = choosing.pages(store, sweep, Choice(states=[ItemState.DONE, *NOT_DONE]))
            news = [index for page in pages for index in page if index not in yielded]
        yielded.update(news)
        for item in choosing.described(store, sweep, news):
            if not item.state.is_final:  # the caller has retried it meanwhile
                yielded.discard(item.index)
            elif not item.dropped:
                yield item
        if is_over and not news:  # otherwise look again: the caller may have added items meanwhile
            return


def _notes_since(session: Session, sweep: Sweep, moment: float) -> list[str]:
    """Return notes on what the service has just learnt. Later, `status` lists the fallbacks among them."""
    schedd = schedds.get(session, sweep.schedd)
    # `run` starts the service before it follows the sweep, and a quick service may have learnt it by then.
    since = max(sweep.created_at, moment - _START_SECONDS)
    notes = [one.note for one, learnt_at in fallbacks.in_force(schedd, moment).items() if learnt_at >= since]
    if sweep.bundles_unasked and sweep.shortness and sweep.shortness.since >= since:
        notes.append(sweep.shortness.note(sweep.name))
    return notes


def _has_work(home: Home, store: Store, status: Status) -> bool:
    with store.read() as session:
        return status.schedd in sweeps.busy_schedds(session, home.id)


def _is_over(session: Session, sweep: Sweep) -> bool:
    if sweep.refresh_asked_at is not None:
        return False
    if sweep.state is not SweepState.HALTED:
        return sweep.state.is_final
    return all(order.cause is not Cause.WITHDRAWN for order in lookups.orders_under_way(session, sweep))


def events(
    home: Home,
    settings: Settings,
    store: Store,
    name: str | None,
    index: int | None,
    last: int | None,
    follow: bool,
    only: story.EventFilter = story.EVERYTHING,
) -> Iterator[Event]:
    """Past events come from SQL, and so does whatever the stream has lost."""
    with store.read() as session:
        sweep = None if name is None else sweeps.get(session, name)
        if sweep and index is not None:
            sweeps.item(session, sweep, index)
        sweep_id = sweep.id if sweep else None
        newest = story.newest(session)
        recent = (
            []
            if last is None
            else story.events(session, last=last, sweep_id=sweep_id, index=index, only=only)
        )
    yield from recent

    def stored(after: int) -> Iterator[Event]:
        while True:
            with store.read() as session:
                page = story.events(
                    session, after=after, first=_PAGE, sweep_id=sweep_id, index=index, only=only
                )
            yield from page
            if len(page) < _PAGE:
                return
            after = page[-1].id

    seen = 0 if last is None else newest
    for event in stored(seen):
        yield event
        seen = event.id
    seen = max(seen, newest)
    while follow:
        fresh = _from_stream(home, settings, store, seen)
        if fresh is None or (fresh and (only.jobs or fresh[-1].id - seen > len(fresh))):
            for event in stored(seen):
                yield event
                seen = event.id
        for event in fresh or []:
            is_chosen = name in (None, event.sweep) and (index is None or index in event.indexes)
            if event.id > seen and is_chosen and not only.jobs and only.admits(event):
                yield event
            seen = max(seen, event.id)


def _from_stream(home: Home, settings: Settings, store: Store, after: int) -> list[Event] | None:
    """Return None while Redis is out of reach."""
    if url := faults.redis_url(home, settings):
        with suppress(RedisError), stream.connect(url) as redis:
            return stream.read(redis, stream.key(home, store), after)
    time.sleep(1)
    return None
