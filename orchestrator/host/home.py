"""The state folder: where it is, what is in it, and which host may write to it."""

import os
import secrets
import socket
import time
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

from orchestrator.errors import HtcoError, InputError
from orchestrator.system import atomic

ALIVE_SECONDS = 120  # the service touches its announcement far more often than this


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def locate(cls) -> "Home":
        state = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state") / "htco"
        return cls(Path(os.environ.get("HTCO_HOME") or state).expanduser().absolute())

    @property
    def config(self) -> Path:
        return self.path / "config.toml"

    @property
    def log(self) -> Path:
        return self.path / "service.log"

    @property
    def has_work(self) -> Path:
        """This file is there while the service is wanted, also after a kill or a reboot."""
        return self.path / "has-work"

    @cached_property
    def id(self) -> str:
        """The id tells this service's jobs and Redis keys from those of any other."""
        return self.write_once("id", secrets.token_hex(6))

    @property
    def has_id(self) -> bool:
        return (self.path / "id").exists()

    @property
    def host(self) -> str:
        return self.write_once("host", socket.gethostname())

    @property
    def is_served_here(self) -> bool:
        return self.host == socket.gethostname()

    def schedd_folder(self, name: str) -> Path:
        """The folder holds that schedd's lock, heartbeat and event logs."""
        folder = self.path / "schedds" / quote(name, safe="@").replace("%", "+")
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    def wake(self, schedd: str) -> None:
        """Ask for an early poll."""
        (self.schedd_folder(schedd) / "wake").touch()

    def prepare(self) -> None:
        """Whoever can write here can run code as this user, so nobody else may."""
        try:
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
            status = self.path.stat()
            if status.st_uid != os.geteuid():
                raise InputError(
                    f"{self.path} belongs to another user. Set HTCO_HOME to a folder of your own."
                )
            if status.st_mode & 0o077:
                self.path.chmod(0o700)
        except OSError as error:
            raise InputError(
                f"The state folder {self.path} cannot be used: {error.strerror}. Set HTCO_HOME to another."
            ) from error

    def claim(self) -> None:
        """Login nodes share home folders but not always locks, so only one host may write."""
        self.prepare()
        if not self.is_served_here:
            raise HtcoError(f"The state folder {self.path} is served from {self.host}. {self.way_on()}")

    @property
    def shows_a_live_service(self) -> bool:
        """The announcement's age is all that another host can tell of the service."""
        try:
            return time.time() - (self.path / "service.json").stat().st_mtime < ALIVE_SECONDS
        except FileNotFoundError:
            return False

    def way_on(self) -> str:
        """Tell somebody who has landed on another login node how to go on."""
        if self.shows_a_live_service:
            return (
                f"It is running there, so go on with `ssh {self.host}`. To move it here, run `htco stop` "
                "there and then `htco adopt` here."
            )
        return (
            "It is not running there. Move it here with `htco adopt`, and go on with `htco wait NAME`; "
            f"or go on with `ssh {self.host}`."
        )

    def replace(self, name: str, content: str) -> None:
        with atomic.writing(self.path / name) as file:
            file.write(os.fsencode(content + "\n"))

    def write_once(self, name: str, content: str) -> str:
        path = self.path / name
        if not path.exists():
            with atomic.writing(path, replace=False) as file:
                file.write(os.fsencode(content + "\n"))
        return path.read_text().strip()
