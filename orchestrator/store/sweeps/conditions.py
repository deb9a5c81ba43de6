"""What the service notes of a sweep's surroundings: its folder, its credentials, its uploads and the pool."""

from dataclasses import replace

from orchestrator.core.lifecycle.sweep_state import Fault
from orchestrator.core.records.staleness import Standing
from orchestrator.core.status.standstill import PoolLook
from orchestrator.core.submitting.shortness import Shortness
from orchestrator.store.tables.sweeps import Sweep


def note_folder(sweep: Sweep, why_unreachable: str | None, now: float) -> None:
    """The time of its return is kept, since jobs that were held meanwhile may be judged much later."""
    if sweep.unreachable and not why_unreachable:
        sweep.folder_back_at = now
    sweep.unreachable = why_unreachable


def was_folder_away(sweep: Sweep, since: float) -> bool:
    return sweep.unreachable is not None or (sweep.folder_back_at or 0) >= since


def note_credential_expiry(sweep: Sweep, expires_at: float | None) -> None:
    sweep.credential_expires_at = expires_at


def note_credential_fault(sweep: Sweep, fault: Fault | None) -> None:
    sweep.credential_fault = fault


def retry_credential_now(sweep: Sweep) -> None:
    if sweep.credential_fault:
        sweep.credential_fault = replace(sweep.credential_fault, retry_at=0)


def note_upload_fault(sweep: Sweep, fault: Fault | None) -> None:
    sweep.upload_fault = fault


def note_look(sweep: Sweep, look: PoolLook) -> None:
    sweep.look = look


def note_tally(sweep: Sweep, tally: Standing) -> None:
    if sweep.tally is None or sweep.tally.checked_at <= tally.checked_at:
        sweep.tally = tally


def start_quiet_clock(sweep: Sweep, now: float) -> None:
    """A sweep's quiet time counts from when the service has taken it up, and not from a command."""
    sweep.moved_at = sweep.moved_at or now


def note_progress(sweep: Sweep, now: float) -> None:
    sweep.moved_at = now


def note_shortness(sweep: Sweep, shortness: Shortness) -> None:
    sweep.shortness = shortness


def note_room(sweep: Sweep, items: int) -> None:
    """A bundle's disk or its inputs have allowed no more than so many items."""
    if sweep.shortness:
        sweep.shortness = replace(sweep.shortness, most_items=items)


def note_claims(sweep: Sweep, *, keeps: bool, is_awaited: bool) -> None:
    """Jobs that were queued before a stage came to wait for them are told too."""
    sweep.keeps_claims |= keeps
    sweep.ad_edition += is_awaited > sweep.is_awaited
    sweep.is_awaited = is_awaited
