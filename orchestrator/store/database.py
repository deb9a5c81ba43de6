"""Open the database, bring its schema up to date, and give out transactions."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sqlalchemy import URL, Connection, NullPool, create_engine, event, inspect, text
from sqlalchemy.exc import ArgumentError, DBAPIError, IntegrityError, ProgrammingError
from sqlmodel import Session

from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.home import Home
from orchestrator.settings import Settings
from orchestrator.store import counters

MIGRATIONS = Path(__file__).parent / "migrations"

_BUSY_SECONDS = 60
_WRITERS_LOCK = 0x6874636F


class Store:
    """Holds no connection between transactions, so it can be used across a fork and from any thread."""

    def __init__(self, url: str | URL) -> None:
        try:
            self.engine = create_engine(url, poolclass=NullPool)
        except (ArgumentError, ImportError) as error:
            raise InputError(f"database_url cannot be used: {error}. See docs/reference.md.") from None
        self._sqlite = self.engine.dialect.name == "sqlite"
        if self._sqlite:
            event.listen(self.engine, "connect", _configure_sqlite)

    @classmethod
    def open(cls, home: Home, settings: Settings) -> "Store":
        home.prepare()
        store = cls(settings.database_url or URL.create("sqlite", database=str(home.path / "state.db")))
        if not store.is_current():
            home.claim()
            store.migrate()
        return store

    @contextmanager
    def read(self) -> Iterator[Session]:
        """One consistent view. Keep it short: in SQLite, a reader holds up every writer's commit."""
        with self._connect() as connection, Session(connection, autoflush=False) as session:
            begin = "BEGIN" if self._sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"
            connection.exec_driver_sql(begin)
            yield session

    @contextmanager
    def write(self) -> Iterator[Session]:
        """Writers take turns from their first read on. Never call the schedd inside."""
        with self._connect() as connection, Session(connection, expire_on_commit=False) as session:
            lock = "BEGIN IMMEDIATE" if self._sqlite else f"SELECT pg_advisory_xact_lock({_WRITERS_LOCK})"
            connection.exec_driver_sql(lock)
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
        except (IntegrityError, ProgrammingError):
            raise
        except DBAPIError as error:
            raise UnavailableError(
                f"The database {self.engine.url.database} cannot be used: {str(error.orig).strip()}. "
                "Check its disk space and quota, and that no stopped process holds it."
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


def _configure_sqlite(connection: sqlite3.Connection, _: Any) -> None:
    # We issue BEGIN ourselves. The journal stays the rollback one: WAL does not work on NFS or Lustre.
    connection.isolation_level = None
    connection.execute(f"PRAGMA busy_timeout = {_BUSY_SECONDS * 1000}")
    connection.execute("PRAGMA foreign_keys = ON")
