"""Keeps every test away from the site's HTCondor and from the user's own htco."""

import os
import signal
from contextlib import closing
from pathlib import Path

import pytest

from tests.pool import forking
from tests.postgresql import Server

# At import, since the bindings read their configuration when a test module first imports them.
for name in [name for name in os.environ if name.upper().startswith(("_CONDOR_", "HTCO_"))]:
    del os.environ[name]
os.environ["CONDOR_CONFIG"] = str(Path(__file__).with_name("no_pool.conf"))

# A script's background jobs start with SIGINT ignored, which every child would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)

OLD = "23.9"
ROOT_TESTS = Path(__file__).with_name("root")
# --fast leaves out the real pool and Redis, and the files that simulate hours of polls or try many inputs.
NOT_FAST = (
    "tests/calls",
    "tests/model",
    "tests/pool",
    "tests/root",
    "tests/service/test_arguments.py",
    "tests/service/test_budgets.py",
    "tests/service/test_bundles.py",
    "tests/service/test_cap.py",
    "tests/service/test_dependencies.py",
    "tests/service/test_faults.py",
    "tests/service/test_feeds.py",
    "tests/service/test_guarantees.py",
    "tests/service/test_isolation.py",
    "tests/service/test_living.py",
    "tests/service/test_recounts.py",
    "tests/service/test_recovery.py",
    "tests/service/test_sites.py",
    "tests/service/test_standstill.py",
    "tests/service/test_workers.py",
    "tests/unit/inputs/test_bounds.py",
    "tests/unit/inputs/test_fuzz.py",
)
# These simulate hours of decisions, with statements that other files run on both databases.
ONLY_ON_SQLITE = (
    *("test_budgets.py", "test_cap.py", "test_dependencies.py", "test_faults.py", "test_isolation.py"),
    *("test_recounts.py", "test_sites.py", "test_standstill.py"),
)
# These cover where the two HTCondors differ most.
ALSO_ON_THE_OLD_POOL = (
    *("test_contract.py", "test_fed_bundles.py", "test_same_jobs.py", "test_same_refusals.py"),
    *("test_shipping.py", "test_sweeps.py"),
)


def pytest_addoption(parser):
    parser.addoption("--fast", action="store_true", help="only quick tests that need nothing but Python")
    parser.addoption("--thorough", action="store_true", help="every case on both databases and HTCondors")
    parser.addoption("--only-root", action="store_true", help="only the tests that need root")


def pytest_unconfigure():
    forking.close()


def pytest_ignore_collect(collection_path, config):
    if config.getoption("fast") and collection_path in (config.rootpath / path for path in NOT_FAST):
        return True
    if config.getoption("only_root") and collection_path.parent == ROOT_TESTS.parent:
        return collection_path != ROOT_TESTS
    return None  # False would overrule pytest's own reasons to ignore it


def pytest_collection_modifyitems(config, items):
    wanted = [item for item in items if _is_wanted(config, item)]
    wanted = wanted if config.getoption("thorough") else list(_usual(wanted))
    config.hook.pytest_deselected(items=list(set(items) - set(wanted)))
    items[:] = wanted


def _usual(items):
    """Of a test's cases, only the first is repeated on PostgreSQL and on the older HTCondor."""
    repeated = set()
    for item in items:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        is_on_postgresql = parameters.get("_database") == "postgresql"
        if item.get_closest_marker("thorough") or (is_on_postgresql and item.path.name in ONLY_ON_SQLITE):
            continue
        is_old = item.get_closest_marker("both_versions") and parameters.get("version") == OLD
        if is_old and item.path.name not in ALSO_ON_THE_OLD_POOL:
            continue
        if is_on_postgresql or is_old:
            if (item.path, item.originalname) in repeated:
                continue
            repeated.add((item.path, item.originalname))
        yield item


def _is_wanted(config, item):
    if item.path.is_relative_to(ROOT_TESTS):
        return os.geteuid() == 0
    return not config.getoption("only_root") and not (config.getoption("fast") and _uses_postgresql(item))


def _uses_postgresql(item):
    parameters = item.callspec.params if hasattr(item, "callspec") else {}
    return "postgresql" in item.fixturenames or parameters.get("_database") == "postgresql"


@pytest.fixture(autouse=True, scope="session")
def _private_state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def postgresql():
    with closing(Server()) as server:
        yield server
