"""A table's bytes as text. Only Unicode says what it is, so any other encoding has to be named."""

import codecs
import io
import json
import re
from dataclasses import dataclass
from typing import IO

from orchestrator.errors import InputError

_CHUNK = 1 << 16
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


@dataclass(frozen=True, kw_only=True)
class TableForm:
    """What the user has said of a table's file."""

    encoding: str | None = None
    usual_encoding: str | None = None  # from `[defaults]`, for a file that is not Unicode
    decimal_comma: bool = False
    as_typed: bool = False
    has_true_numbers: bool = False  # its format has them, so a point in one is a decimal point

    def refuse_without_file(self, missing: str) -> None:
        for name in filter(vars(self).get, ("encoding", "decimal_comma", "as_typed")):
            raise InputError(
                f"--{name.replace('_', '-')} says how to read a file, but there is no {missing}."
            )


UNSAID = TableForm()


def decode(file: IO[bytes], path: str, reading: TableForm) -> tuple[IO[str], int]:
    """The file as text, checked from end to end, and a lower bound on its lines that are not blank."""
    unicode = json.detect_encoding(file.read(4))
    encoding = reading.encoding and _named(reading.encoding)
    if unicode in ("utf-8-sig", "utf-16", "utf-32"):  # it has a byte-order mark
        encoding = None
    lines, bad = _scan(file, codec := encoding or unicode)
    if bad and not encoding and reading.usual_encoding and unicode == "utf-8":
        lines, bad = _scan(file, codec := _named(reading.usual_encoding))
    if bad:
        raise InputError(
            f"{path}, line {bad} is not {codec.removesuffix('-sig').upper()} text. Save it as CSV UTF-8, "
            "or name its encoding: --encoding gbk and --encoding cp1252 are the usual ones."
        )
    return io.TextIOWrapper(file, codec, newline=""), lines


def _named(encoding: str) -> str:
    try:
        "a".encode(encoding)  # unlike a lookup, this refuses codecs such as hex
    except (LookupError, ValueError):
        raise InputError(
            f"{encoding!r} is no known encoding. Give one such as gbk, cp1252, cp1250, euc-kr or shift-jis."
        ) from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _scan(file: IO[bytes], codec: str) -> tuple[int, int | None]:
    """Return a lower bound on the lines that are not blank, and the first line that is no text."""
    file.seek(0)
    text = io.TextIOWrapper(file, codec, "surrogateescape")
    lines = blank = 0
    try:
        while chunk := text.read(_CHUNK) + text.readline(_CHUNK):
            if not chunk.isascii() and (stray := _STRAY_BYTE.search(chunk)):
                return 0, lines + chunk.count("\n", 0, stray.start()) + 1
            lines += chunk.count("\n")
            # A lower bound is enough, and counting is much faster than matching.
            blank += 2 * sum(map(chunk.count, ("\n\n", "\n,", "\n;", "\n\t")))
    except UnicodeError:  # UTF-16 or UTF-32 that is cut off
        return 0, lines + 1
    finally:
        text.detach().seek(0)
    return lines - blank, None
