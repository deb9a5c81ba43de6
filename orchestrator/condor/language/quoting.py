"""Keep a table's value literal inside a command that has a syntax of its own.

The characters that such a syntax would act on are swapped for control characters, which no value may
hold. HTCondor expands the command, and `restore` swaps them back, quoted for where they landed.
"""

import re
import shlex
from collections.abc import Iterable, Iterator, Sequence

from orchestrator.condor.language.lists import SEPARATOR
from orchestrator.condor.language.vocabulary import is_expression, main_spelling
from orchestrator.errors import InputError

_SPECIAL = " \t'\"\\;$"
_STAND_INS = "\x01\x02\x03\x04\x05\x06\x07"
# These two mark the ends of a value, which may be empty.
_START = "\x10"
_END = "\x11"
# A list of files starts with the first of these, and has the second between two names.
_LIST = "\x12"
_NEXT = "\x13"
_WHOLE_LIST = re.compile(f"{_LIST}([^{_END}]*){_END}")
_HIDE = str.maketrans(_SPECIAL, _STAND_INS)
_SHOW = str.maketrans(_STAND_INS, _SPECIAL, _START + _END + _LIST) | {ord(_NEXT): SEPARATOR}
_A_SHELL = re.compile(r"(?:.*/)?(?:ba|da|k|z)?sh")
_HIDDEN = re.compile(f"[{_STAND_INS}{_START}{_END}]")
_HARMLESS = re.compile(r"[\w@%+=:,./-]+")

_NEW_STYLE_WORD = re.compile(r"(?:'[^']*'|[^ \t'])+")
_QUOTED_PART = re.compile(r"'((?:[^']|'')*)'")
# Submit reads old ClassAd syntax: a backslash only escapes a quote, and not the one that ends the text.
CLASSAD_STRING = re.compile(r'("(?:\\"(?!$)|[^"])*+")')
_SHELL_PART = re.compile(rf"""'[^']*'|"(?:[^"\\]|\\.)*"|\\.|{_START}[^{_END}]*{_END}|[{_STAND_INS}]""")


def has_syntax(command: str) -> bool:
    return main_spelling(command) in ("arguments", "environment", "shell") or is_expression(command)


def is_harmless(value: str) -> bool:
    return bool(_HARMLESS.fullmatch(value))


def hide(value: str, *, delimited: bool) -> str:
    """`delimited` marks where the value starts and ends, which a macro function would trip over."""
    hidden = value.translate(_HIDE)
    return f"{_START}{hidden}{_END}" if delimited else hidden


def hide_list(names: Sequence[str], *, delimited: bool) -> str:
    if len(names) == 1 and not delimited:
        return hide(names[0], delimited=False)
    return f"{_LIST}{_NEXT.join(name.translate(_HIDE) for name in names)}{_END}"


def holds_hidden(text: str) -> bool:
    return bool(_HIDDEN.search(text))


def restore(command: str, text: str, executable: str = "") -> str:
    """Turn an expanded command with hidden values into one with quoted values."""
    if text.count(_START) + text.count(_LIST) != text.count(_END):
        raise InputError(f"In {command}, a macro function is given a list of files. It takes only one.")
    match main_spelling(command):
        case "arguments":
            return _rejoin(text, list(_spread(split_arguments(text), executable)))
        case "environment":
            old_style = [entry.lstrip() for entry in text.split(";") if entry.strip()]
            return _rejoin(text, split_arguments(text) if text.startswith('"') else old_style)
        case "shell":
            return _as_shell_line(text)
    # Outside a string, as in `+Mass = $(mass)`, the file asks for the value to be an expression.
    return CLASSAD_STRING.sub(_for_classad, text).translate(_SHOW)


def _spread(words: list[str], executable: str) -> Iterator[str]:
    """A list gives a word for each file, also in the line of `sh -c`. Within another word it stays a list."""
    for at, word in enumerate(words):
        if whole := _WHOLE_LIST.fullmatch(word):
            yield from whole[1].split(_NEXT) if whole[1] else ()
        elif (
            _LIST in word
            and re.fullmatch(r"-[a-z]*c", words[at - 1] if at else "")
            and any(map(_A_SHELL.fullmatch, [executable, *words[:at]]))
        ):
            # The other values in such a line are passed on as they are.
            pieces = re.split(f"({_LIST}[^{_END}]*{_END})", word)
            yield _as_shell_line("".join(one if _LIST in one else one.translate(_SHOW) for one in pieces))
        else:
            yield word


def _as_shell_line(text: str) -> str:
    def as_values(found: re.Match[str]) -> str:
        return _NEXT.join(f"{_START}{name}{_END}" for name in found[1].split(_NEXT) if name)

    quoted = _SHELL_PART.sub(lambda part: _for_shell(part[0]), _WHOLE_LIST.sub(as_values, text))
    return quoted.replace(_NEXT, " ").translate(_SHOW)


def split_arguments(text: str) -> list[str]:
    """The words of an expanded `arguments` command, in either of its syntaxes."""
    if not text.startswith('"'):
        return [word.replace('\\"', '"') for word in re.findall(r"[^ \t]+", text)]
    words = _NEW_STYLE_WORD.findall(text[1:-1].replace('""', '"'))
    return [_QUOTED_PART.sub(lambda part: part[1].replace("''", "'"), word) for word in words]


def join_arguments(words: Iterable[str]) -> str:
    """The value of `arguments` that gives exactly `words`."""
    quoted = (word if is_harmless(word) else "'" + word.replace("'", "''") + "'" for word in words)
    return '"' + " ".join(quoted).replace('"', '""') + '"'


def has_valid_quotes(text: str) -> bool:
    """Whether HTCondor accepts `text` as the value of `arguments`."""
    if not text.startswith('"'):
        return '"' not in text.replace('\\"', "")
    return bool(re.fullmatch(r'"(?:[^"]|"")*"', text)) and text.count("'") % 2 == 0


def _rejoin(text: str, words: list[str]) -> str:
    if text.startswith('"') and not has_valid_quotes(text):
        return text.translate(_SHOW)  # the file's own mistake, for HTCondor to report
    return join_arguments(word.translate(_SHOW) for word in words)


def _for_classad(string: re.Match[str]) -> str:
    text = string[0].replace("\x04", '\\"').translate(_SHOW)
    if text.endswith('\\"') and string.end() < len(string.string):
        return f'substr({text[:-1]} ", 0, -1)'  # the backslash would escape the closing quote
    return text


def _for_shell(part: str) -> str:
    if part.startswith("'"):
        return part.replace("\x03", "'\\''").replace(_NEXT, "' '")
    if part.startswith('"'):
        return re.sub(
            f"{_START}[^{_END}]*{_END}|[{_STAND_INS}]",
            lambda value: re.sub(r'(["\\$`])', r"\\\1", value[0].translate(_SHOW)),
            part.replace(_NEXT, '" "'),
        )
    return part if part.startswith("\\") else shlex.quote(part.translate(_SHOW))


def split_variables(text: str) -> dict[str, str]:
    """Read the value of `environment`, in its new syntax or its old one."""
    entries = split_arguments(text) if text.startswith('"') else map(str.lstrip, text.split(";"))
    return {name: value for name, equals, value in (entry.partition("=") for entry in entries) if equals}
