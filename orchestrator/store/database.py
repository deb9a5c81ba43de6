"""Open the database, bring its schema up to date, and give out transactions."""

import os
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import (
    URL,
    BindParameter,
    Connection,
    Engine,
    Integer,
    NullPool,
    create_engine,
    event,
    inspect,
    make_url,
    text,
)
from sqlalchemy.dialects.sqlite.base import SQLiteCompiler
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlmodel import Session, SQLModel

from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.host import faults, succession
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import counters, errors, snapshots
from orchestrator.system import atomic

__all__ = ["MIGRATIONS", "SCHEMA", "SERVICE_FAULT", "DatabaseError", "NewerSchemaError", "Session", "Store"]

MIGRATIONS = Path(__file__).parent / "migrations"
# The newest migration's revision. Asking Alembic would add a third to the start-up of every command.
SCHEMA = "0011"

SERVICE_FAULT = "service_fault"  # in a reading session's `info`, this asks why a running service is stuck

_BUSY_SECONDS = 60
_WRITERS_LOCK = 0x6874636F

_SCHEMA_TABLE = "alembic_version"
_READ_SCHEMA = text(f"SELECT version_num FROM {_SCHEMA_TABLE}")


class NewerSchemaError(HtcoError):
    """A newer htco has written the database, so this code must leave it alone."""


class DatabaseError(UnavailableError):
    """The service cannot keep this one in the database, so it tells commands through Redis."""


_pooled: WeakSet[Engine] = WeakSet()


def _leave_connections_to_parent() -> None:
    for engine in _pooled:
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_leave_connections_to_parent)


class Store:
    """A store can be used across a fork and from any thread."""

    def __init__(self, url: URL, busy_seconds: float = _BUSY_SECONDS, home: Home | None = None) -> None:
        """With a `home`, only the host that serves it touches a SQLite database."""
        self._home = home
        self._service_fault: Callable[[], str | None] = lambda: None
        self.is_shared = url.get_backend_name() != "sqlite"
        self._busy_ms = int(busy_seconds * 1000)
        self._moves: set[str] = set()
        if self.is_shared:
            self.engine = _postgresql(url)
        else:
            self.engine = create_engine(url, poolclass=NullPool, connect_args={"timeout": busy_seconds})
            self.engine.dialect.statement_compiler = _SpeltOutLists
            event.listen(self.engine, "connect", _configure_sqlite)
            event.listen(self.engine, "do_connect", self._choose_file)

    def _choose_file(self, _: Any, __: Any, arguments: list[str], ___: Any) -> None:
        """This is asked for each transaction, since another host may adopt the folder meanwhile."""
        is_elsewhere = self._home and not self._home.is_served_here
        source = Path(str(self.engine.url.database))
        arguments[0] = str(snapshots.of(source).path() if is_elsewhere else source)

    @classmethod
    def open(cls, home: Home, settings: Settings) -> "Store":
        home.prepare()
        store = cls(_url(home, settings), home=home)
        store._service_fault = partial(faults.of_service, home, settings)
        with succession.replacing_older_service(home, SCHEMA):
            if not store.is_current():
                home.claim()
                store.migrate()
        if not (store.is_shared or home.has_id):
            # The database was restored without its folder, whose id its jobs still carry.
            with store.read() as session:
                if earlier := session.connection().scalar(text("SELECT home FROM schedd")):
                    home.write_once("id", earlier)
        return store

    @contextmanager
    def read(self) -> Iterator[Session]:
        """Give one consistent view. Keep it short: in SQLite, a reader holds up every writer's commit."""
        with self._connect() as connection, Session(connection, autoflush=False) as session:
            begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if self.is_shared else "BEGIN"
            connection.exec_driver_sql(begin)
            session.info[SERVICE_FAULT] = self._service_fault
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Writers take turns from their first read on. Never call the schedd inside."""
        if self._home and not self.is_shared and not self._home.is_served_here:
            self._home.claim()
        with self._connect() as connection, Session(connection, expire_on_commit=False) as session:
            self._take_turn(connection)
            # A newer htco may have migrated the database since this process started.
            self._refuse_newer(connection.scalar(_READ_SCHEMA))
            yield session
            session.flush()
            counters.flush(session)
            session.commit()
            connection.commit()
            self._moves |= session.info.get("moves", set())

    def give_way(self) -> None:
        """Call this between long transactions. SQLite's waiters look only this often, and would starve."""
        time.sleep(0.1)

    def take_moves(self) -> set[str]:
        """The kinds of move that this process has committed since it last asked, such as `item:done`."""
        taken = self._moves
        self._moves = set()
        return taken

    def _take_turn(self, connection: Connection) -> None:
        # A host that freezes or drops off the network must not keep the others waiting for good.
        shared = (
            f"SET LOCAL lock_timeout = {self._busy_ms}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {self._busy_ms // 2}; "
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )
        connection.exec_driver_sql(shared if self.is_shared else "BEGIN IMMEDIATE")

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            if (remedy := errors.remedy(error)) is None:
                raise
            said = str(error.orig).strip().partition("\n")[0]
            raise DatabaseError(
                f"The database {self.engine.url.database} cannot be used: {said}. {remedy}"
            ) from error

    def is_current(self) -> bool:
        with self.read() as session:
            schema = _schema(session.connection())
        self._refuse_newer(schema)
        return schema == SCHEMA

    def rehearse(self) -> None:
        """Read every column, and commit a write that changes nothing."""
        with self.write() as session:
            for table in SQLModel.metadata.sorted_tables:
                session.connection().execute(table.select().limit(1))
            session.connection().execute(text(f"DELETE FROM {_SCHEMA_TABLE}"))
            session.connection().execute(
                text(f"INSERT INTO {_SCHEMA_TABLE} VALUES (:schema)"), {"schema": SCHEMA}
            )

    def _refuse_newer(self, schema: str | None) -> None:
        if schema is not None and schema > SCHEMA:
            raise NewerSchemaError(
                f"The database {self.engine.url.database} was written by a newer htco (schema {schema}). "
                "It has not been touched. Upgrade htco."
            )

    def migrate(self) -> None:
        """Migrate in one transaction, and leave a private copy of the database as it was."""
        from alembic import command, config

        with self._connect() as connection:
            if not self.is_shared:  # copying a table would otherwise delete the rows that refer to it
                connection.exec_driver_sql("PRAGMA foreign_keys = OFF")
            self._take_turn(connection)
            self._keep_copy(connection)
            alembic = config.Config(attributes={"connection": connection})
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            alembic.set_main_option("version_table", _SCHEMA_TABLE)
            command.upgrade(alembic, "head")
            connection.commit()

    def _keep_copy(self, connection: Connection) -> None:
        """The caller holds the writers' lock, so nothing changes during the copy."""
        schema = _schema(connection)
        if schema in (None, SCHEMA):  # it is new, or another process has been quicker
            return
        if self.is_shared:
            tables = inspect(connection).get_table_names()
            copy = f"htco_{int(str(schema)):04d}"  # nobody but its owner may use a new schema
            connection.exec_driver_sql(f"DROP SCHEMA IF EXISTS {copy} CASCADE; CREATE SCHEMA {copy}")
            for table in map(connection.dialect.identifier_preparer.quote, tables):
                connection.exec_driver_sql(f"CREATE TABLE {copy}.{table} AS TABLE {table}")
            return
        path = Path(str(self.engine.url.database))
        try:
            # Closing a descriptor of the database's own file would drop our lock, so SQLite does the copying.
            with (
                atomic.writing(path.with_name(f"{path.name}.{schema}")) as draft,
                closing(sqlite3.connect(path)) as source,
                closing(sqlite3.connect(draft.name)) as target,
            ):
                source.backup(target)
        except (OSError, sqlite3.Error) as error:
            raise UnavailableError(
                f"{path} cannot be copied before it is upgraded: {error}. It has not been touched. "
                "Free as much space as it takes."
            ) from error


def _schema(connection: Connection) -> str | None:
    return connection.scalar(_READ_SCHEMA) if inspect(connection).has_table(_SCHEMA_TABLE) else None


def _url(home: Home, settings: Settings) -> URL:
    if settings.database_url is None:
        return URL.create("sqlite", database=str(home.path / "state.db"))
    try:
        return make_url(settings.database_url).set(drivername="postgresql+psycopg")
    except (ArgumentError, ValueError):
        raise InputError("database_url must look like postgresql://USER@HOST:PORT/DATABASE.") from None


def _postgresql(url: URL) -> Engine:
    patience = {"connect_timeout": "10", "tcp_user_timeout": "60000", "keepalives_idle": "30"}
    try:
        engine = create_engine(
            url.set(query=patience | dict(url.query)),
            pool_size=1,
            max_overflow=-1,
            pool_pre_ping=True,
            # A prepared plan could not tell a sweep of ten items from one of a million.
            connect_args={"prepare_threshold": None},
        )
    except ImportError:
        raise InputError(
            "database_url needs the PostgreSQL driver. In htco's checkout, run `pip install '.[postgresql]'`."
        ) from None
    _pooled.add(engine)
    return engine


class _SpeltOutLists(SQLiteCompiler):
    """Writes lists of numbers into the SQL: SQLite before 3.32 (Enterprise Linux 8) binds only 999 values."""

    def visit_bindparam(self, bindparam: BindParameter[Any], *arguments: Any, **options: Any) -> Any:
        if bindparam.expanding and isinstance(bindparam.type, Integer):
            options["literal_execute"] = True
        return super().visit_bindparam(bindparam, *arguments, **options)  # type: ignore[no-untyped-call]


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # We issue BEGIN ourselves. The journal stays the rollback one: WAL does not work on NFS or Lustre.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
