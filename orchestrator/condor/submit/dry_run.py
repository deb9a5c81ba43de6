"""Have the site's condor_submit judge one job. The bindings cannot, short of submitting it."""

import os
import re
import subprocess
from dataclasses import dataclass

from orchestrator.condor.policy import SitePolicy
from orchestrator.condor.submit import credentials
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.errors import UnavailableError

# Files are checked elsewhere, for every item: an output folder or a parent's result may not exist yet.
_COMMAND = ("condor_submit", "-disable", "-allow-crlf-script", "-dry-run", "-", "-file", "/dev/stdin")
# Even a dry run would start the site's credential programs, and store what they give.
_NO_CREDENTIALS = {
    "_CONDOR_SEC_CREDENTIAL_STORER": "",
    "_CONDOR_LOCAL_CREDMON_PROVIDER_NAME": "",
    "_CONDOR_SUBMIT_ADD_LOCAL_CREDMON_PROVIDERS": "false",
}
_LABEL = re.compile(r"(ERROR|WARNING)(?: on Line \d+ of submit file)?:")
# It sees neither the queue statement nor the `if`s and `include`s, which use macros too.
_UNUSED = re.compile(r"was unused by condor_submit")
_ATTRIBUTE = re.compile(r"(?m)^\w+=.*$")


@dataclass(frozen=True, kw_only=True)
class DryRun:
    refusal: str | None
    warnings: list[str]
    job_ad: str  # one attribute a line


def judge(description: Description, index: int, row: Row, policy: SitePolicy, seconds: float) -> DryRun:
    """Needs no schedd, and creates nothing. Raises UnavailableError if condor_submit gives no verdict."""
    return of_first_job(Submission(description, [(index, row)], None), description.folder, policy, seconds)


def of_first_job(submission: Submission, folder: str, policy: SitePolicy, seconds: float) -> DryRun:
    submission.set("use_oauth_services", "")
    if submission.get("shell") and not submission.get("executable"):
        submission.set("executable", "/bin/sh")  # the bindings bring `shell` to sites that predate it
    knobs = _NO_CREDENTIALS | {"_CONDOR_EXTENDED_SUBMIT_COMMANDS": policy.extended_commands}
    if credentials.site_uses_kerberos():
        knobs["_CONDOR_SEC_CREDENTIAL_PRODUCER"] = "CREDENTIAL_ALREADY_STORED"
    try:
        result = subprocess.run(
            _COMMAND,
            input=submission.first_job(),
            cwd=folder,
            env=os.environ | knobs,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            timeout=seconds,
        )
    except OSError as error:
        raise UnavailableError(f"condor_submit cannot be run: {error.strerror}.") from None
    except subprocess.TimeoutExpired:
        raise UnavailableError(f"condor_submit gave no answer within {seconds:g} s.") from None
    errors, warnings = messages(result.stderr)
    # It may stop before it reads the job: for root, or for want of a configuration.
    if result.returncode and not (errors and "Dry-Run" in result.stdout):
        said = " ".join(errors).rstrip(".") or f"it ended with status {result.returncode}"
        raise UnavailableError(f"condor_submit did not look at the job: {said}.")
    return DryRun(
        refusal=" ".join(errors) if result.returncode else None,
        warnings=[warning for warning in warnings if not _UNUSED.search(warning)],
        job_ad="\n".join(_ATTRIBUTE.findall(result.stdout)),
    )


def messages(stderr: str) -> tuple[list[str], list[str]]:
    """The errors and the warnings that HTCondor's submit code printed, each on one line."""
    parts = ["ERROR", *_LABEL.split(stderr)]
    found: dict[str, list[str]] = {"ERROR": [], "WARNING": []}
    for label, text in zip(parts[::2], parts[1::2], strict=True):
        if text.strip():
            found[label].append(" ".join(text.split()))
    return found["ERROR"], found["WARNING"]
