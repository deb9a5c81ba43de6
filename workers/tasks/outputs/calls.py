"""Pack what the items of `map` left. A call is done only once its result is in the pack."""

import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

from orchestrator.core.lifecycle.states import Cause
from orchestrator.core.recovery.results import Results
from orchestrator.core.status import messages
from orchestrator.core.sweeps.description import Description
from orchestrator.files import call_packs
from orchestrator.files.call_packs import Packs, Piece
from orchestrator.probe import packs
from orchestrator.probe.resident import PACK
from orchestrator.store.sweeps import done_items

_LONGEST_WORDS = 400
_OPEN_AT_ONCE = 250  # items


class BundlePack:
    """What a bundle's calls have left. It may grow from one look to the next."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / PACK
        self._end = 0
        self._places: dict[tuple[int, str], tuple[int, int]] = {}

    def store(self, description: Description, stamp: str, indexes: Sequence[int]) -> set[int]:
        """Return those of the indexes whose result has just been packed."""
        if not self.path.is_file():
            return set()
        with self.path.open("rb") as file:
            for key, place in packs.scan(file, self._end).items():
                index, _, kind = key.partition(" ")
                if index.isdecimal():
                    self._places[int(index), kind] = place
            self._end = file.tell()
            keys = [
                (index, kind) for index in indexes for kind in packs.KINDS if (index, kind) in self._places
            ]
            packed = call_packs.store(
                description, stamp, {key: Piece(file.fileno(), *self._places[key]) for key in keys}
            )
        for key_stored in keys:
            del self._places[key_stored]
        return packed


def pack_loose(description: Description, stamp: str, indexes: Sequence[int]) -> set[int]:
    """A command leaves two files, and a call that had a job to itself three."""
    packed = set()
    for some in done_items.pages(sorted(indexes), _OPEN_AT_ONCE):
        found = (
            ((index, kind), path)
            for index in some
            for kind, path in call_packs.loose(description, index).items()
        )
        paths = {key: path for key, path in found if os.path.isfile(path)}
        with ExitStack() as stack:
            files = {key: stack.enter_context(open(path, "rb")).fileno() for key, path in paths.items()}
            pieces = {key: Piece(file, 0, os.fstat(file).st_size) for key, file in files.items()}
            packed |= call_packs.store(description, stamp, pieces)
        for path in paths.values():
            os.unlink(path)
    return packed


def judged(description: Description, stamp: str, results: Results, packed: set[int]) -> Results:
    """A failed call's reason gains its last words, which name the exception."""
    records = Packs(description)
    outcomes = dict(results.outcomes)
    for index, outcome in sorted(results.outcomes.items()):
        if outcome.cause is Cause.EXIT_CODE:
            if said := messages.last_error_line(records.text(index, stamp, "error", 20))[:_LONGEST_WORDS]:
                outcomes[index] = replace(outcome, reason=f"{outcome.reason}: {said}")
        # The result may have been packed before a crash.
        elif outcome.cause is None and index not in packed and not records.has(index, stamp, "result"):
            reason = "It exited with 0, but the function did not return"
            outcomes[index] = replace(outcome, cause=Cause.MISSING_OUTPUT, reason=reason)
    return replace(results, outcomes=outcomes)
