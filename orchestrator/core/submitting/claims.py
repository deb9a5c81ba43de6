"""When to have the schedd keep a slot for the next job, which would otherwise wait for the negotiator.

The schedd looks at a kept slot only when it is prompted, or every five minutes. So a recount has to follow
both a submit, to start the job there, and the end of the time, to give the slot back.
"""

from collections.abc import Mapping

from orchestrator.core.sweeps.description import Description

KEEP_SECONDS = 17
GIVE_BACK_SECONDS = KEEP_SECONDS + 2  # the schedd counts in whole seconds


def has_own_setting(description: Description, changes: Mapping[str, str]) -> bool:
    return any(
        name.lower().replace("_", "").removeprefix("my.").lstrip("+") == "keepclaimidle"
        for commands in (changes, *(block.commands for block in description.blocks))
        for name in commands
    )
