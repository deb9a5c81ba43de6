"""The service's own Redis: no disk, no TCP, one socket in a private folder."""

import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path


class PrivateRedis:
    def __init__(self, program: str) -> None:
        self._program = program
        # A socket's path must be short and local, which the state folder and TMPDIR may not be.
        self.socket = Path(tempfile.mkdtemp(prefix="htco-", dir="/tmp")) / "redis.sock"

    def run(self) -> None:
        folder = self.socket.parent
        folder.mkdir(mode=0o700, exist_ok=True)  # a cleaner of /tmp may have removed it
        if folder.lstat().st_uid != os.geteuid():
            raise SystemExit(f"{folder} now belongs to another user. Restart the service.")
        settings = {"port": 0, "unixsocket": self.socket, "unixsocketperm": 700, "dir": folder}
        quiet = {"save": "", "appendonly": "no", "loglevel": "warning", "logfile": os.devnull, "hz": 2}
        arguments = [str(word) for name, value in (settings | quiet).items() for word in (f"--{name}", value)]
        os.execv(self._program, [self._program, *arguments])


def remove_folder(socket: str | Path) -> None:
    folder = Path(socket).parent
    with suppress(OSError):
        if folder.name.startswith("htco-") and folder.lstat().st_uid == os.geteuid():
            shutil.rmtree(folder)
