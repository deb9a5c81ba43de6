"""Read what the schedd's history has gained: jobs that came and went between polls, and what jobs cost.

At its first run this is the backfill. History cannot be read in pages without searching it again for each,
so that too is one search, whose records are then stored in short transactions.
"""

import logging
import time
from collections.abc import Sequence

from orchestrator.core.group import history
from orchestrator.core.group.history import HistoryRecord, Page
from orchestrator.errors import UnavailableError
from orchestrator.store.group import history as stored
from orchestrator.store.group import ledger
from orchestrator.store.tables import HistoryState
from workers.runtime.context import Context

log = logging.getLogger(__name__)

_RECORDS_AT_ONCE = 500
_PAUSE_SECONDS = 0.1  # others may be waiting for the database or the lock
_COUNTED_BACKFILL_SECONDS = 3600  # older jobs would only put a spike into every rate


def follow_history(context: Context) -> None:
    started_at = context.clock()
    with context.store.read() as session:
        state = stored.state_of(session, context.name, started_at)
    if started_at < state.not_before:
        return
    try:
        page = context.schedd.history_after(state.cursor, state.most_records)
    except UnavailableError as error:
        now = context.clock()
        timed_out = now - started_at >= context.settings.schedd_timeout_seconds
        with context.store.write() as session:
            state = stored.state_of(session, context.name, state.started_at)
            stored.note_failure(state, str(error), context.settings.poll_seconds, now, timed_out=timed_out)
        raise
    records, follows_on = history.news(page, state.cursor)
    # History was empty a moment ago, and cannot have rolled since.
    follows_on |= (
        not state.cursor and started_at - (state.read_at or 0) < 2 * context.settings.poll_seconds + 10
    )
    if page.is_disabled or not follows_on:
        _note_gap(context, state, page, started_at)
    # A gap brings records that were read before, and the oldest of them have lost their meters.
    charged_before = 0 if follows_on and state.cursor else (state.read_at or 0) - ledger.METER_SECONDS / 2
    for first in range(0, len(records), _RECORDS_AT_ONCE):
        time.sleep(_PAUSE_SECONDS if first else 0)
        _store(context, state, records[first : first + _RECORDS_AT_ONCE], charged_before)
    with context.store.write() as session:
        state = stored.state_of(session, context.name, state.started_at)
        stored.note_reading(state, started_at, is_disabled=page.is_disabled)


def _note_gap(context: Context, state: HistoryState, page: Page, now: float) -> None:
    if state.cursor:
        log.warning(
            "The history of %s has rolled past the last job read. Its figures lack some.", context.name
        )
    with context.store.write() as session:
        state = stored.state_of(session, context.name, state.started_at)
        stored.note_gap(state, min(now, page.records[0].ended_at) if page.records else now)


def _store(
    context: Context, state: HistoryState, records: Sequence[HistoryRecord], charged_before: float
) -> None:
    settings = context.settings
    now = context.clock()
    ads = [record.ad for record in records if record.ad and not record.ad.placeholder_of]
    kept_since = max(charged_before, now - settings.watched_days * 86400)
    watched = [
        ad for ad in ads if ad.since >= kept_since and not (ad.token or "").startswith(context.home.id)
    ]
    if watched:
        with context.lock(), context.store.write() as session:
            rules = [rule.rule for rule in settings.hold_rules]
            counted_since = state.started_at - _COUNTED_BACKFILL_SECONDS
            stored.add_unseen(
                session, context.row(session).name, watched, rules, now, counted_since=counted_since
            )
    with context.store.write() as session:
        stored.charge(session, context.row(session).name, ads, now, charged_before=charged_before)
        stored.advance(stored.state_of(session, context.name, state.started_at), records)
