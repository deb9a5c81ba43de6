"""Questions to the schedd that `submit`, `check` and `doctor` ask. Each has a deadline."""

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

import classad2
import htcondor2

from orchestrator.condor.connection import NOT_ALLOWED, explain, locate
from orchestrator.errors import HtcoError, UnavailableError
from orchestrator.processes import call_in_child

T = TypeVar("T")
Version = tuple[int, ...]
CHANNEL_BINDING = "SEC_FS_ENFORCE_CHANNEL_BINDING"
_SPOOLING = "Spooling input data files"


@dataclass(frozen=True)
class Identity:
    user: str
    method: str


def bindings_version() -> Version:
    return _version(htcondor2.version())


def checks_channel_binding() -> bool:
    return str(htcondor2.param.get(CHANNEL_BINDING, True)).lower() != "false"


def schedd_version(name: str, seconds: float) -> Version:
    return _ask(name, seconds, lambda location: _version(location.get("CondorVersion", "")))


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


def spooling_rule(name: str, job: Mapping[str, str], seconds: float) -> str | None:
    """The name of a site rule that refuses this job, but would take it if it were spooled."""

    def find(location: Any) -> str | None:
        knobs = htcondor2.RemoteParam(location)
        plain = classad2.ClassAd({**job, "JobStatus": 1})
        spooled = classad2.ClassAd({**job, "JobStatus": 5, "HoldReasonCode": 16, "HoldReason": _SPOOLING})
        for rule in re.findall(r"[^,\s]+", knobs.get("SUBMIT_REQUIREMENT_NAMES", "")):
            text = knobs.get(f"SUBMIT_REQUIREMENT_{rule}")
            if text and knobs.get(f"SUBMIT_REQUIREMENT_{rule}_IS_WARNING", "").lower() != "true":
                requirement = classad2.ExprTree(text)
                if requirement.eval(spooled) is True and requirement.eval(plain) is not True:
                    return str(rule)
        return None

    return _ask(name, seconds, find)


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


def _version(banner: str) -> Version:
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", banner)
    return tuple(map(int, match.groups())) if match else ()
