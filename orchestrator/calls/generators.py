"""Random generators. A copy of one would give every job the same numbers, so none travels with its state."""

import hashlib
import os
import pickle
import random
import sys
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any

_streams: list[tuple[Any, bytes]] = []  # on a node, each generator with the seed that its items' come from
_item: list[Callable[[], bytes]] = []  # tells which item is under way


def kind_of(value: object) -> str | None:
    """Return "numpy" for a bit generator, which knows its seed, and "plain" for one that has only a state."""
    if isinstance(value, random.Random):
        return None if isinstance(value, random.SystemRandom) else "plain"
    numpy = sys.modules.get("numpy.random")
    if numpy is None:
        return None
    if isinstance(value, numpy.BitGenerator):
        return "numpy"
    return "plain" if isinstance(value, numpy.RandomState) else None


def the_global(library: str) -> Any:
    """The generator behind `random.random` or `numpy.random.random`."""
    return __import__(library, fromlist=["seed"]).uniform.__self__


def as_reference(value: object) -> Any:
    """Reduce a global generator to the node's own. Returns None for anything else."""
    for library in ("random", "numpy.random"):
        if library in sys.modules and kind_of(value) == "plain" and value is the_global(library):
            return the_global, (library,)
    return (type(value), ()) if isinstance(value, random.SystemRandom) else None


def seed_of(bit_generator: Any) -> bytes | None:
    """Return None if it was seeded by the system, whose seeds have 128 bits."""
    sequence = getattr(bit_generator, "seed_seq", None) or getattr(bit_generator, "_seed_seq", None)
    entropy = getattr(sequence, "entropy", None)
    if entropy is None or (isinstance(entropy, int) and entropy >= 2**80 and not _is_in_the_script(entropy)):
        return None
    numbers = entropy.tolist() if hasattr(entropy, "tolist") else entropy
    return repr((numbers, getattr(sequence, "spawn_key", ()))).encode()


def _is_in_the_script(number: int) -> bool:
    """NumPy's manual has users copy such a seed into their code."""
    main = sys.modules["__main__"]
    cells = [cell for cell in getattr(main, "In", ()) if isinstance(cell, str)]  # a notebook's
    if os.path.isfile(path := getattr(main, "__file__", "")):
        with open(path, errors="replace") as file:
            cells.append(file.read())
    return any(
        form in text.lower().replace("_", "") for text in cells for form in (f"{number}", f"{number:x}")
    )


def stream(kind: Callable[[], Any], seed: bytes | None) -> Any:
    """This stands for a generator in a pickle."""
    generator = kind()
    _streams.append((generator, seed or os.urandom(32)))
    return generator


def global_states() -> dict[str, bytes]:
    libraries = (library for library in ("random", "numpy.random") if library in sys.modules)
    return (
        {library: pickle.dumps(the_global(library).__getstate__()) for library in libraries} if _item else {}
    )


def adopt(values: Iterable[object], before: dict[str, bytes]) -> None:
    """Take on the generators that a module has made as it was imported, which it does in every job.

    `before` has the global ones' states before that. A call's own seed stays, unless the module sets one.
    """
    for value in values:
        generator: Any = (
            getattr(value, "bit_generator", value) if type(value).__name__ == "Generator" else value
        )
        is_known = any(generator is known for known, _ in _streams) or as_reference(generator)
        if kind_of(generator) and not is_known:
            draw = generator.random_raw if kind_of(generator) == "numpy" else generator.random
            _streams.append((generator, repr([float(draw()) for _ in range(4)]).encode()))
            if _item:
                _restart(*_streams[-1])
    for library, state in global_states().items():
        if before.get(library) != state:
            the_global(library).seed()


def begin(item: Callable[[], bytes]) -> None:
    """Give each generator the stream of this item. A module may have seeded the global ones, too."""
    _item[:] = [cache(item)]
    _seed_globals()
    for generator, seed in _streams:
        _restart(generator, seed)


def _seed_globals() -> None:
    for library in ("random", "numpy.random"):
        if library in sys.modules:
            the_global(library).seed()


def _restart(generator: Any, seed: bytes) -> None:
    digest = hashlib.sha256(hashlib.sha256(seed).digest() + _item[0]()).digest()
    if isinstance(generator, random.Random):
        generator.seed(digest)
    elif kind_of(generator) == "plain":
        generator.seed(list(digest))
    else:  # this also renews the seed that `spawn` starts from
        generator.__init__(int.from_bytes(digest))
