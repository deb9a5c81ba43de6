"""The Kerberos ticket, tokens and X.509 proxy that a sweep's jobs depend on."""

import os
import re
import subprocess
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import htcondor2

from orchestrator.condor import tickets
from orchestrator.condor.connection import default_name, locate
from orchestrator.condor.language.expansion import changed_commands, expand_item
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import BUILT_IN_MACROS, JOB_MACROS
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import InputError

PROXY = "X.509 proxy"
PROXY_COMMANDS = ("x509userproxy", "use_x509userproxy", "initialdir")
_TICKET_LINE = re.compile(r"[\d/]+ [\d:]+ +([\d/]+ [\d:]+) +krbtgt/")


@dataclass(frozen=True)
class Credential:
    kind: str
    place: str
    expires_at: float | None  # None where it is missing or unreadable
    remedy: str


class CredentialError(InputError):
    """The jobs' credentials could not be stored, for which no item is to blame."""


def send_credentials(submit: htcondor2.Submit, first_row: Mapping[str, str], schedd: str | None) -> None:
    """Store the site's Kerberos credential and the job's tokens in the credd, which `submit()` omits."""
    submit.update(first_row)  # a token's name may come from an item
    try:
        with _aimed_at_credd_of(schedd or default_name()):
            url = submit.issue_credentials()
    except htcondor2.HTCondorException as error:
        said = " ".join(str(error).split())
        raise CredentialError(
            "The jobs' credentials could not be stored. Renew your ticket or token; if that is good, tell "
            f"the site. HTCondor says: {said}"
        ) from None
    if url:
        raise CredentialError(f"The jobs need a token that you have not granted yet. Visit {url} first.")


@contextmanager
def _aimed_at_credd_of(schedd: str) -> Iterator[None]:
    """The bindings know only this machine's credd. condor_submit takes the one that its schedd names.

    It changes this process's configuration for good, which no later submit minds.
    """
    is_usual = schedd == default_name()
    if is_usual and not htcondor2.param.get("SCHEDD_HOST"):
        yield
        return
    location = locate(schedd)
    with tempfile.NamedTemporaryFile("w") as file:
        knobs = {}
        if address := location.get("CreddIpAddr"):
            # CREDD_HOST could not carry all of an address, such as its socket behind a shared port.
            print(address, location.get("CondorVersion", ""), sep="\n", file=file, flush=True)
            knobs = {"CREDD_HOST": "", "CREDD_DAEMON_AD_FILE": "", "CREDD_ADDRESS_FILE": file.name}
        elif not is_usual:
            knobs = {"CREDD_HOST": schedd}
        for knob, value in knobs.items():
            htcondor2.param[knob] = value
        before = dict(os.environ)
        os.environ.update({f"_CONDOR_{knob}": value for knob, value in knobs.items()})  # for a site's storer
        try:
            yield
        finally:  # `getenv` would otherwise hand these variables to the jobs
            os.environ.clear()
            os.environ.update(before)


def has_credentials_to_send(commands: Commands) -> bool:
    knobs = ("SEC_CREDENTIAL_PRODUCER", "SEC_CREDENTIAL_STORER")
    return bool(commands.text("use_oauth_services")) or any(map(htcondor2.param.get, knobs))


def expires_at(
    description: Description, changes: Mapping[str, str] | None = None, item: tuple[int, Row] | None = None
) -> float | None:
    """The time from which HTCondor will take no job of this sweep, as its credentials' files say now.

    A proxy whose path depends on the item counts only for a given `item`.
    """
    times = []
    for credential in needed_by(description, changes, item):
        if credential.kind == PROXY:  # one that is missing or nearly spent is refused like an expired one
            times.append(max(0, (credential.expires_at or 0) - _least_proxy_seconds()))
        elif credential.expires_at is not None:
            times.append(credential.expires_at)
    return min(times, default=None)


def _least_proxy_seconds() -> int:
    seconds = htcondor2.param.get("CRED_MIN_TIME_LEFT")
    return seconds if isinstance(seconds, int) else 120


def needed_by(
    description: Description, changes: Mapping[str, str] | None = None, item: tuple[int, Row] | None = None
) -> list[Credential]:
    names = (*PROXY_COMMANDS, "send_credential", "MY.SendCredential")
    job = expand_item(description, *(item or (0, Row())), names, first_cluster=None, changes=changes)
    environment = description.environment
    credentials = []
    path = proxy_path(job, description)
    if path and (item or not _proxy_varies(description, changes or {})):
        credentials.append(proxy(path))
    sends = job.get("send_credential", job.get("MY.SendCredential", "")).lower() == "true"
    if sends or site_uses_kerberos():
        credentials.append(ticket(tickets.with_live_cache(environment)))
    return credentials


def proxy_path(job: Mapping[str, str], description: Description) -> Path | None:
    if "x509userproxy" in job:
        return Path(description.folder, job.get("initialdir", ""), job["x509userproxy"])
    if job.get("use_x509userproxy", "").lower() == "true":
        return default_proxy(description.environment)
    return None


def _proxy_varies(description: Description, changes: Mapping[str, str]) -> bool:
    """Whether the proxy's path uses a macro that only an item can supply."""
    commands = changed_commands(description, 0, changes, None)
    path = commands.text("x509userproxy") or ""
    texts = [path]
    if path and not path.startswith(("/", "$ENV(")):
        texts.append(commands.text("initialdir") or "")
    return any(name not in commands for name in commands.reach(texts) - (BUILT_IN_MACROS - JOB_MACROS))


def site_uses_kerberos() -> bool:
    producer = htcondor2.param.get("SEC_CREDENTIAL_PRODUCER")
    return bool(producer) and str(producer).upper() != "CREDENTIAL_ALREADY_STORED"


def default_proxy(environment: Mapping[str, str]) -> Path:
    return Path(environment.get("X509_USER_PROXY", f"/tmp/x509up_u{os.getuid()}"))


def proxy(path: Path) -> Credential:
    from cryptography import x509  # this import takes megabytes that most services never need

    try:
        chain = x509.load_pem_x509_certificates(path.read_bytes() if _may_be_proxy(path) else b"")
        moment = min(certificate.not_valid_after_utc for certificate in chain).timestamp()
    except (OSError, ValueError):
        moment = None
    return Credential(PROXY, str(path), moment, "Run voms-proxy-init.")


def _may_be_proxy(path: Path) -> bool:
    """Opening a FIFO would wait for good."""
    return path.is_file() and path.stat().st_size < 2**20


def ticket(environment: Mapping[str, str]) -> Credential:
    cache = environment.get("KRB5CCNAME")
    return Credential("Kerberos ticket", cache or "the default cache", _ticket_expiry(cache), "Run kinit.")


def _ticket_expiry(cache: str | None) -> float | None:
    """Ask MIT's klist, since a cache may be a file, a kernel keyring or a daemon."""
    environment = {**os.environ, "LC_ALL": "C", "TZ": "UTC"} | ({"KRB5CCNAME": cache} if cache else {})
    try:
        listing = subprocess.run(["klist"], env=environment, capture_output=True, text=True, timeout=5).stdout
    except (OSError, subprocess.TimeoutExpired):
        return None
    for line in listing.splitlines():
        if match := _TICKET_LINE.match(line):
            layout = "%m/%d/%y %H:%M:%S" if len(match[1]) == len("12/25/26 07:00:00") else "%m/%d/%Y %H:%M:%S"
            return datetime.strptime(match[1], layout).replace(tzinfo=UTC).timestamp()
    return None
