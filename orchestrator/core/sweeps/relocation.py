"""A project that has moved: its old and new place, and the paths that follow it."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

_SLACK_SECONDS = 300  # between the clocks of a schedd and a file server
_PLAIN_PATH = re.compile(r"[\w@%+=./-]+")


@dataclass(frozen=True)
class Move:
    old: str
    new: str
    is_old_gone: bool = True  # otherwise a link there leads to the new place

    @classmethod
    def of(cls, old_folder: str, new_folder: str, is_gone: Callable[[str], bool]) -> "Move":
        """A folder that has kept its name has moved with the one above it, if that is gone too."""
        old, new = PurePath(old_folder), PurePath(new_folder)
        while old.name == new.name and len(new.parts) > 2 and is_gone(str(old.parent)):
            old, new = old.parent, new.parent
        return cls(str(old), str(new))

    @property
    def reaches_texts(self) -> bool:
        """A path with blanks or signs would change the meaning of a command that it is put into."""
        return self.is_old_gone and _PLAIN_PATH.fullmatch(self.new) is not None

    def path(self, path: str) -> str:
        return self.new + path[len(self.old) :] if PurePath(path).is_relative_to(self.old) else path

    def within(self, value: Any) -> Any:
        """A copy of JSON-like data, with the new place wherever a path starts at the old one."""
        if isinstance(value, dict):
            return {self.path(key): self.within(inner) for key, inner in value.items()}
        if isinstance(value, list):
            return list(map(self.within, value))
        if isinstance(value, str):
            return re.sub(rf"(?<![\w./-]){re.escape(self.old)}(?![\w.@%+-])", lambda _: self.new, value)
        return value


def is_its_file(modified_at: float, started_at: float | None, ended_at: float | None) -> bool:
    """A move keeps a file's time. Another project's file of that name would have another."""
    return (started_at or 0) - _SLACK_SECONDS <= modified_at <= (ended_at or 0) + _SLACK_SECONDS
