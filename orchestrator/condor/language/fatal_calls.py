"""Bindings before 25.13 crash at a `$INT`, `$REAL` or `$CHOICE` that fails, where later ones give nothing."""

import re
from collections.abc import Callable

from orchestrator.condor import site
from orchestrator.condor.language import parser
from orchestrator.condor.language.macros import Commands

_ARE_FATAL = site.bindings_version() < (25, 13)
_CALL = re.compile(r"(?<!\$)\$(INT|REAL|CHOICE)\(([^()$]*)\)")


def take(commands: Commands) -> dict[str, str]:
    """Replace each such call with a macro. Returns the calls by macro, each after the calls that it uses."""
    spares: dict[str, str] = {}

    def replace(call: re.Match[str]) -> str:
        return f"$({spares.setdefault(call[0], f'htco_fatal{len(spares)}')})"

    if _ARE_FATAL:
        commands.update({name: _CALL.sub(replace, text) for name, text in commands.items()})
        commands.update({spare: call for call, spare in spares.items()})
    return {spares[call]: call for call in sorted(spares, key=lambda call: len(commands.reach([call])))}


def would_fail(call: str, expand: Callable[[str], str | None]) -> bool:
    """As in HTCondor, an argument stands for the macro of that name, if there is one."""
    function, _, arguments = call[1:-1].partition("(")
    first, *rest = (argument.strip() for argument in arguments.split(","))
    number = parser.integer(expand(first) or first)
    if number is None or function != "CHOICE":
        return number is None
    choices = (expand(rest[0]) or "").split(",") if len(rest) == 1 and expand(rest[0]) else rest
    return not 0 <= number < len(choices)
