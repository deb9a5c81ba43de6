"""Fixtures for tests on a real pool. A missing program fails them; nothing here skips."""

from contextlib import ExitStack, closing

import pytest

from tests.pool.command import Htco
from tests.pool.private_pool import Pool


@pytest.fixture(scope="session")
def _shared_pool(tmp_path_factory):
    pool = Pool(tmp_path_factory.mktemp("pool"))
    yield pool
    pool.stop()


@pytest.fixture(scope="module")
def pool(_shared_pool):
    """The default pool, whose queue each test file finds empty. Use `start_pool` to change or break one."""
    yield _shared_pool
    _shared_pool.clear()


@pytest.fixture(scope="module")
def start_pool(tmp_path_factory):
    """start_pool(second_startd=False, second_schedd=False, **knobs); stopped when the test file ends."""
    with ExitStack() as stack:

        def start(**options):
            pool = Pool(tmp_path_factory.mktemp("pool"), **options)
            stack.callback(pool.stop)
            return pool

        yield start


@pytest.fixture(scope="module")
def make_htco(tmp_path_factory):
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
