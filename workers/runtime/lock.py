"""The one lock under which a schedd is polled, submitted to and acted on."""

import fcntl
import json
import logging
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

log = logging.getLogger(__name__)

_NOTE_BYTES = 128


@contextmanager
def schedd_lock(path: Path, seconds: float) -> Iterator[None]:
    """Children inherit the lock, so it is free only when a submitter is dead too.

    A lease could not stop a late holder from submitting. Only its death can, so one that overstays is killed.
    """
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        while True:
            try:
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            except BlockingIOError:
                _kill_if_overdue(os.pread(descriptor, _NOTE_BYTES, 0))
                time.sleep(0.05)
        me = psutil.Process()
        _write(descriptor, json.dumps([me.pid, me.create_time(), time.time() + seconds]))
        try:
            yield
        finally:
            _write(descriptor, "")
    finally:
        os.close(descriptor)


def _write(descriptor: int, note: str) -> None:
    os.pwrite(descriptor, note.ljust(_NOTE_BYTES).encode(), 0)  # A write in place works even on a full disk.


def _kill_if_overdue(note: bytes) -> None:
    with suppress(ValueError, psutil.NoSuchProcess):
        pid, started_at, deadline = json.loads(note)
        holder = psutil.Process(pid)
        if time.time() > deadline and abs(holder.create_time() - started_at) < 1:
            log.warning("Killing process %d, which has held the schedd's lock past its deadline", pid)
            holder.kill()
