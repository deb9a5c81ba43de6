import sqlite3
from contextlib import closing
from importlib import import_module

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from sqlalchemy.exc import IntegrityError
from sqlmodel import SQLModel, select

from orchestrator.errors import HtcoError
from orchestrator.store.database import MIGRATIONS, Store
from orchestrator.store.tables import Attempt


def test_the_migrations_yield_the_models_schema(rig):
    for path in MIGRATIONS.parent.glob("*tables.py"):
        import_module(f"orchestrator.store.{path.stem}")
    with rig.store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_the_database_refuses_a_second_live_attempt(rig):
    rig.add("s", 2)
    rig.tick()
    with rig.store.read() as session:
        first, second = session.exec(select(Attempt)).all()
    with pytest.raises(IntegrityError), rig.store.write() as session:
        session.add(Attempt(sweep_id=first.sweep_id, index=first.index, job=second.job))


def test_a_database_from_a_newer_release_is_refused_untouched(rig):
    path = rig.home.path / "state.db"
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("UPDATE alembic_version SET version_num = '9999'")
    before = path.read_bytes()
    with pytest.raises(HtcoError, match="newer htco"):
        Store.open(rig.home, rig.settings)
    assert path.read_bytes() == before
    path.write_bytes(before.replace(b"9999", b"0001"))
