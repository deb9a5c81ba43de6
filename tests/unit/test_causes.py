"""Sites' own words for why they stop a job."""

import errno
import os

import pytest

from orchestrator.condor.matching import clauses
from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.polling import causes
from orchestrator.core.polling.evidence import Hold
from orchestrator.core.recovery.rules import HoldRule
from orchestrator.probe.inherited_state import cannot_execute

QUOTED = (
    "The system macro SYSTEM_PERIODIC_{} expression "
    "'MemoryUsage > 9 || DiskUsage > 9 || RemoteWallClockTime > 9' evaluated to TRUE"
)


@pytest.mark.parametrize(
    ("reason", "cause"),
    [
        ("Job removed by SYSTEM_PERIODIC_REMOVE due to wall time exceeded allowed max.", "timeout"),
        ("Error from slot1@e1: Job failed to complete in 72 hrs", "timeout"),
        ("Job runtime longer than reserved", "timeout"),
        ("Ran for more than 2 days", "timeout"),
        ("Job removed by SYSTEM_PERIODIC_REMOVE due to disk usage exceeded allowed max.", "disk"),
        ("Memory usage too high (> 3 x requested)", "memory"),
        ("Not now", "site_policy"),
        (QUOTED.format("REMOVE"), "site_policy"),
        (QUOTED.format("HOLD")[:75], "site_policy"),
        (QUOTED.format("HOLD_Memory"), "memory"),
    ],
)
def test_holds_and_removals_are_read_alike_and_never_from_a_quoted_expression(reason, cause):
    assert causes.of_removal(reason, None, was_running=True) == cause
    assert {causes.of_hold(Hold(code, 0, reason), None, was_running=True) for code in (21, 26)} == {cause}


def test_a_job_that_was_not_running_has_not_run_out_of_time():
    reason = "Idle for longer than the time limit"
    assert causes.of_removal(reason, None) == causes.of_hold(Hold(26, 0, reason), None) == "site_policy"


def test_a_sites_rule_covers_removals_unless_it_names_a_code_or_a_person_removed_the_job():
    rules = [HoldRule(Cause.DISK, (26,), message="policy 7"), HoldRule(Cause.TIMEOUT, message="policy 7")]
    assert causes.of_removal("Policy 7", None, rules) == "timeout"
    assert causes.of_removal("Policy 7 (by user ada)", None, rules) == "person"


@pytest.mark.parametrize(
    ("hold", "cause"),
    [
        (Hold(13, 21, "Transfer of symlinks to directories is not supported"), "permanent_hold"),
        (Hold(12, 20, "Not a directory"), "permanent_hold"),
        (Hold(13, 13, "reading from file /home/a/x: Permission denied"), "permanent_hold"),
        (Hold(13, 256, "The requested URL returned error: 404 Not Found"), "permanent_hold"),
        (Hold(13, 13, "reading from file /afs/a/x: Permission denied"), "transient_hold"),
        (Hold(13, 256, "The requested URL returned error: 503"), "transient_hold"),
        (Hold(12, 28, "No space left on device"), "transient_hold"),
    ],
)
def test_a_transfer_error_is_permanent_if_it_cannot_heal(hold, cause):
    assert causes.of_hold(hold, None) == cause
    assert "missing" not in causes.explain_hold(hold, None, Cause(cause))


@pytest.mark.parametrize(
    ("expression", "parts"),
    [
        ("((A && B) && (C || D))", ["A", "B", "C || D"]),
        ('A =?= "x && (" && f(B && C)', ['A =?= "x && ("', "f(B && C)"]),
        ("A && B || C", ["A && B || C"]),
        ("A && B ? C : D", ["A && B ? C : D"]),
        ("(A) + (B) > 1", ["(A) + (B) > 1"]),
    ],
)
def test_requirements_are_cut_only_where_every_part_must_hold(expression, parts):
    assert list(clauses(expression)) == parts


@pytest.mark.parametrize("code", [6, 7, 8, 14])
def test_a_file_that_could_not_be_used_is_judged_by_the_errno(code):
    def cause(number, path="/data/x"):
        return causes.of_hold(Hold(code, number, f"Failed to open '{path}': {os.strerror(number)}"), None)

    hiccups = (errno.ESTALE, errno.EIO, errno.EDQUOT, errno.ESHUTDOWN, errno.ENOTCONN)
    assert {*map(cause, hiccups), cause(errno.EACCES, "/afs/cell/x")} == {"transient_hold"}
    assert set(map(cause, (errno.ENOENT, errno.EACCES, errno.ENOEXEC))) == {"permanent_hold"}


def test_the_launchers_failure_is_judged_alike():
    said = [cannot_execute("/data/sim", number) for number in (errno.ESTALE, errno.ENOENT)]
    assert list(map(causes.of_failed_launch, said)) == ["transient_hold", "permanent_hold"]


@pytest.mark.parametrize(
    ("hold", "cause"),
    [
        (Hold(35, 0, "toomanyrequests: You have reached your pull rate limit."), "transient_hold"),
        (Hold(35, 0, "manifest for sim:9 not found"), "permanent_hold"),
        (Hold(26, 0, "Job exceeded its GPU memory"), "permanent_hold"),
        (Hold(34, 0, "GPUsMemoryUsage is above the limit"), "permanent_hold"),
        (Hold(3, 0, "Too much memory on the GPU"), "job_policy"),
        (Hold(26, 0, "Memory usage of this GPU job is above its request"), "memory"),
    ],
)
def test_a_busy_registry_passes_and_gpu_memory_is_not_memory(hold, cause):
    assert causes.of_hold(hold, None) == cause
