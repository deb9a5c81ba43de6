"""Mistakes that only the pool or the user's credentials can show."""

import math
import os
import pwd
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.checks.findings import Finding, error, warning
from orchestrator.condor import matching, site, slots
from orchestrator.condor.policy import SitePolicy
from orchestrator.condor.submit import credentials, dry_run
from orchestrator.core import units
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import UnavailableError
from orchestrator.options import size_in_bytes

# A check must not hold up a submit for long; the sweep waits for an unreachable pool anyway.
_SECONDS = 10
_SOON_SECONDS = 6 * 3600
_NEEDS_NO_MACHINE = ("local", "scheduler", "grid")


class SpoolingNeeded(Finding):
    """A note that also changes how the sweep is submitted."""


def requests(job: Mapping[str, str]) -> dict[str, str] | None:
    """The attributes that decide where a job can run, as expressions. None if it needs no machine."""
    if job.get("universe", "").strip().lower() in _NEEDS_NO_MACHINE:
        return None
    attributes = {}
    clauses = [job.get("requirements", "true")]
    for resource, unit_bytes in matching.RESOURCES.items():
        if text := job.get(f"request_{resource.lower()}"):
            size = size_in_bytes(text, unit_bytes) if unit_bytes else None
            attributes[f"Request{resource}"] = (
                str(math.ceil(size / unit_bytes)) if size and unit_bytes else text
            )
            clauses.append(f"(TARGET.{resource} ?: 0) >= (Request{resource} ?: 0)")
    attributes["Requirements"] = " && ".join(f"({clause})" for clause in clauses)
    return attributes


def check_matching(jobs: Mapping[int, Mapping[str, str]], schedd: str) -> Iterator[Finding]:
    """No match is only a warning, since machines come and go."""
    with suppress(UnavailableError):
        for index, matches in zip(
            jobs, slots.matches_for(list(jobs.values()), _SECONDS, schedd), strict=True
        ):
            if matches.machines and not matches.suitable and not matches.unanswered:
                reason = matches.why_none
                prefix = f"Item {index}: " if len(jobs) > 1 else ""
                yield warning(
                    f"{prefix}No machine in the pool can match the job, so it would stay idle: {reason}."
                )
                return


def policy_of(schedd: str) -> SitePolicy:
    try:
        return site.submit_policy(schedd, _SECONDS)
    except UnavailableError:
        return SitePolicy.local()


def check_job(
    description: Description, index: int, row: Row, schedd: str, policy: SitePolicy, *, spool: bool = False
) -> Iterator[Finding]:
    """What condor_submit and the site's rules say to one job."""
    try:
        verdict = dry_run.judge(description, index, row, policy, _SECONDS)
    except UnavailableError as problem:
        yield warning(f"{problem} HTCondor will judge the jobs only when they are submitted.")
        return
    for message in verdict.warnings:
        yield warning(f"HTCondor warns: {message}")
    if verdict.refusal:
        yield error(f"HTCondor refuses item {index}: {verdict.refusal}")
        return
    owner = pwd.getpwuid(os.geteuid()).pw_name
    if not spool and (demand := policy.demands_spooling(verdict.job_ad, owner)):
        spool = True
        yield SpoolingNeeded(
            False,
            f"The schedd {schedd} takes this job only through its spool (its rule {demand.name}), "
            "so htco sends the inputs there and fetches the outputs, as with --spool.",
        )
    for objection in policy.objections(verdict.job_ad, owner, spooled=spool):
        rule = f"its rule {objection.rule.name}"
        if objection.rule.is_warning:
            yield warning(f"The schedd {schedd} warns ({rule}): {objection.reason}")
        else:
            yield error(f"The schedd {schedd} refuses item {index} ({rule}): {objection.reason}")


def check_credentials(description: Description, proxies: Iterable[Path] = ()) -> Iterator[Finding]:
    """`proxies` are the X.509 proxies that single items name."""
    for credential in dict.fromkeys([*credentials.needed_by(description), *map(credentials.proxy, proxies)]):
        name = f"The {credential.kind} in {credential.place}"
        is_proxy = credential.kind == credentials.PROXY  # HTCondor refuses a job without one
        if credential.expires_at is None:
            yield Finding(is_proxy, f"{name} is missing or unreadable. {credential.remedy}")
        elif (left := credential.expires_at - time.time()) <= 0:
            yield Finding(is_proxy, f"{name} has expired. {credential.remedy}")
        elif left < _SOON_SECONDS:
            yield warning(f"{name} expires in {units.duration(left)}. Then the sweep pauses for it.")
