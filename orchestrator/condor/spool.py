"""Send jobs' inputs to the schedd's spool, fetch their outputs, and let them leave the queue."""

import re
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from typing import Any

import htcondor2

from orchestrator.condor import ads, history
from orchestrator.condor.expressions import AWAITS_FETCH
from orchestrator.core.polling.evidence import JobId
from orchestrator.core.submitting.spooling import Transfer

_ID = ["ClusterId", "ProcId"]
_STAYS_SECONDS = 10 * 86400
_OF_JOB = re.compile(r"for target job (\d+\.\d+): (.*)", re.DOTALL)
_MISSING = re.compile(r"reading from file .*?/cluster\d+\.proc\d+\.subproc0/(.*): \(errno 2\)")


def upload(schedd: Any, result: Any) -> Transfer:
    """Send the batch's inputs. If that fails, the schedd removes all of its jobs."""
    try:
        schedd.spool(result)
    except htcondor2.HTCondorException as error:
        culprit = _OF_JOB.search(str(error))
        # HTCondor blames a broken connection on whichever job was being sent.
        is_to_blame = culprit and re.search("reading from file|symlink", culprit[2])
        return Transfer(
            error=_error_text(error),
            errors={culprit[1]: _error_text(error)} if culprit and is_to_blame else {},
        )
    return Transfer()


def fetch(
    schedd: Any,
    ours: Callable[[Collection[JobId]], str],
    exited: Collection[JobId],
    removed: Collection[JobId],
) -> Transfer:
    """A removed job has only some of its files, and it is no error that the others are missing."""
    errors: dict[JobId, str] = {}
    if exited and _retrieve(schedd, ours(exited)):
        # Retrieving stops at the first job that fails, so ask for each alone.
        errors = {job_id: error for job_id in exited if (error := _retrieve(schedd, ours([job_id])))}
    has_files = "StageInFinish isnt undefined && (NumShadowStarts > 0 || UserLog isnt undefined)"
    for job_id in _ids(schedd.query(f"{ours(removed)} && {has_files}", _ID)) if removed else ():
        _retrieve(schedd, ours([job_id]))
    # Retrieving does not complain of a job that has left.
    gone = set(exited) - _ids(schedd.query(ours(exited), _ID))
    lost = set(gone)
    if gone:  # a site may let a job go as soon as it is fetched, by us or by hand
        with suppress(htcondor2.HTCondorException):
            stop = history.left_before(time.time() - _STAYS_SECONDS)
            records = history.search(schedd, ours(gone), len(gone), more=["StageOutFinish"], stop=stop)
            lost -= _ids(ad for ad in records or () if "StageOutFinish" in ad)
    # A job that ran in the spool itself was not held for a missing output. Its other files have come.
    missing = {job_id: match[1] for job_id, error in errors.items() if (match := _MISSING.match(error))}
    failed = errors.keys() - gone - missing.keys()
    return Transfer(
        fetched=list(map(str, {*exited, *removed} - failed - lost)),
        missing={str(job_id): name for job_id, name in missing.items()},
        lost=list(map(str, lost)),
        errors={str(job_id): errors[job_id] for job_id in failed},
    )


def let_leave(schedd: Any, ours: str) -> None:
    """Completed jobs go at the schedd's next periodic pass. Removing them would falsify its history."""
    try:
        schedd.edit(ours, AWAITS_FETCH, "false")
    except htcondor2.HTCondorException:
        if schedd.query(ours, _ID, limit=1):  # otherwise the error only means that all jobs have left
            raise
    stopped = "JobStatus == 3 && JobFinishedHookDone isnt undefined && LeaveJobInQueue =!= true"
    schedd.act(htcondor2.JobAction.RemoveX, f"{ours} && {stopped}")


def _ids(found: Iterable[Any]) -> set[JobId]:
    return set(map(ads.job_id, found))


def _retrieve(schedd: Any, constraint: str) -> str | None:
    """Fetch the jobs' outputs. Returns the error, or None on success."""
    try:
        schedd.retrieve(constraint)
    except htcondor2.HTCondorException as error:
        return _error_text(error)
    return None


def _error_text(error: Exception) -> str:
    said = " ".join(str(error).split())
    detail = re.search("writing to file [^;]*", said) or re.search("reading from file [^;]*", said)
    return (detail[0] if detail else said)[:1000]
