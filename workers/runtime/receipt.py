"""The schedd's answer to the last submit, noted in place so that it survives a full disk.

A disk that fills during a submit loses both our confirmation and the event log's record of it.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

_BYTES = 128


def write(folder: Path, clusters: dict[str, int]) -> None:
    """`clusters` is keyed by the token of each batch."""
    with suppress(OSError), open(os.open(folder / "receipt", os.O_WRONLY | os.O_CREAT, 0o600), "wb") as file:
        file.write(json.dumps(clusters).ljust(_BYTES).encode())


def make_room(folder: Path) -> None:
    if not read(folder):
        write(folder, {})


def read(folder: Path) -> dict[str, int]:
    with suppress(OSError, ValueError):
        return dict(json.loads((folder / "receipt").read_bytes()))
    return {}
