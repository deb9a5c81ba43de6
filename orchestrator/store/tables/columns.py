"""The column types that the tables share."""

from enum import StrEnum
from functools import cache
from typing import Any

from pydantic import TypeAdapter
from sqlalchemy import JSON, BigInteger, Dialect, Enum, Index, Integer, TypeDecorator, false, text

# SQLite numbers rows by itself only where the key's type is spelt INTEGER.
SERIAL: Any = BigInteger().with_variant(Integer, "sqlite")
BIG: Any = BigInteger
FALSE = {"server_default": false()}


class _Typed(TypeDecorator[Any]):
    impl = JSON(none_as_null=True)
    cache_ok = True

    def __init__(self, kind: Any, lean: bool) -> None:
        super().__init__()
        self.kind = kind
        self.lean = lean

    def process_bind_param(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else _adapter(self.kind).dump_python(value, exclude_defaults=self.lean)

    def process_result_value(self, value: Any, dialect: Dialect) -> Any:
        return None if value is None else _adapter(self.kind).validate_python(value)


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def typed(kind: Any, *, lean: bool = False) -> Any:
    """JSON that is read and written as a `kind`. Assign a new value: a change in place is not saved.

    A field that is added later needs a default. `lean` leaves defaults out, so those must never change.
    """
    return _Typed(kind, lean)


def by_value(enum: type[StrEnum]) -> Any:
    """Store an enum as plain text, so that a new member needs no migration."""
    return Enum(enum, native_enum=False, length=32, values_callable=lambda members: list(map(str, members)))


def partial(name: str, *columns: str, where: str, unique: bool = False) -> Index:
    return Index(name, *columns, unique=unique, sqlite_where=text(where), postgresql_where=text(where))


TEXTS = typed(dict[str, str])
COUNTS = typed(dict[str, int])
