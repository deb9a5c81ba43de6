"""Name the cause of a hold, a removal or an exit."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from signal import SIGKILL, SIGTERM

from orchestrator.core.evidence import Exit, Hold
from orchestrator.core.states import Cause

OUR_REMOVAL = "htco: "  # followed by the cause
HELD_FOR_RETRY = 7310  # the subcode of the on_exit_hold that keeps a checkpointing job in the queue

_ENOENT = 2
_OUTPUT_TRANSFER = 12
_POLICIES = (3, 21, 26)  # the job's, the machine's and the site's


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
            and (self.message is None or re.search(self.message, hold.reason, re.IGNORECASE) is not None)
        )


# Ahead of a site's rules: no setting can make us undo what a person did.
_BY_A_PERSON = HoldRule(Cause.PERSON, (1, 15))

_HOLD_RULES = (
    HoldRule(Cause.PERSON, (16,)),  # input is being spooled, and the submitter will release it
    HoldRule(Cause.CREDENTIAL, (4,)),
    HoldRule(Cause.CREDENTIAL, message=r"\b(proxy|credential|ticket|token)s? (has |have |is )?expired"),
    HoldRule(Cause.MEMORY, (21, 34), subcode=102),
    HoldRule(Cause.DISK, (21, 34), subcode=104),
    HoldRule(Cause.MEMORY, (*_POLICIES, 34), message=r"memory|\boom\b|\brss\b|ResidentSetSize"),
    HoldRule(Cause.DISK, (*_POLICIES, 34), message=r"disk|scratch"),
    HoldRule(Cause.MEMORY, (34,)),  # without a subcode, as older versions report a cgroup's kill
    HoldRule(Cause.TIMEOUT, (46, 47)),
    HoldRule(Cause.JOB_POLICY, (3, 5)),
    HoldRule(Cause.SITE_POLICY, (21, 26, 27)),
    HoldRule(Cause.PERMANENT_HOLD, (12, 13), subcode=_ENOENT),
    HoldRule(Cause.PERMANENT_HOLD, (6, 7, 8, 9, 10, 14, 20, 22, 23, 25, 32, 33, 35)),
    HoldRule(Cause.TRANSIENT_HOLD),  # bounded retries are the safe answer to a code that we don't know
)

_EXPLANATIONS = {
    6: "The executable could not be started. Check its path, its #! line and its libraries.",
    7: "The job could not open its output or error file.",
    8: "The job could not open its input file.",
    12: "An output file is missing. Check transfer_output_files against what the job writes.",
    13: "An input file is missing. Check executable and transfer_input_files.",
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


def of_hold(hold: Hold, exit: Exit | None, site_rules: Sequence[HoldRule] = ()) -> Cause:
    crash = hidden_crash(hold, exit)
    if crash is not None:
        # A job that transfers output on eviction is held like this when it is vacated too early.
        evicted = hold.code == _OUTPUT_TRANSFER and crash.signal in (SIGTERM, SIGKILL)
        return Cause.EVICTED if evicted else of_exit(crash) or Cause.EXIT_CODE
    return next(rule.cause for rule in (_BY_A_PERSON, *site_rules, *_HOLD_RULES) if rule.matches(hold))


def hidden_crash(hold: Hold, exit: Exit | None) -> Exit | None:
    """The failed exit behind a hold: a program that crashed leaves no output to transfer."""
    on_the_way_out = hold.code == _OUTPUT_TRANSFER or (hold.code, hold.subcode) == (3, HELD_FOR_RETRY)
    return exit if on_the_way_out and exit is not None and not exit.is_success else None


def of_removal(reason: str, hold_cause: Cause | None) -> Cause:
    """`hold_cause` is that of the hold that the job was in, if any."""
    ours = re.match(rf"{OUR_REMOVAL}(\w+)", reason)
    if ours and ours[1] in set(Cause):
        return Cause(ours[1])
    # The schedd signs every remote request; the bindings can drop a reason altogether.
    if not reason or re.search(r"\(by user [^()]*\)\s*$", reason) or hold_cause is Cause.PERSON:
        return Cause.PERSON
    if reason.startswith("The job attribute"):
        return Cause.JOB_POLICY
    return hold_cause or Cause.SITE_POLICY


def explain_hold(hold: Hold, exit: Exit | None, cause: Cause) -> str:
    crash = hidden_crash(hold, exit)
    if crash is not None:
        return f"{crash}" + (", which left an output file missing" if hold.code == _OUTPUT_TRANSFER else "")
    plain = _EXPLANATIONS.get(hold.code) if cause is Cause.PERMANENT_HOLD else None
    said = f"{hold.reason} (hold {hold.code}/{hold.subcode})"
    return f"{plain} HTCondor says: {said}" if plain else said
