"""What follows from the transfers to and from a schedd's spool, which run in the background."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import Cause, JobState, NextStep
from orchestrator.core.lifecycle.sweep_state import ExplainedState, Fault
from orchestrator.core.polling.evidence import Exit, JobId
from orchestrator.core.recovery import results
from orchestrator.core.recovery.orders import Guard, Order
from orchestrator.core.recovery.results import Results

MAX_UPLOADS = 4  # at once, for one schedd
FETCH_JOBS = 100  # in one transfer
RETRY_SECONDS = 30
_UPLOAD_TRIES = 5  # the sweep halts when this many uploads fail in a row
_RELEASE_SECONDS = 60  # the schedd releases jobs a second after their upload, unless it dies just then
_FETCH = "fetch-"

_ONLY_IF_IDLE = (Guard.IDLE, Guard.NEVER_STARTED)
_NOT_THE_UPLOAD = (Cause.PERSON, Cause.CANCELLED, Cause.WITHDRAWN)
LOST = "It left the queue before its outputs were fetched from the spool."


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """A transfer that is neither running nor has ended was killed."""

    is_running: bool = False
    ended_at: float | None = None
    error: str | None = None  # why the whole transfer failed
    errors: Mapping[str, str] = field(default_factory=dict)  # by the id of the job that is to blame
    fetched: Collection[str] = ()
    missing: Mapping[str, str] = field(default_factory=dict)  # by fetched job, a file that it did not write
    lost: Collection[str] = ()


def fetch_name(sweep_id: int) -> str:
    """Only a fetch is named after its sweep. An upload is named after its batch."""
    return f"{_FETCH}{sweep_id}"


def is_upload(name: str) -> bool:
    return not name.startswith(_FETCH)


def may_upload(transfers: Mapping[str, Transfer]) -> bool:
    return sum(one.is_running and is_upload(name) for name, one in transfers.items()) < MAX_UPLOADS


@dataclass(frozen=True, kw_only=True)
class AwaitingInputs:
    """A spooled job that a poll has seen without its inputs."""

    job_id: JobId
    state: JobState
    cause: Cause | None
    step: NextStep
    order: Order | None

    @property
    def needs_a_look(self) -> bool:
        if self.state is JobState.REMOVED:  # the schedd removes the jobs of an upload that fails
            return self.step is NextStep.UNDECIDED and self.cause not in _NOT_THE_UPLOAD
        # To the schedd it is held, so an order to take back an idle job would never be carried out.
        is_in_vain = self.step is NextStep.ORDERED and self.order and self.order.guard in _ONLY_IF_IDLE
        return self.state is JobState.IDLE and (self.step is NextStep.FOLLOWED or bool(is_in_vain))


@dataclass(frozen=True, kw_only=True)
class UploadFailure:
    reason: str
    is_its_own: bool = False  # its files are to blame, so its item pays for the retry
    is_unexplained: bool = False  # no job's files are to blame, so its sweep pays


def judge_upload(job: AwaitingInputs, upload: Transfer | None, now: float) -> UploadFailure | None:
    """Return None while the job's inputs may still arrive. Only its submitter can send them, and once."""
    if not job.needs_a_look:
        return None
    upload = upload or Transfer()
    is_queued = job.state is JobState.IDLE
    if str(job.job_id) in upload.errors and not is_queued:
        return UploadFailure(reason=f"Its inputs could not be spooled: {upload.error}", is_its_own=True)
    has_arrived = (
        upload.ended_at is not None and not upload.error and now - upload.ended_at < _RELEASE_SECONDS
    )
    if is_queued and (upload.is_running or has_arrived):
        return None
    reason = f"The upload of its inputs was broken off, so a new job replaces it. {upload.error or ''}"
    return UploadFailure(reason=reason.strip(), is_unexplained=not upload.errors)


def after_failed_upload(earlier: Fault | None, error: str | None, submitted_at: float, now: float) -> Fault:
    """Uploads that were under way together count once. One that was killed needs no pause."""
    if earlier and submitted_at < earlier.retry_at:
        return earlier
    reason = f"Its inputs could not be spooled: {(error or 'the upload was killed').rstrip('.')}."
    return Fault(reason, earlier.tries + 1 if earlier else 1, now + (RETRY_SECONDS if error else 0))


def with_upload_fault(present: ExplainedState, fault: Fault) -> ExplainedState:
    if fault.tries < _UPLOAD_TRIES or present.state not in sweep_state.STOPPABLE:
        return present
    advice = "Check the schedd's spool, and the size of the inputs."
    return sweep_state.halted(
        present, f"{fault.reason} That has happened {fault.tries} times in a row. {advice}"
    )


class Fetched(NamedTuple):
    step: NextStep | None  # None if its outputs are here now, and it goes on as any job would
    results: Results | None


def after_fetch(
    job_id: str, exited: Results, transfer: Transfer, now: float, *, is_cancelling: bool
) -> Fetched | None:
    """`exited` is what the job's exit says of its item. Returns None if the transfer left the job out."""
    if job_id in transfer.missing and exited.done:
        exit = exited.outcomes[exited.done[0]].exit or Exit()
        reasons = dict.fromkeys(
            exited.done, f"It exited with {exit.code}, but did not write {transfer.missing[job_id]}."
        )
        return Fetched(NextStep.UNDECIDED, results.with_failures(exited, Cause.MISSING_OUTPUT, reasons))
    if job_id in transfer.fetched:
        return Fetched(None, None)
    if job_id in transfer.lost:
        return Fetched(NextStep.UNDECIDED, Results(outcomes={}, complaint=LOST))
    if error := transfer.error or transfer.errors.get(job_id):
        complaint = f"The outputs of job {job_id} cannot be fetched: {error.rstrip('.')}."
        # A cancelled sweep leaves the outputs in the spool, for condor_transfer_data.
        step = NextStep.UNDECIDED if is_cancelling else NextStep.FETCHING
        return Fetched(step, Results(outcomes={}, complaint=complaint, missing_since=now))
    return None


def is_fetch_due(last_try: Results | None, now: float) -> bool:
    return last_try is None or now - (last_try.missing_since or 0) >= RETRY_SECONDS
