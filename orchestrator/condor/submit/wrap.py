"""Makes a batch run under the launcher, without its jobs being able to tell.

The executable becomes /bin/sh, so that a node which cannot see the launcher still runs the job.
The user's executable travels as an input file.
"""

import os
import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import htcondor2

from orchestrator.condor.expressions import quote
from orchestrator.condor.language import paths
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.quoting import has_valid_quotes, join_arguments
from orchestrator.condor.submit import containers, launcher
from orchestrator.condor.submit.containers import Lookup
from orchestrator.condor.submit.submission import Submission
from orchestrator.core.recovery.fallbacks import Launch, Omission
from orchestrator.core.submitting.batches import Batch
from orchestrator.core.sweeps.description import Description
from orchestrator.core.usage import brevity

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


def why_not_preceded(description: Description) -> str | None:
    """Why not even a script can be started in the executable's place, which Docker would allow."""

    def obstacle(get: Lookup) -> str | None:
        is_docker = (get("universe") or "").lower() == "docker"
        passed = {"universe": "vanilla"} if is_docker else {}
        passed |= {"docker_image": "", "docker_override_entrypoint": "true", "coresize": ""}
        found = _obstacle(lambda name: passed.get(name, get(name)))
        return found or (None if get("executable") else "it names no executable")

    return next(filter(None, (obstacle(Commands(block.commands).text) for block in description.blocks)), None)


def _obstacle(get: Lookup) -> str | None:
    universe = (get("universe") or htcondor2.param.get("DEFAULT_UNIVERSE") or "vanilla").lower()
    executable = get("executable") or ""
    if reason := containers.obstacle(get):
        return reason
    if universe not in ("vanilla", "container", "5") and "$" not in universe:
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


def wrap(
    submission: Submission,
    batch: Batch,
    *,
    folder: Path,
    sample_seconds: float,
    period_seconds: float,
) -> Launch:
    """Call last, in the sweep's folder. A batch that cannot be wrapped faithfully is left as it is."""
    is_beside = bool(batch.launcher_folder)
    try:
        if is_beside:
            paths.make_private(folder)
        script = launcher.install(folder, batch.description.folder)
        shell = own_shell(batch, folder)
    except OSError:
        return Launch.UNWRITABLE
    jobs = []
    for position in range(len(submission)):
        key = batch.jobs[position].key if is_beside else None
        config = probe_config(submission, folder, sample_seconds, period_seconds, key)
        is_spared = not brevity.is_always_measured(batch.jobs[position].index)
        config = f"+{min(sample_seconds, brevity.BRIEF_SECONDS):g}:{config}" if is_spared else f":{config}"
        job = _wrapped(partial(submission.expand, position), script, shell, config, is_spooled=batch.spool)
        if job is None:
            return Launch.UNFIT
        jobs.append(job)
    # A job without a value would inherit the first job's.
    if len({tuple(job) for job in jobs}) > 1:
        return Launch.UNFIT
    for command in jobs[0]:
        submission.set_each(command, [job[command] for job in jobs])
    start_with(submission, shell)
    let_probe_report(submission)
    if is_beside:
        return Launch.BESIDE
    is_carried = batch.spool or containers.transfer_mode(partial(submission.expand, 0)) == "yes"
    return Launch.CARRIED if is_carried else Launch.SHARED


def own_shell(batch: Batch, folder: Path) -> Path | None:
    return launcher.install_shell(folder) if Omission.SHELL in batch.omitted else None


def start_with(submission: Submission, shell: Path | None) -> None:
    if shell:
        submission.set_each("executable", [str(shell)] * len(submission))
    else:
        submission.set("executable", "/bin/sh")
    # Without file transfer, HTCondor refuses an explicit true.
    transfers = containers.transfer_mode(partial(submission.expand, 0)) != "no"
    submission.set("transfer_executable", "true" * transfers if shell else "false")


def first_arguments(shell: Path | None) -> list[str]:
    return [] if shell else ["-c", launcher.BOOTSTRAP]


def probe_config(
    submission: Submission, folder: Path, sample_seconds: float, period_seconds: float, key: int | None
) -> str:
    """With `key`, the probe can say whose report it leaves even where it cannot read the job's ad."""
    route = ("log" if submission.get("dagman_log") else "ad") + ("" if key is None else f"+{key}")
    return f"{sample_seconds:g}:{period_seconds:g}:{route}:{folder / launcher.NOTES}"


def let_probe_report(submission: Submission) -> None:
    if submission.get("dagman_log") and submission.get("MY.WantRemoteUpdates") is None:
        submission.set("MY.WantRemoteUpdates", "true")


def file_system_domain() -> str:
    return str(htcondor2.param.get("FILESYSTEM_DOMAIN", ""))


def on_shared_files(get: Lookup) -> str:
    """The job's requirements, with what HTCondor adds for a job that transfers no files."""
    return f"({get('requirements') or 'true'}) && TARGET.FileSystemDomain == {quote(file_system_domain())}"


def _wrapped(
    get: Lookup, script: Path, shell: Path | None, config: str, *, is_spooled: bool
) -> dict[str, str] | None:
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
    transfer = containers.transfer_mode(get)
    if UNSAFE_IN_COMMAND.search(program):
        return None
    if sent and not os.access(program, os.R_OK if transfer == "yes" else os.X_OK):
        return None  # unwrapped, HTCondor holds the job and names the unusable file
    # A spooled job starts among its files, be that in a sandbox or in the spool itself.
    is_at_hand = is_spooled or transfer == "yes"
    words = [
        f"./{script.name}" if is_at_hand else str(script),
        f"{'sent' if sent else 'there'}{config}",
        f"./{os.path.basename(program)}" if is_at_hand and sent else program,
    ]
    commands = {"arguments": preceded([*first_arguments(shell), *words], arguments)}
    if not get("description"):  # what condor_q shows instead of the command
        commands["description"] = os.path.basename(executable)
    if transfer == "no" and is_spooled:  # only a job that may transfer files can have input files
        commands |= {"should_transfer_files": "IF_NEEDED", "requirements": on_shared_files(get)}
    if transfer != "no" or is_spooled:
        if sent and UNSAFE_IN_FILE_LIST.search(program):
            return None
        inputs = (get("transfer_input_files") or "").strip()
        inputs = inputs[1:-1] if inputs[:1] == inputs[-1:] == '"' else inputs
        commands["transfer_input_files"] = ",".join(
            filter(None, [inputs, str(script), program if sent else ""])
        )
    return commands


def preceded(words: Sequence[str], arguments: str) -> str:
    """The value of `arguments` with some words before it."""
    return f'{join_arguments(words)[:-1]} {_new_style(arguments)}"'


def _new_style(arguments: str) -> str:
    """The text between the quotes. Words are not split and joined again, which would break `$$([a + b])`."""
    if arguments.startswith('"'):
        return arguments[1:-1]
    return re.sub("'+", lambda quotes: f"'{quotes[0] * 2}'", arguments.replace('\\"', '""'))
