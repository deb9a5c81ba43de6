"""Users' text, made safe for where it is shown."""

import re

# Controls other than tab and newline, marks that reorder text, and halves of surrogate pairs.
_HARMFUL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_PLAIN_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d{0,14}[1-9])?")


def harmless(text: str) -> str:
    """For a terminal: control characters are spelt out, as `\\x1b`."""
    return _HARMFUL.sub(lambda match: match[0].encode("unicode_escape").decode(), text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    return harmless(text).replace("\n", "\\n").replace("\t", "\\t")


def cell(text: str) -> str:
    """For a spreadsheet: an apostrophe marks as text what it would run, or turn into another number."""
    text = harmless(text)
    is_formula = text.lstrip()[:1] in tuple("=+-@") or text[:1] in ("\t", "\n")
    is_reshaped = re.fullmatch(r"0\d+|\d{16,}", text)
    return f"'{text}" if (is_formula or is_reshaped) and not _PLAIN_NUMBER.fullmatch(text) else text
