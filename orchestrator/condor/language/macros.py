"""Submit commands as text: which macros they mention. Expanding them is left to HTCondor."""

import re
from collections.abc import Iterable, Iterator, Mapping, MutableMapping

from orchestrator.condor.language.vocabulary import ALIASES, main_spelling
from orchestrator.errors import InputError

NAME = re.compile(r"[A-Za-z0-9_./]+")
NOTHING = "$(htco_nothing)"  # never defined; shields blanks and a last backslash from the parser

_FUNCTIONS = r"F[pnxdqabfwuPNXDQABFWU]*|INT|REAL|STRING|EVAL|CHOICE|SUBSTR|RANDOM_CHOICE|BASENAME|DIRNAME"
PLAIN_REFERENCE = re.compile(rf"(?<!\$)\$\(({NAME.pattern})([:)])")
FUNCTION_CALL = re.compile(rf"(?<!\$)\$(?:{_FUNCTIONS})\(([^()]*)\)")
ENV_REFERENCE = re.compile(rf"(?<!\$)\$ENV\(({NAME.pattern})(?::([^()]*))?\)")
_ANY_REFERENCE = re.compile(r"\$\w*\([^()]*\)")
_LONE_DOLLAR = re.compile(r"(?<!\$)\$(?!\$)")


def references(text: str) -> set[str]:
    """The names, in lower case, that expanding `text` may look up directly."""
    names = {match[1] for match in PLAIN_REFERENCE.finditer(text)}
    for call in FUNCTION_CALL.finditer(text):
        names.update(NAME.findall(call[1]))
    return {name.lower() for name in names}


def can_vanish(text: str) -> bool:
    """Whether `text` is macros and nothing else, so that it may expand to nothing."""
    count = 1
    while count:
        text, count = _ANY_REFERENCE.subn("", text)
    return not text.strip()


def escape(value: str) -> str:
    """Submit language that expands to `value`. HTCondor leaves `$$` alone, and cannot spell it otherwise."""
    return _LONE_DOLLAR.sub("$(DOLLAR)", value) if "$" in value else value


def shield(text: str) -> str:
    """Make `text` survive being written on a line and parsed again."""
    return f"{NOTHING}{text}{NOTHING}" if text != text.strip() or text.endswith("\\") else text


def fill_environment(text: str, environment: Mapping[str, str]) -> str:
    """Resolve `$ENV()` from `environment`, since HTCondor would read this process's."""
    return ENV_REFERENCE.sub(
        lambda match: environment.get(match[1], "UNDEFINED" if match[2] is None else match[2]), text
    )


def rename(text: str, old: str, new: str) -> str:
    """Point every reference to the macro `old` at `new`."""
    if old.lower() not in references(text):
        return text

    def renamed(match: re.Match[str]) -> str:
        body = NAME.sub(lambda name: new if name[0].lower() == old.lower() else name[0], match[1])
        return match.string[match.start() : match.start(1)] + body + match.string[match.end(1) : match.end()]

    return FUNCTION_CALL.sub(renamed, PLAIN_REFERENCE.sub(renamed, text))


class Commands(MutableMapping[str, str]):
    """Commands and macros by name. As in HTCondor, case does not matter and `+X` means `MY.X`."""

    def __init__(self, commands: Mapping[str, str] | None = None) -> None:
        self._entries: dict[str, tuple[str, str]] = {}
        self.update(commands or {})

    def __getitem__(self, name: str) -> str:
        return self._entries[attribute_form(name).lower()][1]

    def __setitem__(self, name: str, text: str) -> None:
        name = attribute_form(name)
        self._entries[name.lower()] = (name, text)

    def __delitem__(self, name: str) -> None:
        del self._entries[attribute_form(name).lower()]

    def __iter__(self) -> Iterator[str]:
        return (name for name, _ in self._entries.values())

    def __len__(self) -> int:
        return len(self._entries)

    def spelling(self, command: str) -> str:
        """The name under which HTCondor will find `command` here: `args` for `arguments`, say."""
        main = main_spelling(command)
        return next((name for name in (main, *ALIASES.get(main, ())) if self.get(name)), command)

    def text(self, command: str) -> str | None:
        """The unexpanded value of `command` under any of its spellings."""
        return self.get(self.spelling(command)) or None

    def reach(self, texts: Iterable[str]) -> set[str]:
        """The names that expanding `texts` may look up, directly or through other macros."""
        found: set[str] = set()
        waiting = list(texts)
        while waiting:
            for name in references(waiting.pop()) - found:
                found.add(name)
                waiting.append(self.get(name, ""))
        return found

    def set_aside(self, name: str, spare: str) -> None:
        """Let whatever mentions `name` keep its present value, whatever becomes of `name`."""
        if any(name.lower() in references(text) for text in self.values()):
            self[spare] = self.get(name, "")
            self.update({key: rename(text, name, spare) for key, text in self.items()})

    def refuse_loops(self, names: Iterable[str] | None = None) -> None:
        """Refuse a macro that refers to itself, which HTCondor would expand for ever."""
        for name in self if names is None else names:
            # Only plain references, since a function's argument may be a mere word.
            text = self.get(name, "")
            plain = [f"$({match[1]})" for match in PLAIN_REFERENCE.finditer(text)]
            first = [call[0].split(",")[0] + ")" for call in FUNCTION_CALL.finditer(text)]
            if name.lower() in self.reach(plain + [call for call in first if "CHOICE" not in call]):
                raise InputError(f"The macro {name} is defined in terms of itself. Break the loop.")


def attribute_form(name: str) -> str:
    return f"MY.{name[1:]}" if name.startswith("+") else name
