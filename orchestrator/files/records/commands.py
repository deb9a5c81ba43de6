"""Whether an item's program would now get another command line or other variables than it ran with."""

from dataclasses import dataclass, replace

from orchestrator.condor.language.expansion import Expansion, apply_change, block_commands
from orchestrator.condor.submit import environment
from orchestrator.core.records.staleness import IN_THE_ENVIRONMENT
from orchestrator.core.sweeps.description import LOGIN, NUMBERING, PARENT_OUTPUTS, Recipe, Row

# What a program sees of its job. Requests, policies and the names of its logs are not among them.
_SEEN = (
    *("executable", "arguments", "shell", "environment", "input", "initialdir", "transfer_input_files"),
    *("container_image", "docker_image", "MY.SingularityImage"),
)


@dataclass(frozen=True)
class _Side:
    """One recipe's share in a comparison."""

    expansion: Expansion
    texts: list[object]  # for each block, all that those commands depend on, other than the row

    @classmethod
    def of(cls, recipe: Recipe) -> "_Side":
        recipe = _without_chance(recipe)
        return cls(
            Expansion(recipe, _SEEN),
            [_texts(recipe, block) for block in range(len(recipe.description.blocks))],
        )


class CommandChanges:
    """Compares the recipe that items ran with to the one that they would get now."""

    def __init__(self, then: Recipe, now: Recipe) -> None:
        self._then = _Side.of(then)
        self._now = _Side.of(now)
        variables = environment.changed_variables(then.description, now.description)
        self.of_all = [f"{name} {IN_THE_ENVIRONMENT}" for name in variables]
        if then.description.function != now.description.function:
            self.of_all.append("the function, or a value that it uses, has changed")

    @property
    def depend_on_the_item(self) -> bool:
        return not self.of_all and self._then.texts != self._now.texts

    def of(self, index: int, ran: Row, row: Row) -> list[str]:
        if self.of_all or (ran == row and self._then.texts[row.block] == self._now.texts[row.block]):
            return self.of_all
        before = self._then.expansion.of(index, ran)
        after = self._now.expansion.of(index, with_same_parents(row, ran))
        return [
            f"{name} has changed"
            for name in _SEEN
            if before.get(name, "").strip() != after.get(name, "").strip()
        ]


def _texts(recipe: Recipe, number: int) -> object:
    block = recipe.description.blocks[number]
    commands = block_commands(recipe.description, number, None)
    for command, text in recipe.changes.items():
        apply_change(commands, command, text)
    own = [commands.text(name) or "" for name in _SEEN]
    reached = commands.reach(own)
    numbering = (block.first_index, block.repeat) if reached & NUMBERING else None
    return own, {name: commands.get(name) for name in reached}, block.literal, numbering


def _without_chance(recipe: Recipe) -> Recipe:
    """$RANDOM_INTEGER() gives another value each time, so it is compared as it is written.

    A new login gives `map` another start script. The record tells whether that matters.
    """

    def inert(commands: dict[str, str]) -> dict[str, str]:
        return {name: text.replace("$RANDOM_", "RANDOM_") for name, text in commands.items()}

    blocks = tuple(replace(block, commands=inert(block.commands)) for block in recipe.description.blocks)
    description = replace(recipe.description, blocks=blocks, macros=recipe.description.macros | {LOGIN: ""})
    return replace(recipe, description=description, changes=inert(recipe.changes))


def with_same_parents(row: Row, ran: Row) -> Row:
    if PARENT_OUTPUTS not in ran.macros:
        return row
    return replace(row, macros=row.macros | {PARENT_OUTPUTS: ran.macros[PARENT_OUTPUTS]})
