"""One item's commands, expanded by HTCondor as its job would get them. Needs no schedd."""

import os
import re
from collections.abc import Hashable, Iterable, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import htcondor2

from orchestrator.condor.language import fatal_calls, lists, macros, paths, quoting, words
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.vocabulary import CLUSTER_MACROS, is_command, is_expression
from orchestrator.core.sweeps.description import NUMBERING, PARENT_OUTPUTS, Description, Recipe, Row
from orchestrator.errors import InputError

# Stands for the `$` of a macro that needs the cluster id, while the sweep has none yet.
DEFERRED = "\x0e"
# A Submit object never frees a value that was overwritten.
_ITEMS_PER_SUBMIT = 10_000
_MOST_PREPARED = 64
_PLAIN_VALUES = re.compile(r"[\w./-]*", re.ASCII)
_MORE_THAN_A_NAME = re.compile(r"\$(?!\([\w.]+\))|\x0f")
_JOB_ID = re.compile(r'"(?:[^"\\]|\\.)*"|\$\w*\([^()]*\)|(?<![\w.])(?:MY\.)?(ProcId|ClusterId)\b', re.I)
_FULL_PATH = re.compile(r"(?<!\$)\$F([pnxdqabwu]*)f([pnxdqabwu]*)\(([^()$]*)\)")
_MATCH_TIME = re.compile(r"\$\$\((?:(?:MY\.)?(ProcId|ClusterId)|\[(.*?)\])\)", re.I)

Literals = Mapping[str, str | list[str]]


def block_commands(description: Description, block: int, first_cluster: int | None) -> Commands:
    commands = Commands(description.macros)
    for name, text in description.blocks[block].commands.items():
        commands[name] = _renumber(name, text)
    if first_cluster is not None:
        for name in ("Cluster", "ClusterId"):
            commands.setdefault(name, str(first_cluster))
    return commands


def _renumber(name: str, text: str) -> str:
    """In a ClassAd expression `ProcId` means the job's place in its batch; make it the item's number."""

    def in_expression(expression: str) -> str:
        return _JOB_ID.sub(lambda match: f"$({match[1]})" if match[1] else match[0], expression)

    text = _MATCH_TIME.sub(lambda m: f"$({m[1]})" if m[1] else f"$$([{in_expression(m[2])}])", text)
    return in_expression(text) if is_expression(name) else text


def literals(description: Description, row: Row) -> Literals:
    """Those of an item's macros that are plain text, such as a table's values, or lists of files."""
    plain = _plain_params(description, row)
    listed = description.blocks[row.block].lists
    if not listed and PARENT_OUTPUTS not in row.macros:
        return plain
    found: dict[str, str | list[str]] = {
        name: text.split(lists.SEPARATOR) if name.lower() in listed else text for name, text in plain.items()
    }
    if PARENT_OUTPUTS in row.macros:
        found[PARENT_OUTPUTS] = lists.of_macro(row.macros[PARENT_OUTPUTS])
    return found


def _plain_params(description: Description, row: Row) -> Mapping[str, str]:
    if description.map_folder:
        return {words.macro_for(name): words.carriable(value) for name, value in row.params.items()}
    return row.params if description.blocks[row.block].literal else {}


def item_macros(description: Description, index: int, row: Row) -> dict[str, str]:
    """The macros that differ from item to item, in submit language."""
    block = description.blocks[row.block]
    row_number, step = map(str, divmod(index - block.first_index, block.repeat))
    number = str(index)
    values = {"process": number, "procid": number, "row": row_number, "itemindex": row_number, "step": step}
    for name in _own_numbers(tuple(block.commands)):
        del values[name]
    values |= row.macros
    for name, value in (_plain_params(description, row) or row.params).items():
        if key := _as_macro(name):
            values[key] = macros.escape(value) if block.literal else value
    return values


@lru_cache(256)
def _own_numbers(commands: tuple[str, ...]) -> set[str]:
    """A file may use these names for macros of its own."""
    return set(map(str.lower, commands)) & {"process", "procid", *NUMBERING}


@lru_cache(4096)
def _as_macro(name: str) -> str | None:
    """MY.Attr keeps its case in the job's ad."""
    return (name if "." in name else name.lower()) if macros.NAME.fullmatch(name) else None


def apply_change(commands: Commands, command: str, text: str) -> None:
    """Set `command` as a later line of the file would, where `$(command)` is its former value."""
    name = commands.spelling(command)
    if command.lower() in macros.references(text):
        spare = f"htco_before{len(commands)}"
        commands[spare] = commands.get(name, "")
        text = macros.rename(text, command, spare)
    commands[name] = text
    if command.lower().startswith("request_"):
        commands.pop(f"MY.Request{command[len('request_') :]}", None)  # it would win
    commands.refuse_loops([name])


def changed_commands(
    description: Description, block: int, changes: Mapping[str, str], first_cluster: int | None
) -> Commands:
    commands = block_commands(description, block, first_cluster)
    for command, text in changes.items():
        apply_change(commands, command, text)
    return commands


class Expander:
    """Expands a set of commands for one item after another."""

    def __init__(self, commands: Commands, description: Description) -> None:
        environment = description.environment
        self._commands = Commands(
            {name: macros.fill_environment(t, environment) for name, t in commands.items()}
        )
        self._folder = description.folder
        self._unknown = [name for name in ("Cluster", "ClusterId") if name not in self._commands]
        self._defer_cluster()
        self._full_paths = self._take_full_paths()
        self._in_functions = self._commands.reach(
            call[0] for text in commands.values() for call in macros.FUNCTION_CALL.finditer(text)
        )
        self._with_default = {
            match[1].lower()
            for text in commands.values()
            for match in macros.PLAIN_REFERENCE.finditer(text)
            if match[2] == ":"
        }
        self._fatal_calls = fatal_calls.take(self._commands)
        self._submit: htcondor2.Submit = None
        self._values: Mapping[str, str] = {}
        self._literals: Literals = {}
        self._items_seen = 0

    def _defer_cluster(self) -> None:
        if self._unknown:
            self._commands.update({name: self._deferring(text) for name, text in self._commands.items()})
            self._commands.update({name: f"{DEFERRED}({name})" for name in self._unknown})

    def _deferring(self, text: str) -> str:
        def defer(call: re.Match[str]) -> str:
            needs_cluster = self._commands.reach([call[0]]) & CLUSTER_MACROS
            return DEFERRED + call[0][1:] if needs_cluster else call[0]

        return macros.FUNCTION_CALL.sub(defer, text)

    def _take_full_paths(self) -> dict[str, str]:
        """`$Ff(x)` needs the job's folder, which the bindings know only during a submit."""
        spares: dict[str, str] = {}

        def take(call: re.Match[str]) -> str:
            spare = spares.setdefault(call[3], f"htco_path{len(spares)}")
            return f"$F{call[1]}{call[2]}({spare})" if call[1] or call[2] else f"$({spare})"

        self._commands.update({name: _FULL_PATH.sub(take, text) for name, text in self._commands.items()})
        return spares

    def select(self, values: Mapping[str, str], literals: Literals) -> None:
        """Move to an item: its macros, and those among them that came from a table, as they came."""
        if self._items_seen % _ITEMS_PER_SUBMIT == 0 or values.keys() != self._values.keys():
            self._submit = htcondor2.Submit()
            self._submit.update(self._commands)
        self._items_seen += 1
        self._values = values
        self._literals = literals
        for name, value in values.items():
            self._submit[name] = self._deferring(value) if self._unknown and "$" in value else value
        for spare, call in self._fatal_calls.items():
            self._submit[spare] = "" if fatal_calls.would_fail(call, self._lookup) else call

    def expand(self, name: str) -> str | None:
        """`name` must be spelt as in the commands; see `Commands.spelling`."""
        return self.quoted(name) or self._expand(name)

    def quoted(self, name: str) -> str | None:
        """The expanded command, if a table's value had to be quoted in it."""
        if not self._literals or not quoting.has_syntax(name):
            return None
        hidden = {
            column: self._hidden(column, value)
            for key, value in self._literals.items()
            if (column := key.lower()) in self._values
            and not ((isinstance(value, str) and quoting.is_harmless(value)) or is_command(column))
            and (value or column not in self._with_default)
        }
        if not hidden:
            return None
        self._submit.update(hidden)
        text = self._expand(name)
        self._submit.update({column: self._values[column] for column in hidden})
        # A single file needs no quotes, and yet may go by another name.
        has_lists = any(isinstance(value, list) for value in self._literals.values())
        if not text or not (quoting.holds_hidden(text) or (has_lists and text != self._expand(name))):
            return None
        restored = quoting.restore(name, text.strip(), self._command("executable"))
        if restored.count("$$(") > text.count("$$("):
            raise InputError(f"Values join into `$$(` in {name} = {restored}, which HTCondor cannot carry.")
        return restored

    def _hidden(self, column: str, value: str | list[str]) -> str:
        """Files that are certain to be transferred go by the names that they arrive under."""
        delimited = column not in self._in_functions
        if isinstance(value, str):
            return quoting.hide(value, delimited=delimited)
        if column in self._sent and self._command("should_transfer_files").lower() in ("yes", "true"):
            keeps_paths = not paths.is_false(self._command("preserve_relative_paths") or "false")
            value = [lists.on_arrival(path, keeps_paths=keeps_paths) for path in value]
        return quoting.hide_list(value, delimited=delimited)

    @cached_property
    def _sent(self) -> set[str]:
        return self._commands.reach([self._commands.text("transfer_input_files") or ""])

    def _command(self, command: str) -> str:
        return (self._lookup(self._commands.spelling(command)) or "").strip()

    def _expand(self, name: str) -> str | None:
        for argument, spare in self._full_paths.items():
            start = self._lookup(self._commands.spelling("initialdir")) or ""
            path = os.path.join(self._folder, start, (self._lookup(argument) or argument).removeprefix("./"))
            self._submit[spare] = macros.escape(path)
        return self._lookup(name)

    def _lookup(self, name: str) -> str | None:
        try:
            return str(self._submit.expand(name))
        except (KeyError, UnicodeDecodeError):  # empty; or $SUBSTR cut through a character
            return None


class _Prepared(NamedTuple):
    expander: Expander
    macros: list[str]  # the item's own, unless a change replaces them
    spellings: dict[str, str]
    templates: dict[str, str] | None = None  # for `str.format_map` with an item's macros, if that will do


class Expansion:
    """Some commands of one item after another, as their jobs get them. Relative paths stay relative.

    Reads neither this process's folder nor its environment. Without a first cluster, `$(Cluster)` stays.
    """

    def __init__(self, recipe: Recipe, commands: Iterable[str]) -> None:
        self._recipe = recipe
        self._commands = list(commands)
        self._changed = {macros.attribute_form(name).lower() for name in recipe.changes}
        self._prepared: dict[Hashable, _Prepared] = {}

    def of(self, index: int, row: Row) -> dict[str, str]:
        """Expand those of the commands that the item sets."""
        description = self._recipe.description
        values = item_macros(description, index, row)
        # Preparing takes most of the time. Items can share it, unless a value is more than plain text.
        joined = "".join(values.values())
        if "$" in joined or (self._changed and self._changed & {name.lower() for name in values}):
            prepared = self._prepare(row.block, values)
        else:
            kind = (row.block, *values, *map(bool, values.values()))
            if kind not in self._prepared:
                if len(self._prepared) >= _MOST_PREPARED:
                    self._prepared.clear()
                has_lists = description.blocks[row.block].lists or PARENT_OUTPUTS in row.macros
                is_plain = not (has_lists and any(map(quoting.has_syntax, self._commands)))
                self._prepared[kind] = self._prepare(row.block, values, with_templates=is_plain)
            prepared = self._prepared[kind]
            # An empty value of a table has to be quoted.
            if prepared.templates is not None and _PLAIN_VALUES.fullmatch(joined) and all(values.values()):
                return {command: text.format_map(values) for command, text in prepared.templates.items()}
        prepared.expander.select({name: values[name] for name in prepared.macros}, literals(description, row))
        expanded = ((command, prepared.expander.expand(name)) for command, name in prepared.spellings.items())
        return {command: text.replace(DEFERRED, "$") for command, text in expanded if text}

    def _prepare(self, block: int, values: Mapping[str, str], *, with_templates: bool = False) -> _Prepared:
        written = block_commands(self._recipe.description, block, self._recipe.first_cluster)
        written.update(values)
        for command, text in self._recipe.changes.items():
            apply_change(written, command, text)
        spellings = {command: written.spelling(command) for command in self._commands}
        prepared = _Prepared(
            Expander(written, self._recipe.description),
            [name for name, value in values.items() if written.get(name) == value],
            {command: name for command, name in spellings.items() if name in written},
        )
        texts = [written[name] for name in prepared.spellings.values()]
        texts += (written.get(name, "") for name in written.reach(texts))
        is_plain = with_templates and all(map(str.isidentifier, values))
        is_plain &= not any(map(_MORE_THAN_A_NAME.search, texts))
        return prepared._replace(templates=_templates(prepared, values)) if is_plain else prepared


def _templates(prepared: _Prepared, values: Mapping[str, str]) -> dict[str, str]:
    """HTCondor expands the commands once, with marks for the values. Filling those in is much faster."""
    marks = {name: f"\x0f{at}\x0f" for at, name in enumerate(prepared.macros)}
    prepared.expander.select(marks, {})
    expanded = ((command, prepared.expander.expand(name)) for command, name in prepared.spellings.items())
    escaped = ((command, text.replace("{", "{{").replace("}", "}}")) for command, text in expanded if text)
    return {
        command: re.sub(r"\x0f(\d+)\x0f", lambda mark: f"{{{prepared.macros[int(mark[1])]}}}", text).replace(
            DEFERRED, "$"
        )
        for command, text in escaped
    }


def expand_item(
    description: Description,
    index: int,
    row: Row,
    commands: Iterable[str],
    *,
    first_cluster: int | None,
    changes: Mapping[str, str] | None = None,
) -> dict[str, str]:
    return Expansion(Recipe(description, dict(changes or {}), first_cluster), commands).of(index, row)
