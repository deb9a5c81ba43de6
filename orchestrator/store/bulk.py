"""Many keys or rows in few statements."""

from collections.abc import Iterable, Iterator, Sequence
from importlib import import_module
from typing import Any, TypeVar

from sqlmodel import Session

_Key = TypeVar("_Key")

_AT_ONCE = 900  # databases limit a statement's length and values, and a long read holds up the writers


def of(keys: Sequence[_Key]) -> Iterator[Sequence[_Key]]:
    return (keys[start : start + _AT_ONCE] for start in range(0, len(keys), _AT_ONCE))


def insert(session: Session, into: str, rows: Sequence[tuple[Any, ...]]) -> None:
    """This is plain SQL, since SQLAlchemy's handling of parameters would take longer than the inserts."""
    connection = session.connection()
    mark = "?" if connection.dialect.paramstyle == "qmark" else "%s"
    connection.exec_driver_sql(f"INSERT INTO {into} VALUES ({', '.join([mark] * len(rows[0]))})", rows)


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
        new = import_module(f"sqlalchemy.dialects.{connection.dialect.name}").insert(table)
        values = {name: table.__table__.c[name] + new.excluded[name] for name in add}
        values |= {name: new.excluded[name] for name in replace}
        keys = list(table.__table__.primary_key)
        connection.execute(new.on_conflict_do_update(index_elements=keys, set_=values), rows)
