"""Runs a bundle's items one after another, and writes down how each one ended.

The job starts either in the bundle's folder on shared storage, or in a sandbox that has copies of
INBOX and OUTBOX. Each line of RESULTS is a JSON object, and each run of the job appends its own.
"""

import _signal as signal  # type: ignore[import-not-found]
import json
import os
import time

from .inherited_state import CANNOT_EXECUTE, inherited, restore_dispositions
from .launcher import CATCHABLE, end_like
from .notes import Channel
from .procfs import read
from .workplace import INBOX, OUTBOX, Sandbox, Workplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAN = INBOX + "/plan"
RESULTS = OUTBOX + "/results"
# A broken machine or a broken sweep shows sooner in many short jobs, and spoils fewer items.
FAILURES_TO_GIVE_UP = 5
HARMLESS = (signal.SIGCHLD, signal.SIGCONT, signal.SIGWINCH, signal.SIGURG)


def main(blocked: "set[int]", folder: str = ".") -> None:
    """`folder` is the bundle's, unless its files were transferred."""
    os.closerange(3, 256)  # the launcher waits for its pipe to close, as an exec would have done
    if not os.path.exists(PLAN):
        os.chdir(folder)
    with open(PLAN) as file:
        plan = native(json.load(file))
    scratch = os.environ["_CONDOR_SCRATCH_DIR"]
    if not os.path.isdir(scratch):  # a container need not show it
        scratch = os.path.abspath("scratch")
        os.makedirs(scratch, exist_ok=True)
    sandboxed = os.path.samefile(".", scratch) and not is_in_domain(plan.get("shared_domain"))
    if not sandboxed and {"APPTAINER_CONTAINER", "SINGULARITY_CONTAINER"} & set(os.environ):
        for item in plan["items"]:
            os.stat(item["folder"])  # the container may hide it. Then the bundle fails, and no item does
    earlier = read_results()
    runs = sum("run" in line for line in earlier)
    done = {line["item"] for line in earlier if succeeded(line) and not line["sandboxed"]}
    begun = {line["began"] for line in earlier if "began" in line}
    results = os.open(RESULTS, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)

    def write(**line: "Any") -> None:
        os.write(results, ("\n" + json.dumps(line)).encode())  # a torn line must not spoil the next

    write(run=runs + 1)
    environment = inherited()[1]
    restore_dispositions()  # for the items; here, all signals stay blocked
    deadline = time.monotonic() + (plan["seconds"] or float("inf"))
    failures = []
    any_done = bool(done)
    for item in plan["items"]:
        if item["index"] in done:
            continue
        write(began=item["index"])
        place = Sandbox(item, scratch, plan["common"]) if sandboxed else Workplace(item, scratch)
        if item["index"] in begun and not sandboxed:
            keep(item["error"], f"{Channel(False, '').job_id}-{runs}")
        result = run(place, environment, blocked, plan["item_seconds"])
        write(item=item["index"], sandboxed=sandboxed, **result)
        if succeeded(result):
            any_done = True
        else:
            failures.append(result)
        hopeless = not any_done and len(failures) >= FAILURES_TO_GIVE_UP
        if hopeless or place.spoilt or time.monotonic() > deadline:
            break
    write(end=True)
    os.close(results)
    if any_done:
        os._exit(0)
    os._exit(failures[0].get("code") or 1)  # a failed job counts against its host


def is_in_domain(domain: "str | None") -> bool:
    """Whether this node shares the access point's files, by HTCondor's own test."""
    line = f'FileSystemDomain = "{domain}"'.lower()
    return bool(domain) and line in read(os.environ.get("_CONDOR_MACHINE_AD", "")).lower().splitlines()


def native(value: "Any") -> "Any":
    """The plan's text stands for UTF-8, whatever this node's locale."""
    if isinstance(value, dict):
        return {native(key): native(inner) for key, inner in value.items()}
    if isinstance(value, list):
        return list(map(native, value))
    return os.fsdecode(value.encode("utf-8", "surrogateescape")) if isinstance(value, str) else value


def read_results() -> "list[dict[str, Any]]":
    lines = []
    with open(RESULTS, errors="replace") as file:
        for text in file:
            try:  # noqa: SIM105
                lines.append(json.loads(text))
            except ValueError:
                pass
    return lines


def succeeded(result: "dict[str, Any]") -> bool:
    return result.get("code") == 0 and not result.get("error")


def keep(path: str, suffix: str) -> None:
    try:
        if os.path.isfile(path) and os.path.getsize(path):
            os.rename(path, f"{path}.{suffix}")
    except OSError:
        pass


def run(
    place: Workplace, environment: "dict[bytes, bytes]", blocked: "set[int]", limit: "float | None"
) -> "dict[str, Any]":
    result: dict[str, Any] = {"started_at": time.time(), "seconds": 0}
    clock = time.monotonic()
    result["error"] = place.prepare() or place.enter()
    if not result["error"]:
        try:
            child = spawn(place.command, place.environment(environment), place.descriptors, blocked)
        except OSError as error:
            result["error"] = f"Failed to execute {place.command[0]!a}: {error.strerror}"
        else:
            status, result["timed_out"] = wait_for(child, time.monotonic() + (limit or float("inf")))
            if os.WIFSIGNALED(status):
                result["signal"] = os.WTERMSIG(status)
            else:
                result["code"] = os.WEXITSTATUS(status)
    result["seconds"] = round(time.monotonic() - clock, 4)
    missing = place.leave()
    result["error"] = result["error"] or missing
    return result


def spawn(
    command: "list[str]", environment: "dict[bytes, bytes]", streams: "list[int]", blocked: "set[int]"
) -> int:
    """Start a program in a session of its own. Forking Python would cost three times as much."""
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, []) - blocked
    try:
        actions = [(os.POSIX_SPAWN_DUP2, stream, number) for number, stream in enumerate(streams)]
        return os.posix_spawn(
            command[0], command, environment, file_actions=actions, setsid=True, setsigmask=mask
        )
    except (AttributeError, NotImplementedError):
        pass  # before Python 3.8 or glibc 2.26
    errors, errors_in = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.setsid()
            for number, stream in enumerate(streams):
                os.dup2(stream, number)
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
            os.execve(command[0], command, environment)
        except OSError as error:
            os.write(errors_in, str(error.errno).encode())
        finally:
            os._exit(CANNOT_EXECUTE)
    os.close(errors_in)
    errno = int(os.read(errors, 100) or 0)
    os.close(errors)
    if errno:
        os.waitpid(child, 0)
        raise OSError(errno, os.strerror(errno))
    return child


def wait_for(child: int, deadline: float) -> "tuple[int, bool]":
    """The item's wait status, and whether it ran out of time. Does not return if the job is told to stop."""
    stopped_by = 0
    timed_out = False
    while True:
        left = float("inf") if timed_out else deadline - time.monotonic()
        caught = signal.sigtimedwait(CATCHABLE, max(0, min(left, 3600)))
        if caught and caught.si_signo not in HARMLESS:
            stopped_by = caught.si_signo
            send(child, stopped_by)
        if os.waitid(os.P_PID, child, os.WEXITED | os.WNOHANG | os.WNOWAIT):
            # Clear up as HTCondor does after a job, and only then reap: that frees the group's id for others.
            send(-child, signal.SIGKILL)
            _, status = os.waitpid(child, 0)
            if stopped_by:
                end_like(stopped_by)  # the item may have exited with 0 without having finished
            return status, timed_out
        if left <= 0:
            timed_out = True
            send(-child, signal.SIGKILL)


def send(pid: int, number: int) -> None:
    try:  # noqa: SIM105
        os.kill(pid, number)
    except OSError:
        pass
