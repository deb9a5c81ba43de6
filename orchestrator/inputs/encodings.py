"""Which encoding a table was saved in."""

import codecs
import io
import re
from collections.abc import Iterator
from typing import IO

from orchestrator.errors import InputError

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
_HIGH_RUN = re.compile(rb"[\x80-\xff]+")
_COMMON_HANZI = re.compile(rb"(?:[\xa1-\xa9\xb0-\xf7][\xa1-\xfe])+")  # GB2312, the core of GBK
_CHUNK_BYTES = 1 << 20


def decode(file: IO[bytes], path: str, warnings: list[str]) -> tuple[IO[str], int]:
    """The file as text, checked from end to end, and a lower bound on its lines that are not blank."""
    start = file.read(4096)
    encoding = next((name for mark, name in _MARKS if start.startswith(mark)), "utf-8")
    if encoding == "utf-8" and start.count(0) > len(start) // 8:
        encoding = "utf-16-le" if start[1::2].count(0) > start[::2].count(0) else "utf-16-be"
    lines, is_valid = _scan(file, encoding)
    if not is_valid and encoding == "utf-8" and (guess := _legacy_encoding(file)):
        encoding, name = guess
        lines, is_valid = _scan(file, encoding)
        warnings.append(f"{path} is not UTF-8, and is read as {name}. Jobs get its values in UTF-8.")
    if not is_valid:
        raise InputError(
            f"{path} is not text in an encoding that can be told for sure. Save it as CSV UTF-8."
        )
    file.seek(0)
    return io.TextIOWrapper(file, encoding, newline=""), lines


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    file.seek(0)
    while chunk := file.read(_CHUNK_BYTES):
        yield chunk + file.readline(_CHUNK_BYTES)


def _scan(file: IO[bytes], encoding: str) -> tuple[int, bool]:
    decoder = codecs.getincrementaldecoder(encoding)()
    lines = 0
    try:
        for chunk in _chunks(file):
            text = decoder.decode(chunk)
            # Rather too few than too many; counting is much faster than matching.
            lines += text.count("\n") - 2 * sum(map(text.count, ("\n\n", "\n\r", "\n,", "\n;", "\n\t")))
        decoder.decode(b"", final=True)
    except UnicodeError:
        return lines, False
    return lines, True


def _legacy_encoding(file: IO[bytes]) -> tuple[str, str] | None:
    """Chinese text is runs of byte pairs; Western text has lone accents among plain letters."""
    runs = hanzi = accents = utf8 = 0
    for chunk in _chunks(file):
        for match in _HIGH_RUN.finditer(chunk):
            run = match[0]
            runs += 1
            hanzi += bool(_COMMON_HANZI.fullmatch(run))
            accents += len(run) == 1
            utf8 += "\ufffd" not in run.decode(errors="replace")
        if runs > 10_000:
            break
    if utf8 * 2 > runs:
        return None  # UTF-8 with damage, or two files joined
    if hanzi >= 0.7 * runs:
        return "gb18030", "GBK"
    return ("cp1252", "Windows-1252") if accents >= 0.7 * runs else None
