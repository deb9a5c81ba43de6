"""One interpreter for all of a lane's calls, so that they import and unpickle once.

It gets each call as a line of JSON, and answers with an exit code. If it dies, that is the end of the
call under way, and the next call starts another.
"""

import _socket
import json
import os
import time

from . import packs
from .children import has_ended, reap, spawn
from .workplace import OUTBOX, Workplace

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import IO

PACK = OUTBOX + "/calls"  # its keys are `INDEX KIND`
SERVE = "--serve"  # as the last argument: calls come on the file descriptor 3


class Resident:
    def __init__(self, pack: "IO[bytes]", scratch: str, lane: int, *, sandboxed: bool) -> None:
        self.pack = pack
        self.scratch = scratch
        self.sandboxed = sandboxed
        self.paths = [os.path.join(scratch, f".htco-{lane}-{kind}") for kind in packs.KINDS]
        flags = os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND
        self.files = [os.open(path, flags, 0o600) for path in self.paths]
        for path in self.paths[:2]:
            os.unlink(path)
        self.child = 0
        self.line: _socket.socket | None = None

    def _start(self, place: Workplace, environment: "dict[bytes, bytes]", blocked: "set[int]") -> None:
        program = place.command[0]
        if self.sandboxed:  # its files lie beside the job's copy, not in the item's folder
            program = os.path.join(self.scratch, os.path.basename(program))
            os.chmod(program, 0o700)
        ours, theirs = _socket.socketpair()
        streams = [place.descriptors[0], *self.files[:2], theirs.fileno()]
        try:
            self.child = spawn([program, *place.command[1:], SERVE], environment, streams, blocked)
        finally:
            theirs.close()
        self.line = ours

    def call(self, place: Workplace, environment: "dict[bytes, bytes]", blocked: "set[int]") -> int:
        """Begin a call. Returns the id of the process that makes it."""
        if self.child and has_ended(self.child):
            self.reap()
        if not self.child:
            own = {os.fsencode(name): os.fsencode(text) for name, text in place.item["environment"].items()}
            self._start(place, {**environment, **own}, blocked)
        request = [place.command, place.folder, place.item["environment"], self.paths[2]]
        try:
            if self.line:
                self.line.sendall(json.dumps(request).encode() + b"\n", _socket.MSG_NOSIGNAL)
        except OSError:
            self.hang_up()
        return self.child

    def answer(self) -> "int | None":
        """The call's end as a wait status, if the interpreter has told of it."""
        try:
            said = self.line.recv(1, _socket.MSG_DONTWAIT) if self.line else b""
        except BlockingIOError:
            return None
        except OSError:
            said = b""
        if said:
            return said[0] << 8
        self.hang_up()
        return None

    def keep(self, index: int) -> None:
        """Move what the call wrote into the pack."""
        for kind, file in zip(packs.KINDS, self.files):
            length = os.fstat(file).st_size
            if length:
                packs.add(self.pack, f"{index} {kind}", file, 0, length)
                os.ftruncate(file, 0)
        self.pack.flush()

    def hang_up(self) -> None:
        """This tells the interpreter to leave."""
        if self.line:
            self.line.close()
        self.line = None

    def reap(self) -> int:
        self.hang_up()
        child, self.child = self.child, 0
        return reap(child)

    def leave(self, deadline: float) -> None:
        """Give the interpreter a moment for its exit handlers."""
        while self.child and not has_ended(self.child) and time.monotonic() < deadline:
            time.sleep(0.005)
        if self.child:
            self.reap()
