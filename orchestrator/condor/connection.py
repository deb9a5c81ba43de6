"""Find a schedd, and say why it could not be reached."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import htcondor2

from orchestrator.condor.expressions import quote
from orchestrator.errors import UnavailableError

NOT_ALLOWED = re.compile(r"AUTHENTICATE|authenticat|No auth methods|SECMAN:2010|DENIED|FS:1004")


def default_name() -> str:
    """The schedd that condor_submit would use. Known without asking anyone, since it may be down."""
    param = htcondor2.param
    return str(param.get("SCHEDD_HOST") or _local_name())


def _local_name() -> str:
    host = htcondor2.param["FULL_HOSTNAME"]
    name = htcondor2.param.get("SCHEDD_NAME")
    return str(host if not name else name if "@" in name else f"{name}@{host}")


def locate(name: str) -> Any:
    collector = htcondor2.Collector()
    if name == default_name():
        return collector.locate(htcondor2.DaemonType.Schedd)  # from its address file, where it is local
    wanted = ["Name", "MyAddress", "CondorVersion", "CreddIpAddr"]
    found = collector.query(htcondor2.AdType.Schedd, f"Name == {quote(name)}", wanted)
    if not found:
        raise UnavailableError(f"The pool knows no schedd {name!r}. `condor_status -schedd` lists them.")
    return found[0]


def explain(name: str, error: Exception) -> str:
    said = " ".join(str(error).split())
    if "FS:1004" in said:
        return (
            f"The schedd {name} could not authenticate you (FS:1004). That happens when it is older than the "
            "htcondor bindings. `htco doctor` explains the ways out."
        )
    if NOT_ALLOWED.search(said):
        return (
            f"The schedd {name} did not authenticate or authorize you. Renew your ticket or token "
            "(kinit, condor_token_fetch), and run any htco command from that login. "
            f"`condor_ping WRITE` checks it. HTCondor says: {said}"
        )
    return f"The schedd {name} cannot be reached; check with `condor_q`. HTCondor says: {said}"


@contextmanager
def asking_schedd(name: str) -> Iterator[None]:
    try:
        yield
    except htcondor2.HTCondorException as error:
        raise UnavailableError(explain(name, error)) from None


@contextmanager
def asking_collector() -> Iterator[None]:
    try:
        yield
    except htcondor2.HTCondorException as error:
        raise UnavailableError(
            f"The collector cannot be reached; check with `condor_status`. {error}"
        ) from None


def version_of(location: Any) -> tuple[int, ...]:
    return parse_version(location.get("CondorVersion", ""))


def parse_version(banner: str) -> tuple[int, ...]:
    match = re.search(r"(\d+)\.(\d+)\.(\d+)", banner)
    return tuple(map(int, match.groups())) if match else ()
