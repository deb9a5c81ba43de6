"""Release 0.2.0 wrote no outline of a function, so the short texts in its pickle stand in for one."""

import re

from orchestrator.core.records import python_source
from orchestrator.core.records.python_source import Outline

# pickle and marshal both put a mark and the length before a short text.
_TEXT = re.compile(rb"[\x8c\xda\xfaZz](?=([\x01-\xff])([ -~]{1,255}))")
_MOST_TEXTS = 2000


def of_pickle(content: bytes, path: str) -> Outline:
    """Nothing is unpickled. Code that the pickle holds names its file, which is then no module to import."""
    pairs = (match.groups() for match in _TEXT.finditer(content))
    found = (text[:size].decode() for (size,), text in pairs if len(text) >= size)
    texts = list(dict.fromkeys(found))[:_MOST_TEXTS]
    scripts = {text.rpartition("/")[2].removesuffix(".py") for text in texts if text.endswith(".py")}
    mentions = (f"mention({text!a})" for text in texts if "." in text and not text.endswith(".py"))
    outline = python_source.outline("\n".join(mentions), path, is_main=True) or Outline()
    names = (text for text in texts if all(map(str.isidentifier, text.split("."))) and text not in scripts)
    outline.imports += map(python_source.Import, names)
    return outline
