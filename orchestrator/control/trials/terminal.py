"""Run an item on this machine and in this terminal, with what its job would get."""

import os
import shutil
import signal
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from orchestrator.condor.language import paths, quoting
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.submit import containers, environment
from orchestrator.control.trials.subjects import TrialItem
from orchestrator.errors import InputError

_COMMANDS = (
    *("executable", "transfer_executable", "arguments", "shell", "environment", "getenv", "initialdir"),
    *("input", "transfer_input_files", "should_transfer_files", "request_cpus", "docker_image"),
    *containers.IMAGES,
)
_OF_THE_TERMINAL = ("TERM", "HOME", "LANG")
_THREADS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS")  # HTCondor sets these


def run(item: TrialItem, command: Sequence[str]) -> int:
    """`command` runs in the item's place, if it is given. Returns the exit status as a shell would."""
    description = item.source.description
    job = expand_item(description, 0, next(item.source.rows), _COMMANDS, first_cluster=None)
    job = {name: text.strip() for name, text in job.items()}
    if containers.image(job.get) or "docker_image" in job:
        raise InputError("The item runs in a container, which only a node provides. Leave out --here.")
    start = paths.working_folder(job, description.folder)
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="htco-"))
        cpus = job.get("request_cpus", "1")
        variables = {
            **{name: os.environ[name] for name in _OF_THE_TERMINAL if name in os.environ},
            **dict.fromkeys(_THREADS, cpus if cpus.isdecimal() else "1"),
            **environment.passed_on(job.get("getenv", "false"), description.environment),
            **quoting.split_variables(job.get("environment", "")),
            **dict.fromkeys(("_CONDOR_SCRATCH_DIR", "TMPDIR", "TMP", "TEMP"), scratch),
        }
        if containers.transfer_mode(job.get) == "yes":
            _show_under_bare_names(stack, paths.input_files(job, description.folder), start)
        words = list(command) or _command_line(job, description.folder, start)
        try:
            stdin = (
                stack.enter_context(open(os.path.join(start, job["input"]), "rb"))
                if "input" in job and not command
                else None
            )
            child = subprocess.Popen(
                words,
                cwd=start,
                env=variables,
                stdin=stdin,
                executable=None if "/" in words[0] else shutil.which(words[0]),
            )
        except OSError as error:
            raise InputError(f"The item cannot be started here: {error}.") from None
        # Ctrl-C is for the program, which may be a debugger.
        stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, signal.SIG_IGN))
        stack.callback(child.kill)
        code = child.wait()
    return code if code >= 0 else 128 - code


def _command_line(job: Mapping[str, str], folder: str, start: str) -> list[str]:
    if "shell" in job:
        return ["/bin/sh", "-c", job["shell"]]
    home = folder if paths.sends_executable(job.get("transfer_executable")) else start
    return [os.path.join(home, job.get("executable", "")), *quoting.split_arguments(job.get("arguments", ""))]


def _show_under_bare_names(stack: ExitStack, inputs: Sequence[str], start: str) -> None:
    """A job that is sent its files finds them side by side. A slash after a folder stands for its content."""
    for given in inputs:
        for path in [given + name for name in os.listdir(given)] if given.endswith("/") else [given]:
            if not os.path.lexists(link := os.path.join(start, os.path.basename(path))):
                os.symlink(path, link)
                stack.callback(Path(link).unlink, missing_ok=True)
