"""One interpreter for all of a bundle's calls, so that they import and unpickle once.

It gets each call as a line of JSON, and answers with an exit code. If it dies, that is the end of the
call under way, and the next call starts another.
"""

import _signal as signal  # type: ignore[import-not-found]
import _socket
import json
import os
import select
import time

from . import packs
from .children import HARMLESS, has_ended, send, spawn, wait_for
from .launcher import CATCHABLE, end_like
from .workplace import OUTBOX, Workplace

PACK = OUTBOX + "/calls"  # its keys are `INDEX KIND`
SERVE = "--serve"  # as the last argument: calls come on the file descriptor 3
_LOOK_SECONDS = 0.1  # the longest wait between two looks at the signals and the time limit


class Resident:
    def __init__(self, scratch: str, *, sandboxed: bool) -> None:
        """Call in the bundle's folder."""
        self.scratch = scratch
        self.sandboxed = sandboxed
        self.pack = packs.open_to_add(PACK)[0]
        self.paths = [os.path.join(scratch, ".htco-" + kind) for kind in packs.KINDS]
        flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        self.files = [os.open(path, flags, 0o600) for path in self.paths]
        for path in self.paths[:2]:
            os.unlink(path)
        self.child = 0

    def _start(self, place: Workplace, environment: "dict[bytes, bytes]", blocked: "set[int]") -> None:
        program = place.command[0]
        if self.sandboxed:  # its files lie beside the job's copy, not in the item's folder
            program = os.path.join(self.scratch, os.path.basename(program))
            os.chmod(program, 0o700)
        self.line, theirs = _socket.socketpair()
        streams = [place.descriptors[0], *self.files[:2], theirs.fileno()]
        try:
            self.child = spawn([program, *place.command[1:], SERVE], environment, streams, blocked)
        finally:
            theirs.close()

    def call(
        self, place: Workplace, environment: "dict[bytes, bytes]", blocked: "set[int]", deadline: float
    ) -> "tuple[int, bool]":
        """Make one call. Returns its wait status, and whether it ran out of time."""
        if self.child and has_ended(self.child):
            self.stop()
        if not self.child:
            own = {os.fsencode(name): os.fsencode(text) for name, text in place.item["environment"].items()}
            self._start(place, {**environment, **own}, blocked)
        request = [place.command, place.folder, place.item["environment"], self.paths[2]]
        try:
            self.line.sendall(json.dumps(request).encode() + b"\n", _socket.MSG_NOSIGNAL)
            answer = self._answer(deadline)
        except OSError:
            answer = b""
        if answer:
            return answer[0] << 8, False
        child, self.child = self.child, 0
        self.line.close()
        return wait_for(child, deadline)

    def _answer(self, deadline: float) -> bytes:
        while True:
            is_ready = select.select([self.line], [], [], _LOOK_SECONDS)[0]
            caught = signal.sigtimedwait(CATCHABLE, 0)
            if caught and caught.si_signo not in HARMLESS:
                send(self.child, caught.si_signo)
                self.line.close()
                wait_for(self.child, deadline)
                end_like(caught.si_signo)
            if is_ready:
                return self.line.recv(1)
            if time.monotonic() > deadline or has_ended(self.child):
                return b""

    def keep(self, index: int) -> None:
        """Move what the call wrote into the pack."""
        for kind, file in zip(packs.KINDS, self.files):
            length = os.fstat(file).st_size
            if length:
                packs.add(self.pack, f"{index} {kind}", file, 0, length)
                os.ftruncate(file, 0)
        self.pack.flush()

    def stop(self) -> None:
        """Close the interpreter's line, and give it a moment for its exit handlers."""
        if self.child:
            self.line.close()
            wait_for(self.child, time.monotonic() + 5)
            self.child = 0

    def close(self) -> None:
        self.stop()
        self.pack.close()
