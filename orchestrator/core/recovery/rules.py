"""The recovery rules: which hold has which cause, and what is done about each cause."""

import errno
import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import StrEnum

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling.evidence import Hold


class Action(StrEnum):
    RERUN = "rerun"  # HTCondor runs it again by itself
    LEAVE = "leave"
    RELEASE = "release"
    PAUSE = "pause"  # the sweep pauses, and the job is released once its credential is good
    VACATE = "vacate"  # it goes on from its checkpoint on another machine
    RESUBMIT = "resubmit"
    FAIL = "fail"
    KEEP = "keep"  # its item fails, and it stays in the queue, unable to start, to hold its checkpoint
    CANCEL = "cancel"
    GIVE_UP = "give_up"

    @property
    def ends_job(self) -> bool:
        return self in (Action.RESUBMIT, Action.FAIL, Action.KEEP, Action.CANCEL, Action.GIVE_UP)


class Budget(StrEnum):
    """Each kind of trouble has retries of its own, so that evictions cannot use up those for crashes."""

    RETRIES = "retries"
    EVICTIONS = "evictions"
    HOLDS = "holds"
    MEMORY = "memory"
    DISK = "disk"
    BAD_HOSTS = "bad_hosts"
    CREDENTIALS = "credentials"
    STRAGGLERS = "stragglers"
    TRIALS = "trials"  # reruns without the launcher


@dataclass(frozen=True)
class Response:
    held: Action  # for a job that is still in the queue
    gone: Action
    budget: Budget | None = None
    remedy: str = ""  # what to tell the user once the budget is spent


RETRY = Response(Action.RESUBMIT, Action.RESUBMIT, Budget.RETRIES)
EVICTION = Response(Action.RELEASE, Action.RESUBMIT, Budget.EVICTIONS, "Raise --eviction-retries.")
# A job that can resume has reached a time limit, and there is no sign that its checkpoint has advanced.
SLICE = Response(
    Action.RELEASE,
    Action.RESUBMIT,
    Budget.EVICTIONS,
    "No new checkpoint was seen in those runs. Checkpoint more often, or raise --eviction-retries.",
)
_FAIL = Response(Action.FAIL, Action.FAIL)

RESPONSES: Mapping[Cause, Response] = {
    Cause.EXIT_CODE: RETRY,
    Cause.SIGNAL: RETRY,
    Cause.TIMEOUT: RETRY,
    Cause.MISSING_OUTPUT: RETRY,
    Cause.EVICTED: EVICTION,
    Cause.MACHINE_LOST: EVICTION,
    Cause.SITE_POLICY: EVICTION,
    Cause.MEMORY: Response(Action.RELEASE, Action.RESUBMIT, Budget.MEMORY, "Raise --max-memory."),
    Cause.DISK: Response(Action.RELEASE, Action.RESUBMIT, Budget.DISK, "Raise --max-disk."),
    Cause.TRANSIENT_HOLD: Response(Action.RELEASE, Action.RESUBMIT, Budget.HOLDS, "Raise --hold-retries."),
    Cause.START_FAILED: Response(Action.RELEASE, Action.RESUBMIT, Budget.HOLDS, "Raise --hold-retries."),
    Cause.CREDENTIAL: Response(Action.PAUSE, Action.RESUBMIT, Budget.CREDENTIALS),
    Cause.BAD_HOST: Response(Action.RESUBMIT, Action.RESUBMIT, Budget.BAD_HOSTS),
    Cause.WITHDRAWN: Response(Action.RESUBMIT, Action.RESUBMIT),
    Cause.STRAGGLER: Response(Action.RELEASE, Action.RESUBMIT),
    Cause.PARENT: _FAIL,
    Cause.PERMANENT_HOLD: _FAIL,
    Cause.JOB_POLICY: _FAIL,
    Cause.REJECTED: _FAIL,
    Cause.PERSON: Response(Action.LEAVE, Action.CANCEL),
    Cause.CANCELLED: Response(Action.CANCEL, Action.CANCEL),
    Cause.DROPPED: Response(Action.CANCEL, Action.CANCEL),
    Cause.NO_EVIDENCE: Response(Action.GIVE_UP, Action.GIVE_UP),
}

# Failures that a broken machine can bring about.
HOST_FAULTS = (Cause.EXIT_CODE, Cause.SIGNAL, Cause.PERMANENT_HOLD, Cause.TRANSIENT_HOLD, Cause.START_FAILED)


_SITE_POLICIES = (21, 26, 27)  # hold codes: the machine's policy, the site's, and the site's being undefined

OUTPUT_TRANSFER = 12
_TRANSFERS = (OUTPUT_TRANSFER, 13)
JOB_POLICY = 3
JOB_DURATION = 46  # allowed_job_duration, which --timeout sets
_POLICIES = (JOB_POLICY, 21, 26)

GPU_MEMORY_WORDS = (
    r"(gpus?|cuda|device|video|graphics)('s)?\W?(\w+ )?mem|\bvram\b|memory \w+ (the |its |a )?gpu"
)
MEMORY_WORDS = r"memory|\boom\b|\brss\b|ResidentSetSize"
DISK_WORDS = r"disk|scratch"
TIME_WORDS = (
    r"wall.?(clock|time)|run(ning)?.?time|time.?limit|max(imum)?.{0,20}(time|duration)"
    r"|(ran|run|running)\b.{0,20}(too long|(longer|more) than)"
    r"|(complete|finish|exceed|ran|run).{0,40}\d ?(h|hrs?|hours?|days?|min(ute)?s?)\b"
)
# The subcode of a failed transfer is an errno. No later try would find these mended.
TRANSFER_ERRORS = {
    errno.ENOENT: "is missing",
    errno.EACCES: "may not be read or written",
    errno.ENOTDIR: "has a file where its path needs a folder",
    errno.EISDIR: "is a folder, or a link to one",
    errno.EFBIG: "is too large",
    errno.ENAMETOOLONG: "has too long a name",
    errno.ELOOP: "is a loop of links",
}
# A hold with one of these codes has an errno as its subcode. Any but these may be a hiccup of the storage.
_FILE_HOLDS = (6, 7, 8, 9, 10, 14)
_LASTING_ERRORS = (
    *TRANSFER_ERRORS,
    *(errno.EPERM, errno.ENOEXEC, errno.E2BIG, errno.EINVAL, errno.ELIBBAD, errno.EEXIST),
)
_BUSY_REGISTRY = (
    r"too ?many ?requests|rate.?limit|\b(429|50[0234])\b|time(d ?)?out|deadline exceeded|unavailable"
    r"|temporary|connection (refused|reset)|no space left"
)


@dataclass(frozen=True)
class HoldRule:
    cause: Cause
    codes: tuple[int, ...] = ()
    subcode: int | None = None
    message: str | None = None  # a regular expression

    def matches(self, hold: Hold) -> bool:
        return (
            (not self.codes or hold.code in self.codes)
            and self.subcode in (None, hold.subcode)
            and (self.message is None or says(hold.reason, self.message))
        )


def says(reason: str, pattern: str) -> bool:
    return re.search(pattern, reason, re.IGNORECASE) is not None


# This rule goes ahead of a site's rules, so that no setting can make us undo what a person did.
BY_A_PERSON = HoldRule(Cause.PERSON, (1, 15))

# The first rule that matches wins.
HOLD_RULES = (
    HoldRule(Cause.PERSON, (16,)),  # input is being spooled, and the submitter will release it
    HoldRule(Cause.CREDENTIAL, (4,)),
    HoldRule(Cause.CREDENTIAL, message=r"\b(proxy|credential|ticket|token)s? (has |have |is )?expired"),
    HoldRule(Cause.JOB_POLICY, (JOB_POLICY,), message=GPU_MEMORY_WORDS),
    HoldRule(Cause.PERMANENT_HOLD, (21, 26, 34), message=GPU_MEMORY_WORDS),  # no request of ours gives more
    HoldRule(Cause.MEMORY, (21, 34), subcode=102),
    HoldRule(Cause.DISK, (21, 34), subcode=104),
    HoldRule(Cause.MEMORY, (*_POLICIES, 34), message=MEMORY_WORDS),
    HoldRule(Cause.DISK, (*_POLICIES, 34), message=DISK_WORDS),
    HoldRule(Cause.MEMORY, (34,)),  # without a subcode, as older versions report a cgroup's kill
    HoldRule(Cause.TIMEOUT, (JOB_DURATION, 47)),
    HoldRule(Cause.JOB_POLICY, (3, 5)),
    HoldRule(Cause.SITE_POLICY, _SITE_POLICIES),
    HoldRule(
        Cause.TRANSIENT_HOLD, (*_TRANSFERS, *_FILE_HOLDS), errno.EACCES, "/afs/"
    ),  # a renewed token mends it
    # A folder that cannot be created may lie on a file system that is not mounted just now.
    HoldRule(Cause.TRANSIENT_HOLD, _TRANSFERS, message="failed to create output directory"),
    *(HoldRule(Cause.PERMANENT_HOLD, _TRANSFERS, subcode) for subcode in TRANSFER_ERRORS),
    HoldRule(Cause.PERMANENT_HOLD, _TRANSFERS, message=r"(error|status|code|HTTP\S*):? 40[04]\b"),
    *(HoldRule(Cause.PERMANENT_HOLD, _FILE_HOLDS, subcode) for subcode in (0, *_LASTING_ERRORS)),
    HoldRule(Cause.TRANSIENT_HOLD, (35,), message=_BUSY_REGISTRY),
    HoldRule(Cause.PERMANENT_HOLD, (20, 22, 23, 25, 32, 33, 35)),
    HoldRule(Cause.TRANSIENT_HOLD),  # bounded retries are the safe answer to a code that we don't know
)

# These are the explanations that users get, by hold code.
EXPLANATIONS = {
    6: "The executable could not be started. Check its path, its #! line and its libraries.",
    7: "The job could not open its output or error file.",
    8: "The job could not open its input file.",
    12: "An output file {}. Check transfer_output_files against what the job writes.",
    13: "An input file {}. Check executable and transfer_input_files.",
    14: "The job could not enter its initialdir.",
    22: "The schedd could not write an event log. If it is htco's own, set event_log = false.",
    32: "The input is larger than the site allows.",
    33: "The output is larger than the site allows.",
    35: "The container image is not valid.",
}
NO_GPU_MEMORY = "It ran out of GPU memory. Use less, or ask for a larger card with gpus_minimum_memory."
KEPT_NOTE = " Its job stays held, so that `htco retry` resumes from its checkpoint."
