"""The submit file that does what a mapped command does, for condor_submit and `htco run` alike."""

import os
import shutil
from collections.abc import Iterator

from orchestrator.condor.language import macros, quoting, words
from orchestrator.condor.language.expansion import Expansion
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import Block, Description, Recipe, Row
from orchestrator.errors import InputError
from orchestrator.inputs.mapped.commands import Command


def submit_file(name: str, command: Command) -> Iterator[str]:
    program, *rest = ["bash", *command.words] if command.words[0] == words.SHELL_LINE else command.words
    executable = None if "{" in program else program if "/" in program else shutil.which(program)
    if executable is None:
        executable, rest = "/usr/bin/env", [program, *rest]
    own = {"executable": macros.escape(executable), "arguments": command.template.arguments(rest)}
    if command.transfers:
        own["transfer_executable"] = str(not executable.startswith("/")).lower()
    else:
        own["should_transfer_files"] = "NO"
    own |= {"getenv": "true", "output": f"{name}.$(Process).out", "error": f"{name}.$(Process).err"}
    commands = Commands(own | dict(command.assigned))
    rows = [Row(params=params) for params in command.params]
    listed = command.split.lists if command.split else ()
    if command.split:
        command.split.send_files(commands)
        unsplit = Description(folder=os.getcwd(), environment={}, blocks=(Block(commands=dict(commands)),))
        rows = list(command.split.rows(unsplit, iter(rows), ()))
    columns = {column: words.macro_for(column) for column in rows[0].params}
    values = [[row.params[column] for column in columns] for row in rows]
    if not all(map(_is_one_word, (value for row in values for value in row))):
        values, columns = _with_whole_arguments(commands, rows, columns, listed)
    if any(words.MARK in text for text in (*commands.values(), *(value for row in values for value in row))):
        raise InputError("No submit file can hold a line break or `$$` in an argument. Put it in a script.")
    yield "# Anyone can read a job's ad, and getenv = true copies your whole environment there."
    yield from (f"{key} = {macros.shield(text)}" for key, text in commands.items())
    if columns:
        yield f"queue {', '.join(columns.values())} from ("
        yield from (f"  {' '.join(row)}" for row in values)
    yield ")" if columns else "queue"


def _is_one_word(value: str) -> bool:
    return quoting.is_harmless(value) and "," not in value


def _with_whole_arguments(
    commands: Commands, rows: list[Row], columns: dict[str, str], listed: tuple[str, ...]
) -> tuple[list[list[str]], dict[str, str]]:
    """A queue statement cuts its rows at blanks and commas, all but the last column."""
    block = Block(commands={"arguments": commands["arguments"]}, literal=True, lists=listed)
    description = Description(folder="", environment={}, blocks=(block,), map_folder="none")
    expansion = Expansion(Recipe(description, {}, None), ["arguments"])
    commands["arguments"] = "$(item_arguments)"
    needed = commands.reach(commands.values())
    columns = {column: macro for column, macro in columns.items() if macro.lower() in needed}
    values = []
    for index, row in enumerate(rows):
        if bad := next((column for column in columns if not _is_one_word(row.params[column])), None):
            raise InputError(
                f"A queue statement cannot hold item {index}'s {bad}. "
                "Print the file for a plain value, end it with `queue`, and use `htco run` with --table."
            )
        whole = macros.escape(expansion.of(index, row)["arguments"])
        values.append([*(row.params[column] for column in columns), whole])
    return values, columns | {"": "item_arguments"}
