"""The room under a schedd's cap: our count of it, the schedd's refusals, and the placeholder job."""

from sqlmodel import Session

from orchestrator.core.lifecycle.states import LIVE_JOB_STATES
from orchestrator.core.submitting import recounts
from orchestrator.core.submitting.recounts import Room
from orchestrator.store.polling import jobs
from orchestrator.store.tables.schedds import Schedd

_REFUSALS_TO_DOUBT_LIMIT = 4  # a lagging count does not last this long, so the limit may have been lowered


def of(session: Session, schedd: Schedd) -> Room:
    groups = [group for tallies in jobs.tally(session, schedd.name).values() for group in tallies]
    live = sum(group.jobs for group in groups if group.state in LIVE_JOB_STATES)
    return Room(
        cap=schedd.cap or 0,
        reserve=schedd.reserve,
        limit=schedd.owner_limit,
        used=schedd.used or 0,
        ours=live + schedd.lingering + schedd.has_placeholder,
    )


def free(schedd: Schedd) -> int:
    """The result is below zero while the account's jobs pass the cap."""
    return (schedd.cap or 0) - schedd.reserve - (schedd.used or 0)


def take(schedd: Schedd, places: int) -> None:
    """Places are taken before a submit, since one that gets no answer may have been made."""
    schedd.used = (schedd.used or 0) + places


def give_back(schedd: Schedd, places: int) -> None:
    schedd.used = max(0, (schedd.used or 0) - places)


def note_use_of_count(schedd: Schedd, *, is_usable: bool) -> None:
    schedd.passed_over = None if is_usable else schedd.polled_at


def note_acceptance(schedd: Schedd, *, was_cut_to_fit: bool) -> None:
    schedd.refusal = None
    schedd.refusals_in_a_row = int(was_cut_to_fit)  # the schedd's count is then full again


def note_refusal(schedd: Schedd, reason: str | None, now: float, *, is_expected: bool = False) -> None:
    """A refusal is expected where no recount was asked for, and then does not lengthen the pause."""
    schedd.refusal = reason
    schedd.refusals_in_a_row = 1 if is_expected else schedd.refusals_in_a_row + 1
    schedd.refused_until = now + recounts.pause_after_refusal(schedd.refusals_in_a_row)
    if schedd.refusals_in_a_row == _REFUSALS_TO_DOUBT_LIMIT:
        schedd.limit_read_at = None


def want_recount(schedd: Schedd) -> None:
    schedd.wants_recount = True


def note_recount(schedd: Schedd, now: float) -> None:
    schedd.recounted_at = now
    schedd.wants_recount = False


def note_placeholder(schedd: Schedd, *, is_queued: bool, next_try_at: float) -> None:
    schedd.has_placeholder = is_queued
    schedd.placeholder_not_before = next_try_at
