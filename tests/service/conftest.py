import pytest

from tests.service.rig import Rig


@pytest.fixture(params=["sqlite", "postgresql"])
def database_url(request):
    """Whatever uses the store runs on both."""
    return None if request.param == "sqlite" else request.getfixturevalue("postgresql").create_database()


@pytest.fixture
def make_rig(tmp_path, database_url):
    rigs = []

    def make(**settings):
        rigs.append(Rig(tmp_path, database_url=database_url, **settings))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.check_counts()
        rig.store.engine.dispose()


@pytest.fixture
def rig(make_rig):
    return make_rig(cap=10)


@pytest.fixture(params=[True, False], ids=["event log", "history only"])
def either_rig(request, make_rig):
    """What holds with our event log must hold where a site forbids it."""
    return make_rig(cap=10, event_log=request.param)
