"""Which watched jobs a service keeps when it starts with another choice of them, and what it tells of one."""

import pytest
from sqlmodel import select

from orchestrator.core.polling.evidence import Phase
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.status import story
from orchestrator.store.tables import Job
from tests.service.metrics_data import add_jobs, add_schedd
from tests.service.rig import Rig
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


def test_a_start_that_a_poll_saw_before_its_host_was_known_gets_that_host(tmp_path):
    rig = Rig(tmp_path, event_log=False)
    rig.add("s", 1)
    rig.tick(2)
    (job_id,) = rig.schedd.in_phase(Phase.IDLE)
    for host in ("a", "b"):
        rig.schedd._enter(job_id, Phase.RUNNING)
        rig.tick()
        rig.schedd.start(job_id, host)
        rig.tick()
        rig.schedd.evict(job_id)
        rig.tick()
    with rig.store.read() as session:
        events = story.events(session)
    assert [event.host for event in events if event.new == "running" and not event.action] == ["a", "b"]
