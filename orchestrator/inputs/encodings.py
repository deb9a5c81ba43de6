"""A table's bytes as text."""

import codecs
import io
import re
from functools import partial
from typing import IO

from orchestrator.core.text import UNICODE, encoding_of
from orchestrator.errors import InputError

# The list is short, since with more candidates chardet garbles Western text such as a lone name with a tilde.
_LEGACY = {"gb18030": "GBK", "cp1252": "Windows-1252"}
_CHUNK_BYTES = 1 << 16
_SAMPLE_BYTES = 200_000
# Plain stretches are cut out four bytes at a time, which keeps UTF-16 and UTF-32 in step.
_PLAIN_STRETCH = re.compile(rb"(?<=[\t-~]{4})(?:[\t-~]{4})+(?=[\t-~]{4})")
_VALUE = re.compile(r'[^,;|\t"\r\n]+')
_REMEDY = "Name its encoding, as in --encoding cp1250, or save it as CSV UTF-8."


def decode(file: IO[bytes], path: str, encoding: str | None, warnings: list[str]) -> tuple[IO[str], int]:
    """The file as text, checked from end to end, and a lower bound on its lines that are not blank."""
    codec = _named(encoding) if encoding else encoding_of(_sample(file), (*UNICODE, *_LEGACY))
    file.seek(0)
    text = io.TextIOWrapper(file, codec, newline="")
    try:
        lines, example = _scan(text)
    except UnicodeError:
        what = f"{encoding} text" if encoding else "text in an encoding that can be told for sure"
        raise InputError(f"{path} is not {what}. {_REMEDY}") from None
    if example and not encoding and codec in _LEGACY:
        warnings.append(
            f"{path} is not UTF-8, and is read as {_LEGACY[codec]}, which gives {example[:60]!r}."
            f" Is that wrong? {_REMEDY}"
        )
    text.seek(0)
    return text, lines


def _named(encoding: str) -> str:
    try:
        "a".encode(encoding)  # unlike a lookup, this refuses codecs such as hex
    except (LookupError, ValueError):
        raise InputError(
            f"{encoding!r} is no known encoding. Give one such as utf-8, cp1250, cp1251, euc-kr or shift-jis."
        ) from None
    return "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding


def _sample(file: IO[bytes]) -> bytes:
    """Gather what is not plain ASCII, however late it comes, since much ASCII around it would outweigh it."""
    sample = b""
    for chunk in iter(partial(file.read, _CHUNK_BYTES), b""):
        if not chunk.isascii() or b"\0" in chunk:
            sample += _PLAIN_STRETCH.sub(b"", chunk)
        if len(sample) >= _SAMPLE_BYTES:
            break
    return sample


def _scan(text: IO[str]) -> tuple[int, str | None]:
    """A lower bound on the lines, and the first value that is not ASCII."""
    lines = 0
    example = None
    while chunk := text.read(_CHUNK_BYTES) + text.readline(_CHUNK_BYTES):
        # A lower bound is enough, and counting is much faster than matching.
        lines += chunk.count("\n") - 2 * sum(map(chunk.count, ("\n\n", "\n\r", "\n,", "\n;", "\n\t")))
        if example is None and not chunk.isascii():
            example = next(value for value in _VALUE.findall(chunk) if not value.isascii())
    return lines, example
