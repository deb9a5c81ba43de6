"""Name the dependencies that would not reach a job's sandbox, each with the way to send it."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace

from orchestrator.checks.findings import Finding, error, warning
from orchestrator.condor.language import paths
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.submit import containers
from orchestrator.control.shipping.loading import loaded, shares_no_files
from orchestrator.core import units
from orchestrator.core.records.record import Dependencies, Use
from orchestrator.core.records.staleness import shown
from orchestrator.core.submitting import cargo
from orchestrator.core.sweeps.description import Description, Recipe, Row, checkpoints
from orchestrator.errors import InputError
from orchestrator.files.records import looks, sending
from orchestrator.files.records.disk import PARSED_BYTES, Disk, as_text, language_of
from orchestrator.files.records.finder import ItemDependencies, Scope
from orchestrator.files.records.reach import is_of_the_system
from orchestrator.options import Options
from orchestrator.system.patience import patiently

_NAMED = 5
_SHELL_APPENDS = re.compile(r"""(?m)^[^#\n]*(?:>>|\btee -a) *["']?([A-Za-z][\w./-]*)(?:["';\s]|$)""")
_APPENDS = {
    "shell": _SHELL_APPENDS,
    "python": re.compile(
        r"""(?m)^[^#\n]*(?:open|to_csv)\(["'](\w[\w./-]*)["'], *(?:.*mode *= *)?["']a[bt+]*["']"""
    ),
}
_SENDING = (
    "executable",
    "transfer_executable",
    "initialdir",
    "input",
    "transfer_input_files",
    "transfer_common_input",
)


def own_bytes(recipe: Recipe, index: int, row: Row, found: ItemDependencies) -> int:
    start = sending.start_of(recipe, index, row)
    own = patiently(
        lambda: sending.sort_out(
            recipe.description, found.own or Dependencies(), start, Disk(), are_shared=False
        )
    )
    return sum(map(os.path.getsize, own.small))


def foreseen(description: Description, row: Row, schedd: str | None, *, waits: bool) -> list[Finding]:
    """What a submit would say of its cargo and of its first item's files. This packs nothing."""
    try:
        recipe = Recipe(loaded(description, schedd, waits=waits, spool=False, packs=False), {}, None)
    except InputError as problem:
        return [error(str(problem))]
    found = looks.at(recipe, Scope(options=Options(), examples=[(0, row)]), [(0, row)], 0).found[0]
    return findings(recipe, 0, row, found, schedd, spool=False)


def findings(
    recipe: Recipe, index: int, row: Row, found: ItemDependencies, schedd: str | None, *, spool: bool
) -> list[Finding]:
    """`found` has the dependencies of that item, which stands for all."""
    description = recipe.description
    get = Commands(description.blocks[row.block].commands).text
    mode = containers.transfer_mode(get)
    if mode == "no" or (get("universe") or "").lower() in ("local", "scheduler"):
        return []
    said = list(
        _of_map(recipe, index, row, found) if description.map_folder else _of_file(recipe, index, row, found)
    )
    if not (containers.image(get) or get("docker_image")):
        said += _of_packages(recipe, found.shared)
    return said if said and (mode == "yes" or spool or shares_no_files(schedd)) else []


def _names(paths: list[str], folder: str) -> str:
    more = f" and {len(paths) - _NAMED:,} more" * (len(paths) > _NAMED)
    return ", ".join(shown(path, folder) for path in paths[:_NAMED]) + more


def _flags(paths: list[str], folder: str) -> str:
    return " ".join(f"--stage {shlex.quote(shown(path, folder))}" for path in paths[:_NAMED])


def _is_software(path: str) -> bool:
    return is_of_the_system(path) or path.startswith("/cvmfs/") or "/bin/python" in path


def _of_map(recipe: Recipe, index: int, row: Row, found: ItemDependencies) -> Iterator[Finding]:
    description, folder = recipe.description, recipe.description.folder
    start = sending.start_of(recipe, index, row)
    shared = patiently(lambda: sending.sort_out(description, found.shared, start, Disk(), are_shared=True))
    own = patiently(
        lambda: sending.sort_out(description, found.own or Dependencies(), start, Disk(), are_shared=False)
    )
    for path, files in shared.large.items():
        if not cargo.is_within(path, found.sent):
            size = units.size(sum(os.path.getsize(file.path) for file in files))
            yield Finding(
                description.is_as_at_home and any(map(cargo.is_needed, files)),
                f"{shown(path, folder)} ({size}) is too large to be sent with every job. "
                f"{_flags([path], folder)} sends it once to each node, "
                "and --ignore says that no job needs it.",
            )
    for path in (path for path in found.shared.unchecked if cargo.is_within(path, [start])):
        yield warning(f"{shown(path, folder)} is not sent, since it {found.shared.unchecked[path]}.")
    outside = [file.path for file in (*shared.outside, *own.outside) if not _is_software(file.path)]
    if outside := [path for path in outside if not cargo.is_within(path, found.sent)]:
        yield warning(
            f"Files outside the job's folder are not sent: {_names(outside, folder)}. If the nodes lack "
            f"them, add {_flags(outside, folder)}, or stage their folder."
        )
    if description.is_as_at_home and (name := _appended_to(description, found.shared)):
        yield error(
            f"The command appends to {name}. Each job has its own folder here, and would replace that file. "
            "Give each item a file of its own, or print the lines and use `htco collect`."
        )
    if description.is_as_at_home and checkpoints(description, recipe.changes):
        yield warning(
            "Its jobs checkpoint, so files in subfolders come back only if transfer_output_files names them."
        )


def _appended_to(description: Description, found: Dependencies) -> str | None:
    """A file with a fixed name, to which all items would add their lines."""
    texts = [(_SHELL_APPENDS, description.blocks[0].commands.get("arguments", ""))]
    for file in (file for file in found.files if file.use is Use.CODE and not _is_software(file.path)):
        with suppress(OSError), open(file.path, "rb") as code:
            content = code.read(PARSED_BYTES)
            if pattern := _APPENDS.get(language_of(file.path, content[:512])):
                texts.append((pattern, as_text(content)))
    return next((match[1] for pattern, text in texts if (match := pattern.search(text))), None)


def _of_file(recipe: Recipe, index: int, row: Row, found: ItemDependencies) -> Iterator[Finding]:
    """A submit file means what it means to condor_submit, so nothing is added to it."""
    description, folder = recipe.description, recipe.description.folder
    job = Expansion(recipe, _SENDING).of(index, row)
    start = sending.start_of(recipe, index, row)
    sent = paths.input_files(job, folder) + [
        os.path.join(start, name) for name in paths.listed(job.get("transfer_common_input", ""))
    ]
    sent += [os.path.join(folder, job.get("executable", "").strip() or "none")]
    both = replace(found.shared, files=(*found.shared.files, *(found.own.files if found.own else ())))
    its = patiently(lambda: sending.sort_out(description, both, folder, Disk(), are_shared=False))
    # What a script merely mentions may well be an output, but what stands on the command line is meant.
    arguments = Expansion(recipe, ["arguments"]).of(index, row).get("arguments", "")
    used = {
        file.path
        for file in both.files
        if file.use is not Use.MENTIONED or shown(file.path, start) in arguments
    }
    lacking = [
        path for path in its.small if path in used and not cargo.is_within(path, map(os.path.normpath, sent))
    ]
    if lacking:
        yield warning(
            f"The job seems to need {_names(lacking, folder)}, which it is not sent. Add what it needs to "
            "transfer_input_files, or name a large input with --stage."
        )


def _of_packages(recipe: Recipe, found: Dependencies) -> Iterator[Finding]:
    own = [one for one in found.packages if not _is_software(one.site) and not one.site.startswith("/usr/")]
    if own and not recipe.description.cargo.environment:
        yield warning(
            f"The job imports {own[0].name} from {own[0].site}, which is not sent. If the nodes do not have "
            "that folder, --env sends the environment along."
        )
