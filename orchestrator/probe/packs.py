"""Many small files in one. Each record is the line `KEY LENGTH`, and then that many bytes.

A pack is only ever appended to, and of two records with one key the later counts.
"""

import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

KINDS = ("output", "error", "result")  # the files that a call leaves
_LONGEST_LINE = 300
_BYTES_AT_ONCE = 2**20


def scan(pack: "IO[bytes]", start: int = 0) -> "dict[str, tuple[int, int]]":
    """Each key's offset and length, from `start` on. The file is left after its last whole record."""
    size = os.fstat(pack.fileno()).st_size
    records: dict[str, tuple[int, int]] = {}
    end = pack.seek(start)
    while True:
        line = pack.readline(_LONGEST_LINE)
        key, _, digits = line[:-1].rpartition(b" ")
        start = end + len(line)
        if not line.endswith(b"\n") or not digits.isdigit() or start + int(digits) > size:
            pack.seek(end)
            return records
        records[key.decode("ascii", "replace")] = (start, int(digits))
        end = pack.seek(start + int(digits))


def open_to_add(path: str) -> "tuple[IO[bytes], dict[str, tuple[int, int]]]":
    """Open the pack for appending, and return its records too. One that a kill has torn is dropped."""
    pack = open(os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600), "r+b")  # noqa: SIM115
    records = scan(pack)
    pack.truncate()
    return pack, records


def add(pack: "IO[bytes]", key: str, source: int, offset: int, length: int) -> None:
    """Append a record, whose bytes are copied from the file descriptor `source`."""
    pack.write(f"{key} {length}\n".encode())
    end = offset + length
    while offset < end:
        data = os.pread(source, min(end - offset, _BYTES_AT_ONCE), offset)
        if not data:
            raise OSError(f"{key} has shrunk while it was copied")
        offset += pack.write(data)
