"""`transfer_output_remaps`, read and applied as HTCondor does."""

import os
import re
from collections.abc import Mapping

# A backslash escapes only the sign that would end that half: `=` in a name, `;` in a target.
_RULE = re.compile(r"((?:\\=|[^=;])*)=((?:\\;|[^;])*)")
_MAX_STEPS = 128  # HTCondor's MAX_REMAP_RECURSIONS


def parse(text: str) -> dict[str, str]:
    """Return each name's target. Of two rules for one name, the first counts."""
    rules: dict[str, str] = {}
    for name, target in _RULE.findall(text.strip().strip('"')):
        rules.setdefault(name.strip().replace("\\=", "="), target.strip().replace("\\;", ";"))
    return rules


def apply(rules: Mapping[str, str], name: str, steps: int = _MAX_STEPS) -> str:
    """A target is looked up again, and a file without a rule follows the rule of its folder."""
    if not rules or not steps:
        return name
    if name in rules:
        return apply(rules, rules[name], steps - 1)
    folder, _, entry = name.rpartition("/")
    if folder and (moved := apply(rules, folder, steps - 1)) != folder:
        return os.path.join(moved, entry)
    return name
