"""From ads and notes to samples, periods and verdicts."""

import time
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from orchestrator.cli.figures import sparkline
from orchestrator.condor.submit.wrap import why_not
from orchestrator.condor.usage import launch_failure, sample_from_ad, sample_from_note
from orchestrator.core.sweeps.description import Block, Description
from orchestrator.core.units import GIB, MIB
from orchestrator.core.usage import explanation
from orchestrator.core.usage.advice import advise
from orchestrator.core.usage.diagnosis import Case, Verdict, is_straggler, judge
from orchestrator.core.usage.explanation import Circumstances, evidence
from orchestrator.core.usage.folding import RunUsage, condensed
from orchestrator.core.usage.samples import Picture, Sample, Source, Span, Summary
from orchestrator.store.usage.records import pack, unpack

START, PERIOD = 1_700_000_000, 600


def running_ad(lifetime, cpu, **more):
    times = {"JobCurrentStartDate": START, "JobCurrentStartExecutingDate": START, "NumShadowStarts": 1}
    usage = {"RemoteUserCpu": cpu, "RemoteSysCpu": 0.0, "BlockReadKbytes": 0, "BlockWriteKbytes": 0}
    return {"JobStatus": 2, **times, **usage, "StatsLifetimeStarter": lifetime, **more}


def probed(seconds, cpu, *, run=START, origin=START, final=False, **figures):
    figures |= {"cpu_user_seconds": cpu, "cpu_system_seconds": 0}
    return Sample(
        source=Source.PROBE, time=origin + seconds, origin=origin, run=run, final=final, figures=figures
    )


def case_of(window, *, cpus=1, gpus=0, memory=GIB, finished=False, killed=False):
    return Case(
        window=window,
        summary=Summary((window,) if window else ()),
        cpus=cpus,
        gpus=gpus,
        memory_bytes=memory,
        finished=finished,
        killed_for_memory=killed,
        period_seconds=PERIOD,
    )


def window(cores, wait=0.0, *, source=Source.PROBE, system=0.0, moved=0, calls=0, faults=0, **figures):
    rates = {"cpu_user_seconds": cores - system, "cpu_system_seconds": system}
    if source is Source.PROBE:
        rates |= {"cpu_wait_seconds": wait, "major_faults": faults, "samples": 1 / 30}
        rates |= {"read_bytes": 0, "write_bytes": moved, "read_ops": 0, "write_ops": calls}
    totals = {name: rate * PERIOD for name, rate in rates.items()}
    return Span(source=source, end=START + PERIOD, seconds=PERIOD, figures=totals | figures)


@pytest.mark.parametrize(
    ("verdict", "case"),
    [
        ("healthy", case_of(window(0.98, moved=50 * MIB))),
        ("healthy", case_of(window(0.05, gpus_busy=0.9), gpus=1, cpus=4)),
        ("starved", case_of(window(0.41, 0.59))),
        ("starved", case_of(window(0.2, 0.8, calls=300))),
        ("unused_cpus", case_of(window(0.49, 0.46), cpus=4)),
        ("unused_cpus", case_of(window(1.0, source=Source.JOB_AD), cpus=4)),
        ("oversubscribed", case_of(window(0.66, 6.0))),
        ("healthy", case_of(window(60.0, granted_cpus=64))),
        ("healthy", case_of(window(1.0, granted_cpus=64))),
        ("low_cpu", case_of(window(0, memory_bytes=90 * MIB, max_memory_bytes=100 * MIB))),
        ("stalled", case_of(window(0, memory_bytes=9 * MIB, max_memory_bytes=100 * MIB))),
        ("io_bound", case_of(window(0.04, 0.4, moved=188 * MIB, blocked_samples=18))),
        ("io_bound", case_of(window(0.09, 0.59, calls=3000))),
        ("io_bound", case_of(window(0.01, moved=50_000, blocked_samples=20))),
        ("stalled", case_of(window(0))),
        ("stalled", case_of(window(0, blocked_samples=20))),
        ("stalled", case_of(window(0, gpus_busy=0), gpus=1)),
        ("low_cpu", case_of(window(0, source=Source.JOB_AD))),
        ("low_cpu", case_of(window(0.3))),
        ("swapping", case_of(window(0.15, 0.7, faults=2190, moved=9 * MIB, max_swap_bytes=70 * MIB))),
        ("memory_pressure", case_of(window(0.02, max_memory_bytes=0.95 * GIB))),
        ("memory_pressure", case_of(None, finished=True, killed=True)),
        ("gpu_idle", case_of(window(1.0, gpus_busy=0.02), gpus=1)),
        ("gpu_idle", case_of(window(1.0, source=Source.JOB_AD, lifetime_gpus_busy=0), gpus=1)),
        ("transfer_bound", case_of(window(1.0, transfer_seconds=900), finished=True)),
        ("not_enough_data", case_of(None)),
    ],
)
def test_each_kind_of_job_gets_its_verdict_with_evidence_and_advice(verdict, case):
    assert judge(case) == verdict
    setting = explanation.Circumstances(
        job_id="7.0", host="n1", schedd=None, sweep="s", no_probe="it is off", now=START
    )
    words = explanation.evidence(judge(case), case, setting), advise(judge(case), case, setting)
    assert all(words)
    assert "None" not in str(words)
    assert ("A verdict needs" in str(words)) == (verdict == "not_enough_data")


def test_a_leak_and_a_stall_both_show_behind_memory_pressure():
    periods = [window(0, max_memory_bytes=n * MIB) for n in (900, 300, 600, 1000)]
    picture = Picture(((42, "fit", "S", 1),), (("S", "futex_wait", 1),))
    setting = explanation.Circumstances(
        job_id="7.0",
        host="n1",
        schedd=None,
        sweep=None,
        no_probe=None,
        periods=periods,
        picture=picture,
        now=START,
    )
    case = case_of(periods[-1])
    assert judge(case) == "memory_pressure"
    evidence = " ".join(explanation.evidence(judge(case), case, setting))
    assert "grew from 300 MiB to 1.0 GiB over the last 3 periods" in evidence
    assert "deadlock" in evidence
    advice = " ".join(advise(judge(case), case, setting))
    assert all(words in advice for words in ("in the submit file", "a leak", "top -H -p 42"))


def test_a_sparkline_keeps_noise_low():
    assert (sparkline([0.01, None, 0.02], 1), sparkline([0, 2, 4], 1)) == ("▁ ▁", "▁▅█")


@pytest.mark.parametrize("phase", range(0, 900, 150))
def test_a_busy_job_under_production_update_intervals_is_never_accused(phase):
    """The starter reports at 8 s and then every 300 s; the queue hears of it every 900 s."""
    run, verdicts = RunUsage(), set()
    for age in range(0, 4 * 3600, 15):
        queue_updated = max(0, (age - phase) // 900 * 900 + phase)
        reported = (queue_updated - 8) // 300 * 300 if queue_updated >= 8 else None
        if sample := sample_from_ad(running_ad(reported, float(reported or 0))):
            run.add(sample, PERIOD)
        verdicts.add(judge(case_of(run.window(PERIOD, START + age))))
    assert verdicts == {Verdict.NOT_ENOUGH_DATA, Verdict.HEALTHY}
    assert judge(case_of(run.window(PERIOD, START + 6 * 3600))) == Verdict.NOT_ENOUGH_DATA  # gone silent


def test_an_ad_gives_no_io_and_is_dated_by_the_starter():
    sample = sample_from_ad(running_ad(300, 290.0, ResidentSetSize_RAW=1000))
    assert sample.time == START + 300
    assert sample.figures == {
        "cpu_user_seconds": 290,
        "cpu_system_seconds": 0,
        "peak_memory_bytes": 1_024_000,
    }


def test_the_lifetime_that_lingers_after_a_restart_is_no_sample():
    restart = int(time.time()) - 800
    ad = running_ad(
        700, 0.0, NumShadowStarts=2, JobCurrentStartDate=restart, JobCurrentStartExecutingDate=restart
    )
    assert sample_from_ad(ad) is None
    assert sample_from_ad(ad | {"RemoteUserCpu": 690.0}).time == restart + 700


@pytest.mark.parametrize("value", ["many", float("nan"), float("inf"), -1, 1e300, [1]])
def test_what_an_owner_writes_into_an_ad_is_not_believed(value):
    assert "cpu_user_seconds" not in sample_from_ad(running_ad(300, value)).figures


@settings(derandomize=True, deadline=None)
@given(st.text(st.sampled_from("0123456789.,: -enaif\x1b[")))
def test_any_note_is_a_clean_sample_or_nothing(tail):
    for note in (
        f"htco1 usage {tail}",
        f"htco1 usage 1 2 3 0 {tail} - -",
        f"htco1 usage 1 2 3 0 1 {tail} {tail}",
    ):
        if sample := sample_from_note(note):
            assert all(0 <= value < 1e19 for value in sample.figures.values())
            assert "\\x1b" not in repr(sample)
    assert (launch_failure(f"htco1 failed x{tail}")).isprintable()


def test_samples_fold_into_periods_that_add_up():
    run = RunUsage()
    samples = [probed(t, t / 2, memory_bytes=t, max_memory_bytes=t) for t in (60, 300, 600, 900, 1200, 1500)]
    closed = [period for sample in [*samples, *samples] for period in run.add(sample, PERIOD)]
    periods = closed + run.open_periods()
    assert [(period.start - START, period.seconds) for period in periods] == [
        (0, 600),
        (600, 600),
        (1200, 300),
    ]
    assert [period.cpu_cores for period in periods] == [0.5] * 3
    assert (periods[1].figures["memory_bytes"], periods[1].figures["max_memory_bytes"]) == (1050, 1200)
    assert run.summary(PERIOD).cpu.cpu_seconds == 750
    assert run.window(PERIOD, START + 1500).start == START + 900


def test_a_checkpoint_restart_adds_up_but_a_new_run_starts_over():
    run = RunUsage()
    run.add(probed(100, 100, final=True), PERIOD)
    run.add(probed(50, 50, origin=START + 110), PERIOD)
    assert (run.summary(PERIOD).cpu.cpu_seconds, run.summary(PERIOD).cpu.cpu_cores) == (150, 1)
    assert len(run.add(probed(60, 6, run=START + 500, origin=START + 500), PERIOD)) == 1
    run.add(probed(400, 400), PERIOD)  # late, from the first run
    assert run.summary(PERIOD).cpu.cpu_seconds == 6


def test_the_event_log_outranks_a_probe_that_was_killed_and_the_result_survives_storage():
    run = RunUsage()
    run.add(probed(300, 300, read_bytes=5), PERIOD)
    figures = {"cpu_user_seconds": 500, "cpu_system_seconds": 0}
    run.add(
        Sample(
            source=Source.EVENT_LOG, time=START + 500, origin=START, run=None, final=True, figures=figures
        ),
        PERIOD,
    )
    summary = Summary(tuple(unpack(pack(condensed(run.summary(PERIOD)).spans))))
    assert (summary.cpu.source, summary.cpu.cpu_seconds) == (Source.EVENT_LOG, 500)
    assert (summary.holder("read_bytes").source, summary.get("read_bytes")) == (Source.PROBE, 5)
    assert summary.get("write_bytes") is None


def test_a_straggler_is_far_beyond_its_siblings_in_ratio_and_in_time():
    assert is_straggler(4000, 1000, PERIOD)
    assert not any(is_straggler(*times, PERIOD) for times in [(2500, 1000), (50, 1), (4000, None)])


@pytest.mark.parametrize(
    ("commands", "reason"),
    [
        ({"requirements": 'OpSys == "LINUX"'}, None),
        ({"universe": "Vanilla"}, None),
        ({"universe": "local"}, "it runs in the local universe"),
        ({"container_image": "x.sif"}, None),
        ({"+SingularityImage": '"x"'}, None),
        ({"container_image": "x.sif", "executable": ""}, "it runs its image's entry point"),
        ({"docker_image": "debian"}, "it runs in Docker"),
        ({"container_image": "docker://debian", "docker_override_entrypoint": "true"}, None),
        ({"requirements": '(TARGET.OpSys == "WINDOWS")'}, "it runs on Windows"),
        ({"executable": "run.$$(Arch)"}, "its executable is chosen at match time"),
        ({"shell": "true"}, "it sets shell"),
    ],
)
def test_where_wrapping_is_unproven_it_is_skipped_with_the_reason(commands, reason):
    block = Block(commands={"executable": "run"} | commands)
    assert why_not(Description(folder="/", environment={}, blocks=(block,))) == reason


def test_a_job_shorter_than_a_period_is_still_told_that_it_outgrew_its_request():
    brief = replace(window(1, peak_memory_bytes=190 * MIB), seconds=27)
    case = replace(case_of(None, memory=128 * MIB, finished=True), summary=Summary((brief,)))
    assert judge(case) == "memory_pressure"
    assert judge(replace(case, memory_bytes=GIB)) == "not_enough_data"


def test_a_shared_card_gives_no_figure_and_that_is_said():
    case = case_of(window(1, shared_gpus=1, lifetime_gpus_busy=0.01), gpus=1)
    about = Circumstances(job_id="1.0", host=None, schedd=None, sweep=None, no_probe=None, now=START)
    assert judge(case) == "healthy"
    assert any("GPU: not known, since it shares" in line for line in evidence(judge(case), case, about))


def test_a_sleeping_job_whose_memory_grows_is_not_stalled():
    sleeping = case_of(window(0))
    assert judge(sleeping) == "stalled"
    assert judge(replace(sleeping, growth_bytes_per_second=MIB)) == "low_cpu"
