"""Runs a bundle's items one after another, and writes down how each one ended.

The job starts either in the bundle's folder on shared storage, or in a sandbox that has copies of
INBOX and OUTBOX. Each line of RESULTS is a JSON object, and each run of the job appends its own.
"""

import json
import os
import time

from .children import spawn, wait_for
from .inherited_state import inherited, restore_dispositions
from .notes import Channel
from .procfs import read
from .resident import Resident
from .workplace import INBOX, OUTBOX, Sandbox, Workplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

PLAN = INBOX + "/plan"
RESULTS = OUTBOX + "/results"
# A broken machine or a broken sweep shows sooner in many short jobs, and spoils fewer items.
FAILURES_TO_GIVE_UP = 5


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
    restore_dispositions()  # the items inherit these; in this process all signals stay blocked
    deadline = time.monotonic() + (plan["seconds"] or float("inf"))
    resident = Resident(scratch, sandboxed=sandboxed) if plan.get("calls") else None
    failures = []
    any_done = bool(done)
    for item in plan["items"]:
        if item["index"] in done:
            continue
        write(began=item["index"])
        place = Sandbox(item, scratch, plan["common"]) if sandboxed else Workplace(item, scratch)
        if item["index"] in begun and not sandboxed:
            keep(item["error"], f"{Channel(False, '').job_id}-{runs}")
        result = run(place, environment, blocked, plan["item_seconds"], resident)
        if resident:
            resident.keep(item["index"])
        write(item=item["index"], sandboxed=sandboxed, **result)
        if succeeded(result):
            any_done = True
        else:
            failures.append(result)
        hopeless = not any_done and len(failures) >= FAILURES_TO_GIVE_UP
        if hopeless or place.spoilt or time.monotonic() > deadline:
            break
    if resident:
        resident.close()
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
    place: Workplace,
    environment: "dict[bytes, bytes]",
    blocked: "set[int]",
    limit: "float | None",
    resident: "Resident | None",
) -> "dict[str, Any]":
    result: dict[str, Any] = {"started_at": time.time(), "seconds": 0}
    clock = time.monotonic()
    result["error"] = place.prepare() or place.enter()
    if not result["error"]:
        deadline = time.monotonic() + (limit or float("inf"))
        try:
            if resident:
                status, result["timed_out"] = resident.call(place, environment, blocked, deadline)
            else:
                child = spawn(place.command, place.environment(environment), place.descriptors, blocked)
                status, result["timed_out"] = wait_for(child, deadline)
        except OSError as error:
            result["error"] = f"Failed to execute {place.command[0]!a}: {error.strerror}"
        else:
            if os.WIFSIGNALED(status):
                result["signal"] = os.WTERMSIG(status)
            else:
                result["code"] = os.WEXITSTATUS(status)
    result["seconds"] = round(time.monotonic() - clock, 4)
    missing = place.leave()
    result["error"] = result["error"] or missing
    return result
