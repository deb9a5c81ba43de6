"""Fixtures for tests on a real pool. A missing program fails them; nothing here skips."""

from contextlib import ExitStack, closing
from functools import cache

import pytest

from tests.pool.command import Htco
from tests.pool.private_pool import NEW, VERSIONS, Pool


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_versions") and "version" in metafunc.fixturenames:
        metafunc.parametrize("version", VERSIONS, indirect=True, scope="module")


@pytest.fixture(scope="module")
def version(request):
    """HTCondor's version. Tests that are marked `both_versions` run on the old one too."""
    return getattr(request, "param", NEW)


@pytest.fixture(scope="session")
def _shared_pool(tmp_path_factory):
    with ExitStack() as stack:

        @cache
        def of_version(version):
            pool = Pool(tmp_path_factory.mktemp("pool"), version=version)
            stack.callback(pool.stop)
            return pool.with_machines(1)

        yield of_version


@pytest.fixture(scope="module")
def pool(_shared_pool, version):
    """The default pool, whose queue each test file finds empty. Use `start_pool` to change or break one."""
    yield _shared_pool(version)
    _shared_pool(version).clear()


@pytest.fixture(scope="module")
def start_pool(tmp_path_factory, version):
    """start_pool(second_startd=False, second_schedd=False, **knobs); stopped when the test file ends."""
    with ExitStack() as stack:

        def start(features=(), **options):
            pool = Pool(tmp_path_factory.mktemp("pool"), *features, **{"version": version} | options)
            stack.callback(pool.stop)
            return pool

        yield start


@pytest.fixture(scope="module")
def make_htco(tmp_path_factory, version):
    """make_htco(pool, **settings); its service is stopped when the test file ends."""
    with ExitStack() as stack:
        yield lambda pool, **settings: stack.enter_context(
            closing(Htco(pool, tmp_path_factory.mktemp("htco"), **settings))
        )


@pytest.fixture
def htco(pool, tmp_path):
    """`htco` on the default pool, for one test."""
    with closing(Htco(pool, tmp_path)) as htco:
        yield htco
