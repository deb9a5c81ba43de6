"""Makes a batch run under the launcher, without its jobs being able to tell.

The executable becomes /bin/sh, so that a node which cannot see the launcher still runs the job.
The user's executable travels as an input file.
"""

import os
import re
from collections.abc import Callable
from pathlib import Path

import htcondor2

from orchestrator.condor.language import paths
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.quoting import has_valid_quotes, join_arguments
from orchestrator.condor.submit import launcher
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.description import Description

Lookup = Callable[[str], str | None]

# $0 is the launcher on the access point. -O, since that path may be another user's on the execute node.
BOOTSTRAP = (
    'for _htco in "$_CONDOR_SCRATCH_DIR/${0##*/}" "$0"; do test -O "$_htco" && . "$_htco"; done; '
    'shift; exec "$@"'
)
_CONTAINERS = ("container_image", "docker_image", "MY.SingularityImage", "MY.ContainerImage", "MY.WantOS")
_BYPASSES = (
    *("shell", "arguments2", "copy_to_spool", "MY.Cmd", "MY.Args", "MY.Arguments", "MY.TransferInput"),
    *("MY.TransferExecutable", "MY.ShouldTransferFiles", "MY.PreserveRelativeExecutable", "MY.JobUniverse"),
)
_WINDOWS = re.compile(r'OpSys\w*\s*(?:==|=\?=|is)\s*"WIN|"WIN\w*"\s*(?:==|=\?=|is)\s*(?:\w+\.)?OpSys', re.I)
# A path cannot hold these: HTCondor would see a line's end, a match-time macro or a URL.
UNSAFE_IN_COMMAND = re.compile(r"[\x00-\x1f]|\$\$|://")
UNSAFE_IN_FILE_LIST = re.compile(rf'{UNSAFE_IN_COMMAND.pattern}|[,"]|\s$')


def why_not(description: Description) -> str | None:
    """Why jobs of this sweep run without the probe, as far as its commands tell."""
    reasons = (_obstacle(Commands(block.commands).text) for block in description.blocks)
    return next(filter(None, reasons), None)


def _obstacle(get: Lookup) -> str | None:
    universe = (get("universe") or htcondor2.param.get("DEFAULT_UNIVERSE") or "vanilla").lower()
    executable = get("executable") or ""
    if universe in ("container", "docker") or any(map(get, _CONTAINERS)):
        return "it runs in a container"
    if universe not in ("vanilla", "5") and "$" not in universe:
        return f"it runs in the {universe} universe"
    if _WINDOWS.search(get("requirements") or "") or executable.lower().endswith((".bat", ".cmd", ".ps1")):
        return "it runs on Windows"
    if (get("coresize") or "0") != "0":
        return "it asks for core files, which HTCondor would not find behind a launcher"
    if "$$" in executable:
        return "its executable is chosen at match time"
    if bypass := next(filter(get, _BYPASSES), None):
        return f"it sets {bypass}"
    return None


def wrap(submission: Submission, *, folder: Path, sample_seconds: float, period_seconds: float) -> None:
    """Call last, in the sweep's folder. A batch that cannot be wrapped faithfully is left as it is."""
    try:
        script = launcher.install(folder)
    except OSError:
        return
    config = probe_config(submission, folder, sample_seconds, period_seconds)
    jobs = []
    for position in range(len(submission)):
        job = _wrapped(lambda command: submission.expand(position, command), script, config)  # noqa: B023
        if job is None:
            return
        jobs.append(job)
    # A job without a value would inherit the first job's.
    if len({tuple(job) for job in jobs}) > 1:
        return
    for command in jobs[0]:
        submission.set_each(command, [job[command] for job in jobs])
    submission.set("executable", "/bin/sh")
    submission.set("transfer_executable", "false")
    let_probe_report(submission)


def probe_config(submission: Submission, folder: Path, sample_seconds: float, period_seconds: float) -> str:
    route = "log" if submission.get("dagman_log") else "ad"
    return f"{sample_seconds:g}:{period_seconds:g}:{route}:{folder / launcher.NOTES}"


def let_probe_report(submission: Submission) -> None:
    if submission.get("dagman_log") and submission.get("MY.WantRemoteUpdates") is None:
        submission.set("MY.WantRemoteUpdates", "true")


def _wrapped(get: Lookup, script: Path, config: str) -> dict[str, str] | None:
    """One job's new commands."""
    executable = get("executable")
    arguments = (get("arguments") or "").strip()
    if (
        not executable
        or _obstacle(get)
        or not has_valid_quotes(arguments)
        or UNSAFE_IN_FILE_LIST.search(str(script))
    ):
        return None
    sent = paths.sends_executable(get("transfer_executable"))
    program = os.path.join(os.getcwd() if sent else ".", executable)
    default = htcondor2.param.get("SUBMIT_DEFAULT_SHOULD_TRANSFER_FILES", "if_needed")
    transfer = (get("should_transfer_files") or default).lower()
    if UNSAFE_IN_COMMAND.search(program):
        return None
    if sent and not os.access(program, os.R_OK if transfer in ("yes", "true") else os.X_OK):
        return None  # unwrapped, HTCondor holds the job and names the unusable file
    prefix = join_arguments(
        ["-c", BOOTSTRAP, str(script), f"{'sent' if sent else 'there'}:{config}", program]
    )
    commands = {"arguments": f'{prefix[:-1]} {_new_style(arguments)}"'}
    if not get("description"):  # what condor_q shows instead of the command
        commands["description"] = os.path.basename(executable)
    if transfer not in ("no", "false"):
        if sent and UNSAFE_IN_FILE_LIST.search(program):
            return None
        inputs = (get("transfer_input_files") or "").strip()
        inputs = inputs[1:-1] if inputs[:1] == inputs[-1:] == '"' else inputs
        commands["transfer_input_files"] = ",".join(
            filter(None, [inputs, str(script), program if sent else ""])
        )
    return commands


def _new_style(arguments: str) -> str:
    """The text between the quotes. Words are not split and joined again, which would break `$$([a + b])`."""
    if arguments.startswith('"'):
        return arguments[1:-1]
    return re.sub("'+", lambda quotes: f"'{quotes[0] * 2}'", arguments.replace('\\"', '""'))
