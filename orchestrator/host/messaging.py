"""Send a message to a URL, through Apprise. No error or log line may show the URL: it holds a secret."""

import json
import logging
import sys
from collections.abc import Sequence
from typing import Any

from orchestrator.core.sweeps.notices import masked
from orchestrator.errors import InputError


def _service(url: str) -> Any:
    try:
        import apprise
    except ImportError:
        raise InputError(
            "--notify needs Apprise. In htco's checkout, run `pip install '.[notify]'`."
        ) from None
    logging.getLogger("apprise").disabled = True
    return apprise.Apprise.instantiate(url)


def check_urls(urls: Sequence[str]) -> None:
    for url in urls:
        if _service(url) is None:
            raise InputError(
                f"Apprise cannot use the URL {masked(url)} given for notify. Check its service's form."
            )


def main() -> None:
    """Send one message. It comes through a pipe, since anybody can see a command line."""
    url, title, body = json.load(sys.stdin)
    sys.exit(not _service(url).notify(title=title, body=body))


if __name__ == "__main__":
    main()
