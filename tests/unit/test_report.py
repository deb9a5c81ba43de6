"""Lessons from a sweep's finished jobs, and comparisons between jobs."""

from orchestrator.core.units import MIB
from orchestrator.core.usage import report
from orchestrator.core.usage.comparison import compare, profile
from orchestrator.core.usage.samples import Source, Span, Summary


def finished(host="a", *, start=0, seconds=100, cores=1.0, moved=0, peak=500 * MIB):
    figures = {"cpu_user_seconds": cores * seconds, "cpu_system_seconds": 0, "peak_memory_bytes": peak}
    figures |= {"read_bytes": moved * seconds, "write_bytes": 0}
    span = Span(source=Source.PROBE, end=start + seconds, seconds=seconds, figures=figures)
    return report.Finished(
        host=host,
        started_at=start,
        ended_at=start + seconds,
        succeeded=True,
        cpus=4,
        gpus=0,
        memory_bytes=2000 * MIB,
        summary=Summary((span,)),
    )


def test_a_distribution_keeps_every_job():
    found = report.distribution(range(1, 101))
    assert (found["min"], found["median"], found["p90"], found["max"], sum(found["histogram"])) == (
        1,
        50.5,
        90,
        100,
        100,
    )
    assert report.distribution([7, 7])["histogram"] == [2]
    assert report.distribution([]) is None


def test_efficiency_and_the_next_requests_follow_what_was_used():
    jobs = [finished(), finished(peak=1000 * MIB)]
    assert report.efficiency(jobs) == {"cpu": 0.25, "memory": 0.375}
    assert report.next_requests(jobs) == {"request_cpus": "1", "request_memory": "1280M"}
    assert report.efficiency([]) == report.next_requests([]) == {}


def test_a_slow_host_needs_several_jobs_that_show_it():
    jobs = [finished("a")] * 5 + [finished("b", seconds=200)] * 3 + [finished("c", seconds=900)]
    assert [(slow["host"], slow["others_median_seconds"]) for slow in report.slow_hosts(jobs)] == [("b", 100)]


def test_a_host_is_crowded_by_io_heavy_jobs_that_overlap():
    together = [finished("a", cores=0.1, moved=50 * MIB)] * 4
    in_turn = [finished("b", start=100 * n, cores=0.1, moved=200 * MIB) for n in range(4)]
    computing = [finished("c", moved=50 * MIB)] * 4
    assert report.crowded_hosts(together + in_turn + computing) == [
        report.CrowdedHost(
            host="a", most_at_once=4, bytes_per_second=50 * MIB, uncrowded_bytes_per_second=200 * MIB
        )
    ]


def test_a_comparison_names_only_what_differs():
    def profiled(job, evictions=0):
        return profile(
            job.summary, host=job.host, run_seconds=job.seconds, queue_seconds=5, evictions=evictions
        )

    found = compare(
        profiled(finished("b", seconds=400, cores=0.25), 2), [profiled(finished())] * 3, "siblings"
    )
    assert found["slowdown"] == 4
    assert found["differences"] == [
        "Run time: 7 min against 100 s, 4.0 times as long.",
        "CPU use: 0.25 cores against 1.00 cores.",
        "Evictions: 2 against 0.",
        "Host: b against a.",
    ]
