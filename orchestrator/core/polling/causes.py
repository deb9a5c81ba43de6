"""Name the cause of a hold, a removal or an exit."""

import errno
import os
import re
from collections.abc import Sequence
from signal import SIGKILL, SIGTERM

from orchestrator.core import units
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling.evidence import Exit, Hold
from orchestrator.core.recovery.rules import (
    BY_A_PERSON,
    DISK_WORDS,
    EXPLANATIONS,
    GPU_MEMORY_WORDS,
    HOLD_RULES,
    JOB_POLICY,
    MEMORY_WORDS,
    NO_GPU_MEMORY,
    OUTPUT_TRANSFER,
    TIME_WORDS,
    TRANSFER_ERRORS,
    HoldRule,
    says,
)

OUR_REMOVAL = "htco: "  # followed by the cause
HELD_FOR_RETRY = 7310  # the subcode of the on_exit_hold that keeps a checkpointing job in the queue

# A policy without a reason of its own quotes its whole expression, which names everything that it looks at.
_QUOTED_EXPRESSION = re.compile(r"expression '.*?(' evaluated to \w+|$)", re.DOTALL)


def _own_words(reason: str) -> str:
    return _QUOTED_EXPRESSION.sub("", reason)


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
        evicted = hold.code == OUTPUT_TRANSFER and crash.signal in (SIGTERM, SIGKILL)
        return Cause.EVICTED if evicted else of_exit(crash) or Cause.EXIT_CODE
    for rule in (BY_A_PERSON, *site_rules):
        if rule.matches(hold):
            return rule.cause
    hold = hold._replace(reason=_own_words(hold.reason))
    cause = next(rule.cause for rule in HOLD_RULES if rule.matches(hold))
    is_late = cause is Cause.SITE_POLICY and was_running and says(hold.reason, TIME_WORDS)
    return Cause.TIMEOUT if is_late else cause


def of_setback(error: Hold | None, *, is_early: bool) -> Cause:
    """Why a job is idle again. HTCondor puts that in the place of a hold if the job's policy has a cure."""
    if error is None:
        return Cause.EVICTED
    if (cause := of_hold(error, None)) in (Cause.MEMORY, Cause.DISK):
        return cause
    return Cause.START_FAILED if is_early else Cause.MACHINE_LOST


def of_failed_launch(said: str) -> Cause:
    """Without the launcher, HTCondor would have held the job for this. The note ends in the errno's words."""
    number = next((known for known in errno.errorcode if said.endswith(f": {os.strerror(known)}")), 0)
    return of_hold(Hold(6, number, said), None)


def hidden_crash(hold: Hold, exit: Exit | None) -> Exit | None:
    """The failed exit behind a hold: a program that crashed leaves no output to transfer."""
    on_the_way_out = hold.code == OUTPUT_TRANSFER or (hold.code, hold.subcode) == (3, HELD_FOR_RETRY)
    return exit if on_the_way_out and exit is not None and not exit.is_success else None


def failure_behind(hold: Hold, exit: Exit | None) -> Exit | None:
    """The failed exit that a hold reacts to. A periodic hold leaves an earlier run's exit in the ad."""
    if hold.code != JOB_POLICY or exit is None or exit.is_success or "PeriodicHold" in hold.reason:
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
    words = (
        (Cause.PERMANENT_HOLD, GPU_MEMORY_WORDS),
        (Cause.MEMORY, MEMORY_WORDS),
        (Cause.DISK, DISK_WORDS),
        (Cause.TIMEOUT, TIME_WORDS),
    )
    return next((cause for cause, pattern in words if says(_own_words(reason), pattern)), Cause.SITE_POLICY)


def explain_hold(hold: Hold, exit: Exit | None, cause: Cause, run_seconds: float | None = None) -> str:
    crash = hidden_crash(hold, exit)
    if crash is not None:
        return f"{crash}" + (", which left an output file missing" if hold.code == OUTPUT_TRANSFER else "")
    said = f"{hold.reason} (hold {hold.code}/{hold.subcode})"
    if cause is Cause.JOB_POLICY and (failure := failure_behind(hold, exit)):
        return f"{failure}, for which the file's own policy held it: {said}"
    if cause is Cause.TIMEOUT:
        return explain_timeout(said, run_seconds, by_site=hold.code not in (46, 47))
    plain = EXPLANATIONS.get(hold.code) if cause is Cause.PERMANENT_HOLD else None
    if says(_own_words(hold.reason), GPU_MEMORY_WORDS) and plain is None:
        return f"{NO_GPU_MEMORY} HTCondor says: {said}"
    if plain is None:
        return said
    return f"{plain.format(TRANSFER_ERRORS.get(hold.subcode, 'cannot be transferred'))} HTCondor says: {said}"


def explain_timeout(said: str, run_seconds: float | None, *, by_site: bool) -> str:
    after = "" if run_seconds is None else f" after {units.duration(run_seconds)}"
    how = (
        "in your site's way (such as +MaxRuntime or +JobFlavour), or split the work"
        if by_site
        else "with --timeout or the file's allowed_*_duration"
    )
    return f"It ran out of time{after}. Ask for more time, {how}. HTCondor says: {said}"
