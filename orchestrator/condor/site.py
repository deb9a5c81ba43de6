"""Questions to the schedd that `submit`, `check` and `doctor` ask. Each has a deadline."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import classad2
import htcondor2

from orchestrator.condor.connection import (
    NOT_ALLOWED,
    default_name,
    explain,
    locate,
    parse_version,
    version_of,
)
from orchestrator.condor.language import parser
from orchestrator.condor.policy import Rule, SitePolicy
from orchestrator.errors import HtcoError, UnavailableError
from orchestrator.system.processes import call_in_child

T = TypeVar("T")
Version = tuple[int, ...]
CHANNEL_BINDING = "SEC_FS_ENFORCE_CHANNEL_BINDING"


@dataclass(frozen=True)
class Identity:
    user: str
    method: str


def bindings_version() -> Version:
    return parse_version(htcondor2.version())


def own_system() -> str:
    """This machine's OpSysAndVer, such as AlmaLinux9."""
    return str(htcondor2.param.get("OPSYSANDVER"))


def checks_channel_binding() -> bool:
    return str(htcondor2.param.get(CHANNEL_BINDING, True)).lower() != "false"


def schedd_version(name: str, seconds: float) -> Version:
    return _ask(name, seconds, version_of)


def located_version(name: str | None) -> Version:
    """Ask without a child process, for a caller that is under a deadline already."""
    return version_of(locate(name or default_name()))


def identity(name: str, seconds: float) -> Identity:
    """Whom the schedd takes us for. Raises HtcoError if we may not submit, UnavailableError if it is away."""

    def ping(location: Any) -> Identity:
        try:
            answer = htcondor2.ping(location, "WRITE")
        except htcondor2.HTCondorException:
            # A failed ping does not say why; a query that needs authentication does.
            htcondor2.Schedd(location).query("false", ["ProcId"], opts=htcondor2.QueryOpt.DefaultMyJobsOnly)
            answer = {"AuthorizationSucceeded": False}
        if answer.get("AuthorizationSucceeded") is False:
            raise htcondor2.HTCondorException("WRITE access was DENIED.")
        return Identity(
            str(answer.get("MyRemoteUserName")), str(answer.get("AuthMethods", "no authentication"))
        )

    return _ask(name, seconds, ping, refusal=HtcoError)


def submit_policy(name: str, seconds: float) -> SitePolicy:
    def read(location: Any) -> SitePolicy:
        knobs = htcondor2.RemoteParam(location)

        def listed(knob: str) -> list[str]:
            return re.findall(r"[^,\s]+", knobs.get(knob, ""))

        rules = [
            Rule(
                name=rule,
                requirement=knobs.get(f"SUBMIT_REQUIREMENT_{rule}", ""),
                reason=knobs.get(f"SUBMIT_REQUIREMENT_{rule}_REASON", ""),
                is_warning=bool(parser.integer(knobs.get(f"SUBMIT_REQUIREMENT_{rule}_IS_WARNING") or "0")),
            )
            for rule in listed("SUBMIT_REQUIREMENT_NAMES")
        ]
        return SitePolicy(
            rules=tuple(rule for rule in rules if rule.requirement),
            transforms="\n".join(
                knobs.get(f"JOB_TRANSFORM_{each}", "") for each in listed("JOB_TRANSFORM_NAMES")
            ),
            extended_commands=knobs.get("EXTENDED_SUBMIT_COMMANDS", ""),
        )

    return _ask(name, seconds, read)


def _ask(
    name: str, seconds: float, question: Callable[[Any], T], refusal: type[HtcoError] = UnavailableError
) -> T:
    def ask() -> T:
        try:
            return question(locate(name))
        except (htcondor2.HTCondorException, classad2.ClassAdException, OSError) as error:
            kind = refusal if NOT_ALLOWED.search(str(error)) else UnavailableError
            raise kind(explain(name, error)) from None

    return call_in_child(ask, seconds=seconds, what=f"The schedd {name}")
