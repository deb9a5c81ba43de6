"""Open the database, bring its schema up to date, and give out transactions."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakSet

from sqlalchemy import URL, Connection, Engine, NullPool, create_engine, event, inspect, make_url, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, ProgrammingError
from sqlmodel import Session

from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store import counters

MIGRATIONS = Path(__file__).parent / "migrations"

_BUSY_SECONDS = 60
_WRITERS_LOCK = 0x6874636F

_pooled: WeakSet[Engine] = WeakSet()


def _leave_connections_to_parent() -> None:
    for engine in _pooled:
        engine.dispose(close=False)


os.register_at_fork(after_in_child=_leave_connections_to_parent)


class Store:
    """Can be used across a fork and from any thread."""

    def __init__(self, url: URL, busy_seconds: float = _BUSY_SECONDS) -> None:
        self.is_shared = url.get_backend_name() != "sqlite"
        self._busy_ms = int(busy_seconds * 1000)
        if self.is_shared:
            self.engine = _postgresql(url)
        else:
            self.engine = create_engine(url, poolclass=NullPool, connect_args={"timeout": busy_seconds})
            event.listen(self.engine, "connect", _configure_sqlite)

    @classmethod
    def open(cls, home: Home, settings: Settings) -> "Store":
        home.prepare()
        store = cls(_url(home, settings))
        if not store.is_current():
            home.claim()
            store.migrate()
        elif not (store.is_shared or home.has_id):
            # A database that was restored alone. Its jobs carry the id of the folder that it came from.
            with store.read() as session:
                if earlier := session.connection().scalar(text("SELECT home FROM schedd")):
                    home.write_once("id", earlier)
        return store

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view. Keep it short: in SQLite, a reader holds up every writer's commit."""
        with self._connect() as connection, Session(connection, autoflush=False) as session:
            begin = "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ" if self.is_shared else "BEGIN"
            connection.exec_driver_sql(begin)
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Writers take turns from their first read on. Never call the schedd inside."""
        # A host that freezes or drops off the network must not keep the others waiting for good.
        take_turn = (
            f"SET LOCAL lock_timeout = {self._busy_ms}; "
            f"SET LOCAL idle_in_transaction_session_timeout = {self._busy_ms // 2}; "
            f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
        )
        with self._connect() as connection, Session(connection, expire_on_commit=False) as session:
            connection.exec_driver_sql(take_turn if self.is_shared else "BEGIN IMMEDIATE")
            yield session
            session.flush()
            counters.flush(session)
            session.commit()
            connection.commit()

    @contextmanager
    def _connect(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except DBAPIError as error:
            is_denied = getattr(error.orig, "sqlstate", None) == "42501"
            if isinstance(error, IntegrityError | ProgrammingError) and not is_denied:
                raise  # a bug
            remedy = (
                "Check database_url, and that the server is up and lets this user own the tables."
                if self.is_shared
                else "Check its disk space and quota, and that no stopped process holds it."
            )
            said = str(error.orig).strip().partition("\n")[0]
            raise UnavailableError(
                f"The database {self.engine.url.database} cannot be used: {said}. {remedy}"
            ) from error

    def is_current(self) -> bool:
        # Read without Alembic, which would add a third to the start-up of every command.
        revisions = sorted(path.name.partition("_")[0] for path in MIGRATIONS.glob("versions/[0-9]*.py"))
        with self.read() as session:
            connection = session.connection()
            if not inspect(connection).has_table("alembic_version"):
                return False
            revision = connection.scalar(text("SELECT version_num FROM alembic_version"))
        if revision is not None and revision not in revisions:
            raise HtcoError(
                f"The database {self.engine.url.database} was written by a newer htco (schema {revision}). "
                "It has not been touched. Upgrade htco."
            )
        return bool(revision == revisions[-1])

    def migrate(self) -> None:
        from alembic import command, config

        with self.write() as session:
            alembic = config.Config(attributes={"connection": session.connection()})
            alembic.set_main_option("script_location", str(MIGRATIONS).replace("%", "%%"))
            command.upgrade(alembic, "head")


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


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # We issue BEGIN ourselves. The journal stays the rollback one: WAL does not work on NFS or Lustre.
    connection.isolation_level = None
    connection.execute("PRAGMA foreign_keys = ON")
