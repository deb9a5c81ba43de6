"""Messages are written for the command line. A Python program gets its keywords in place of the flags."""

import re
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator import errors
from orchestrator.errors import HtcoError
from orchestrator.options import Options

_SWITCHES = {
    *("update", "again", "decimal_comma", "as_typed", "with_stale", "dry_run", "stale", "missing"),
    *(name for name, field in Options.model_fields.items() if field.annotation is bool),
}
_KEYWORDS = {
    name: name for name in ("name", "schedd", "table", "grid", "encoding", "where", *Options.model_fields)
}
_KEYWORDS |= {"index": "indexes", "state": "states", "cause": "causes"}
# Whole commands and users' text stand in quotes, and stay as they are.
_FLAG = re.compile(
    r"""`[^`]*`|(?<!\w)'[^']*'|"[^"]*"|(?<![\w-])--(no-(?=probe|spool))?([a-z][a-z-]*)(?: (\d+|auto)\b)?"""
)


def worded(text: str) -> str:
    def keyword(found: re.Match[str]) -> str:
        name, value = (found[2] or "").replace("-", "_"), found[3] or ""
        if name in _SWITCHES:
            return f"{name}={not found[1]}" + f" {value}" * bool(value)
        if name not in _KEYWORDS:
            return found[0]
        return f"{_KEYWORDS[name]}={value!r}" if value == "auto" else f"{_KEYWORDS[name]}={value}"

    return text if errors.is_a_command else _FLAG.sub(keyword, text)


@contextmanager
def in_pythons_words() -> Iterator[None]:
    """This also serves as a decorator."""
    try:
        yield
    except HtcoError as error:
        error.args = (worded(str(error)),)
        raise
