"""A command with `{name}` in it and its items, or a file with one shell line for each item."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain
from math import prod
from pathlib import Path

from orchestrator.condor.language import macros, words
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import LOGS, Row
from orchestrator.errors import InputError
from orchestrator.inputs.encodings import UNSAID, TableForm, decode
from orchestrator.inputs.limits import MAX_COLUMNS, MAX_ROW_BYTES, refuse_too_many, row_too_long
from orchestrator.inputs.mapped import description, folder, templates
from orchestrator.inputs.mapped.description import Mapped
from orchestrator.inputs.mapped.templates import Template
from orchestrator.inputs.statements import Assignments
from orchestrator.inputs.tables.delimited import tidy_name
from orchestrator.inputs.tables.formats import Table, read_table, snapshot
from orchestrator.inputs.tables.grid import product, read_grid
from orchestrator.inputs.tables.split import Split, read_split

_TRANSFERS = (
    "should_transfer_files",
    "transfer_input_files",
    "transfer_output_files",
    "when_to_transfer_output",
)


@dataclass(frozen=True, kw_only=True)
class Typed:
    """What `htco map` was given."""

    words: Sequence[str] = ()
    lines: str | None = None  # the file of commands
    table: str | None = None
    reading: TableForm = UNSAID
    grid: Sequence[str] = ()
    split: str | None = None
    parts: str | None = None
    assignments: Assignments = ()
    patterns: Sequence[str] = ()  # of files, which may use columns that the command does not
    prefix: str | None = None  # of the environment that is sent along


@dataclass(frozen=True, kw_only=True)
class Command:
    words: Sequence[str]
    stem: str  # for the sweep's name
    template: Template
    assigned: Commands
    params: Iterator[dict[str, str]]
    split: Split | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def transfers(self) -> bool:
        return any(map(self.assigned.text, _TRANSFERS)) or description.in_image(self.assigned)


def read(typed: Typed, site: Mapping[str, object], inherited: Sequence[str] | None) -> Command:
    """`inherited` has the parameters that the items will get from their parents, and is None without any."""
    warnings: list[str] = []
    split = read_split(typed.split, typed.parts, warnings)
    if bool(typed.words) == bool(typed.lines):
        raise InputError(
            "Give either a command after --, as in `htco map --grid seed=1..9 -- ./sim {seed}`, "
            "or --commands FILE."
        )
    if typed.lines:
        if typed.table or typed.grid or split:
            raise InputError("--commands gives the items itself. Leave out --table, --grid and --split.")
        command: Sequence[str] = [words.SHELL_LINE, "{command}"]
        stem = "commands" if typed.lines == "-" else Path(typed.lines).stem
        names = ["command"]
        params = _lines(typed.lines, typed.reading)
    else:
        command = typed.words
        scripts = (word for word in command if "{" not in word and "." in word and os.path.isfile(word))
        stem = Path(next(scripts, command[0]) if "/" not in command[0] else command[0]).stem
        names, params = _table_and_grid(typed, warnings)
        names = split.beside(names) if split else names
    template = Template(names or inherited or (), has_parents=inherited is not None)
    assigned = description.assigned(site, typed.assignments, template)
    description.refuse_assigned(assigned)
    used = assigned.reach([template.arguments(command), *assigned.values()])
    if names and not used & {words.macro_for(name).lower() for name in names}:
        warnings.append(f"The command uses none of {', '.join(f'{{{name}}}' for name in names[:5])}.")
    found = Command(
        words=command,
        stem=stem,
        template=template,
        assigned=assigned,
        params=params,
        split=split,
        warnings=warnings,
    )
    if typed.words and not found.transfers and not assigned.text("initialdir"):
        _refuse_unless_found(command[0], typed.prefix)
    return found


def describe(name: str, command: Command) -> Mapped:
    private = folder.relative(name)
    folder.make(Path(os.getcwd(), private), "results")
    commands = Commands(command.assigned)
    logs = f"{private}/{LOGS}"
    if commands.text("initialdir"):
        logs = macros.escape(os.path.abspath(logs))
    for stream, suffix in (("output", "out"), ("error", "err")):
        commands.setdefault(commands.spelling(stream), f"{logs}/$(Process).{suffix}")
    if not command.transfers:
        commands["should_transfer_files"] = "NO"
    commands["arguments"] = command.template.arguments(command.words)
    if variables := _named_variables(command.words):
        commands["htco_variables"] = " ".join(f"$ENV({variable})" for variable in variables)
    if command.split:
        command.split.send_files(commands)
    rows = (Row(params=params) for params in command.params)
    return description.describe(
        name,
        commands,
        command.template,
        rows,
        command.warnings,
        ending=folder.RUN_COMMAND,
        split=command.split,
    )


def _named_variables(command: Sequence[str]) -> list[str]:
    """Return the variables that a command such as `sh -c 'run $SAMPLE'` reads, which can make it stale."""
    names = {name for word in command for name in re.findall(r"\$\{*([A-Za-z_]\w*)", word, re.ASCII)}
    return sorted(name for name in names if folder.travels(name) and os.environ.get(name, "\n").isprintable())


def _refuse_unless_found(program: str, prefix: str | None) -> None:
    if "{" in program or shutil.which(program) or (prefix and shutil.which(program, path=f"{prefix}/bin")):
        return
    if os.path.isfile(program):
        remedy = f"Run `chmod +x {shlex.quote(program)}`." if "/" in program else f"Write ./{program}."
    elif "=" in program and " " not in program:
        remedy = "Submit commands go before --, and variables before `htco`."
    else:
        remedy = "No shell reads the command. For pipes and the like, write -- sh -c '...'."
    raise InputError(f"{program!r} is no program that can be run here. {remedy}")


def _table_and_grid(typed: Typed, warnings: list[str]) -> tuple[list[str], Iterator[dict[str, str]]]:
    axes = read_grid(typed.grid, warnings)
    table = Table("Row", [], iter([(1, [])]), size=1)
    if typed.table:
        wanted = templates.mentioned([*typed.words, *map(str, typed.assignments), *typed.patterns])
        table = read_table(typed.table, typed.reading, wanted - {"index"}, warnings)
    else:
        typed.reading.refuse_without_file("--table")
    refuse_too_many(max(table.size, 1) * prod(axis.size for axis in axes))
    header = [tidy_name(name) for name in table.header]
    names = [*header, *(axis.name for axis in axes)]
    if len(names) > MAX_COLUMNS:
        raise InputError(f"There are more than {MAX_COLUMNS} columns. Keep those that the jobs need.")
    lowered = [name.lower() for name in names]
    if twice := next((name for name in names if lowered.count(name.lower()) > 1), None):
        raise InputError(f"Two columns are named {twice}; names ignore case. Rename one.")

    def rows() -> Iterator[dict[str, str]]:
        count = 0
        for number, cells in table.rows:
            for params in product(axes, dict(zip(header, cells, strict=False))):
                refuse_too_many(count := count + 1)
                yield _fit_for_a_command(params, f"{table.row_name} {number}")

    return names, rows()


def _lines(path: str, reading: TableForm) -> Iterator[dict[str, str]]:
    def rows() -> Iterator[dict[str, str]]:
        with snapshot(path) as file:
            text = decode(file, path, reading)[0]
            command = ""
            count = 0
            for number, line in enumerate(chain(iter(lambda: text.readline(MAX_ROW_BYTES + 2), ""), [""]), 1):
                command += line.rstrip("\r\n")
                _fit_for_a_command({"command": command}, f"{path}, line {number}")
                if command.lstrip().startswith("#DISBATCH"):
                    raise InputError(
                        f"{path}, line {number} is an instruction for disBatch, which htco does not follow. "
                        "Put a prefix in each command, and for a barrier make a second sweep with --after."
                    )
                if command.lstrip().startswith("#"):
                    command = ""
                elif (len(command) - len(command.rstrip("\\"))) % 2:
                    command = command[:-1]  # it goes on in the next line
                elif command.strip():
                    refuse_too_many(count := count + 1)
                    yield {"command": command.lstrip()}
                    command = ""

    found = rows()
    if (first := next(found, None)) is None:
        raise InputError(
            f"{'Standard input' if path == '-' else path} has no commands. Give one in each line."
        )
    return chain([first], found)


def _fit_for_a_command(params: dict[str, str], place: str) -> dict[str, str]:
    whole = " ".join(params.values())
    if "\0" in whole or re.search("[\ud800-\udfff]", whole):
        raise InputError(f"{place} holds a zero byte, or bytes that are not text. Remove them.")
    if len(whole) * 4 > MAX_ROW_BYTES and len(whole.encode()) > MAX_ROW_BYTES:
        raise row_too_long(place)
    return params
