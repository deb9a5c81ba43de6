"""For `map`: any text as one word of a command, and any name as a macro.

HTCondor cannot carry a line break, a byte that is not UTF-8 or `$$(` in a job's arguments. Such a
character travels as MARK and three octal digits, and the sweep's start script turns it back.
"""

import os
import re
from functools import lru_cache

from orchestrator.condor.language.vocabulary import BUILT_IN_MACROS, is_command

SHELL_LINE = "-c"  # as the start script's first argument: the next one is a line for the shell
MARK = "\u241b"
_UNCARRIABLE = re.compile(rf"[\x01-\x08\n-\x1f\udc80-\udcff{MARK}]|\$(?=\w*\Z|\$|\(DOLLAR)", re.IGNORECASE)
_OURS = re.compile(r"htco.*|dollar|queue|max_idle|max_materialize", re.IGNORECASE)


def carriable(text: str) -> str:
    def marked(match: re.Match[str]) -> str:
        return "".join(f"{MARK}{byte:03o}" for byte in match[0].encode(errors="surrogateescape"))

    return _UNCARRIABLE.sub(marked, text)


def restored(word: str) -> str:
    """Undo `carriable`."""
    marked = re.compile(MARK.encode() + rb"([0-3][0-7][0-7])")
    return (
        os.fsdecode(marked.sub(lambda match: bytes([int(match[1], 8)]), os.fsencode(word)))
        if MARK in word
        else word
    )


@lru_cache(4096)
def macro_for(name: str) -> str:
    """A parameter such as `input` or `output` must not set that submit command."""
    safe = re.sub(r"\W", lambda match: f"_{ord(match[0]):x}", name, flags=re.ASCII)
    is_taken = is_command(name) or name.lower() in BUILT_IN_MACROS or _OURS.fullmatch(name)
    return f"my_{safe}" if is_taken or safe != name or not name else name
