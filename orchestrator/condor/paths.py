"""Where on this machine a job's files are, given its expanded commands."""

import os
from collections.abc import Mapping

MANIFEST_SUFFIX = ".manifest.jsonl"
WRITTEN = ("output", "error", "log")
PATH_COMMANDS = (*WRITTEN, "initialdir", "output_destination", "transfer_output", "transfer_error")


def is_false(text: str | None) -> bool:
    return (text or "").strip().lower() in ("false", "f", "0", "no")


def sends_executable(transfer_executable: str | None) -> bool:
    """HTCondor reads only the first letter of this one switch, so `no` and `0` mean yes."""
    return not (transfer_executable or "").strip().lower().startswith("f")


def is_local(path: str) -> bool:
    """Not a URL, and not waiting for a match or for a parallel job's node."""
    return "://" not in path and "$$(" not in path and path != os.devnull


def working_folder(job: Mapping[str, str], folder: str) -> str:
    return os.path.join(folder, job.get("initialdir", "").strip())


def written_files(job: Mapping[str, str], folder: str) -> dict[str, str]:
    """The absolute paths of the job's output, error and log, as far as they end up here."""
    elsewhere = {name for name in ("output", "error") if is_false(job.get(f"transfer_{name}"))}
    if job.get("output_destination"):
        elsewhere = {"output", "error"}
    start = working_folder(job, folder)
    paths = {name: job.get(name, "").strip() for name in WRITTEN if name not in elsewhere}
    return {name: os.path.join(start, path) for name, path in paths.items() if path and is_local(path)}
