"""Whether a folder can be reached, asked so that one which hangs does not hold up the asker."""

import errno
import os
import threading
from contextlib import suppress

_PATIENCE_SECONDS = 1

_hanging: dict[str, threading.Thread] = {}
os.register_at_fork(after_in_child=_hanging.clear)


def status(path: str) -> os.stat_result | None:
    """None only if it is missing. NFS remembers a missing name until somebody opens its folder."""
    with suppress(FileNotFoundError, NotADirectoryError):
        return os.stat(path)
    with suppress(FileNotFoundError, NotADirectoryError, PermissionError):
        os.close(os.open(os.path.dirname(path), os.O_RDONLY | os.O_DIRECTORY))
        return os.stat(path)
    return None


def why_unreachable(folder: str) -> str | None:
    """A folder whose server is gone blocks for good, so one thread at most is spent on each."""
    if folder in _hanging and _hanging[folder].is_alive():
        return _no_answer(folder)
    errors: list[OSError] = []

    def look() -> None:
        try:
            os.stat(os.path.join(folder, os.curdir))  # The dot tests for permission to enter the folder.
        except OSError as error:
            errors.append(error)

    thread = _hanging[folder] = threading.Thread(target=look, daemon=True)
    thread.start()
    thread.join(_PATIENCE_SECONDS)
    if thread.is_alive():
        return _no_answer(folder)
    del _hanging[folder]
    return f"Its folder {_shown(folder)} cannot be reached: {errors[0].strerror}." if errors else None


def is_gone(folder: str) -> bool:
    """A folder that hangs, or that may not be entered, is not gone."""
    return (why_unreachable(folder) or "").endswith(f"{os.strerror(errno.ENOENT)}.")


def _no_answer(folder: str) -> str:
    return f"Its folder {_shown(folder)} does not answer."


def _shown(folder: str) -> str:
    return os.fsencode(folder).decode(errors="replace")
