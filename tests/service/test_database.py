import shutil
import sqlite3

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from sqlalchemy import inspect
from sqlalchemy.exc import IntegrityError, OperationalError
from sqlmodel import SQLModel, select

from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.store import errors
from orchestrator.store.database import MIGRATIONS, SCHEMA, Store
from orchestrator.store.polling import schedds
from orchestrator.store.tables import Attempt
from tests.fake_schedd import BY_A_PERSON
from tests.service.rig import SCHEDD, Rig


def test_the_migrations_yield_the_models_schema(rig):
    with rig.store.engine.connect() as connection:
        assert compare_metadata(MigrationContext.configure(connection), SQLModel.metadata) == []


def test_the_schema_that_the_code_names_is_the_newest_migration():
    assert ScriptDirectory(str(MIGRATIONS)).get_heads() == [SCHEMA]


def test_the_database_refuses_a_second_live_attempt(rig):
    rig.add("s", 2)
    rig.tick()
    with rig.store.read() as session:
        first, second = session.exec(select(Attempt)).all()
    with pytest.raises(IntegrityError), rig.store.write() as session:
        session.add(Attempt(sweep_id=first.sweep_id, index=first.index, job=second.job))


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_database_from_a_newer_release_is_refused_untouched(tmp_path, postgresql, is_shared):
    rig = Rig(tmp_path, database_url=postgresql.create_database() if is_shared else None)

    def contents():
        with rig.store.engine.connect() as connection:
            names = inspect(connection).get_table_names()
            return {name: connection.exec_driver_sql(f'SELECT * FROM "{name}"').all() for name in names}

    rig.add("s", 2)
    with rig.store.engine.begin() as connection:
        connection.exec_driver_sql("UPDATE alembic_version SET version_num = '9999'")
    before = contents()
    with pytest.raises(HtcoError, match="newer htco"):
        Store.open(rig.home, rig.settings)
    assert contents() == before


def test_a_writer_that_cannot_have_its_turn_says_so_and_changes_nothing(rig):
    impatient = Store(rig.store.engine.url, busy_seconds=0.05)
    with rig.store.write(), pytest.raises(UnavailableError, match="cannot be used"), impatient.write():
        pass


def test_a_database_restored_alone_gives_its_folder_the_id_that_its_jobs_carry(tmp_path):
    rig, new = Rig(tmp_path), Home(tmp_path / "new")
    new.prepare()
    shutil.copy(rig.home.path / "state.db", new.path)
    Store.open(new, Settings())
    assert new.id == rig.home.id


def test_after_a_restored_backup_nothing_is_submitted_beside_the_jobs_that_it_lacks(tmp_path):
    rig = Rig(tmp_path, cap=10)
    rig.add("s", 3)
    backup = (rig.home.path / "state.db").read_bytes()
    rig.tick()
    (rig.home.path / "state.db").write_bytes(backup)
    rig.tick(3)
    assert len(rig.schedd.jobs) == 3
    assert "restored backup" in rig.status().reason
    for job_id in list(rig.schedd.jobs):
        rig.schedd.take_out(job_id, BY_A_PERSON)
    rig.run_out()
    assert rig.counts() == {"done": 3}


def test_a_schedd_moves_to_another_service_only_without_jobs_and_the_old_one_then_submits_none(rig, tmp_path):
    other = Home(tmp_path / "other")
    other.prepare()
    rig.add("s", 12)
    rig.tick()
    with pytest.raises(HtcoError, match="still follows 10 jobs"), rig.store.write() as session:
        schedds.take_over(session, SCHEDD, other)
    rig.steer("s", "pause")
    rig.run_out()
    rig.steer("s", "resume")
    with rig.store.write() as session:
        schedds.take_over(session, SCHEDD, other)
    for task in ("poll", "recover", "top_up"):
        with pytest.raises(HtcoError, match="is served from"):
            rig.run(task)
    assert not rig.schedd.jobs


def test_a_sweep_says_so_when_nothing_polls_its_schedd(rig):
    rig.add("s", 1)
    rig.tick()
    assert rig.status().reason is None
    rig.clock.now += 600
    assert "Nothing polls fake" in rig.status().reason


@pytest.mark.parametrize(
    ("url", "error", "remedy"),
    [
        ("mysql://htco:secret@/db", InputError, "database_url"),
        ("postgresql://htco:secret@localhost:port/db", InputError, "must look like"),
        ("postgresql://htco:secret@/db?host={folder}", UnavailableError, "server is up"),
    ],
)
def test_a_bad_database_url_gets_its_remedy_without_the_password(tmp_path, monkeypatch, url, error, remedy):
    monkeypatch.setenv("HTCO_DATABASE_URL", url.format(folder=tmp_path))
    home = Home(tmp_path)
    with pytest.raises(error, match=remedy) as raised:
        Store.open(home, load_settings(home))
    assert "secret" not in str(raised.value)


def test_a_missing_column_is_named_as_that(rig):
    with rig.store.write() as session:
        session.connection().exec_driver_sql("ALTER TABLE sweep DROP COLUMN notice_failure")
    with pytest.raises(UnavailableError, match=r"notice_failure.*tables are not those"):
        rig.store.rehearse()
    with rig.store.write() as session:
        session.connection().exec_driver_sql("ALTER TABLE sweep ADD COLUMN notice_failure VARCHAR")


@pytest.mark.parametrize(
    ("name", "words"),
    [("SQLITE_IOERR_RDLOCK", "no locks"), ("SQLITE_FULL", "quota"), ("SQLITE_CORRUPT", "backup")],
)
def test_an_error_of_sqlite_gets_its_own_remedy(name, words):
    error = sqlite3.OperationalError("disk I/O error")
    error.sqlite_errorname = name
    assert words in errors.remedy(OperationalError("BEGIN", None, error))
