"""HTCondor's own parser of the submit language, behind plain types."""

import math
from collections.abc import Iterable, Mapping

import classad2
import htcondor2

from orchestrator.condor.language import macros
from orchestrator.condor.language.macros import Commands
from orchestrator.condor.language.quoting import CLASSAD_STRING


def parse(known: Mapping[str, str], lines: Iterable[str]) -> tuple[Commands, str] | None:
    """The commands and the queue statement's arguments after `lines`, or None if they are invalid.

    Parsing stops at the first queue statement that is not inside a false `if`.
    """
    text = [f"{name} = {macros.shield(value)}" for name, value in known.items()]
    try:
        submit = htcondor2.Submit("\n".join([*text, *lines, ""]))
    except ValueError:
        return None
    return Commands(dict(submit)), str(submit.getQArgs())


def expand(commands: Commands, text: str) -> str:
    commands.refuse_loops(commands.reach([text]))
    submit = htcondor2.Submit()
    submit.update({**commands, "htco_text": text})
    try:
        return str(submit.expand("htco_text"))
    except KeyError:
        return ""


def list_items(commands: Commands, arguments: str) -> list[dict[str, str]]:
    """The rows that the bindings find for a queue statement. They ignore counts and slices."""
    submit = htcondor2.Submit()
    submit.update({name: text for name, text in commands.items() if name.lower().startswith("submit")})
    submit.setQArgs(macros.escape(arguments))
    return list(submit.itemdata() or ())


def integer(expression: str) -> int | None:
    try:
        value = classad2.ExprTree(expression).eval()
    except (classad2.ClassAdException, ValueError):
        return None
    # Undefined and Error are members of an IntEnum.
    return int(value) if type(value) in (int, float, bool) and math.isfinite(value) else None


def is_valid_expression(text: str) -> bool:
    try:
        classad2.ExprTree(CLASSAD_STRING.sub('""', text))
    except (classad2.ClassAdException, ValueError):
        return False
    return True


def take_apart(description: object) -> tuple[dict[str, str], str] | None:
    """The commands and queue arguments of an `htcondor2.Submit`; None for any other object."""
    if not isinstance(description, htcondor2.Submit):
        return None
    return dict(description), str(description.getQArgs())


def inline_items(description: htcondor2.Submit) -> list[dict[str, str]]:
    """The rows between the parentheses of a Submit object's queue statement, which it keeps to itself."""
    return list(description.itemdata() or ())


def classad_text(value: object) -> str | None:
    """A ClassAd or expression on one line; None for any other object."""
    if isinstance(value, classad2.ClassAd):
        return repr(value)
    return str(value) if isinstance(value, classad2.ExprTree) else None
