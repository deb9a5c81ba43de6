"""Have jobs keep their slots where more work is foreseeable, and put new jobs on such slots."""

from collections.abc import Mapping, Sequence

from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.submitting import claims
from orchestrator.core.submitting.sharing import Claim
from orchestrator.store.database import Session
from orchestrator.store.submitting import pace, room
from orchestrator.store.sweeps import conditions, items, sweeps
from orchestrator.store.tables import Schedd, Sweep
from workers.runtime.context import Context


def foreseen(
    session: Session,
    schedd: Schedd,
    unfinished: Mapping[int, Sweep],
    wants: Sequence[Claim],
    submit: Mapping[int, int],
) -> dict[int, bool]:
    """The sweeps whose jobs should keep their slots, each with whether a stage waits for it."""
    is_full = room.free(schedd) - sum(submit.values()) <= 1  # the placeholder may take the last place
    going = (sweep for sweep in unfinished.values() if sweep.state in (SweepState.ACTIVE, SweepState.WAITING))
    waiting = {
        sweep.id: sweep.parent_ids
        for sweep in going
        if sweep.parent_ids and items.any_waits(session, sweep.id)
    }
    awaited = {key for parents in waiting.values() for key in parents}
    found = {}
    for claim in wants:
        sweep, count = unfinished[claim.sweep], submit.get(claim.sweep, 0)
        is_at_limit = is_full or claim.queued + count >= (claim.max_queued or float("inf"))
        is_limited = count and is_at_limit and items.counts(session, sweep.id)[ItemState.PENDING] > count
        has_more = is_limited or (count and (sweep.is_added_to or sweep.id in waiting))
        is_awaited = sweep.id in awaited and bool(count or claim.queued)
        if (has_more or is_awaited) and not claims.has_own_setting(sweep.description, sweep.changes):
            found[sweep.id] = is_awaited
    return found


def settle(context: Context, unfinished: Mapping[int, Sweep], wanted: Mapping[int, bool]) -> set[int]:
    """Returns the sweeps that do keep their slots. None does without a way to have them given back."""
    if not wanted and not any(sweep.is_awaited for sweep in unfinished.values()):
        return set()
    with context.store.write() as session:
        schedd = context.row(session)
        granted = wanted if schedd.has_placeholder or not schedd.needs_placeholder else {}
        for sweep in sweeps.unfinished(session, schedd.name):
            conditions.note_claims(sweep, keeps=sweep.id in granted, is_awaited=granted.get(sweep.id, False))
    return set(granted)


def has_kept_slot(session: Session, schedd: Schedd, now: float) -> bool:
    return bool(
        pace.ends_with_kept_claims(
            session, schedd.name, now - claims.GIVE_BACK_SECONDS, trusts_idle_jobs=True
        )
    )
