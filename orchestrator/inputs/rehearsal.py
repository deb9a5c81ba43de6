"""Expand a description where that is bounded, before anything expands it where it is not."""

import re
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import lru_cache
from itertools import chain

from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.macros import attribute_form
from orchestrator.condor.language.vocabulary import is_command
from orchestrator.core.sweeps.description import Description, Recipe, Row
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_COMMAND_BYTES
from orchestrator.system import bounded

REMEDY = "Look for a macro that doubles or loops, and for files that include one another."
_MOST_ITEMS = 20_000
_COMPUTED_NAME = re.compile(r"\$\w*\([^():,]*\$|\$(?:CHOICE|EVAL)\(")


def each(description: Description, rows: Iterable[Row]) -> Iterator[Row]:
    """Call it in a bounded child. Plain values cannot cause more work than a block's first item does."""

    @lru_cache(1)
    def of_block(block: int) -> tuple[Expansion, bool]:
        texts = description.blocks[block].commands.values()
        return _expansion(description, block, {}), any(map(_COMPUTED_NAME.search, texts))

    left = _MOST_ITEMS
    for index, row in enumerate(rows):
        if left:
            block = description.blocks[row.block]
            expansion, computes_names = of_block(row.block)
            language = "".join(row.macros.values() if block.literal else (row.macros | row.params).values())
            if index == block.first_index or computes_names or "$" in language:
                _expand(expansion, index, row)
                left -= 1
        yield row


def first(description: Description, rows: Iterator[Row]) -> Iterator[Row]:
    """Pass on rows that come from this process, after expanding the first in a bounded child."""
    for row in rows:
        with_changes(description, row, {})
        yield from chain([row], rows)


def with_changes(description: Description, row: Row, changes: Mapping[str, str]) -> None:
    expansion = _expansion(description, row.block, changes)
    bounded.call(lambda: _expand(expansion, 0, row), "The description", REMEDY, [])


def _expansion(description: Description, block: int, changes: Mapping[str, str]) -> Expansion:
    names = map(attribute_form, [*description.blocks[block].commands, *changes])
    wanted = (name for name in names if is_command(name) or name.lower().startswith("my."))
    return Expansion(Recipe(description, dict(changes), None), wanted)


def _expand(expansion: Expansion, index: int, row: Row) -> None:
    job: dict[str, str] = {}
    with suppress(InputError):  # the checks report such an error better
        job = expansion.of(index, row)
    for name, text in job.items():
        if len(text) > MAX_COMMAND_BYTES:
            raise InputError(
                f"Item {index}: {name} is longer than {MAX_COMMAND_BYTES >> 20} MB once its macros are"
                " filled in. Put the data in a file, and pass its name."
            )
    bounded.allow()
