"""What a check reports."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Finding:
    is_error: bool  # true only of what is certain to fail
    message: str


def error(message: str) -> Finding:
    return Finding(True, message)


def warning(message: str) -> Finding:
    return Finding(False, message)
