import pytest
from sqlmodel import SQLModel

from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from tests.service.rig import Rig, without_fsync


@pytest.fixture(scope="session", params=["sqlite", "postgresql"])
def _database(request, tmp_path_factory):
    """One store serves all tests, since a new one would have to compile every statement again."""
    url = None if request.param == "sqlite" else request.getfixturevalue("postgresql").create_database()
    store = Store.open(Home(tmp_path_factory.mktemp("store")), Settings(database_url=url))
    yield without_fsync(store)
    store.engine.dispose()


@pytest.fixture
def empty_store(_database):
    """Whatever uses it runs on both databases."""
    tables = [f'"{table.name}"' for table in reversed(SQLModel.metadata.sorted_tables)]
    with _database.write() as session:
        if _database.is_shared:
            session.connection().exec_driver_sql(f"TRUNCATE {', '.join(tables)} RESTART IDENTITY")
        else:
            for table in (*tables, "sqlite_sequence"):
                session.connection().exec_driver_sql(f"DELETE FROM {table}")
    return _database


@pytest.fixture
def make_rig(tmp_path, empty_store):
    rigs = []

    def make(**settings):
        rigs.append(Rig(tmp_path, store=empty_store, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.check_counts()


@pytest.fixture
def rig(make_rig):
    return make_rig(cap=10)


@pytest.fixture(params=[True, False], ids=["event log", "history only"])
def either_rig(request, make_rig):
    """What holds with our event log must hold where a site forbids it."""
    return make_rig(cap=10, event_log=request.param)
