"""Find the functions of release 0.2.0 whose jobs all drew the same random numbers. Nothing is unpickled."""

import mmap
import re
from contextlib import suppress

from orchestrator.core.sweeps.description import Description
from orchestrator.system.patience import ask, patiently

REASON = "release 0.2.0 gave its jobs the same random numbers"
# The state of a `random.Random` is the number 3 and a long tuple of integers.
_PYTHONS = re.compile(rb"K\x03\((?:J.{4}|\x8a\x05.{5}|M..|K.){100}", re.DOTALL)
_DRAWS = re.compile(rb"[\x8c\xda\xfaZz]\x03rvs")  # as a name by itself, which a docstring's is not
_NAME = re.compile(rb"\x8c[\x01-\x60]([A-Za-z_][\w.]*)(?=\x94)")
_SEEDS_AT_IMPORT = re.compile(
    rb"^(?!def |class )\w.*\b(seed|default_rng|RandomState|Random)\( *[^) ]", re.MULTILINE
)


def are_in(description: Description) -> bool:
    if not (description.function or "").startswith("function-"):
        return False
    with suppress(OSError, ValueError):
        return patiently(lambda: _look(description))
    return False


def _look(description: Description) -> bool:
    with (
        ask(lambda path: open(path, "rb"), f"{description.private_folder}/{description.function}") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data,
    ):
        names = {found.decode() for found in _NAME.findall(data)}
        # Each distribution of SciPy's holds a generator, which only `rvs` draws from.
        is_unused = any(name.startswith("scipy.stats") for name in names) and not _DRAWS.search(data)
        if _PYTHONS.search(data) or ("numpy.random._pickle" in names and not is_unused):
            return True
    for name in sorted(names)[:1000]:
        with suppress(OSError), open(f"{description.folder}/{name.replace('.', '/')}.py", "rb") as module:
            if _SEEDS_AT_IMPORT.search(module.read()):
                return True
    return False
