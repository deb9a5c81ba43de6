"""What a sweep runs, resolved once at submit time. Both types are stored as JSON."""

from dataclasses import dataclass, field


@dataclass(frozen=True, kw_only=True)
class Block:
    """The submit commands in force at one `queue` statement, with their macros unexpanded."""

    commands: dict[str, str]


@dataclass(frozen=True, kw_only=True)
class Description:
    folder: str
    environment: dict[str, str]  # only as much as the commands use
    blocks: tuple[Block, ...]
    max_queued: int | None = None  # the file's max_materialize
    max_idle: int | None = None


@dataclass(frozen=True, kw_only=True)
class Row:
    """One item's share of the description."""

    block: int = 0
    params: dict[str, str] = field(default_factory=dict)  # as users see them
    macros: dict[str, str] = field(default_factory=dict)  # built-in macros that the index does not imply
