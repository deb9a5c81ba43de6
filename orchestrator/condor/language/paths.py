"""Where on this machine a job's files are, given its expanded commands."""

import os
import shutil
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.condor.language import remaps
from orchestrator.core.sweeps.description import HIDDEN

WRITTEN = ("output", "error", "log")
PATH_COMMANDS = (
    *(*WRITTEN, "initialdir", "output_destination", "transfer_output", "transfer_error"),
    *("transfer_output_remaps", "should_transfer_files", "stream_output", "stream_error"),
)
_IN_SANDBOX = {"output": "_condor_stdout", "error": "_condor_stderr"}


def is_false(text: str | None) -> bool:
    return (text or "").strip().lower() in ("false", "f", "0", "no")


def is_hidden(path: str) -> bool:
    """Whether htco keeps this file or folder for itself."""
    return f"/{HIDDEN}/" in f"{path}/" or f"/{HIDDEN}-" in path


def sends_executable(transfer_executable: str | None) -> bool:
    """HTCondor reads only the first letter of this one switch, so `no` and `0` mean yes."""
    return not (transfer_executable or "").strip().lower().startswith("f")


def is_local(path: str) -> bool:
    """A URL, /dev/null and a path with `$$()`, which HTCondor fills in later, name no file here."""
    return "://" not in path and "$$(" not in path and path != os.devnull


def working_folder(job: Mapping[str, str], folder: str) -> str:
    return os.path.join(folder, job.get("initialdir", "").strip())


def make_folder(path: str | Path, start: str | Path) -> None:
    """Create `path` and its parents, but never the sweep's folder `start` or one above that.

    If the sweep's folder is away for a moment, a new one would take its place and hide the outputs so far.
    """
    path = Path(path)
    if Path(start).is_relative_to(os.path.normpath(path)):
        path.stat()
    elif not path.is_dir():
        make_folder(path.parent, start)
        path.mkdir(exist_ok=True)


def make_hidden(path: str | Path) -> None:
    """Make a folder for htco's own files. Whoever may write the one above it may write this one."""
    with suppress(FileExistsError):
        os.mkdir(path)
        with suppress(PermissionError):  # some file systems have no modes
            shutil.copymode(os.path.dirname(path), path)


def add_to_hidden(entry: Path, create: Callable[[Path], object]) -> None:
    """Another sweep may remove the hidden folder for being empty, just before the entry is in it."""
    make_hidden(entry.parent)
    try:
        create(entry)
    except FileNotFoundError:
        make_hidden(entry.parent)
        create(entry)


def make_private(folder: Path) -> None:
    add_to_hidden(folder, lambda path: path.mkdir(mode=0o700, exist_ok=True))


def drop_hidden(folder: str | Path) -> None:
    """Remove the hidden folder that lies in `folder`, if it is empty."""
    with suppress(OSError):
        os.rmdir(os.path.join(folder, HIDDEN))


def listed(text: str) -> list[str]:
    """The names in a list such as transfer_input_files."""
    return [name.strip() for name in text.strip().strip('"').split(",") if name.strip()]


def input_files(job: Mapping[str, str], folder: str) -> list[str]:
    names = listed(job.get("transfer_input_files", ""))
    if not is_false(job.get("transfer_input")):
        names.append(job.get("input", ""))
    start = working_folder(job, folder)
    return [os.path.join(start, name.strip()) for name in names if name.strip() and is_local(name.strip())]


def remapped(job: Mapping[str, str], stream: str) -> str:
    """The name that `output` or `error` gets if it is transferred back.

    A rule may name it as the command spells it, or as it is called in the sandbox.
    """
    rules = remaps.parse(job.get("transfer_output_remaps", ""))
    name = job.get(stream, "").strip()
    is_one_file = name == job.get("output", "").strip()
    in_sandbox = _IN_SANDBOX["output" if is_one_file else stream]
    return remaps.apply(rules, in_sandbox if in_sandbox in rules else name)


def places(job: Mapping[str, str], folder: str, commands: Iterable[str] = WRITTEN) -> dict[str, list[str]]:
    """Where on this machine the job's output, error and log may end up, the likelier place first.

    A remap acts only if files are transferred, which IF_NEEDED leaves to the machine that runs the job.
    """
    transfer = job.get("should_transfer_files", "").strip().lower()
    start = working_folder(job, folder)
    found = {}
    for command in commands:
        names = [job.get(command, "").strip()]
        if not names[0] or not is_local(names[0]):
            continue
        if command in _IN_SANDBOX:
            if job.get("output_destination") or is_false(job.get(f"transfer_{command}")):
                continue
            may_be_remapped = "transfer_output_remaps" in job and not is_false(transfer)
            if may_be_remapped and is_false(job.get(f"stream_{command}") or "false"):
                names.insert(0 if transfer in ("yes", "true") else 1, remapped(job, command))
        if is_local(names[0]):
            found[command] = [os.path.join(start, name) for name in dict.fromkeys(names) if is_local(name)]
    return found


def written_files(job: Mapping[str, str], folder: str) -> dict[str, str]:
    """The absolute paths of the job's output, error and log, as far as they end up here."""
    return {command: last_written(paths) for command, paths in places(job, folder).items()}


def last_written(paths: list[str]) -> str:
    """Choose the path that was written last, or the first if none exists."""
    return paths[0] if len(paths) == 1 else max(paths, key=_written_at)


def _written_at(path: str) -> float:
    try:
        return os.path.getmtime(path)
    except OSError:
        return 0
