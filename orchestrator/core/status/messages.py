"""What failed items share: what they said, in a form that is equal for alike ones, and their traits."""

import re
import shlex
from collections import Counter
from collections.abc import Collection, Hashable, Iterator, Mapping, Sequence
from math import prod

from orchestrator.core.text import as_last_shown

_LINES = 20  # how far from the end an error may stand, since programs tidy up after it
_LONGEST = 200
_ERROR = re.compile(
    r"error|exception|fatal|fail|cannot|can't|could not|unable|no such|not found|denied|invalid|killed|abort"
    r"|panic|segmentation|out of memory|has no ",
    re.IGNORECASE,
)
# What a shell, make or a stack trace adds around the program's own words.
_ECHO = re.compile(r"\s+(at|File) |\s*Traceback|make(\[\d+\])?: |.*\bwarning\b", re.IGNORECASE)
_PATH = re.compile(r"""[^\s'"`=(\[<,]*/[^\s'"`:,;)\]>]+|\b[\w.-]*\d[\w-]*\.[A-Za-z]\w*\b(?![.\w])""")
_NUMBER = re.compile(
    r"0x[0-9a-f]+|\b[0-9a-f]{8,}\b|(?:(?<!\w)[-+])?\d+(?:\.\d+)?(?:e[-+]?\d+)?", re.IGNORECASE
)
_CHANCE = 0.005  # the accepted chance that failures which strike at random seem to share a trait
_MOST_VALUES = 60

Params = Mapping[str, str]


def last_error_line(stderr: str) -> str:
    lines = [line for line in as_last_shown(stderr).split("\n") if line.strip()][-_LINES:]
    # Python ends with the exception, whatever its name, while the lines above it are source code.
    if any(line.startswith("  File ") for line in lines[-4:]) and re.match(r"[\w.]+(:|$)", lines[-1]):
        return _tidy(lines[-1])
    errors = [line for line in lines if _ERROR.search(line) and not _ECHO.match(line)]
    return _tidy((errors or lines or [""])[-1])


def _tidy(line: str) -> str:
    printable = "".join(letter if letter.isprintable() else " " for letter in line[: 4 * _LONGEST])
    return " ".join(printable.split())


def masked(line: str) -> str:
    return _NUMBER.sub("<n>", _PATH.sub("<path>", line))[:_LONGEST].strip()


def matches(text: str, line: str) -> bool:
    """`text` may be any part of the line, plain or masked, in any case. `^text$` is the whole masked line."""
    if text.startswith("^") and text.endswith("$"):
        return text[1:-1] == masked(line)
    return text.lower() in line.lower() or text.lower() in masked(line).lower()


def selector(message: str, other_lines: Collection[str] | None) -> str:
    """The text that chooses this masked message alone. `other_lines` is None unless all are known."""
    is_clear = message and other_lines is not None and not any(matches(message, line) for line in other_lines)
    return message if is_clear and not message.startswith(("^", "-")) else f"^{message}$"


def flag(text: str) -> str:
    return f"--message {shlex.quote(text)}"


def is_telling(failed: int, having: int, ended: int, guesses: int) -> bool:
    """Whether it is beyond chance that all `failed` are among the `having` of `ended`, in `guesses` tries."""
    by_chance = prod((having - drawn) / (ended - drawn) for drawn in range(failed))
    return failed > 1 and by_chance * guesses < _CHANCE


def by_parameter(failed: Sequence[Params], others: Sequence[Params], *, is_all: bool) -> Iterator[str]:
    """`others` are items that ran to their end otherwise. With `is_all`, none of those has failed."""
    for name, value in failed[0].items():
        if all(params.get(name) == value for params in failed):
            counts = Counter(params.get(name) for params in (*failed, *others))
            if is_telling(len(failed), counts[value], counts.total(), len(counts) * len(failed[0])):
                shown = value if len(value) <= _MOST_VALUES else f"…{value[-_MOST_VALUES:]}"
                yield f"All {len(failed):,} have {name}={shown}{'; no other item failed' if is_all else ''}."


def by_host(
    failed: Mapping[Hashable, str | None], others: Mapping[Hashable, str | None], items: int
) -> Iterator[str]:
    """Both mappings give the host by job, since the items of one bundle share a host by no coincidence."""
    host, *more = set(failed.values())
    counts = Counter({**others, **failed}.values())
    if host and not more and is_telling(len(failed), counts[host], counts.total(), len(counts)):
        yield f"All {items:,} ran on {host}, which had {counts[host] / counts.total():.0%} of the jobs."
