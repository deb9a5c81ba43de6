"""Mistakes in the files that a job needs."""

import os
import re
from collections.abc import Iterator, Mapping

from orchestrator.checks.findings import Finding, error, warning
from orchestrator.condor.language import remaps
from orchestrator.condor.language.paths import (
    PATH_COMMANDS,
    is_false,
    is_local,
    sends_executable,
    working_folder,
)

CHECKED = (
    *PATH_COMMANDS,
    "input",
    "transfer_input",
    "transfer_executable",
    "skip_filechecks",
    "requirements",
    "transfer_output_files",
    "preserve_relative_paths",
)
_NOT_RUN_DIRECTLY = ("java", "vm", "grid")


def returned_files(job: Mapping[str, str], folder: str) -> list[str]:
    """Where the files land that the job is known to send back."""
    if "output_destination" in job or is_false(job.get("should_transfer_files")):
        return []
    rules = remaps.parse(job.get("transfer_output_remaps", ""))
    names = [name.strip() for name in job.get("transfer_output_files", "").strip('" ').split(",")]
    if is_false(job.get("preserve_relative_paths", "false")):
        names = [os.path.basename(name) for name in names]
    targets = {name: remaps.apply(rules, name) for name in (*rules, *names)}
    # Several jobs may well fill one folder, and only an extension tells a file from a folder.
    files = (target for target in targets.values() if os.path.splitext(target)[1] and is_local(target))
    return [os.path.join(working_folder(job, folder), file) for file in files]


def check_executable(job: Mapping[str, str], folder: str) -> Iterator[Finding]:
    name = job.get("executable", "").strip()
    universe = job.get("universe", "").strip().lower()
    in_container = "docker_image" in job or "container_image" in job
    for_windows = "windows" in job.get("requirements", "").lower() or name.lower().endswith((".bat", ".exe"))
    if not name or not is_local(name) or "shell" in job or universe in ("vm", "grid"):
        return
    stays = not sends_executable(job.get("transfer_executable"))
    if in_container and (stays or (os.path.isabs(name) and "transfer_executable" not in job)):
        return  # a path inside the image
    path = os.path.join(folder, name)  # the executable's path ignores initialdir
    if stays and not os.path.isfile(path):
        if not for_windows:
            yield warning(f"The executable {name} is not on this machine. It must be on every execute node.")
        return
    if os.path.exists(path) and not os.path.isfile(path):  # opening a FIFO would wait for good
        yield error(f"The executable {path} is not a regular file. Check the path.")
        return
    try:
        with open(path, "rb") as file:
            start = file.read(1024)
    except OSError as problem:
        hint = "Give its full path; PATH is not searched." if "/" not in name else "Check the path."
        is_certain = not isinstance(problem, PermissionError)
        yield Finding(is_certain, f"The executable {path} cannot be read: {problem.strerror}. {hint}")
        return
    if not for_windows and universe not in _NOT_RUN_DIRECTLY:
        yield from _check_script(name, start, is_certain=not stays)
        shared = stays or is_false(job.get("should_transfer_files"))
        if shared and not os.access(path, os.X_OK):
            yield warning(f"{name} is not executable. Run chmod +x {name}.")


def _check_script(name: str, start: bytes, *, is_certain: bool) -> Iterator[Finding]:
    if re.match(rb"#![^\n]*\r\n", start):
        yield Finding(
            is_certain, f"{name} has Windows line ends (CRLF), so it cannot start. Run dos2unix {name}."
        )
    elif start.startswith(b"\xef\xbb\xbf#!"):
        yield Finding(is_certain, f"{name} has a byte-order mark before its #! line. Run dos2unix {name}.")
    elif not start.startswith(b"#!") and b"\0" not in start:
        yield warning(
            f"{name} has no shebang line, so it may not start. Begin it with #!/bin/sh or the like."
        )


def check_writable(path: str) -> Iterator[Finding]:
    """`path` is a file that HTCondor will write, in a folder that may not exist yet."""
    if os.path.isdir(path):
        yield error(f"{path} is a folder, so the job cannot write it as a file. Add a file name.")
    parent = os.path.dirname(path)
    while not os.path.lexists(parent):
        parent = os.path.dirname(parent)
    if not os.path.isdir(parent):
        yield error(f"{path} cannot be written, because {parent} is not a folder. Choose another path.")
    elif not os.access(path if os.path.exists(path) else parent, os.W_OK):
        yield error(f"{path} cannot be written: no permission. Choose another folder.")
