"""What follows from the transfers to and from a schedd's spool, which run in the background."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto

from orchestrator.core.polling.evidence import JobId

MAX_UPLOADS = 4  # at once, for one schedd
FETCH_JOBS = 100  # in one transfer
RETRY_SECONDS = 30
_RELEASE_SECONDS = 60  # the schedd releases jobs a second after their upload, unless it dies just then
_FETCH = "fetch-"

LOST = "It left the queue before its outputs were fetched from the spool."


@dataclass(frozen=True, kw_only=True)
class Transfer:
    """One that is neither running nor has ended was killed."""

    is_running: bool = False
    ended_at: float | None = None
    error: str | None = None  # of the whole
    errors: Mapping[str, str] = field(default_factory=dict)  # by the id of the job that is to blame
    fetched: Collection[str] = ()
    missing: Mapping[str, str] = field(default_factory=dict)  # by fetched job, a file that it did not write
    lost: Collection[str] = ()


def fetch_name(sweep_id: int) -> str:
    """An upload is named after its batch."""
    return f"{_FETCH}{sweep_id}"


def is_upload(name: str) -> bool:
    return not name.startswith(_FETCH)


def may_upload(transfers: Mapping[str, Transfer]) -> bool:
    return sum(one.is_running and is_upload(name) for name, one in transfers.items()) < MAX_UPLOADS


class Upload(Enum):
    UNDER_WAY = auto()
    BROKEN_OFF = auto()  # through no fault of this job
    FAILED = auto()  # for this job's files


def judge_upload(upload: Transfer | None, job_id: JobId, *, is_queued: bool, now: float) -> Upload:
    """For a job that lacks its inputs. Only its submitter can send them, so a new job must replace it."""
    if upload is None:
        return Upload.BROKEN_OFF
    if str(job_id) in upload.errors:
        return Upload.FAILED
    has_arrived = (
        upload.ended_at is not None and not upload.error and now - upload.ended_at < _RELEASE_SECONDS
    )
    return Upload.UNDER_WAY if is_queued and (upload.is_running or has_arrived) else Upload.BROKEN_OFF
