"""The names of a table's or a grid's columns, as macros."""

import re
from collections.abc import Iterable

from orchestrator.condor.language import macros
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import CLUSTER_MACROS, is_command
from orchestrator.errors import InputError
from orchestrator.inputs.limits import MAX_COLUMNS
from orchestrator.inputs.tables.delimited import tidy_name

_RESERVED = re.compile(
    r"dollar|htco(\d+|_.*|first|last)|queue|universe|getenv|max_idle|max_materialize", re.I
)


def mentioned(commands: Commands) -> dict[str, str]:
    """Every name that the commands look up, from lower case to the file's spelling."""
    names = {name: name for name in commands.reach(commands.values())}
    for text in commands.values():
        names.update({name.lower(): name for name in re.findall(r"\$\w*\(([^(),:]+)", text)})
    return names


def name_columns(headers: Iterable[str], commands: Commands, warnings: list[str]) -> list[str]:
    """Tidy the headers into macro names, spelt as the file spells them."""
    used = mentioned(commands)
    names: dict[str, str] = {}
    for header in headers:
        name = tidy_name(header)
        if not name.isprintable():
            raise InputError(f"The column name {name!r} holds an invisible character. Type it again.")
        name = used.get(name.lower(), name)
        if name.lower() in names:
            raise InputError(f"Two columns are named {name}; macro names ignore case. Rename one.")
        if not macros.NAME.fullmatch(name) and name.lower() in used:
            raise InputError(f"HTCondor does not expand $({name}). Name the column with A-Z, 0-9 and _.")
        refuse_reserved(name)
        if is_command(name):
            warnings.append(_command_column(name, commands, is_used=name.lower() in used))
        elif name.lower() in CLUSTER_MACROS | {"process", "procid"} and name.lower() in used:
            warnings.append(f"$({name}) is the column {header.strip()} here, not HTCondor's number.")
        names[name.lower()] = name
    if len(names) > MAX_COLUMNS:
        raise InputError(f"There are more than {MAX_COLUMNS} columns. Keep those that the jobs need.")
    return list(names.values())


def refuse_reserved(name: str) -> None:
    if _RESERVED.fullmatch(name):
        raise InputError(f"{name} cannot vary from item to item. Rename the column, or set it in the file.")


def _command_column(name: str, commands: Commands, *, is_used: bool) -> str:
    if commands.text(name) or (is_used and not name.lower().startswith("request_")):
        raise InputError(
            f"The column {name} is named like a submit command, and would set that command for every job."
            f" Rename it, say to my_{name}. To set the command, then write `{name} = $(my_{name})`."
        )
    return f"The column {name} sets the submit command {name}. Rename the column if that is not meant."
