"""Write a file so that it appears whole or not at all."""

import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def writing(path: Path, mode: int = 0o600, *, replace: bool = True, sync: bool = True) -> Iterator[IO[bytes]]:
    """Yields a private draft beside `path`, which gets `mode` whatever the umask and then takes that name.

    A reader of the old file is not disturbed, and a link at `path` is replaced and not followed.
    Without `replace`, a file that is there by then stays. Without `sync`, a power cut may leave it empty.
    """
    # The dot and the random name keep it from those who list the folder, or who could plant a link in it.
    draft = path.with_name(f".draft-{secrets.token_hex(8)}")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            yield file
            file.flush()
            os.fchmod(file.fileno(), mode)
            if sync:
                os.fsync(file.fileno())
        if replace:
            draft.replace(path)
        else:
            _place_unless_taken(draft, path)
    finally:
        with suppress(OSError):
            draft.unlink()


def _place_unless_taken(draft: Path, path: Path) -> None:
    try:
        os.link(draft, path)  # A link is atomic even on NFS.
    except FileExistsError:
        pass
    except OSError:  # the file system has no hard links
        if not path.exists():
            draft.replace(path)
