"""Patterns of paths, in the shell's syntax. A pattern that matches a folder also stands for all below it."""

import glob
import os
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

_ESCAPED = re.compile(r"\[([*?[])\]")
_WILDCARD = re.compile(r"\[[^\]/]+\]|[*?]")
_DIGITS = re.compile(r"(?<![A-Za-z.])\d+(?:\.\d+)?")


def escape(text: str) -> str:
    return glob.escape(text) if "*" in text or "?" in text or "[" in text else text


def unescape(pattern: str) -> str:
    return _ESCAPED.sub(r"\1", pattern) if "[" in pattern else pattern


def is_literal(pattern: str) -> bool:
    return not _WILDCARD.search(_ESCAPED.sub("", pattern) if "[" in pattern else pattern)


def literal_part(pattern: str) -> str:
    return _WILDCARD.sub("", pattern)


def within(folder: str, pattern: str) -> str:
    return os.path.normpath(os.path.join(escape(folder), pattern))


def is_a_wide_folder(folder: str, project: str) -> bool:
    """The project's own folder, one above it, or one such as /tmp holds all kinds of files."""
    return f"{project}/".startswith(f"{folder}/") or folder.count("/") < 2


def has_a_name(pattern: str) -> bool:
    """`out_*.txt` has one. `*.txt` has none, and may match anything of its kind."""
    return any(map(str.isalpha, literal_part(os.path.splitext(os.path.basename(pattern))[0])))


def of_siblings(path: str, folder: str, values: Iterable[str]) -> str:
    """Guess the pattern of what other items have in place of this item's file, given its parameters."""
    start = folder + "/" if path.startswith(folder + "/") else ""
    rest = _DIGITS.sub("\0", path[len(start) :])
    for value in sorted(filter(None, values), key=len, reverse=True):
        rest = re.sub(rf"(?<![A-Za-z]){re.escape(value)}(?![A-Za-z])", "\0", rest)
    return escape(start) + re.sub("\0+", "*", escape(rest))


def of_its_kind(pattern: str) -> str:
    """Match all files in the same folder with the same suffix."""
    return os.path.join(os.path.dirname(pattern), "*" + os.path.splitext(pattern)[1])


class Patterns:
    """Tells whether any of them matches an absolute path."""

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._literal: set[str] = set()
        self._wild: list[list[str]] = []
        for pattern in set(patterns):
            if is_literal(pattern):
                self._literal.add(unescape(pattern))
            else:
                self._wild.append(pattern.split("/"))

    def __bool__(self) -> bool:
        return bool(self._literal or self._wild)

    def name(self, path: str) -> bool:
        """Whether one of them is this very path."""
        return path in self._literal

    def match(self, path: str) -> bool:
        above = path
        while above and self._literal:
            if above in self._literal:
                return True
            above = above.rpartition("/")[0]
        names = path.split("/") if self._wild else []
        return any(_leads_to(pattern, names) for pattern in self._wild)


class Ignored:
    """What --ignore names. As in .gitignore, a pattern without a slash is a name, wherever it stands."""

    def __init__(self, texts: Iterable[str], folder: str) -> None:
        given = [re.sub(r"\$\w*\([^()]*\)", "*", text) for text in texts]
        self.folder = folder
        self._names = [text for text in given if "/" not in text]
        self._paths = Patterns(within(folder, text if "/" in text else f"**/{text}") for text in given)

    def match(self, path: str) -> bool:
        """A package's or a variable's name may stand in place of a path."""
        return bool(self._paths) and (
            self._paths.match(path) or any(fnmatchcase(os.path.basename(path), name) for name in self._names)
        )


def _leads_to(pattern: Sequence[str], names: Sequence[str]) -> bool:
    for at, part in enumerate(pattern):
        if part == "**":
            return any(_leads_to(pattern[at + 1 :], names[start:]) for start in range(at, len(names)))
        if at >= len(names) or not (part == names[at] or fnmatchcase(names[at], part)):
            return False
    return True
