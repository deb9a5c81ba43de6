"""Follow the stdout and stderr of an item's job while it runs."""

import codecs
import os
import selectors
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import IO, Any

from orchestrator.condor.connection import default_name
from orchestrator.condor.language import paths
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.errors import UnavailableError
from orchestrator.files import streams
from orchestrator.files.call_packs import Packs
from orchestrator.files.streams import Run, Stream
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.sweeps import sweeps

_LOOK_SECONDS = 0.5
_BYTES = 2**20  # the size of one read, and the most that is shown of what a job wrote earlier
_RETRY_SECONDS = 2  # each start of condor_tail asks the schedd
_STREAMS: tuple[Stream, ...] = ("output", "error")


class _Reader:
    """Reads one stream of one run. What came through condor_tail is not shown again from the file."""

    def __init__(self, path: str | None) -> None:
        self.was_tailed = False
        self.path = path
        self._count = 0
        self._last = b""
        self._offset: int | None = None
        self._decode = codecs.getincrementaldecoder("utf-8")("replace").decode

    def take(self, data: bytes) -> str:
        self._count += len(data)
        self._last = (self._last + data)[-4096:]
        return self._decode(data)

    def from_file(self) -> Iterator[str]:
        if not self.path or not os.path.isfile(self.path):
            return
        with suppress(OSError), open(self.path, "rb") as file:
            size = os.fstat(file.fileno()).st_size
            if self._offset is None:
                file.seek(max(0, self._count - len(self._last)))
                if self._last and file.read(len(self._last)) == self._last:
                    self._offset = self._count
                else:  # condor_tail began somewhere in the middle, or was not used
                    start = file.seek(max(0, size - _BYTES))
                    found = file.read().rfind(self._last) if self._last else -1
                    self._offset = start + (0 if found < 0 else found + len(self._last))
            file.seek(0 if size < self._offset else self._offset)  # a rerun has begun it afresh
            while data := file.read(_BYTES):
                self._offset = file.tell()
                yield self._decode(data)

    def from_record(self, pack: IO[bytes], length: int) -> Iterator[str]:
        shown = max(self._offset or self._count, length - _BYTES)
        pack.seek(shown, os.SEEK_CUR)
        yield self._decode(pack.read(max(0, length - shown)))


def follow(store: Store, name: str, index: int) -> Iterator[tuple[Stream, str]]:
    """Yield an item's output until it has ended, through evictions and retries. Waits for its start."""
    readers: dict[Stream, _Reader] = {}
    following = None
    while True:
        with store.read() as session:
            sweep = sweeps.get(session, name)
            item = sweeps.item(session, sweep, index)
            job = attempts.last_jobs(session, sweep.id, [index]).get(index)
            run = streams.run_of(session, sweep, item, job) if job else None
        if job and run and (item.state.is_final or item.state is ItemState.RUNNING or following):
            if run.recipe.description.packs_streams and item.state.is_final:
                yield from _rest_of_packed(run, attempts.stamp(job.id, job.submitted_at), readers)
            if following != (job.id, job.starts):
                following = (job.id, job.starts)
                readers = {stream: _Reader(run.path(stream)) for stream in _STREAMS}
            is_local = not job.spooled and _is_written_here(run, readers, job.started_at or 0)
            if (
                not is_local
                and not job.state.is_final
                and not job.bundled
                and item.state is ItemState.RUNNING
            ):
                yield from _through_condor(sweep.schedd, str(job.job_id), readers)
            elif is_local or item.state.is_final:
                yield from ((stream, text) for stream in _STREAMS for text in readers[stream].from_file())
        if item.state.is_final:
            return
        time.sleep(_LOOK_SECONDS)


def _rest_of_packed(run: Run, stamp: str, readers: dict[Stream, _Reader]) -> Iterator[tuple[Stream, str]]:
    """An ended item's output is read from its pack, since its own files are gone by now."""
    records = Packs(run.recipe.description)
    for stream in _STREAMS:
        with records.opened(run.index, stamp, stream) as found:
            if found:
                yield from ((stream, text) for text in readers.get(stream, _Reader(None)).from_record(*found))


def _is_written_here(run: Run, readers: dict[Stream, _Reader], started_at: float) -> bool:
    """With should_transfer_files = IF_NEEDED, only the files show whether the job writes them here."""
    job = run.commands(("should_transfer_files", "stream_output"))
    if paths.is_false(job.get("should_transfer_files")) or not paths.is_false(
        job.get("stream_output", "false")
    ):
        return True
    there = [
        os.stat(reader.path) for reader in readers.values() if reader.path and os.path.isfile(reader.path)
    ]
    return any(status.st_size and status.st_mtime >= started_at for status in there)


def _through_condor(schedd: str, job_id: str, readers: dict[Stream, _Reader]) -> Iterator[tuple[Stream, str]]:
    """Yield output until the job ends. condor_tail cannot resume at an offset, so each run gets one."""
    if any(reader.was_tailed for reader in readers.values()):
        return
    program = shutil.which("condor_tail")
    if program is None:
        raise UnavailableError(
            "The job's output is on its machine, and condor_tail is not on PATH. Use an access point."
        )
    command = [
        program,
        *([] if schedd == default_name() else ["-name", schedd]),
        "-follow",
        "-maxbytes",
        str(_BYTES),
    ]
    with ExitStack() as stack, selectors.DefaultSelector() as selector:
        # condor_tail prints whatever it fetches to stdout, so each stream needs a process of its own.
        for stream, flags in zip(_STREAMS, ([], ["-no-stdout", "-stderr"]), strict=True):
            if readers[stream].path:
                quiet: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
                tail = stack.enter_context(
                    subprocess.Popen([*command, *flags, job_id], stdout=subprocess.PIPE, **quiet)
                )
                stack.callback(tail.terminate)
                assert tail.stdout is not None
                selector.register(tail.stdout, selectors.EVENT_READ, stream)
        while selector.get_map():
            for key, _ in selector.select():
                if data := os.read(key.fd, _BYTES):
                    readers[key.data].was_tailed = True
                    yield key.data, readers[key.data].take(data)
                else:
                    selector.unregister(key.fileobj)
    time.sleep(_RETRY_SECONDS)
