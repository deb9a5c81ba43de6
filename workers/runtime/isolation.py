"""Keep one sweep's trouble from holding up the others: its errors, and a folder that is out of reach."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from orchestrator.core.lifecycle import sweep_state
from orchestrator.core.lifecycle.states import SweepState
from orchestrator.errors import InputError, UnavailableError
from orchestrator.store import moves
from orchestrator.store.database import NewerSchemaError
from orchestrator.store.sweeps import conditions, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.system import folders
from workers.runtime.context import Context, ServedElsewhereError

log = logging.getLogger(__name__)

_EVERYBODYS = (UnavailableError, NewerSchemaError, ServedElsewhereError)


@contextmanager
def alone(context: Context, sweep: Sweep) -> Iterator[None]:
    """An error in the block halts this sweep, and the task goes on. Enter it outside any transaction."""
    try:
        yield
    except _EVERYBODYS:
        raise
    except Exception as error:
        said = _in_a_line(error)
        if context.memory.errors.get(sweep.id) != said:  # a halted sweep may fail alike at every poll
            context.memory.errors[sweep.id] = said
            log.exception("sweep=%s htco failed on it.", sweep.name)
        with context.store.write() as session:
            if current := sweeps.if_unfinished(session, sweep.id):
                stopped = sweep_state.after_error(current.explained_state, current.name, said)
                moves.sweep(session, current, stopped, context.clock())


def _in_a_line(error: Exception) -> str:
    """A child's error brings its whole traceback. Any may quote bytes that a database would refuse."""
    last = str(error).strip().rpartition("\n")[2]
    line = (
        last
        if isinstance(error, InputError) or "Traceback" in str(error)
        else f"{type(error).__name__}: {last}"
    )
    return line.encode(errors="replace").decode().replace("\0", "")[:500]


def can_reach_folder(context: Context, sweep: Sweep) -> bool:
    """Ask this before touching the sweep's files. It also keeps the sweep's reason up to date."""
    why = folders.why_unreachable(sweep.description.folder)
    if why != sweep.unreachable and sweep.state is not SweepState.CANCELLING:
        log.warning("sweep=%s %s", sweep.name, why or "Its folder is back.")
        conditions.note_folder(sweep, why, context.clock())
        with context.store.write() as session:
            if current := sweeps.if_unfinished(session, sweep.id):
                conditions.note_folder(current, why, context.clock())
    return why is None
