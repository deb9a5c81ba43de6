"""Name the cause of a hold, a removal or an exit."""

import errno
import re
from collections.abc import Sequence
from dataclasses import dataclass
from signal import SIGKILL, SIGTERM

from orchestrator.core import units
from orchestrator.core.evidence import Exit, Hold
from orchestrator.core.states import Cause

OUR_REMOVAL = "htco: "  # followed by the cause
HELD_FOR_RETRY = 7310  # the subcode of the on_exit_hold that keeps a checkpointing job in the queue

SITE_POLICIES = (21, 26, 27)  # hold codes: the machine's, the site's, and the site's being undefined

_OUTPUT_TRANSFER = 12
_TRANSFERS = (_OUTPUT_TRANSFER, 13)
_JOB_POLICY = 3
_POLICIES = (_JOB_POLICY, 21, 26)

# A policy without a reason of its own quotes its whole expression, which names everything that it looks at.
_QUOTED_EXPRESSION = re.compile(r"expression '.*?(' evaluated to \w+|$)", re.DOTALL)
_MEMORY = r"memory|\boom\b|\brss\b|ResidentSetSize"
_DISK = r"disk|scratch"
_TIME = (
    r"wall.?(clock|time)|run(ning)?.?time|time.?limit|max(imum)?.{0,20}(time|duration)"
    r"|(ran|run|running)\b.{0,20}(too long|(longer|more) than)"
    r"|(complete|finish|exceed|ran|run).{0,40}\d ?(h|hrs?|hours?|days?|min(ute)?s?)\b"
)
# The subcode of a failed transfer is an errno. No later try would find these mended.
_TRANSFER_ERRORS = {
    errno.ENOENT: "is missing",
    errno.EACCES: "may not be read or written",
    errno.ENOTDIR: "has a file where its path needs a folder",
    errno.EISDIR: "is a folder, or a link to one",
    errno.EFBIG: "is too large",
    errno.ENAMETOOLONG: "has too long a name",
    errno.ELOOP: "is a loop of links",
}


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
            and (self.message is None or _says(hold.reason, self.message))
        )


def _says(reason: str, pattern: str) -> bool:
    return re.search(pattern, reason, re.IGNORECASE) is not None


def _own_words(reason: str) -> str:
    return _QUOTED_EXPRESSION.sub("", reason)


# Ahead of a site's rules: no setting can make us undo what a person did.
_BY_A_PERSON = HoldRule(Cause.PERSON, (1, 15))

_HOLD_RULES = (
    HoldRule(Cause.PERSON, (16,)),  # input is being spooled, and the submitter will release it
    HoldRule(Cause.CREDENTIAL, (4,)),
    HoldRule(Cause.CREDENTIAL, message=r"\b(proxy|credential|ticket|token)s? (has |have |is )?expired"),
    HoldRule(Cause.MEMORY, (21, 34), subcode=102),
    HoldRule(Cause.DISK, (21, 34), subcode=104),
    HoldRule(Cause.MEMORY, (*_POLICIES, 34), message=_MEMORY),
    HoldRule(Cause.DISK, (*_POLICIES, 34), message=_DISK),
    HoldRule(Cause.MEMORY, (34,)),  # without a subcode, as older versions report a cgroup's kill
    HoldRule(Cause.TIMEOUT, (46, 47)),
    HoldRule(Cause.JOB_POLICY, (3, 5)),
    HoldRule(Cause.SITE_POLICY, SITE_POLICIES),
    HoldRule(Cause.TRANSIENT_HOLD, _TRANSFERS, errno.EACCES, "/afs/"),  # a renewed token mends it
    *(HoldRule(Cause.PERMANENT_HOLD, _TRANSFERS, subcode) for subcode in _TRANSFER_ERRORS),
    HoldRule(Cause.PERMANENT_HOLD, _TRANSFERS, message=r"(error|status|code|HTTP\S*):? 40[04]\b"),
    HoldRule(Cause.PERMANENT_HOLD, (6, 7, 8, 9, 10, 14, 20, 22, 23, 25, 32, 33, 35)),
    HoldRule(Cause.TRANSIENT_HOLD),  # bounded retries are the safe answer to a code that we don't know
)

_EXPLANATIONS = {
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


def of_exit(exit: Exit, success_code: int = 0) -> Cause | None:
    if exit.code == success_code:
        return None
    return Cause.EXIT_CODE if exit.signal is None else Cause.SIGNAL


def of_hold(
    hold: Hold, exit: Exit | None, site_rules: Sequence[HoldRule] = (), *, was_running: bool = False
) -> Cause:
    crash = hidden_crash(hold, exit)
    if crash is not None:
        # A job that transfers output on eviction is held like this when it is vacated too early.
        evicted = hold.code == _OUTPUT_TRANSFER and crash.signal in (SIGTERM, SIGKILL)
        return Cause.EVICTED if evicted else of_exit(crash) or Cause.EXIT_CODE
    for rule in (_BY_A_PERSON, *site_rules):
        if rule.matches(hold):
            return rule.cause
    hold = hold._replace(reason=_own_words(hold.reason))
    cause = next(rule.cause for rule in _HOLD_RULES if rule.matches(hold))
    is_late = cause is Cause.SITE_POLICY and was_running and _says(hold.reason, _TIME)
    return Cause.TIMEOUT if is_late else cause


def hidden_crash(hold: Hold, exit: Exit | None) -> Exit | None:
    """The failed exit behind a hold: a program that crashed leaves no output to transfer."""
    on_the_way_out = hold.code == _OUTPUT_TRANSFER or (hold.code, hold.subcode) == (3, HELD_FOR_RETRY)
    return exit if on_the_way_out and exit is not None and not exit.is_success else None


def failure_behind(hold: Hold, exit: Exit | None) -> Exit | None:
    """The failed exit that a hold reacts to. A periodic hold leaves an earlier run's exit in the ad."""
    if hold.code != _JOB_POLICY or exit is None or exit.is_success or "PeriodicHold" in hold.reason:
        return hidden_crash(hold, exit)
    may_be_its_doing = exit.signal in (SIGTERM, SIGKILL) and "OnExitHold" not in hold.reason
    return hidden_crash(hold, exit) if may_be_its_doing else exit


def is_by_own_policy(remove_reason: str) -> bool:
    return remove_reason.startswith("The job attribute")


def of_removal(
    reason: str, hold_cause: Cause | None, site_rules: Sequence[HoldRule] = (), *, was_running: bool = False
) -> Cause:
    """`hold_cause` is that of the hold that the job was in, if any."""
    ours = re.match(rf"{OUR_REMOVAL}(\w+)", reason)
    if ours and ours[1] in set(Cause):
        return Cause(ours[1])
    # The schedd signs every remote request; the bindings can drop a reason altogether.
    if not reason or re.search(r"\(by user [^()]*\)\s*$", reason) or hold_cause is Cause.PERSON:
        return Cause.PERSON
    if is_by_own_policy(reason):
        return Cause.JOB_POLICY
    for rule in site_rules:
        if rule.matches(Hold(0, 0, reason)):  # a removal has no code
            return rule.cause
    if hold_cause or not was_running:
        return hold_cause or Cause.SITE_POLICY
    words = ((Cause.MEMORY, _MEMORY), (Cause.DISK, _DISK), (Cause.TIMEOUT, _TIME))
    return next((cause for cause, pattern in words if _says(_own_words(reason), pattern)), Cause.SITE_POLICY)


def explain_hold(hold: Hold, exit: Exit | None, cause: Cause, run_seconds: float | None = None) -> str:
    crash = hidden_crash(hold, exit)
    if crash is not None:
        return f"{crash}" + (", which left an output file missing" if hold.code == _OUTPUT_TRANSFER else "")
    said = f"{hold.reason} (hold {hold.code}/{hold.subcode})"
    if cause is Cause.JOB_POLICY and (failure := failure_behind(hold, exit)):
        return f"{failure}, for which the file's own policy held it: {said}"
    if cause is Cause.TIMEOUT:
        return explain_timeout(said, run_seconds, by_site=hold.code not in (46, 47))
    plain = _EXPLANATIONS.get(hold.code) if cause is Cause.PERMANENT_HOLD else None
    if plain is None:
        return said
    return (
        f"{plain.format(_TRANSFER_ERRORS.get(hold.subcode, 'cannot be transferred'))} HTCondor says: {said}"
    )


def explain_timeout(said: str, run_seconds: float | None, *, by_site: bool) -> str:
    after = "" if run_seconds is None else f" after {units.duration(run_seconds)}"
    how = (
        "in your site's way (such as +MaxRuntime or +JobFlavour), or split the work"
        if by_site
        else "with --timeout or the file's allowed_*_duration"
    )
    return f"It ran out of time{after}. Ask for more time, {how}. HTCondor says: {said}"
