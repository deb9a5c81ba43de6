"""Mistakes that only the pool or the user's credentials can show."""

import math
import os
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from orchestrator.condor import credentials, parser, paths, site, slots
from orchestrator.core import units
from orchestrator.core.description import Description
from orchestrator.errors import UnavailableError
from orchestrator.inputs.findings import Finding, error, warning

# A check must not hold up a submit for long; the sweep waits for an unreachable pool anyway.
_SECONDS = 10
_SOON_SECONDS = 6 * 3600
_NEEDS_NO_MACHINE = ("local", "scheduler", "grid")


def requests(job: Mapping[str, str]) -> dict[str, str] | None:
    """The attributes that decide where a job can run, as expressions. None if it is not matched."""
    if job.get("universe", "").strip().lower() in _NEEDS_NO_MACHINE:
        return None
    attributes, clauses = {}, [job.get("requirements", "true")]
    for resource, unit_bytes in slots.RESOURCES.items():
        if text := job.get(f"request_{resource.lower()}"):
            size = parser.size_in_bytes(text, unit_bytes) if unit_bytes else None
            attributes[f"Request{resource}"] = (
                str(math.ceil(size / unit_bytes)) if size and unit_bytes else text
            )
            clauses.append(f"(TARGET.{resource} ?: 0) >= (Request{resource} ?: 0)")
    attributes["Requirements"] = " && ".join(f"({clause})" for clause in clauses)
    return attributes


def check_matching(jobs: Mapping[int, Mapping[str, str]]) -> Iterator[Finding]:
    """Only a warning: machines come and go, and some pools borrow from others."""
    with suppress(UnavailableError):
        for index, matches in zip(jobs, slots.matches_for(list(jobs.values()), _SECONDS), strict=True):
            if matches.machines and not matches.suitable:
                reason = "; ".join(matches.too_large) or "none meets its requirements"
                prefix = f"Item {index}: " if len(jobs) > 1 else ""
                yield warning(
                    f"{prefix}No machine in the pool can match the job, so it would stay idle: {reason}."
                )
                return


def check_spooling(schedd: str, job: Mapping[str, str], folder: str) -> Iterator[Finding]:
    written = paths.written_files(job, folder)
    attributes = {
        "Iwd": os.path.normpath(paths.working_folder(job, folder)),
        "Cmd": os.path.join(folder, job.get("executable", "")),
        "In": job.get("input", os.devnull),
        "Out": job.get("output", os.devnull),
        "Err": job.get("error", os.devnull),
    } | ({"UserLog": written["log"]} if "log" in written else {})
    with suppress(UnavailableError):
        if rule := site.spooling_rule(schedd, attributes, _SECONDS):
            yield error(
                f"The schedd {schedd} takes this job only with `condor_submit -spool` (its rule {rule}),"
                " and htco does not spool. Work in a folder that the schedd can read, or use another schedd."
            )


def check_credentials(description: Description) -> Iterator[Finding]:
    for credential in credentials.needed_by(description):
        name = f"The {credential.kind} in {credential.place}"
        is_proxy = credential.kind == credentials.PROXY  # HTCondor refuses a job without one
        if credential.expires_at is None:
            yield Finding(is_proxy, f"{name} is missing or unreadable. {credential.remedy}")
        elif (left := credential.expires_at - time.time()) <= 0:
            yield Finding(is_proxy, f"{name} has expired. {credential.remedy}")
        elif left < _SOON_SECONDS:
            yield warning(f"{name} expires in {units.duration(left)}. Then the sweep pauses for it.")
