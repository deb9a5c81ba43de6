"""Whether a job's trouble comes from something that htco added, or a passing outage, and not the item."""

import re
from dataclasses import dataclass

from orchestrator.core.evidence import Exit
from orchestrator.core.omissions import LAUNCHER_NAME, OWN_FOLDER_PREFIX, Launch, Lesson, Omission
from orchestrator.core.states import Cause

_NO_EVENT_LOG = 22  # a hold code
_FILE_HOLDS = (6, 7, 8, 12, 13, 14)  # its program, its streams, a transfer, its initialdir
_LOG_LAG_SECONDS = 300  # far more than a network file system lags
_CANNOT_START = (Cause.PERMANENT_HOLD, Cause.TRANSIENT_HOLD, Cause.START_FAILED)
_SHELL_FAILURES = (1, 2, 126, 127, 255)  # as a shell or a container's runtime exits when it cannot go on
_BRIEF_SECONDS = 60
_NO_SHELL = r"/bin/sh\W+(?:no such file|not found|executable file not found)|(?:stat|execute) \W?/bin/sh"
_SIGN_OF_OURS = re.compile(f"{LAUNCHER_NAME}|_htco|{_NO_SHELL}", re.IGNORECASE)
_NO_PYTHON = "htco-bundles-need-python3"


@dataclass(frozen=True, kw_only=True)
class Facts:
    """Of a job that has ended or had trouble."""

    launch: Launch | None
    image: str = ""
    bundled: bool = False
    is_done: bool = False
    cause: Cause | None = None
    reason: str = ""
    hold_code: int | None = None
    exit: Exit | None = None
    run_seconds: float = 0
    has_reported: bool = False  # the launcher has, so it did its part
    unlogged_seconds: float | None = None  # since its submit, if our event log does not have even that
    stderr: str | None = None  # its end; None if there is none to read
    folder_was_away: bool = False  # at any time since its last change


@dataclass(frozen=True)
class Finding:
    lesson: Lesson | None = None
    excuse: str | None = None  # why the job is replaced at no cost to its items
    wants_trial: bool = False  # the next job runs without the launcher, which shows whose fault it was


def judge(job: Facts) -> Finding | None:
    if job.folder_was_away and job.hold_code in _FILE_HOLDS:
        return Finding(excuse="It was held while its folder was out of reach, so a new job replaces it.")
    if job.launch is Launch.TRIAL and job.is_done:
        return Finding(Lesson(Omission.LAUNCHER, job.image))
    if lesson := _certain_fault(job):
        return Finding(lesson, lesson.note)
    if may_be_the_launcher(job) and _looks_like_ours(job):
        excuse = "It may have failed for htco's launcher, so it runs once more without that."
        return Finding(None, excuse, wants_trial=True)
    if (job.unlogged_seconds or 0) > _LOG_LAG_SECONDS:
        return Finding(Lesson(Omission.EVENT_LOG))  # HTCondor passes over it if the job has a log of its own
    return None


def _certain_fault(job: Facts) -> Lesson | None:
    if job.hold_code == _NO_EVENT_LOG and job.unlogged_seconds is not None:
        return Lesson(Omission.EVENT_LOG)
    if job.bundled and job.image and _NO_PYTHON in (job.stderr or ""):
        return Lesson(Omission.BUNDLES, job.image)
    if job.cause not in _CANNOT_START:
        return None
    is_beside = OWN_FOLDER_PREFIX in job.reason
    if job.bundled:
        is_locked_out = is_beside and "Permission denied" in job.reason and job.launch is not Launch.CARRIED
        return Lesson(Omission.SHARED_BUNDLES) if is_locked_out else None
    # A message about the program itself quotes its arguments, which name the launcher too.
    if job.hold_code != 6 and not is_beside and re.search(rf"file \S.*?{LAUNCHER_NAME}", job.reason):
        return Lesson(Omission.PROBE_FOLDER) if job.launch is not Launch.BESIDE else None
    return None


def may_be_the_launcher(job: Facts) -> bool:
    """Only then is it worth reading the job's stderr."""
    if job.bundled or job.has_reported or job.launch is None or not job.launch.is_used:
        return False
    if job.cause in _CANNOT_START:
        return True
    return job.cause is Cause.EXIT_CODE and job.exit is not None and job.exit.code in _SHELL_FAILURES


def _looks_like_ours(job: Facts) -> bool:
    if job.cause in _CANNOT_START:
        return bool(_SIGN_OF_OURS.search(job.reason))
    if job.stderr is not None:
        return bool(_SIGN_OF_OURS.search(job.stderr))
    return job.exit != Exit(1) and job.run_seconds < _BRIEF_SECONDS  # programs too often exit with 1
