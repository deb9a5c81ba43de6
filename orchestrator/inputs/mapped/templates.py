"""`{name}` in a command's words, as submit language."""

import re
from collections.abc import Iterable, Sequence

from orchestrator.condor.language import macros, quoting, words
from orchestrator.errors import InputError

_PART = re.compile(r"\{\{|\}\}|\{([^\W\d][\w .-]*(?<! ))\}|[{}]")
_MACRO = "\0"  # no word of a command can hold a zero byte


class Template:
    def __init__(self, names: Iterable[str], *, has_parents: bool = False) -> None:
        self.names = list(names)
        self._macros = {"index": "Process"} | (
            {"parentoutputs": "ParentOutputs", "manifest": "Manifest"} if has_parents else {}
        )
        self._macros |= {name.lower(): words.macro_for(name) for name in self.names}
        self._braces = re.compile(rf"\{{({'|'.join(map(re.escape, self._macros))})\}}", re.IGNORECASE)

    def arguments(self, command: Sequence[str]) -> str:
        """Return the value of `arguments`. A value that needs quotes gets them as it is filled in."""
        used: list[str] = []
        joined = quoting.join_arguments(self._word(word, used) for word in command)
        names = iter(used)
        return re.sub(_MACRO, lambda _: f"$({next(names)})", joined)

    def fill(self, text: str) -> str:
        """Replace only the known names, since other braces have a meaning of their own in submit language."""
        return self._braces.sub(lambda match: f"$({self._macros[match[1].lower()]})", text)

    def _word(self, word: str, used: list[str]) -> str:
        parts = list(_PART.finditer(word))
        if {len(part[0]) for part in parts if not part[1]} == {1, 2}:
            raise InputError(f"{word!r} has single and double braces. Write each literal brace twice.")
        pieces = [""]
        position = 0
        for part in parts:
            pieces[-1] += word[position : part.start()]
            position = part.end()
            if part[1] is None:
                pieces[-1] += part[0][0]
            else:
                used.append(self._macro(part[1]))
                pieces.append("")
        pieces[-1] += word[position:]
        # A `$` is marked where a value could follow it, which none does after the word's last piece.
        carried = [*map(words.carriable, pieces[:-1]), words.carriable(pieces[-1] + " ")[:-1]]
        return _MACRO.join(map(macros.escape, carried))

    def _macro(self, name: str) -> str:
        if name.lower() not in self._macros:
            known = ", ".join(f"{{{one}}}" for one in dict.fromkeys([*self.names, "index"]))
            raise InputError(
                f"The command has {{{name}}}, but the items have only {known}. "
                f"For literal braces, write {{{{{name}}}}}."
            )
        return self._macros[name.lower()]


def mentioned(texts: Iterable[str]) -> set[str]:
    """The names in braces, in lower case."""
    return {part[1].lower() for text in texts for part in _PART.finditer(text) if part[1]}
