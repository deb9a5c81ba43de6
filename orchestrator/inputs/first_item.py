"""A description cut down to its first item, for a trial run."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace

from orchestrator.condor.language import macros
from orchestrator.condor.language.expansion import expand_item, item_macros
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.paths import sends_executable
from orchestrator.condor.language.quoting import has_syntax, join_arguments
from orchestrator.condor.language.vocabulary import is_command
from orchestrator.core.sweeps.description import Description, Row
from orchestrator.inputs import Input

# A trial runs once and at once, and what it prints comes back here.
_DROPPED = (
    "log",
    "hold",
    "max_retries",
    "retry_until",
    "output_destination",
    "transfer_output",
    "transfer_error",
)
_OF_THE_PROGRAM = (
    *(
        "arguments",
        "arguments2",
        "shell",
        "input",
        "success_exit_code",
        "checkpoint_exit_code",
        "on_exit_hold",
    ),
    *("on_exit_remove", "transfer_output_files", "transfer_output_remaps", "transfer_checkpoint_files"),
)
_UNWRITABLE = re.compile(r"[\0-\x1f\ud800-\udfff]|\$\$|\$\(DOLLAR", re.IGNORECASE)


def for_trial(source: Input, command: Sequence[str], output_folder: str) -> Input:
    """Keep the first item, or put `command` in its place. Its stdout and stderr go to `output_folder`."""
    description = source.description
    row = next(source.rows)
    changes = dict.fromkeys(_DROPPED, "")
    changes |= {name: macros.escape(os.path.join(output_folder, name)) for name in ("output", "error")}
    if command:
        changes |= dict.fromkeys(_OF_THE_PROGRAM, "") | _commands_to_run(command, description, row)
    description, row = _changed(description, row, changes)
    commands = Commands(description.blocks[0].commands)
    used = commands.reach([*commands.values(), *row.params.values(), *row.macros.values()])
    if command and used.isdisjoint(map(str.lower, row.params)):  # the check would warn of unused parameters
        row = replace(row, params={})
    return replace(source, description=description, rows=iter([row]))


def for_interactive(source: Input) -> str:
    """A submit file with the first item's requests and environment, for `condor_submit -interactive`."""
    changes = dict.fromkeys((*_DROPPED, *_OF_THE_PROGRAM, "output", "error"), "")
    description, row = _changed(source.description, next(source.rows), changes)
    commands = Commands(
        description.macros | description.blocks[0].commands | item_macros(description, 0, row)
    )
    if description.blocks[0].literal:
        quoted = expand_item(description, 0, row, filter(has_syntax, commands), first_cluster=None)
        commands.update({name: macros.escape(text) for name, text in quoted.items()})
    wanted = commands.reach(commands.values()) | {name.lower() for name in description.blocks[0].commands}
    # condor_submit warns of every macro that nothing uses.
    kept = {name: text for name, text in commands.items() if name.lower() in wanted or is_command(name)}
    return "".join(f"{name} = {macros.shield(text)}\n" for name, text in kept.items()) + "queue\n"


def _changed(description: Description, row: Row, changes: Mapping[str, str]) -> tuple[Description, Row]:
    block = description.blocks[row.block]
    commands = Commands(block.commands)
    own = {name: text for name, text in item_macros(description, 0, row).items() if is_command(name)}
    commands.update(own)  # the row's value would otherwise win over a change
    for command, text in changes.items():
        while commands.text(command):
            name = commands.spelling(command)
            commands.set_aside(name, f"htco_tried_{name}")
            del commands[name]
        if text:
            commands[command] = text
    params = {name: value for name, value in row.params.items() if not is_command(name)}
    hidden = {name: value for name, value in row.macros.items() if name not in own}
    blocks = (replace(block, commands=dict(commands)),)
    return replace(description, blocks=blocks), Row(params=params, macros=hidden)


def _commands_to_run(command: Sequence[str], description: Description, row: Row) -> dict[str, str]:
    job = expand_item(description, 0, row, ("executable", "transfer_executable"), first_cluster=None)
    program = command[0]
    arguments = list(command[1:])
    is_plain = not any(map(_UNWRITABLE.search, command))
    if is_plain and "/" in program and not os.path.isabs(program):  # the user's own script, which is sent
        return {
            "executable": macros.escape(program),
            "transfer_executable": "true",
            "arguments": macros.escape(join_arguments(arguments)),
        }
    # `python` means the environment that the file runs in place, which need not be on any PATH.
    executable = job.get("executable", "")
    beside = os.path.join(os.path.dirname(executable), program)
    is_in_place = (
        not sends_executable(job.get("transfer_executable")) or os.path.basename(executable) == program
    )
    if is_in_place and os.path.isabs(beside) and os.path.isfile(beside):
        program = beside
    words = ["-c", 'exec "$0" "$@"', program, *arguments]
    if not is_plain:
        script = os.fsencode(f"exec {shlex.join([program, *arguments])}")
        words = ["-c", 'eval "`printf "$0"`"', "".join(f"\\{byte:03o}" for byte in script)]
    return {
        "executable": "/bin/sh",
        "transfer_executable": "false",
        "arguments": macros.escape(join_arguments(words)),
    }
