"""Sort parents' items into the groups of a `--group-by` sweep, which has an item for each."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, delete, func
from sqlmodel import Session, col, select

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.parents import group_key
from orchestrator.core.sweeps.updating import as_text
from orchestrator.store import bulk
from orchestrator.store.sweeps import items, loading
from orchestrator.store.tables import GroupMember, Sweep


def row_for(columns: Sequence[str], key: Sequence[str]) -> Row:
    return Row(params=inherited(dict(zip(columns, key, strict=True))))


class Groups:
    """It reads the sweep's items once, so use it only while nobody else adds any."""

    def __init__(self, session: Session, sweep: Sweep) -> None:
        self._sweep = sweep
        found = items.params_of(session, sweep.id, range(items.total(session, sweep.id)))
        self._owners = {tuple(params.values()): index for index, params in found}

    def sorted_so_far(self, session: Session, place: int) -> int:
        """How many of a parent's items have a group."""
        last = session.exec(select(func.max(GroupMember.index)).where(*self._of(place))).one()
        return 0 if last is None else last + 1

    def sort(self, session: Session, place: int, indexes: Sequence[int]) -> int:
        """Put these items of a parent into their groups, and return how many groups are new."""
        sweep, columns = self._sweep, self._sweep.options.group_by
        members = []
        new = []
        for index, params in items.params_of(session, sweep.parent_ids[place], indexes):
            if (key := group_key(params, columns)) not in self._owners:
                number = self._owners[key] = len(self._owners)
                new.append((number, float(number), as_text(row_for(columns, key))))
            members.append((sweep.id, place, index, self._owners[key]))
        for among in items.among(indexes, col(GroupMember.index)):
            session.exec(delete(GroupMember).where(*self._of(place), among))
        if members:
            bulk.insert(session, 'group_member (sweep_id, place, "index", owner)', members)
        if new:
            loading.insert_items(session, sweep, new)
        return len(new)

    def _of(self, place: int) -> tuple[ColumnElement[bool], ...]:
        return col(GroupMember.sweep_id) == self._sweep.id, col(GroupMember.place) == place


def forget(session: Session, sweep: Sweep) -> None:
    """Its parents' items have to be sorted anew."""
    session.exec(delete(GroupMember).where(col(GroupMember.sweep_id) == sweep.id))
