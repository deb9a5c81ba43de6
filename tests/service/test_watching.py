"""Which watched jobs a service keeps when it starts with another choice of them."""

import pytest
from sqlmodel import select

from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.tables import Job
from tests.service.metrics_data import add_jobs, add_schedd
from workers.supervisor.watching import forget_unwatched

BEFORE = {"watch_users": ("ada",), "watch_groups": ("physics",)}
ALL = {"ada ap1", "ada ap2", "bob ap1"}


@pytest.mark.parametrize(
    ("change", "polled", "kept"),
    [
        ({}, ["ap1", "ap2"], ALL),
        ({"watch_users": ("ada", "eve"), "watch_constraint": "true"}, ["ap1", "ap2", "ap3"], ALL),
        ({"watch_users": ("*",), "watch_groups": ()}, ["ap1", "ap2"], ALL),
        ({"watch_groups": ()}, ["ap1", "ap2"], {"ada ap1", "ada ap2"}),
        ({"watch_users": ()}, ["ap1", "ap2"], set()),
        ({}, ["ap1"], {"ada ap1", "bob ap1"}),
    ],
)
def test_only_jobs_that_may_be_unwatched_now_are_forgotten(tmp_path, change, polled, kept):
    home = Home(tmp_path)
    store = Store.open(home, Settings())
    forget_unwatched(home, Settings(**BEFORE), store, ["ap1", "ap2"])
    with store.write() as session:
        for schedd in ("ap1", "ap2"):
            add_schedd(session, home, schedd)
        for user, schedd in map(str.split, ALL):
            add_jobs(session, 1, user=user, schedd=schedd)
    forget_unwatched(home, Settings(**BEFORE | change), store, polled)
    with store.read() as session:
        assert {f"{job.user} {job.schedd}" for job in session.exec(select(Job))} == kept
