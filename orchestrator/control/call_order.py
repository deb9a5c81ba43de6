"""The order in which a function's inputs were last given. Items keep their index, so the two can differ."""

from array import array
from collections.abc import Sequence
from pathlib import Path

from orchestrator.inputs.mapped import folder
from orchestrator.store.tables import Sweep


def _path(sweep: Sweep) -> Path:
    """Earlier sweeps of the same name share the folder."""
    return Path(sweep.description.private_folder, f"order-{sweep.created_at:.6f}")


def remember(sweep: Sweep, indexes: Sequence[int]) -> None:
    with folder.writing(_path(sweep)) as file:
        file.write(array("i", indexes).tobytes())


def given(sweep: Sweep) -> Sequence[int]:
    """Empty for a sweep that was given its inputs only once."""
    return array("i", _path(sweep).read_bytes() if _path(sweep).exists() else b"")
