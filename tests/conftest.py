"""Keeps every test away from the site's HTCondor and from the user's own htco."""

import os
from contextlib import closing
from pathlib import Path

import pytest

from tests.postgresql import Server

# At import, since the bindings read their configuration when a test module first imports them.
for name in [name for name in os.environ if name.upper().startswith(("_CONDOR_", "HTCO_"))]:
    del os.environ[name]
os.environ["CONDOR_CONFIG"] = str(Path(__file__).with_name("no_pool.conf"))


@pytest.fixture(autouse=True, scope="session")
def _private_state_folder(tmp_path_factory):
    os.environ["XDG_STATE_HOME"] = str(tmp_path_factory.mktemp("state"))


@pytest.fixture(scope="session")
def postgresql():
    with closing(Server()) as server:
        yield server
