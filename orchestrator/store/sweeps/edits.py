"""What commands change of a sweep as a whole."""

from collections.abc import Callable, Mapping, Sequence

from sqlalchemy import update
from sqlmodel import Session, col

from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.sweeps.description import Description
from orchestrator.core.sweeps.naming import Named
from orchestrator.options import Options
from orchestrator.store import counters
from orchestrator.store.records import records
from orchestrator.store.tables import Counter
from orchestrator.store.tables.sweeps import Sweep


def keep_as_record(session: Session, sweep: Sweep, kept: Named, now: float) -> None:
    counters.flush(session)
    session.connection().execute(
        update(Counter).where(col(Counter.sweep) == sweep.name).values(sweep=kept.name)
    )
    sweep.name = kept.name
    sweep.stem = kept.stem
    sweep.replaced_at = now
    session.flush()  # its successor takes the old name in this transaction


def succeed(session: Session, new: Sweep, old: Sweep) -> None:
    """`new` takes the place of `old`, and will write the same files."""
    new.replaces = old.id
    records.learn(session, new.id, OwnOutput(likely=records.written(session, old.id).likely))


def ask_for_refresh(sweep: Sweep, now: float | None) -> None:
    sweep.refresh_asked_at = now


def set_parents(sweep: Sweep, parents: Sequence[Sweep]) -> None:
    sweep.parent_ids = [parent.id for parent in parents]
    sweep.parent_folders = [parent.description.folder for parent in parents]


def set_landmarks(sweep: Sweep, landmarks: list[str]) -> None:
    sweep.landmarks = landmarks


def note_edit(sweep: Sweep, now: float) -> None:
    sweep.edition += 1
    sweep.edited_at = now


def set_description(sweep: Sweep, description: Description) -> None:
    sweep.description = description


def set_options(sweep: Sweep, options: Options) -> None:
    if options.priority != sweep.options.priority:
        sweep.ad_edition += 1
    sweep.options = options


def add_changes(sweep: Sweep, changes: Mapping[str, str]) -> None:
    sweep.changes = sweep.changes | dict(changes)


def drop_changes(sweep: Sweep, is_dropped: Callable[[str], bool]) -> None:
    """Requests that items proved to need are dropped too, since they would outrank a newer value."""
    sweep.changes = {name: text for name, text in sweep.changes.items() if not is_dropped(name)}
    sweep.needs = {name: need for name, need in sweep.needs.items() if not is_dropped(f"request_{name}")}


def expect_additions(sweep: Sweep) -> None:
    sweep.is_added_to = True
