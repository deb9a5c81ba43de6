"""Sort parents' items into the groups of a `--group-by` sweep, which has an item for each."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import ColumnElement, delete, func
from sqlmodel import Session, col, select

from orchestrator.condor.language.vocabulary import inherited
from orchestrator.core.sweeps.description import Row
from orchestrator.core.sweeps.parents import group_key
from orchestrator.core.sweeps.updating import as_text
from orchestrator.store import bulk
from orchestrator.store.sweeps import items, loading
from orchestrator.store.tables import GroupMember, Item, Sweep


def row_for(columns: Sequence[str], key: Sequence[str]) -> Row:
    return Row(params=inherited(dict(zip(columns, key, strict=True))))


def _values(columns: Sequence[str]) -> list[Any]:
    """The database reads these fast, but gives NULL unless a name is plain and spelt as it is stored."""
    plain = (name if name.isascii() and name.isidentifier() else "-" for name in columns)
    return [col(Item.row)["params", name].as_string() for name in plain]


def keys_of(
    session: Session, parent_id: int, indexes: Sequence[int], columns: Sequence[str]
) -> list[tuple[int, tuple[str, ...]]]:
    query = select(Item.index, *_values(columns)).where(Item.sweep_id == parent_id).order_by(col(Item.index))
    pages = (session.connection().execute(query.where(among)).all() for among in items.among(indexes))
    found = [(row[0], row[1:]) for page in pages for row in page]
    if not any(None in key for _, key in found):
        return found
    return [
        (index, group_key(params, columns)) for index, params in items.params_of(session, parent_id, indexes)
    ]


def distinct_keys(
    session: Session, parent_id: int, span: range, columns: Sequence[str]
) -> list[tuple[str, ...]]:
    """They come in the order of their first items."""
    values = (value.label(f"key{at}") for at, value in enumerate(_values(columns)))
    rows = select(Item.index, *values).where(Item.sweep_id == parent_id, *items.among(span)).subquery()
    index, *key = rows.c
    found = list(
        map(tuple, session.connection().execute(select(*key).group_by(*key).order_by(func.min(index))))
    )
    if not any(None in one for one in found):
        return found
    return list({one: None for _, one in keys_of(session, parent_id, span, columns)})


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
        for index, key in keys_of(session, sweep.parent_ids[place], indexes, columns):
            if key not in self._owners:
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
