"""Which of an item's dependencies have to be sent to its sandbox."""

import os
from collections.abc import Iterable, Sequence

from orchestrator.condor.language import lists, paths
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.macros import Commands
from orchestrator.core.records.record import ABSENT, SENT, UNREACHED, Dependencies
from orchestrator.core.submitting import cargo
from orchestrator.core.submitting.batches import Sent
from orchestrator.core.submitting.cargo import Sorted
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Description, Recipe, Row
from orchestrator.files import manifests
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.looks import BatchLook
from orchestrator.system.patience import ask, patiently


def sort_out(
    description: Description, found: Dependencies, start: str, disk: Disk, *, are_shared: bool
) -> Sorted:
    """`start` is the job's folder. Call it inside `patiently`."""
    environment = description.cargo.environment
    otherwise = [*description.copied, *([environment.prefix] if environment else ())]
    for path in environment.editable if environment else ():
        if os.path.dirname(path) == start:  # Python looks beside the script first
            otherwise.remove(path)
    files = [
        file
        for file in found.files
        if file.fingerprint.content not in (ABSENT, UNREACHED)
        and not (description.function and file.fingerprint.signature == SENT)
        and not cargo.is_within(file.path, otherwise)
    ]
    sizes = {file.path: status.st_size for file in files if (status := disk.status(file.path))}
    return cargo.sort_out([file for file in files if file.path in sizes], sizes, start, are_shared=are_shared)


def start_of(recipe: Recipe, index: int, row: Row) -> str:
    job = Expansion(recipe, ["initialdir"]).of(index, row)
    return os.path.normpath(paths.working_folder(job, recipe.description.folder))


def of_batch(recipe: Recipe, rows: Sequence[tuple[int, Row]], look: BatchLook) -> dict[int, Sent]:
    """Where `map` has chosen file transfer, a large file is sent with each job before it is left out."""
    description = recipe.description
    expansion = Expansion(recipe, ["initialdir"])

    def sort() -> dict[int, Sent]:
        disk = Disk()
        shared: dict[tuple[int, str], tuple[str, ...]] = {}
        sent = {}
        for index, row in rows:
            found = look.found[index]
            start = os.path.normpath(paths.working_folder(expansion.of(index, row), description.folder))
            if (key := (id(found.shared), start)) not in shared:
                its = sort_out(description, found.shared, start, disk, are_shared=True)
                shared[key] = tuple(its.to_send(with_large=description.is_as_at_home))
            own = sort_out(description, found.own or Dependencies(), start, disk, are_shared=False).small
            own += (path for path in _of_parents(recipe, index, row) if cargo.is_within(path, [start]))
            sent[index] = Sent(shared[key], tuple(sorted({*own} - {*shared[key]})))
        return sent

    return patiently(sort)


def _of_parents(recipe: Recipe, index: int, row: Row) -> Iterable[str]:
    """A record names neither the files that only a manifest lists, nor those in the hidden folder."""
    description = recipe.description
    if not description.is_as_at_home:
        return ()
    commands = Commands(description.blocks[0].commands)
    if manifests.NAME not in commands.reach([commands.get("arguments", "")]):
        return lists.of_macro(row.macros.get(PARENT_OUTPUTS, ""))
    return ask(
        lambda path: list(manifests.listed_outputs(path)),
        manifests.path_for(description, index, row, recipe.changes),
    )
