"""Users' text: how it was saved, and how it is made safe for where it is shown."""

import math
import os
import re
from collections.abc import Sequence

# Controls other than tab and newline, marks that reorder text, and halves of surrogate pairs.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;:?]*[mKAGhl]|\x1b\(B")
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d{0,99})(\.\d*)?|\.\d+)([eE][-+]?\d{1,3})?", re.ASCII)
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?")
_PLAIN_CELL = re.compile(r"[A-Za-z/][ -~]*|[1-9][0-9]{0,14}")


def is_number(text: str) -> bool:
    """Digits with a leading zero, as in `007`, are a name and no number."""
    return _NUMBER.fullmatch(text) is not None


def as_number(text: str) -> int | float | str:
    if not is_number(text):
        return text
    number = int(text) if text.lstrip("+-").isdecimal() else float(text)
    return number if abs(number) != math.inf else text


def harmless(text: str) -> str:
    """Spell out control characters, as `\\x1b`, so that a terminal does not act on them."""
    return _HARMFUL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def without_colours(text: str) -> str:
    """Drop colour codes, and those with which progress bars erase a line or move the cursor."""
    return _TERMINAL_CODE.sub("", text)


def as_last_shown(output: str) -> str:
    """A program's output, with each line as it was after its last carriage return."""
    lines = without_colours(output).split("\n")
    return "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)


def first_difference(texts: Sequence[str]) -> int:
    return len(os.path.commonprefix(texts))  # noqa: RUF071


def abridged(text: str, length: int, telling_from: int) -> str:
    """Keep the part around `telling_from`, where the text starts to differ from others, or else its end."""
    start = max(0, min(telling_from - length // 3, len(text) - length))
    return "…" * bool(start) + text[start : start + length] + "…" * (start + length < len(text))


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def cell(text: str) -> str:
    """Put an apostrophe before text that a spreadsheet would run, or turn into another number."""
    if _PLAIN_CELL.fullmatch(text):  # most cells are plain, and a table may have millions
        return text
    text = harmless(text)
    is_formula = text.lstrip()[:1] in tuple("=+-@") or text[:1] in ("\t", "\n")
    is_reshaped = re.fullmatch(r"0\d+|\d{16,}", text)
    return f"'{text}" if (is_formula or is_reshaped) and not _PLAIN_NUMBER.fullmatch(text) else text
