"""What htco adds to a job, whether a job has failed for that, and what a schedd then does without."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling.evidence import Exit

KEPT_SECONDS = 30 * 86400  # after this the addition gets another chance, since sites change
REPEATS = 3  # jobs that must have needed a fallback, where HTCondor's message does not prove our fault

RESET = "`htco doctor --reset-fallbacks` has htco try that again."
# These names show in HTCondor's messages, and tell our files from the user's.
LAUNCHER_NAME = r"\.htco-(?:[0-9a-f]{10}|sh)\b"
OWN_FOLDER_PREFIX = ".htco/bundles-"
OLD_FOLDER_PREFIX = ".htco-bundles-"  # bundles that release 0.2.0 has queued
_NO_EVENT_LOG = 22  # a hold code
# These hold codes concern a job's program, its streams, a transfer and its initialdir.
_FILE_HOLDS = (6, 7, 8, 12, 13, 14)
_LOG_LAG_SECONDS = 300  # far more than a network file system lags
_CANNOT_START = (Cause.PERMANENT_HOLD, Cause.TRANSIENT_HOLD, Cause.START_FAILED)
_SHELL_FAILURES = (1, 2, 126, 127, 255)  # as a shell or a container's runtime exits when it cannot go on
_BRIEF_SECONDS = 60
_NO_SHELL = r"/bin/sh\W+(?:no such file|not found|executable file not found)|(?:stat|execute) \W?/bin/sh"
_SIGN_OF_OURS = re.compile(f"{LAUNCHER_NAME}|_htco|{_NO_SHELL}", re.IGNORECASE)
_NO_PYTHON = "htco-bundles-need-python3"


class Omission(StrEnum):
    EVENT_LOG = "event_log"
    PROBE_FOLDER = "probe_folder"
    SHELL = "shell"
    LAUNCHER = "launcher"
    SHARED_BUNDLES = "shared_bundles"
    BUNDLES = "bundles"
    PLAIN_SUBMITS = "plain_submits"  # this is only reported: a site may demand spooling of just some jobs


_NOTES = {
    Omission.EVENT_LOG: "The schedd cannot use htco's event log, so htco goes by its queue and history.",
    Omission.PROBE_FOLDER: "The schedd cannot read `probe_folder`, so the launcher lies beside your files.",
    Omission.SHELL: "The schedd takes no job that starts /bin/sh, so jobs start from a file beside yours.",
    Omission.LAUNCHER: "Jobs{} fail under htco's launcher, so they run without the probe and singly.",
    Omission.SHARED_BUNDLES: "Jobs cannot enter a bundle's folder, so its own files travel by file transfer.",
    Omission.BUNDLES: "Bundles found no Python 3.6{}, so items run singly.",
    Omission.PLAIN_SUBMITS: "The schedd took a job only when spooled, so its sweep runs as with --spool.",
}


class Launch(StrEnum):
    """How a job gets the launcher, or why it does not."""

    CARRIED = "carried"  # by file transfer
    SHARED = "shared"  # from `probe_folder`, unless HTCondor chooses to transfer files
    BESIDE = "beside"  # from the sweep's own folder, unless HTCondor chooses to transfer files
    OFF = "off"
    UNFIT = "unfit"
    UNWRITABLE = "unwritable"
    OMITTED = "omitted"
    TRIAL = "trial"  # its item failed under the launcher, and may not have without it

    @property
    def is_used(self) -> bool:
        return self in (Launch.CARRIED, Launch.SHARED, Launch.BESIDE)


WITHOUT_LAUNCHER = {
    Launch.OFF: "the job was submitted with --no-probe",
    Launch.UNFIT: "its executable is missing or unusable, or a path or an argument has an unusual character",
    Launch.UNWRITABLE: "the launcher could not be written to disk",
    Launch.OMITTED: "such jobs fail under the launcher at this schedd, or the schedd refuses it",
    Launch.TRIAL: "the item's first job failed before the launcher had started it",
}


def why_silent(launch: Launch | None, image: str, *, is_running: bool) -> str:
    """Name all possible causes: for a job that had the launcher, nothing tells them apart."""
    python = f"the image {image} has no Python 3.6" if image else "its node or container has no Python 3.6"
    if launch is Launch.CARRIED:
        causes = f"{python}, or else the site forbids chirp"
    else:
        place = "the sweep's folder" if launch is Launch.BESIDE else "`probe_folder`"
        causes = (
            f"{python}, or else it could not read the launcher in {place} as you; "
            "should_transfer_files = YES would send that along"
        )
    return f"its report may still be on its way; otherwise {causes}" if is_running else causes


@dataclass(frozen=True)
class Fallback:
    omission: Omission
    image: str = ""  # set if the fallback holds for this container image alone

    @property
    def key(self) -> str:
        return f"{self.omission} {self.image}".strip()

    @property
    def note(self) -> str:
        return _NOTES[self.omission].format(f" in the image {self.image}" if self.image else "")


def in_force(learnt_at: Mapping[str, float], now: float) -> list[Fallback]:
    """`learnt_at` maps each fallback's key to the time when it was learnt."""
    kept = (key.partition(" ") for key, time in learnt_at.items() if now - time < KEPT_SECONDS)
    return [Fallback(Omission(name), image) for name, _, image in kept]


def for_image(known: Collection[Fallback], image: str) -> frozenset[Omission]:
    return frozenset(fallback.omission for fallback in known if fallback.image in ("", image))


def allows_bundles(omitted: Collection[Omission]) -> bool:
    return Omission.LAUNCHER not in omitted and Omission.BUNDLES not in omitted


@dataclass(frozen=True)
class Alternative:
    """Another way to submit a job that the schedd has rejected."""

    omitted: frozenset[Omission]  # what to leave out, besides what the job lacked already
    spool: bool = False


def alternatives(
    omitted: Collection[Omission], *, logged: bool, launched: bool, bundled: bool, spooled: bool
) -> list[Alternative]:
    """A schedd does not say which part of a job it objects to, so try giving up the least first."""
    log = {Omission.EVENT_LOG} if logged else set()
    shell = {Omission.SHELL} if launched and Omission.SHELL not in omitted else set()
    launcher = {Omission.LAUNCHER} if launched and not bundled else set()
    found = [Alternative(frozenset(more)) for more in (log, shell, log | shell, log | launcher) if more]
    if not spooled:
        found += [Alternative(frozenset(more), spool=True) for more in (set(), shell, launcher)]
    return list(dict.fromkeys(found))


@dataclass(frozen=True, kw_only=True)
class JobTrouble:
    """What is known of a job that has ended or had trouble."""

    launch: Launch | None
    image: str = ""
    bundled: bool = False
    is_done: bool = False
    cause: Cause | None = None
    reason: str = ""
    hold_code: int | None = None
    exit: Exit | None = None
    run_seconds: float = 0
    has_reported: bool = False  # the launcher has reported, so it did its part
    unlogged_seconds: float | None = None  # since its submit, if our event log lacks even that event
    stderr: str | None = None  # the end of its stderr; None if there is none to read
    log_is_empty: bool = False  # our event log has never had an event, of any job
    folder_was_away: bool = False  # at any time since its last change
    passed_trials: int = 0  # of its sweep's latest jobs; zero if any of those has passed under the launcher


@dataclass(frozen=True)
class Blame:
    fallback: Fallback | None = None
    excuse: str | None = None  # why the job is replaced at no cost to its items
    wants_trial: bool = False  # the next job runs without the launcher, which shows whose fault it was


def judge(job: JobTrouble) -> Blame | None:
    if job.folder_was_away and job.hold_code in _FILE_HOLDS:
        return Blame(excuse="It was held while its folder was out of reach, so a new job replaces it.")
    if job.launch is Launch.TRIAL and job.is_done:
        # A job that fails now and then passes its trial too.
        is_shown = job.passed_trials >= REPEATS
        return Blame(Fallback(Omission.LAUNCHER, job.image)) if is_shown else None
    if fallback := _certain_fault(job):
        return Blame(fallback, fallback.note)
    if may_be_the_launcher(job) and _looks_like_ours(job):
        excuse = "It may have failed for htco's launcher, so it runs once more without that."
        return Blame(None, excuse, wants_trial=True)
    if job.log_is_empty and (job.unlogged_seconds or 0) > _LOG_LAG_SECONDS:
        # HTCondor silently skips our log if the job has one of its own.
        return Blame(Fallback(Omission.EVENT_LOG))
    return None


def _certain_fault(job: JobTrouble) -> Fallback | None:
    if job.hold_code == _NO_EVENT_LOG and job.unlogged_seconds is not None:
        return Fallback(Omission.EVENT_LOG)
    if job.bundled and _NO_PYTHON in (job.stderr or ""):
        return Fallback(Omission.BUNDLES, job.image)
    if job.cause not in _CANNOT_START:
        return None
    is_beside = OWN_FOLDER_PREFIX in job.reason or OLD_FOLDER_PREFIX in job.reason
    if job.bundled:
        is_locked_out = is_beside and "Permission denied" in job.reason and job.launch is not Launch.CARRIED
        return Fallback(Omission.SHARED_BUNDLES) if is_locked_out else None
    # A message about the program itself quotes its arguments, which name the launcher too.
    if job.hold_code != 6 and not is_beside and re.search(rf"file \S.*?{LAUNCHER_NAME}", job.reason):
        return Fallback(Omission.PROBE_FOLDER) if job.launch is not Launch.BESIDE else None
    return None


def may_be_the_launcher(job: JobTrouble) -> bool:
    """Whether the launcher could be at fault. Only then is the job's stderr worth reading."""
    if job.bundled or job.has_reported or job.launch is None or not job.launch.is_used:
        return False
    if job.cause in _CANNOT_START:
        return True
    return job.cause is Cause.EXIT_CODE and job.exit is not None and job.exit.code in _SHELL_FAILURES


def _looks_like_ours(job: JobTrouble) -> bool:
    if job.cause in _CANNOT_START:
        return bool(_SIGN_OF_OURS.search(job.reason))
    if job.stderr is not None:
        return bool(_SIGN_OF_OURS.search(job.stderr))
    return job.exit != Exit(1) and job.run_seconds < _BRIEF_SECONDS  # programs too often exit with 1
