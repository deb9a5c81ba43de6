"""Job ads as typed values."""

import re
import secrets
from typing import Any

import classad2

from orchestrator.condor import usage
from orchestrator.condor.expressions import AWAITS_FETCH, KEPT, PLACEHOLDER, SWEEP, TOKEN
from orchestrator.core.polling.evidence import (
    Ad,
    Checkpoint,
    DagProgress,
    Exit,
    Factory,
    Hold,
    JobId,
    Phase,
    Requests,
    Role,
    Spent,
)
from orchestrator.core.sweeps import naming
from orchestrator.core.units import KIB, MIB

_PHASES = {
    1: Phase.IDLE,
    2: Phase.RUNNING,
    3: Phase.REMOVED,
    4: Phase.FINISHED,
    5: Phase.HELD,
    6: Phase.RUNNING,  # transferring output
    7: Phase.RUNNING,  # suspended
}
_RUNNING = 2
_HELD = 5
_SUSPENDED = 7
_ROLES = {7: Role.MANAGER, 12: Role.LOCAL}  # by universe
_PARALLEL = 11
_PAUSES = (-1, 1)  # the modes of a factory that is broken, or on hold
_SPOOLING = 16  # a hold code
# A vacate code below 1000 is that of the hold that it replaces. _ERROR_CODES are errors too.
_FIRST_VACATE_CODE = 1000
_ERROR_CODES = (1002, 1003, 1007, 1020, 1021, 1024)
_JOB_ID = re.compile(r"([0-9]{1,9})\.([0-9]{1,9})")
_SERVER_TIME = re.compile(r"ServerTime = \d+")

ATTRIBUTES = [
    *("ClusterId", "ProcId", "Owner", TOKEN, "JobStatus", "LastJobStatus", "EnteredCurrentStatus", "QDate"),
    *("RemoteHost", "LastRemoteHost", "JobCurrentStartDate", "JobCurrentStartExecutingDate"),
    *("NumJobStarts", "NumShadowStarts", "NumHolds", "LastVacateTime", "VacateReason", "VacateReasonCode"),
    *("LeaveJobInQueue", PLACEHOLDER, AWAITS_FETCH, "StageInFinish", "JobFinishedHookDone"),
    *("ExitBySignal", "ExitCode", "ExitSignal", "RemoveReason", "PeriodicRelease"),
    *("HoldReason", "HoldReasonCode", "HoldReasonSubCode"),
    *("LastHoldReason", "LastHoldReasonCode", "LastHoldReasonSubCode"),
    *("RequestCpus", "RequestGPUs", "RequestMemory", "RequestDisk", "JobBatchName", "Cmd"),
    *(SWEEP, "HtcoItem", "AcctGroup", "AccountingGroup", "JobSuccessExitCode", "NumJobCompletions"),
    *("RemoteWallClockTime", "LastRemoteWallClockTime", "CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu"),
    "VacateReasonSubCode",
    *("CheckpointNumber", "CommittedTime", "WhenToTransferOutput", KEPT, "TransformOnEvict"),
    *("RoutedFromJobId", "RoutedToJobId", "CompletionDate", "AllowedJobDuration"),
    *usage.ATTRIBUTES,
]
IS_FACTORY = "JobMaterializeNextProcId"
# A poll asks for these only where it watches jobs.
OF_OTHERS = [
    *("JobUniverse", "MinHosts", "DAGManJobId", "DAG_Status"),
    *("DAG_NodesTotal", "DAG_NodesDone", "DAG_NodesFailed", "DAG_NodesFutile", "DAG_NodesQueued"),
    *("TotalSubmitProcs", "JobMaterializeDigestFile"),
]
OF_FACTORIES = [IS_FACTORY, "JobMaterializePaused", "JobMaterializePauseReason"]


def parse(ad: Any, *, watched: bool = False) -> Ad:
    phase = _PHASES.get(number(ad, "JobStatus") or 0, Phase.IDLE)
    awaits_fetch = _value(ad, AWAITS_FETCH)
    is_spooled = isinstance(awaits_fetch, bool)
    if is_spooled and phase is Phase.HELD and number(ad, "HoldReasonCode") == _SPOOLING:
        phase = Phase.IDLE  # that hold is a step of our submit, and no trouble
    tries = number(ad, "NumShadowStarts") or 0
    role = _role(ad)
    takes_slot = not (role and role.takes_no_slot)
    host = started_at = None
    if tries or phase is not Phase.IDLE:  # most ads of a large queue are of jobs that never ran
        slot = text(ad, "RemoteHost") or text(ad, "LastRemoteHost")
        host = slot and slot.rpartition("@")[2] if takes_slot else None
        times = number(ad, "JobCurrentStartDate"), number(ad, "JobCurrentStartExecutingDate")
        started_at = max(filter(None, times), default=None)
    at_rest = phase in (Phase.IDLE, Phase.RUNNING)
    hold = None if at_rest else _hold(ad, phase)
    has_ended = phase in (Phase.FINISHED, Phase.REMOVED)
    kept_for = text(ad, KEPT) if tries and not watched and phase in (Phase.IDLE, Phase.HELD) else None
    original = _JOB_ID.fullmatch(text(ad, "RoutedFromJobId") or "")
    token = None if original else text(ad, TOKEN)  # a router copies our stamp too
    asked = _requests_of_all_nodes(ad) if takes_slot else Requests()
    factory = _factory(ad)
    return Ad(
        job_id=job_id(ad),
        owner=text(ad, "Owner") or "",
        token=token,
        watched=watched,
        phase=Phase.REMOVED if kept_for else phase,
        # A job router sets only the second of these when it ends a job.
        since=max(
            number(ad, "EnteredCurrentStatus") or 0,
            (phase is Phase.FINISHED and number(ad, "CompletionDate")) or 0,
        ),
        submitted_at=number(ad, "QDate") or 0,
        host=host,
        claimed_at=number(ad, "JobCurrentStartDate") if tries else None,
        started_at=started_at,
        starts=number(ad, "NumJobStarts") or 0,
        tries=tries,
        holds=number(ad, "NumHolds") or 0,
        vacated_at=number(ad, "LastVacateTime") if tries else None,
        error=_error(ad) if tries and phase is Phase.IDLE else None,
        exit=None if at_rest else _exit(ad),
        hold=None if is_spooled and hold and hold.code == _SPOOLING else hold,
        remove_reason=text(ad, "RemoveReason") if phase is Phase.REMOVED else kept_for,
        raises_requests=tries > 0 and text(ad, "TransformOnEvict") is not None,
        allowed_seconds=number(ad, "AllowedJobDuration") if tries else None,
        checkpoint=_checkpoint(ad) if tries else None,
        is_kept=bool(kept_for),
        routed_from=original and JobId(int(original[1]), int(original[2])),
        is_routed=text(ad, "RoutedToJobId") is not None,
        has_release_policy=phase is Phase.HELD and _has_release_policy(ad),
        stays=has_ended and _value(ad, "LeaveJobInQueue") is True,
        lacks_input=is_spooled and number(ad, "StageInFinish") is None,
        awaits_fetch=has_ended and awaits_fetch is True and number(ad, "JobFinishedHookDone") is not None,
        placeholder_of=text(ad, PLACEHOLDER),
        requests=asked,
        batch_name=None if token else _batch_name(ad, factory),
        command=text(ad, "Cmd") if watched and not token else None,  # that of htco's jobs is a launcher
        sample=usage.sample_from_ad(ad) if takes_slot and phase in (Phase.RUNNING, Phase.FINISHED) else None,
        success_code=0 if at_rest else number(ad, "JobSuccessExitCode") or 0,
        group=_group(ad) if tries or phase is not Phase.IDLE else None,
        sweep=_sweep(ad) if token else None,
        item=number(ad, "HtcoItem") if token and watched else None,
        spent=_spent(ad, phase, asked) if started_at and takes_slot else None,
        role=role,
        is_suspended=phase is Phase.RUNNING and number(ad, "JobStatus") == _SUSPENDED,
        dag=_dag(ad) if role is Role.MANAGER else None,
        factory=factory,
    )


def job_id(ad: Any) -> JobId:
    return JobId(ad["ClusterId"], ad.get("ProcId", -1))


def _role(ad: Any) -> Role | None:
    """Jobs of htco that share files have a DAGManJobId too."""
    if "JobUniverse" not in ad or TOKEN in ad:
        return None
    return _ROLES.get(number(ad, "JobUniverse") or 0) or (Role.NODE if "DAGManJobId" in ad else None)


def _dag(ad: Any) -> DagProgress | None:
    if "DAGManJobId" in ad or not (text(ad, "Cmd") or "").endswith("condor_dagman"):
        return None
    names = ("NodesDone", "NodesFailed", "NodesFutile", "NodesQueued", "Status")
    return DagProgress(
        number(ad, "DAG_NodesTotal"), *(max(0, number(ad, f"DAG_{name}") or 0) for name in names)
    )


def _factory(ad: Any) -> Factory | None:
    """A job tells only that it was made itself. The rest is up to the cluster's own ad."""
    if "ProcId" in ad:
        is_made = "JobMaterializeDigestFile" in ad and "DAGManJobId" not in ad
        return Factory(number(ad, "TotalSubmitProcs") or 0, ad["ProcId"] + 1) if is_made else None
    reason = " ".join((text(ad, "JobMaterializePauseReason") or "HTCondor gives no reason").split())
    return Factory(
        number(ad, "TotalSubmitProcs") or 0,
        number(ad, IS_FACTORY) or 0,
        reason if number(ad, "JobMaterializePaused") in _PAUSES else None,
    )


def _batch_name(ad: Any, factory: Factory | None) -> str | None:
    """A factory without a name is called as condor_submit_dag would call it."""
    name = text(ad, "JobBatchName")
    if factory and not name:
        name = f"{(text(ad, 'Cmd') or '').rpartition('/')[2][:80]}+{ad['ClusterId']}"
    return name and name[:200]


def _nodes(ad: Any) -> int:
    return min(max(1, number(ad, "MinHosts") or 1), 10**6) if number(ad, "JobUniverse") == _PARALLEL else 1


def _requests_of_all_nodes(ad: Any) -> Requests:
    """Memory and disk stay those of one node, since a parallel job's ad has the peak of one."""
    asked = requests(ad)
    if (nodes := _nodes(ad)) == 1:
        return asked
    cpus, gpus = (amount and min(amount * nodes, 2**62) for amount in (asked.cpus or 1, asked.gpus))
    return asked._replace(cpus=cpus, gpus=gpus)


def _checkpoint(ad: Any) -> Checkpoint | None:
    """Without file transfer, HTCondor still counts a job's checkpoints, and leaves their files alone."""
    last = number(ad, "CheckpointNumber")
    has_sent_files = number(ad, "TransferOutFinished") is not None
    if last is not None:
        return Checkpoint(last + 1, number(ad, "CommittedTime") or 0, has_sent_files)
    saves_on_eviction = has_sent_files and text(ad, "WhenToTransferOutput") == "ON_EXIT_OR_EVICT"
    return Checkpoint(is_spooled=True) if saves_on_eviction and number(ad, "LastVacateTime") else None


def _group(ad: Any) -> str | None:
    """AccountingGroup is GROUP.USER, and a job that sets it directly has no AcctGroup."""
    return (text(ad, "AcctGroup") or (text(ad, "AccountingGroup") or "").rpartition(".")[0])[:100] or None


def _sweep(ad: Any) -> str | None:
    name = text(ad, SWEEP) or ""
    return name if naming.NAME.fullmatch(name) else None


def _spent(ad: Any, phase: Phase, asked: Requests) -> Spent:
    def amount(*names: str) -> float:
        return sum(usage.number(ad, name) or 0 for name in names)

    is_running = phase is Phase.RUNNING
    # The default request for memory is an expression that follows the usage.
    memory_mib = amount("RequestMemory") or amount("MemoryProvisioned") or max(0, asked.memory_mib or 0)
    return Spent(
        seconds=amount("RemoteWallClockTime"),
        last_run_seconds=0 if is_running else amount("LastRemoteWallClockTime"),
        running_since=usage.number(ad, "JobCurrentStartDate") if is_running else None,
        evictions=_evictions(ad, phase),
        cpus=max(0, asked.cpus or 0) or amount("CpusProvisioned") or 1,
        gpus=max(0, asked.gpus or 0),
        memory_bytes=memory_mib * MIB * _nodes(ad),
        cpu_seconds=max(
            amount("CumulativeRemoteUserCpu", "CumulativeRemoteSysCpu"),
            amount("RemoteUserCpu", "RemoteSysCpu"),
        ),
        peak_memory_bytes=amount("ResidentSetSize_RAW") * KIB * _nodes(ad),
        gpus_busy=usage.number(ad, "GPUsAverageUsage") if asked.gpus else None,
    )


def _evictions(ad: Any, phase: Phase) -> int:
    """Count the job's starts, less those that an exit, a hold or a removal ended, and a run under way."""
    if number(ad, "LastVacateTime") is None:
        return 0
    exits = max(number(ad, "NumJobCompletions") or 0, phase is Phase.FINISHED)
    holds = max(number(ad, "NumHolds") or 0, phase is Phase.HELD)
    is_open = phase is Phase.RUNNING or (phase is Phase.REMOVED and number(ad, "LastJobStatus") == _RUNNING)
    return max(0, (number(ad, "NumJobStarts") or 0) - exits - holds - is_open)


def digest(ad: Any) -> int:
    """Ads that say the same have equal digests, but only within this process and its forks."""
    try:
        return hash(_SERVER_TIME.sub("", repr(ad)))
    except UnicodeDecodeError:
        return secrets.randbits(64)


def requests(ad: Any) -> Requests:
    return Requests(*(number(ad, f"Request{name}") for name in ("Cpus", "GPUs", "Memory", "Disk")))


def _has_release_policy(ad: Any) -> bool:
    policy = usage.raw_value(ad, "PeriodicRelease")
    return policy is not None and policy is not False


def _error(ad: Any) -> Hold | None:
    code = number(ad, "VacateReasonCode")
    if code and (code < _FIRST_VACATE_CODE or code in _ERROR_CODES):
        reason = " ".join((text(ad, "VacateReason") or f"Vacated with code {code}").split())
        return Hold(code, number(ad, "VacateReasonSubCode") or 0, reason)
    return None


def _exit(ad: Any) -> Exit | None:
    # Either ExitCode or ExitSignal may be left over from an earlier run.
    if _value(ad, "ExitBySignal") is True:
        signal = number(ad, "ExitSignal")
        return None if signal is None else Exit(signal=signal)
    code = number(ad, "ExitCode")
    return None if code is None else Exit(code=code)


def _hold(ad: Any, phase: Phase) -> Hold | None:
    if phase is Phase.HELD or number(ad, "LastJobStatus") == _HELD:
        for prefix in ("", "Last"):
            if (code := number(ad, f"{prefix}HoldReasonCode")) is not None:
                subcode = number(ad, f"{prefix}HoldReasonSubCode") or 0
                return Hold(code, subcode, text(ad, f"{prefix}HoldReason") or "")
    return None


def number(ad: Any, name: str) -> int | None:
    """Users write what they like into their ads. What is no number, or too large to store, is not known."""
    value = _value(ad, name)
    return int(value) if type(value) in (int, float) and abs(value) < 2**62 else None


def text(ad: Any, name: str) -> str | None:
    value = _value(ad, name)
    return value[:2000] if isinstance(value, str) else None


def meets(ad: Any, condition: classad2.ExprTree) -> bool:
    try:
        return condition.eval(ad) is True
    except classad2.ClassAdException:
        return False


def _value(ad: Any, name: str) -> Any:
    try:
        value = ad.get(name)
        return ad.eval(name) if hasattr(value, "eval") and hasattr(ad, "eval") else value
    except UnicodeDecodeError as error:  # the bindings cannot return a string that is not UTF-8
        return error.object.decode(errors="replace")
    except SystemError:  # they cannot return a list that holds such a string either
        return None
    except classad2.ClassAdException:  # older bindings raise it for an attribute that refers to itself
        return None
