"""Which tasks react to which moves, and the scan of SQL that stands in when the stream has lost one."""

from collections.abc import Mapping, Sequence

from orchestrator.core.lifecycle.states import NextStep, SweepState, WorkFolder
from orchestrator.store import moves
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs
from orchestrator.store.stream import MovesEntry
from orchestrator.store.sweeps import large_updates, notices, sweeps
from orchestrator.store.tables import Schedd

# Tasks are sent in this order. Those of the first line take turns at the schedd, under its lock.
AT_THE_SCHEDD = ("poll", "recover", "top_up", "repair")
BESIDE_IT = (
    "feed_bundles",
    "fetch",
    "deliver",
    "watch",
    "finish_updates",
    "merge",
    "judge",
    "notify",
    "look_at_pool",
    "record_usage",
)
# These run beside the schedd's lock too.
FOR_THE_GROUP = ("publish_feed", "read_feeds", "follow_history", "review_group")

REACTIONS: Mapping[str, tuple[str, ...]] = {
    "job:idle": ("top_up",),  # a submit whose outcome was not known is confirmed
    "job:running": ("top_up", "watch", "feed_bundles"),  # one job fewer is idle, which max_idle counts
    "step:undecided": ("recover",),
    "step:fetching": ("fetch",),
    "step:delivering": ("deliver", "top_up"),
    "step:closed": ("top_up", "deliver"),  # there is room, and its items may be pending again
    "item:done": ("merge",),
    "item:failed": ("merge",),
    "item:cancelled": ("merge",),
    "item:unknown": ("merge",),
    "demand:ready": ("top_up",),
    "plan:closed": ("top_up",),  # another job has to take over from it
    "plan:deaf": ("recover",),
    "folder:none": ("top_up",),
    moves.NOTICE_POSTED: ("notify",),
    "sweep:active": ("top_up",),
    "sweep:halted": ("recover",),  # its idle jobs are withdrawn
    "sweep:done": ("merge", "judge", "recover"),  # the placeholder job leaves with the last sweep
    "sweep:failed": ("merge", "judge", "recover"),
    "sweep:cancelled": ("merge", "judge", "recover"),
}
ON_EVERY_SCHEDD = ("merge", "judge")  # a child may be on another schedd than its parents


def to_entries(entries: Sequence[MovesEntry], schedd: str, *, has_feed: bool = False) -> list[str]:
    wanted = {
        task
        for entry in entries
        for move in entry.moves
        for task in REACTIONS.get(move, ())
        if entry.schedd == schedd or task in ON_EVERY_SCHEDD
    }
    # The service may leave soon after a sweep's end or halt, and the group must have heard of that.
    if has_feed and any(move.startswith("sweep:") for entry in entries for move in entry.moves):
        wanted.add("publish_feed")
    return [task for task in (*AT_THE_SCHEDD, *BESIDE_IT, *FOR_THE_GROUP) if task in wanted]


def outstanding(session: Session, schedd: Schedd, now: float, *, is_tick: bool) -> list[str]:
    """Return the tasks for which SQL shows work. This also finds commands' writes, which bypass Redis."""
    unfinished = sweeps.unfinished(session, schedd.name)
    states = {sweep.state for sweep in unfinished}
    steps = jobs.next_steps(session, schedd.name)
    wanted = {
        "recover": steps & {NextStep.UNDECIDED, NextStep.ORDERED}
        or schedd.wants_recount
        or (schedd.has_placeholder and not unfinished)
        or (is_tick and unfinished)
        or SweepState.CANCELLING in states,
        "top_up": states & {SweepState.ACTIVE, SweepState.WAITING},
        "feed_bundles": any(sweep.work_folder is WorkFolder.IN_USE for sweep in unfinished),
        "fetch": NextStep.FETCHING in steps,
        "deliver": NextStep.DELIVERING in steps
        or any(sweep.work_folder is not WorkFolder.NONE for sweep in unfinished),
        "merge": any(sweep.parent_ids for sweep in unfinished),
        "watch": is_tick and steps,
        "judge": is_tick or sweeps.to_refresh(session, schedd.name),
        "finish_updates": large_updates.broken_off(session, schedd.name, now),
        "notify": notices.waiting(session, schedd.name),
        "look_at_pool": is_tick and SweepState.ACTIVE in states,
    }
    return [task for task, is_wanted in wanted.items() if is_wanted]
