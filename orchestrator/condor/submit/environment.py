"""The submitting shell's environment: how much of it a sweep keeps, and how a submit takes it on."""

import ctypes
import os
import re
import secrets
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase

import htcondor2

from orchestrator.condor import tickets
from orchestrator.condor.language import macros
from orchestrator.condor.language.macros import Commands
from orchestrator.core.sweeps.description import Block, Description
from orchestrator.errors import InputError

# Where the bindings, and the site's credential programs that they start, look for things.
CREDENTIAL_VARIABLES = ("KRB5CCNAME", "X509_USER_PROXY", "BEARER_TOKEN_FILE", "XDG_RUNTIME_DIR")
_CONNECTION = re.compile(
    r"PATH|HOME|USER|LOGNAME|TMPDIR|LD_LIBRARY_PATH|XDG_\w+|CONDOR_\w+|_CONDOR_.+|_condor_.+"
    r"|KRB5\w+|X509_\w+|SSL_CERT_\w+|BEARER_TOKEN\w*|SCITOKEN\w*"
)


def capture(blocks: Sequence[Block], environment: Mapping[str, str]) -> dict[str, str]:
    for name in named_variables(blocks):
        if re.search("[\n\r\ud800-\udfff]", environment.get(name, "")):
            raise InputError(f"$ENV({name}) has a line break or is not UTF-8. Pass it with getenv instead.")
    is_used = _visibility_test(blocks)
    return {
        name: value for name, value in environment.items() if is_used(name) or name in CREDENTIAL_VARIABLES
    }


def adopt(description: Description) -> None:
    """Move this process into the sweep's folder and environment, for good: call it in a child."""
    try:
        os.chdir(description.folder)
    except OSError as error:
        raise InputError(
            f"The sweep's folder {description.folder} cannot be entered: {error.strerror}. Restore it."
        ) from None
    htcondor2.param.get("SCHEDD_HOST")  # the configuration must be read from the service's environment
    is_used = _visibility_test(description.blocks)
    kept = {
        name: value for name, value in os.environ.items() if _CONNECTION.fullmatch(name) and not is_used(name)
    }
    own = tickets.with_live_cache(description.environment)
    os.environ.clear()
    os.environ.update(kept | own)
    reseed()


def reseed() -> None:
    """$RANDOM_INTEGER draws from lrand48, whose state every child would inherit from the same parent."""
    # HTCondor seeds it at its first draw, which would undo our seed. So draw once before.
    htcondor2.Submit("draw = $RANDOM_INTEGER(0,1)").expand("draw")
    ctypes.CDLL(None).srand48(ctypes.c_long(secrets.randbits(31)))


def named_variables(blocks: Iterable[Block]) -> set[str]:
    """The variables that `$ENV()` reads."""
    texts = (text for block in blocks for text in block.commands.values())
    return {match[1] for text in texts for match in macros.ENV_REFERENCE.finditer(text)}


def changed_variables(then: Description, now: Description) -> list[str]:
    """Compare only variables that the file names. `getenv = true` names none, so a new login is no change."""
    blocks = (*then.blocks, *now.blocks)
    named = named_variables(blocks)
    lists = {Commands(block.commands).text("getenv") or "false" for block in blocks}
    lists = {text for text in lists if "$" not in text and not _getenv_matches(text, "any name at all")}
    return sorted(
        name
        for name in {*then.environment, *now.environment} - set(CREDENTIAL_VARIABLES)
        if (name in named or any(_getenv_matches(text, name) for text in lists))
        and then.environment.get(name) != now.environment.get(name)
    )


def passed_on(getenv: str, environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if _getenv_matches(getenv, name)}


def _visibility_test(blocks: Sequence[Block]) -> Callable[[str], bool]:
    """A test for whether `getenv` or `$ENV()` can see a variable."""
    named = named_variables(blocks)
    lists: set[str] = set()
    for block in blocks:
        for text in block.commands.values():
            if "$ENV(" in macros.ENV_REFERENCE.sub("", text):  # its name is itself a macro
                lists.add("true")
        if getenv := Commands(block.commands).text("getenv"):
            lists.add("true" if "$" in getenv else getenv)  # a macro may differ from item to item
    return lambda name: name in named or any(_getenv_matches(text, name) for text in lists)


def _getenv_matches(text: str, name: str) -> bool:
    if text.lower() in ("true", "t", "1", "false", "f", "0"):
        return text.lower() in ("true", "t", "1")
    patterns = re.findall(r"[^,;\s]+", text.lower())
    wanted = [pattern for pattern in patterns if not pattern.startswith("!")] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("!")]
    return any(fnmatchcase(name.lower(), p) for p in wanted) and not any(
        fnmatchcase(name.lower(), p) for p in unwanted
    )
