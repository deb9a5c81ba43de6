"""The file that tells a merge job what its parents made: one JSON object a line.

It lies in the job's initialdir and is also an input file, so one relative name finds it with and
without file transfer.
"""

import glob
import json
import mmap
import os
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from orchestrator.condor.language import macros, paths
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Block, Description, Row
from orchestrator.errors import InputError
from orchestrator.files.products import Files

# `manifest` is itself a submit command, and takes a boolean. So the macro goes by another name inside.
NAME = "htco_manifest"
BASIS_DIGITS = 12


def with_manifest(description: Description, sweep: str, *, one_each: bool) -> Description:
    """Define $(Manifest) and $(ParentOutputs), for a sweep that has parents."""

    def defined(block: Block) -> Block:
        commands = Commands(
            {name: macros.rename(text, "manifest", NAME) for name, text in block.commands.items()}
        )
        commands[NAME] = f"{sweep}{'.$(Process)' if one_each else ''}{paths.MANIFEST_SUFFIX}"
        commands.setdefault(PARENT_OUTPUTS, "")
        if not paths.is_false(commands.text("should_transfer_files")):
            command = commands.spelling("transfer_input_files")
            if NAME not in commands.reach([inputs := commands.get(command, "")]):
                commands[command] = ", ".join(filter(None, [inputs.strip('"'), f"$({NAME})"]))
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
    return {"sweep": sweep, "index": index, "params": row.params, **vars(files)}


def is_newer(path: str, times: Iterable[float | None]) -> bool:
    """Whether the file was written after all of these times. None stands for one that is yet to come."""
    return os.path.exists(path) and all(time and time < os.path.getmtime(path) for time in times)


class Draft:
    """A manifest that is written in several goes, and takes its place only when it is whole.

    `basis` stands for the parents as they are. A draft that was begun on another basis is dropped.
    """

    def __init__(self, path: str, basis: str) -> None:
        self._path = path
        self._draft = f"{path}.{basis}.part"

    def last_entry(self) -> dict[str, Any] | None:
        """Return the draft's last whole entry, and cut off what a kill has left of a further line."""
        if not os.path.exists(self._draft):
            for older in glob.glob(f"{glob.escape(self._path)}.{'[0-9a-f]' * BASIS_DIGITS}.part"):
                os.unlink(older)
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
            file.writelines(json.dumps(line) + "\n" for line in entries)

    def finish(self) -> None:
        os.replace(self._draft, self._path)


def listed_outputs(path: str) -> Iterator[str]:
    """Each parent item's output files or, if it names none, its stdout."""
    with open(path) as file:
        for line in map(json.loads, file):
            yield from filter(None, line["outputs"] or [line["stdout"]])


def outputs_macro(outputs: Iterable[str], description: Description) -> str:
    """The value is a list in the form that transfer_input_files takes."""
    names = dict.fromkeys(outputs)
    if any(_transfers_outputs(Commands(block.commands)) for block in description.blocks):
        _check_transfer(names)
    return macros.escape(", ".join(names))


def _transfers_outputs(commands: Commands) -> bool:
    return PARENT_OUTPUTS in commands.reach([commands.text("transfer_input_files") or ""])


def _check_transfer(paths_sent: Iterable[str]) -> None:
    """HTCondor puts all inputs in one folder, where one would silently replace another."""
    first_of: dict[str, str] = {}
    for path in paths_sent:
        first = first_of.setdefault(os.path.basename(path), path)
        if first != path or "," in path:
            why = f"{path!r} has a comma" if first == path else f"{first!r} and {path!r} have the same name"
            raise InputError(
                f"$(ParentOutputs) cannot be transferred, since {why}. Give the parents' outputs other "
                "names, or open them by the manifest's paths on shared storage."
            )
