"""What a later stage gets of its parents' results: a manifest, and $(ParentOutputs)."""

import time
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import replace

from orchestrator.condor.language import lists, quoting
from orchestrator.condor.language.expansion import expand_item
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import PARENT_OUTPUTS, Description, Row
from orchestrator.errors import InputError
from orchestrator.files import manifests
from orchestrator.files.products import DoneProducts
from orchestrator.store.database import Store
from orchestrator.store.sweeps import done_items
from orchestrator.store.sweeps.shares import Share
from orchestrator.store.tables import Sweep

# Linux gives a command line and its environment 2 MB, and one word of it 128 KiB.
MOST_LIST_BYTES = 1_000_000
_MOST_WORD_BYTES = 130_000
USE_THE_MANIFEST = "Pass $(Manifest), a file that lists them all, or merge in steps with --fan-in."


class ParentResults:
    def __init__(self, store: Store, parents: Sequence[Sweep]) -> None:
        self._store = store
        self._products = {parent.id: DoneProducts(parent) for parent in parents}

    def outputs(self, share: Share) -> dict[int, list[str]]:
        """The results of each done item of a single parent, by index."""
        found = (self._products[parent.id].handed_out(self._store, indexes) for parent, indexes in share)
        return {item.number: files.results for some in found for item, files in some}

    def write(self, draft: manifests.Draft, share: Share, deadline: float = float("inf")) -> bool:
        """Go on with a manifest. Returns whether it is whole."""
        if last := draft.last_entry():
            at = [parent.name for parent, _ in share].index(last["sweep"])
            parent, indexes = share[at]
            share = [(parent, indexes[bisect_right(indexes, last["index"]) :]), *share[at + 1 :]]
        has_added = False
        for parent, indexes in share:
            for page in done_items.pages(indexes):
                if has_added and time.monotonic() > deadline:
                    return False
                done = self._products[parent.id].handed_out(self._store, page)
                draft.add(manifests.entry(parent.name, item.number, item.row, its) for item, its in done)
                has_added |= bool(done)
        draft.finish()
        return True


def outputs_macro(outputs: Iterable[str], description: Description) -> str:
    names: dict[str, None] = {}
    size = 0
    for path in (path for path in outputs if path not in names):
        lists.refuse_uncarriable(path)
        names[path] = None
        if (size := size + len(path.encode()) + len(lists.SEPARATOR)) > MOST_LIST_BYTES:
            raise InputError(
                f"$(ParentOutputs) has more than {len(names) - 1:,} files, which no command line or job "
                f"can hold. {USE_THE_MANIFEST}"
            )
    is_sent = any(_sends_outputs(Commands(block.commands)) for block in description.blocks)
    if why := is_sent and lists.why_not_sent(names, keeps_paths=False):
        raise InputError(
            f"$(ParentOutputs) cannot be transferred, since {why}. Give the parents' outputs other "
            "names, or open them by the manifest's paths on shared storage."
        )
    return lists.as_macro(names)


def _sends_outputs(commands: Commands) -> bool:
    return PARENT_OUTPUTS in commands.reach([commands.text("transfer_input_files") or ""])


def with_outputs(description: Description, index: int, row: Row, macro: str) -> Row:
    row = replace(row, macros=row.macros | {PARENT_OUTPUTS: macro})
    if len(macro) > _MOST_WORD_BYTES // 8:  # quotes, and letters of several bytes, make it longer
        job = expand_item(description, index, row, ("arguments", "shell", "environment"), first_cluster=None)
        words = [
            job.get("shell", ""),
            *quoting.split_arguments(job.get("arguments", "").strip()),
            *quoting.split_variables(job.get("environment", "").strip()).values(),
        ]
        if max(len(word.encode()) for word in words) > _MOST_WORD_BYTES:
            raise InputError(
                f"$(ParentOutputs) has {len(lists.of_macro(macro)):,} files, which are too many for one "
                f"shell line, word or variable. {USE_THE_MANIFEST}"
            )
    return row
