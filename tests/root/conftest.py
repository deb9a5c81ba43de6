"""Fixtures for tests on a pool like a site's: daemons that run as root, and separate Unix users."""

import os
import pwd
import shutil
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.pool.command import Htco
from tests.root.site import Site


@pytest.fixture(scope="module")
def open_folder():
    """A folder that every user can enter, which root's `tmp_path` is not. Removed when the test file ends."""
    folder = Path(tempfile.mkdtemp(prefix="htco-"))
    folder.chmod(0o755)
    yield folder
    shutil.rmtree(folder)


def _new_folder(parent, prefix):
    folder = Path(tempfile.mkdtemp(prefix=f"{prefix}-", dir=parent))
    folder.chmod(0o755)
    return folder


@pytest.fixture(scope="module")
def start_site(open_folder):
    """start_site("--nobody", …, version="23.9", **knobs), with the options of deploy/pool."""
    with ExitStack() as stack:

        def start(*features, **options):
            site = Site(_new_folder(open_folder, "pool"), *features, **options)
            stack.callback(site.stop)
            return site

        yield start


@pytest.fixture(scope="module")
def htco_of(open_folder, start_site):
    """htco_of(site, user, **settings) is `htco` as that user runs it; its `pool` acts as that user too.

    It asks for `start_site` so that services are stopped before their pools.
    """
    with ExitStack() as stack:

        def make(site, user, **settings):
            folder = _new_folder(open_folder, user)
            htco = stack.enter_context(closing(Htco(site.as_user(user), folder, **settings)))
            account = pwd.getpwnam(user)
            for path in (folder, htco.work):
                os.chown(path, account.pw_uid, account.pw_gid)
            return htco

        yield make
