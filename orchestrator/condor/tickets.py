"""Which Kerberos cache is alive. Each login has its own, and takes it along when it ends.

A cache is named as in KRB5CCNAME, and the default one by an empty name. Every command may import this,
so it does without the bindings.
"""

import os
import subprocess
from collections.abc import Mapping

VARIABLE = "KRB5CCNAME"


def own_cache() -> str:
    return os.environ.get(VARIABLE, "")


def is_alive(cache: str) -> bool:
    environment = {name: value for name, value in os.environ.items() if name != VARIABLE}
    try:
        listing = subprocess.run(
            ["klist", "-s"],
            env=environment | ({VARIABLE: cache} if cache else {}),
            capture_output=True,
            timeout=5,
        )
    except subprocess.TimeoutExpired:
        return False
    except OSError:  # without klist, only a file can be judged
        return os.path.isfile(cache.removeprefix("FILE:"))
    return listing.returncode == 0


def with_live_cache(environment: Mapping[str, str]) -> dict[str, str]:
    """A sweep keeps the cache that it was submitted with while that lives, and then takes this process's."""
    kept = environment.get(VARIABLE, "")
    if kept == own_cache() or is_alive(kept) or not is_alive(own_cache()):
        return dict(environment)
    others = {name: value for name, value in environment.items() if name != VARIABLE}
    return others | ({VARIABLE: own_cache()} if own_cache() else {})
