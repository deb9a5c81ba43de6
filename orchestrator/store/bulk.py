"""Many keys or rows in few statements."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, TypeVar

from sqlmodel import Session

_Key = TypeVar("_Key")

_AT_ONCE = 900  # databases limit a statement's length and values, and a long read holds up the writers


def of(keys: Sequence[_Key]) -> Iterator[Sequence[_Key]]:
    return (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))


def upsert(
    session: Session,
    table: Any,
    rows: list[dict[str, Any]],
    *,
    add: Iterable[str] = (),
    replace: Iterable[str] = (),
) -> None:
    """Where a row is there already, the named columns are added to or replaced."""
    if rows:
        connection = session.connection()
        insert = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
        values = {name: table.__table__.c[name] + insert.excluded[name] for name in add}
        values |= {name: insert.excluded[name] for name in replace}
        keys = list(table.__table__.primary_key)
        connection.execute(insert.on_conflict_do_update(index_elements=keys, set_=values), rows)
