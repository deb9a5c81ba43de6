"""Run large HTCondor sweeps under a queue cap. Only what is named here is public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.version import VERSION
from orchestrator.views import Attempt, Event, Failure, Item, Logs, Message, Status

if TYPE_CHECKING:
    from orchestrator.api import Sweep, submit, sweeps
    from orchestrator.api import map as map

__version__ = VERSION

# `map` is public too, but `from orchestrator import *` must not hide Python's own.
__all__ = [
    "Attempt",
    "Event",
    "Failure",
    "HtcoError",
    "InputError",
    "Item",
    "Logs",
    "Message",
    "Status",
    "Sweep",
    "UnavailableError",
    "submit",
    "sweeps",
]


def __getattr__(name: str) -> Any:
    # On first use, so that importing the pure core does not bring in the database.
    if name in __all__ or name == "map":
        return getattr(import_module("orchestrator.api"), name)
    raise AttributeError(f"module 'orchestrator' has no attribute {name!r}")


def __dir__() -> list[str]:
    return [*__all__, "map", "__version__"]
