"""The file that tells a merge job what its parents made: one JSON object a line.

It lies in the hidden folder of the job's initialdir. With file transfer, the job is sent a folder of that
name with nothing else in it, so one relative path finds the manifest on any node.
"""

import json
import mmap
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from orchestrator.condor.language import macros, paths
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import HIDDEN, PARENT_OUTPUTS, Block, Description, Row
from orchestrator.files.products import Files

# `manifest` is itself a submit command, and takes a boolean. So the macro goes by another name inside.
NAME = "htco_manifest"
SUFFIX = ".manifest.jsonl"
BASIS_DIGITS = 12
_encode = json.JSONEncoder(check_circular=False).encode
_SENT = f".sent/{HIDDEN}"  # after a manifest's path, this names the folder that is transferred


def with_manifest(description: Description, sweep: str, *, one_each: bool) -> Description:
    """Define $(Manifest) and $(ParentOutputs), for a sweep that has parents."""

    def defined(block: Block) -> Block:
        commands = Commands(
            {name: macros.rename(text, "manifest", NAME) for name, text in block.commands.items()}
        )
        commands[NAME] = f"{HIDDEN}/{sweep}{'.$(Process)' if one_each else ''}{SUFFIX}"
        commands.setdefault(PARENT_OUTPUTS, "")
        if not paths.is_false(commands.text("should_transfer_files")):
            command = commands.spelling("transfer_input_files")
            if f"$({NAME})" not in (inputs := commands.get(command, "")):
                inputs = ", ".join(filter(None, [inputs.strip('"'), f"$({NAME})"]))
            commands[command] = inputs.replace(f"$({NAME})", f"$({NAME}){_SENT}")
        return replace(block, commands=dict(commands))

    return replace(description, blocks=tuple(map(defined, description.blocks)))


def uses_outputs(description: Description) -> bool:
    return any(
        PARENT_OUTPUTS in macros.references(text)
        for block in description.blocks
        for text in block.commands.values()
    )


def path_for(description: Description, index: int, row: Row, changes: Mapping[str, str]) -> str:
    job = expand_item(description, index, row, ("initialdir", NAME), first_cluster=None, changes=changes)
    return os.path.join(paths.working_folder(job, description.folder), job[NAME])


def entry(sweep: str, index: int, row: Row, files: Files) -> dict[str, Any]:
    return {
        "sweep": sweep,
        "index": index,
        "params": row.params,
        "folder": files.folder,
        "stdout": files.stdout,
        "outputs": files.outputs,
    }


def make_sendable(path: str, description: Description) -> None:
    if any(_SENT in text for block in description.blocks for text in block.commands.values()):
        os.makedirs(path + _SENT, exist_ok=True)
        name = os.path.basename(path)
        with suppress(FileExistsError):
            os.symlink(f"../../{name}", f"{path}{_SENT}/{name}")


def delete(path: str) -> None:
    """An item gets a new manifest whenever it is run again."""
    shutil.rmtree(os.path.dirname(path + _SENT), ignore_errors=True)
    with suppress(OSError):
        os.unlink(path)
    paths.drop_hidden(Path(path).parents[1])


def is_newer(path: str, times: Iterable[float | None]) -> bool:
    """Whether the file was written after all of these times. None stands for one that is yet to come."""
    return os.path.exists(path) and all(time and time < os.path.getmtime(path) for time in times)


class Draft:
    """A manifest that is written in several goes, and takes its place only when it is whole.

    `basis` stands for the parents as they are. A draft that was begun on another basis is left to `clean`.
    """

    def __init__(self, path: str, basis: str, *, is_private: bool) -> None:
        self._path = path
        self._mode = 0o600 if is_private else 0o666  # it has every parameter of the parents' items
        self._draft = f"{path}.{basis}.part"

    def last_entry(self) -> dict[str, Any] | None:
        """Return the draft's last whole entry, and cut off what a kill has left of a further line."""
        paths.add_to_hidden(Path(self._draft), lambda path: path.touch(self._mode))
        with open(self._draft, "ab+") as file:
            if not file.tell():
                return None
            with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
                end = content.rfind(b"\n") + 1
                line = content[content.rfind(b"\n", 0, max(0, end - 1)) + 1 : end]
            file.truncate(end)
        return dict(json.loads(line)) if line else None

    def add(self, entries: Iterable[Mapping[str, Any]]) -> None:
        with open(self._draft, "a") as file:
            file.writelines(_encode(line) + "\n" for line in entries)

    def finish(self) -> None:
        os.replace(self._draft, self._path)


def listed_outputs(path: str) -> Iterator[str]:
    """Each parent item's output files or, if it names none, its stdout."""
    with open(path) as file:
        for line in map(json.loads, file):
            yield from filter(None, line["outputs"] or [line["stdout"]])
