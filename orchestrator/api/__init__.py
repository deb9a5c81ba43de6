"""The Python API. The commands are a thin layer over it.

Only what `orchestrator` itself exports is promised. The other functions here serve the commands.

Modules that need the HTCondor bindings or Redis are imported where they are used, so that looking
at a sweep starts quickly.
"""

from orchestrator.api import trying
from orchestrator.api.choices import choice
from orchestrator.api.looking import (
    collect,
    diagnose,
    events,
    follow_output,
    glance,
    group_page,
    hosts,
    is_watched,
    item,
    overview,
    plan_retry,
    remarks,
    resources,
    usage,
    watched_failures,
    watched_report,
    watched_status,
    why_none,
)
from orchestrator.api.opening import open_state
from orchestrator.api.serving import adopt, clean, doctor, monitoring, reset_fallbacks
from orchestrator.api.starting import (
    load,
    map,
    map_command,
    plan_submit,
    submit,
    submit_file_for,
)
from orchestrator.api.sweep import Sweep, latest_first, sweeps

__all__ = [
    "Sweep",
    "adopt",
    "choice",
    "clean",
    "collect",
    "diagnose",
    "doctor",
    "events",
    "follow_output",
    "glance",
    "group_page",
    "hosts",
    "is_watched",
    "item",
    "latest_first",
    "load",
    "map",
    "map_command",
    "monitoring",
    "open_state",
    "overview",
    "plan_retry",
    "plan_submit",
    "remarks",
    "reset_fallbacks",
    "resources",
    "submit",
    "submit_file_for",
    "sweeps",
    "trying",
    "usage",
    "watched_failures",
    "watched_report",
    "watched_status",
    "why_none",
]
