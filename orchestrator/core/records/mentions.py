"""The paths that a file mentions, and how to find them in a language that htco cannot parse."""

import os
import re
from collections.abc import Iterator
from enum import Enum, auto
from itertools import islice
from typing import NamedTuple

# In a mention's pattern, a variable is START, its name and END. UNKNOWN is any other part that is filled in
# as the job runs. Unlike a real wildcard, it picks one file, so further files that match are no change.
START, END, UNKNOWN = "\x01", "\x02", "\x03"
VARIABLE = re.compile(f"{START}([^{END}]*){END}")

MAY_NAME_A_FILE = re.compile(r"""\.[A-Za-z]|/|["'][A-Za-z_]""")

_MOST_MENTIONS = 5000  # each costs a look at the disk
_FILLED_IN = re.compile(r"[$#]?\{[^{}\s]{0,60}\}|\$\(?\w+\)?|%[-0-9.]{0,6}[sdifg]")
_TOKEN = re.compile(rf"""(["']?)([\w./~+@*{UNKNOWN}-]+)""")
_PATH = re.compile(r"/|\.[A-Za-z]\w{0,9}$")
_WRITES = re.compile(
    r"writ|save|out(put|file|dir|_|\b)|ofstream|create|export|sink"
    r"""|\b(log|pdf|png)(file)? ?[(:=]|["'][wa]b?["']""",
    re.IGNORECASE,
)
_READS = re.compile(r"read|load|source|include|input|ifstream|require", re.IGNORECASE)
_SLASHES = (".c", ".cc", ".cpp", ".cxx", ".h", ".hh", ".hpp", ".js", ".java", ".go", ".rs", ".scala", ".do")
_COMMENTS = dict.fromkeys(_SLASHES, "//") | {".m": "%", ".lua": "--", ".f90": "!", ".ini": ";"}
_MODULE_SUFFIXES = {".pl": ".pm", ".pm": ".pm", ".m": ".m"}  # these languages name a module without quotes
CODE_SUFFIXES = frozenset(
    {
        ".py",
        ".sh",
        ".bash",
        ".zsh",
        ".csh",
        ".r",
        ".jl",
        ".rb",
        ".tcl",
        ".awk",
        ".wl",
        ".gp",
        ".sas",
        ".ipynb",
    }
    | _COMMENTS.keys() - {".ini"}
    | _MODULE_SUFFIXES.keys()
)
SETTINGS_SUFFIXES = frozenset(
    {".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".config", ".env", ".nml", ".mac"}
)
# A small file of these kinds may name further files.
LISTING_SUFFIXES = SETTINGS_SUFFIXES | {".json", ".txt", ".list", ".lst", ".xml", ".in", ".inp", ".card"}


class Access(Enum):
    NAME = auto()  # it is assigned to a variable, whose uses say more
    READ = auto()
    WRITE = auto()
    ANY = auto()
    IMPORT_FROM = auto()  # a folder that is added to Python's search path
    ENTER = auto()  # a folder that the program changes into
    RUN = auto()  # a line for a shell


class Mention(NamedTuple):
    pattern: str
    access: Access


def suffix_of(path: str) -> str:
    return os.path.splitext(path)[1].lower()


def in_text(text: str, suffix: str) -> list[Mention]:
    return list(islice(dict.fromkeys(_in_lines(text, suffix)), _MOST_MENTIONS))


def _in_lines(text: str, suffix: str) -> Iterator[Mention]:
    comment = re.compile(rf"(?:^|\s){re.escape(_COMMENTS.get(suffix, '#'))}.*")
    is_code = suffix in CODE_SUFFIXES
    lines = text.splitlines()
    if not (is_code or suffix in SETTINGS_SUFFIXES):  # it may be a table with thousands of rows
        lines = list(filter(MAY_NAME_A_FILE.search, lines))
    for line in (comment.sub("", line) for line in lines):
        accesses = (
            (Access.ANY, Access.WRITE)
            if _WRITES.search(line)
            else (Access.READ if _READS.search(line) else Access.ANY,)
        )
        for quote, token in _TOKEN.findall(_FILLED_IN.sub(UNKNOWN, line)):
            if len(token) > 1000 or not any(map(str.isalpha, token)):
                continue
            if _PATH.search(token) or quote or suffix in SETTINGS_SUFFIXES:
                # Such a token is the start of a name that is pasted together.
                pattern = token + UNKNOWN if token[-1] in "_-" else token
                yield from (Mention(pattern, access) for access in accesses)
            if is_code and (quote or suffix in _MODULE_SUFFIXES) and not suffix_of(token):
                yield Mention(token + _MODULE_SUFFIXES.get(suffix, suffix), Access.ANY)


def in_binary(data: bytes) -> list[Mention]:
    """A compiled program holds its file names as strings that end in a zero byte."""
    strings = (found.decode() for found in re.findall(rb"(?<![!-~])[!-~]{4,200}(?=\0)", data))
    return in_text("\n".join(text for text in strings if suffix_of(text) not in CODE_SUFFIXES), "")
