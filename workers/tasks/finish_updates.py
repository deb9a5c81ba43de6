"""Apply the rest of a large update whose command was broken off after its commit."""

from orchestrator.store.sweeps import large_updates, sweeps
from workers.runtime import isolation
from workers.runtime.context import Context


def finish_updates(context: Context) -> list[str]:
    """Each sweep gets one slice, and then the other tasks have their turn."""
    with context.store.read() as session:
        waiting = large_updates.broken_off(session, context.name, context.clock())
    has_more = False
    for known in waiting:
        context.store.give_way()
        with isolation.alone(context, known):
            with context.store.write() as session:
                sweep = sweeps.by_id(session, known.id)
                if sweep.update_id is not None:
                    large_updates.apply_slice(session, sweep, context.clock())
            has_more |= sweep.update_id is not None
    return ["finish_updates"] if has_more else []
