"""Ask the schedd for a recount, and keep the placeholder job that this may take. Callers hold the lock."""

import logging

from orchestrator.condor.interface import Accepted, Refused, Rejected
from orchestrator.core.submitting import claims, recounts
from orchestrator.store.submitting import pace, room
from orchestrator.store.sweeps import sweeps
from workers.runtime import isolation
from workers.runtime.context import Context

log = logging.getLogger(__name__)


def tend(context: Context) -> None:
    """Send the recount that a poll or a kept slot wants, and remove a placeholder that has no use left."""
    now = context.clock()
    with context.store.read() as session:
        schedd = context.row(session)
        since = max(schedd.recounted_at, now - recounts.COUNT_SECONDS) - claims.FREED_SECONDS
        ends = pace.ends_with_kept_claims(session, schedd.name, since, trusts_idle_jobs=False)
        is_due = bool(ends) and claims.seconds_to_give_back(ends[0], schedd.recounted_at, now) <= 0
        left = [end for end in ends if end > now - claims.FREED_SECONDS] if is_due else ends
        last = now if is_due else schedd.recounted_at
        next_wait = claims.seconds_to_give_back(left[0], last, now) if left else None
        has_use = next_wait is not None or pace.has_work(session, schedd.name)
        is_needed = has_use and room.of(session, schedd).spares_a_place
    if next_wait is not None:
        context.later("recover", next_wait)
    if schedd.has_placeholder and not is_needed:
        context.schedd.remove_placeholder()
        with context.store.write() as session:
            schedd = context.row(session)
            room.note_placeholder(schedd, is_queued=False, next_try_at=0)
            room.note_recount(schedd, now)
            room.give_back(schedd, 1)
    elif is_due:
        prompt(context)
    elif schedd.wants_recount:
        ask(context)


def ask(context: Context) -> None:
    with context.store.read() as session:
        is_early = context.clock() - context.row(session).recounted_at < recounts.MIN_GAP_SECONDS
    if is_early:
        context.wake()  # No event may come to make us ask again.
    else:
        prompt(context)


def prompt(context: Context) -> None:
    """The schedd puts off a recount that comes too soon, but looks at its kept slots at once."""
    now = context.clock()
    ensure_placeholder(context)
    with context.store.write() as session:
        schedd = context.row(session)
        room.note_recount(schedd, now)
    if schedd.has_placeholder or not schedd.needs_placeholder:
        context.schedd.recount()


def prepare_for(
    context: Context, submitting: int, *, keeps_claims: bool
) -> Accepted | Refused | Rejected | None:
    """Queue the placeholder ahead of jobs that might leave no room for it, or that keep their slots."""
    with context.store.read() as session:
        schedd = context.row(session)
        if schedd.has_placeholder or not schedd.needs_placeholder:
            return None
        ended = sum(pace.ended_since(session, schedd.name, context.clock() - recounts.COUNT_SECONDS).values())
        goes_first = recounts.placeholder_goes_first(room.of(session, schedd), submitting, ended)
    return ensure_placeholder(context) if goes_first or keeps_claims else None


def ensure_placeholder(context: Context) -> Accepted | Refused | Rejected | None:
    """Return the schedd's answer, or None if no placeholder was needed or could be sent."""
    now = context.clock()
    with context.store.write() as session:
        schedd = context.row(session)
        if schedd.has_placeholder or not schedd.needs_placeholder or now < schedd.placeholder_not_before:
            return None
        sweep = pace.sweep_at_work(session, schedd.name)
        if sweep is None or sweep.unreachable or not room.of(session, schedd).takes_a_placeholder:
            return None
        row = sweeps.item(session, sweep, 0).row
        next_try_at = now + recounts.PLACEHOLDER_GAP_SECONDS
        room.take(schedd, 1)
        room.note_placeholder(schedd, is_queued=False, next_try_at=next_try_at)
    answer: Accepted | Refused | Rejected = Refused(0)
    with isolation.alone(context, sweep):
        answer = context.schedd.submit_placeholder(
            sweep.description, row, sweep.changes, spool=sweep.options.spool
        )
    if isinstance(answer, Refused) or (isinstance(answer, Rejected) and answer.by == "credd"):
        next_try_at = 0
    elif isinstance(answer, Rejected):
        log.warning(
            "The schedd rejects our placeholder, so it recounts only every few minutes. %s", answer.reason
        )
        next_try_at = now + recounts.REJECTED_GAP_SECONDS
    with context.store.write() as session:
        schedd = context.row(session)
        room.note_placeholder(schedd, is_queued=isinstance(answer, Accepted), next_try_at=next_try_at)
        if not schedd.has_placeholder:
            room.give_back(schedd, 1)
    return answer
