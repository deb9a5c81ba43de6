"""A path, a dict or a Submit object, as queue statements."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from orchestrator.condor.language import macros, parser
from orchestrator.condor.language.macros import Commands
from orchestrator.errors import InputError
from orchestrator.inputs.lines import SourceLine
from orchestrator.inputs.queue import read_queue
from orchestrator.inputs.submit_file import Statement, one_line, read_submit_file
from orchestrator.inputs.tables.values import as_text

Source = str | os.PathLike[str] | Mapping[str, Any]  # an htcondor2.Submit is a mapping
Assignments = Iterable[str] | Mapping[str, object]


def read_statements(
    source: Source,
    built_in: Mapping[str, str],
    assignments: Assignments,
    warnings: list[str],
    *,
    with_items: bool,
) -> list[Statement]:
    """As in condor_submit, assignments come before the description's first line."""
    assigned = assignments if isinstance(assignments, Mapping) else pairs(assignments)
    known = assign(Commands(built_in), assigned)
    if isinstance(source, str | os.PathLike):
        try:
            return list(read_submit_file(os.fspath(source), known, map(str.strip, assigned), warnings))
        except UnicodeError:
            raise InputError(f"{source} reads a variable that is not UTF-8 with $ENV(). Change it.") from None
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            hint = "Wrap submit text in htcondor2.Submit()." if "\n" in str(source) else "Check the path."
            raise InputError(
                f"The submit file {str(source)[:200]} cannot be read: {reason}. {hint}"
            ) from None
    if not isinstance(source, Mapping):
        raise InputError(
            f"A description is a path, a dict or an htcondor2.Submit, not {type(source).__name__}."
        )
    commands, arguments = parser.take_apart(source) or (source, "")
    known = assign(known, commands)
    if not arguments or not with_items:
        return [Statement(known, None)]
    rows = parser.inline_items(source) if "(" in arguments and not arguments.endswith(")") else []
    if rows:  # they include any row that follows the parenthesis
        arguments = re.sub(r"(?<![\w$])\([^()]*$", "(", arguments)
    separator = "\x1f" if re.search(r"\bfrom\b", arguments, re.IGNORECASE) else " "
    lines = (SourceLine(text, "", 0) for text in [*(separator.join(row.values()) for row in rows), ")"])
    return [Statement(known, read_queue(arguments, known, lambda: next(lines, None)))]


def pairs(assignments: Iterable[str]) -> dict[str, str]:
    found = {}
    for assignment in assignments:
        name, equals, value = assignment.partition("=")
        if not equals:
            raise InputError(f"{assignment!r} is not an assignment. Write NAME=VALUE.")
        found[name] = value
    return found


def assign(known: Commands, values: Mapping[str, object]) -> Commands:
    lines = []
    for key, value in values.items():
        name = str(key).strip()
        if not macros.NAME.fullmatch(name.removeprefix("+")) or name.lower() == "queue":
            raise InputError(
                f"{key!r} is not the name of a submit command or macro. Use A-Z, 0-9 and _, and give items"
                " separately."
            )
        text = one_line(name, as_text(value, f"The value of {name}")).strip()
        if re.search("[\0\ud800-\udfff]", text):
            raise InputError(f"The value of {name} is not UTF-8 text. Remove the stray bytes.")
        lines.append(f"{name} = {macros.shield(text)}")
    parsed = parser.parse(known, lines)
    if parsed is None:
        raise InputError("HTCondor cannot parse these commands. Check their names and macros.")
    return parsed[0]
