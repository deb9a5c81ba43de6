"""When to have the schedd keep a slot for the next job, which would otherwise wait for the negotiator.

The schedd looks at a kept slot only when it is prompted, or every five minutes. So a recount has to follow
both a submit, to start the job there, and the end of the time, to give the slot back.
"""

from collections.abc import Mapping

from orchestrator.core.submitting.recounts import MIN_GAP_SECONDS
from orchestrator.core.sweeps.description import Description

KEEP_SECONDS = 13
FREED_SECONDS = (
    KEEP_SECONDS + 2
)  # a recount gives back a slot this old, since the schedd counts whole seconds
GIVE_BACK_SECONDS = 19  # waiting this long lets one recount serve the slots of several seconds


def seconds_to_give_back(first_end: float, recounted_at: float, now: float) -> float:
    """`first_end` is that of the first job whose slot the last recount has left."""
    return max(first_end + GIVE_BACK_SECONDS, recounted_at + MIN_GAP_SECONDS) - now


def has_own_setting(description: Description, changes: Mapping[str, str]) -> bool:
    return any(
        name.lower().replace("_", "").removeprefix("my.").lstrip("+") == "keepclaimidle"
        for commands in (changes, *(block.commands for block in description.blocks))
        for name in commands
    )
