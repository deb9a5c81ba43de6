"""`record_usage` against a real database: what it keeps, for how long, and what scrapes get."""

import os

import pytest
from sqlmodel import select

from orchestrator.core.polling.evidence import Phase
from orchestrator.core.usage.samples import Sample, Source
from orchestrator.explain.diagnose import diagnose
from orchestrator.explain.report import report
from orchestrator.explain.resources import resources
from orchestrator.probe.notes import usage_note
from orchestrator.store.sweeps import loading
from orchestrator.store.tables import Job, JobUsage, UsageGroup, UsageInbox, UsagePeriod
from orchestrator.store.usage import inbox
from orchestrator.store.usage.current import current_usage, efficiency

IDLE_IO = {"read_bytes": 0, "write_bytes": 0, "cpu_system_seconds": 0, "peak_memory_bytes": 2**26}


@pytest.fixture
def rig(make_rig):
    rig = make_rig(cap=10, period_days=1)
    rig.records_usage = True
    rig.add("s", 4)
    rig.tick()
    rig.start_all()
    rig.started_at = rig.clock()
    rig.tick()
    return rig


def note(rig, seconds, cpu, *, final=False):
    times = (int(rig.started_at), rig.started_at, seconds, final)
    return usage_note(times, IDLE_IO | {"cpu_user_seconds": cpu}, [], {})


def hear(rig, job, seconds, cpu, **more):
    rig.clock.now = max(rig.clock.now, rig.started_at + seconds)
    with rig.store.write() as session:
        inbox.deposit(session, (), [(job, note(rig, seconds, cpu, **more))], rig.clock())


def rows(rig, table):
    with rig.store.read() as session:
        return session.exec(select(table)).all()


def current(rig):
    with rig.store.read() as session:
        return current_usage(session, now=rig.clock(), period_seconds=600)


def test_a_verdict_follows_the_job_and_lapses_when_the_probe_goes_silent(rig):
    for seconds, cpu, verdict in [
        (300, 300, "not_enough_data"),
        (600, 600, "healthy"),
        (1200, 600, "stalled"),
    ]:
        hear(rig, 1, seconds, cpu)
        assert (
            diagnose(rig.store, rig.settings, "s:0", ask_pool=False)["verdict"] == verdict
        )  # before the task has run
        rig.run("record_usage")
        assert current(rig)[1].verdict == verdict
    assert (current(rig)[1].sampled_at, current(rig)[1].figures["cpu_cores"]) == (rig.started_at + 1200, 0)
    assert (current(rig)[2].verdict, current(rig)[2].figures) == ("not_enough_data", {})
    assert not rows(rig, UsageInbox)
    rig.clock.now += 3600
    assert current(rig)[1].verdict == "not_enough_data"


def test_a_new_run_does_not_inherit_the_last_ones_figures(rig):
    hear(rig, 1, 600, 0)
    rig.tick()
    job_id = rig.schedd.in_phase(Phase.RUNNING)[0]
    rig.schedd.evict(job_id)
    rig.tick()
    rig.schedd.start(job_id)
    rig.tick()
    assert (current(rig)[1].verdict, current(rig)[1].figures) == ("not_enough_data", {})
    assert resources(rig.store, rig.settings, "s:0")["summary"] == {}


def test_finished_siblings_give_efficiency_and_show_up_a_straggler(rig):
    for job in (1, 2, 3):
        hear(rig, job, 100, 50, final=True)
    for job_id in rig.schedd.in_phase(Phase.RUNNING)[:3]:
        rig.schedd.finish(job_id)
    rig.tick(2)
    with rig.store.read() as session:
        (totals,) = efficiency(session)
    assert (totals.sweep, totals.cpu_seconds, totals.requested_cpu_seconds) == ("s", 150, 300)
    assert report(rig.store, rig.settings, "s")["efficiency"] == {"cpu": 0.5, "memory": 0.5}
    assert not rows(rig, UsagePeriod)
    assert all(row.run is None and len(row.summary) < 100 for row in rows(rig, JobUsage))
    assert len(resources(rig.store, rig.settings, "s:0")["periods"]) == 1
    assert (current(rig)[4].usual_seconds, current(rig)[4].straggler) == (100, False)
    rig.clock.now += 700
    assert current(rig)[4].straggler


def test_periods_expire_but_the_summary_stays_until_the_sweep_is_forgotten(rig):
    for seconds in (600, 1200, 1800):
        hear(rig, 1, seconds, seconds, final=seconds == 1800)
    rig.run_out()
    assert len(resources(rig.store, rig.settings, "s:0")["periods"]) == 3
    rig.tick(seconds=2 * 86400)
    found = resources(rig.store, rig.settings, "s:0")
    assert (found["periods"], found["summary"]["cpu_seconds"]) == ([], 1800)
    rig.steer("s", "hide")
    loading.erase(rig.store, 1)
    assert not any(rows(rig, table) for table in (Job, JobUsage, UsageGroup, UsagePeriod))


def test_forged_notes_and_odd_files_are_dropped(rig):
    folder = rig.home.path / "probe/notes"
    folder.mkdir(parents=True)
    os.mkfifo(folder / "1.0-pipe")
    (folder / "1.0-future").write_text(note(rig, 1e9, 1))
    (folder / "1.0-bytes").write_bytes(b"\0\xff" * 9999)
    (folder / "9.9-unknown").write_text(note(rig, 5, 1))
    (folder / "1.1-good").write_text(note(rig, 5, 4))
    rig.run("record_usage")
    assert not list(folder.iterdir())
    assert [bool(found.figures) for found in current(rig).values()] == [False, True, False, False]


def starved_note(rig, seconds, *, final=False):
    """Of a busy job that gets half a core."""
    halves = {"cpu_user_seconds": seconds / 2, "cpu_wait_seconds": seconds / 2}
    return usage_note((int(rig.started_at), rig.started_at, seconds, final), IDLE_IO | halves, [], {})


def end_with_half_a_core(rig, *notes):
    """The event log tells of the end, after 1,000 s. It does not know that the job waited for a core."""
    rig.clock.now = rig.started_at + 1000
    figures = {"cpu_user_seconds": 500, "cpu_system_seconds": 0}
    ending = Sample(
        source=Source.EVENT_LOG,
        time=rig.clock(),
        origin=rig.started_at,
        run=None,
        final=True,
        figures=figures,
    )
    rig.records_usage = False
    rig.schedd.finish(rig.schedd.in_phase(Phase.RUNNING)[0])
    rig.tick()
    with rig.store.write() as session:
        inbox.deposit(session, [(1, ending)], [(1, text) for text in notes], rig.clock())


def verdict_of_first(rig):
    return diagnose(rig.store, rig.settings, "s:0", ask_pool=False)["verdict"]


def test_a_finished_job_is_judged_by_the_probe_even_while_its_last_report_is_late(rig):
    end_with_half_a_core(rig, starved_note(rig, 900))
    assert verdict_of_first(rig) == "starved"
    rig.run("record_usage")
    assert verdict_of_first(rig) == "starved"
    for _ in range(2):  # a note may be read twice
        with rig.store.write() as session:
            inbox.deposit(session, (), [(1, starved_note(rig, 1000, final=True))], rig.clock())
        rig.run("record_usage")
        summary = resources(rig.store, rig.settings, "s:0")["summary"]
        assert (summary["seconds"], summary["cpu_wait_seconds"]) == (1000, 500)
        assert verdict_of_first(rig) == "starved"


def test_the_event_log_alone_says_low_cpu_only_once_the_probes_files_were_looked_for(rig):
    end_with_half_a_core(rig)
    assert verdict_of_first(rig) == "not_enough_data"
    rig.run("record_usage")
    assert verdict_of_first(rig) == "low_cpu"
