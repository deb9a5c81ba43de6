import random

from orchestrator.core.recovery.host_runs import HostRun, bad_hosts, first_jobs_failed_alike


def runs(host, count, failure=None, started_at=0, ended_at=5):
    return [
        HostRun(host=host, started_at=started_at, ended_at=ended_at, failure=failure, item=item)
        for item in range(count)
    ]


def test_a_host_is_bad_only_if_jobs_do_well_elsewhere():
    assert bad_hosts(runs("a", 10) + runs("b", 3, "x"), [], now=9) == {"b": 3}
    assert bad_hosts(runs("a", 10, "x") + runs("b", 30, "x"), [], now=9) == {}
    assert bad_hosts(runs("b", 30, "x"), [], now=9) == {}


def test_the_last_good_host_is_never_avoided():
    assert bad_hosts(runs("a", 10) + runs("b", 30, "x"), ["a"], now=9) == {}


def test_one_item_that_keeps_failing_does_not_make_a_host_bad():
    assert bad_hosts(runs("a", 10) + runs("b", 1, "x") * 9, [], now=9) == {}


def test_jobs_that_outlive_the_failures_show_a_black_hole_before_any_has_ended():
    both = runs("a", 4, ended_at=None) + runs("b", 50, "x")
    assert (bad_hosts(both, [], now=6), bad_hosts(both, [], now=60)) == ({}, {"b": 50})


def test_failures_that_fall_on_hosts_at_random_seldom_blame_one():
    chance = random.Random(4)

    def sweep():
        return [
            HostRun(
                host=chance.choice("abc"),
                started_at=0,
                ended_at=1,
                failure="x" if chance.random() < 0.3 else None,
                item=n,
            )
            for n in range(100)
        ]

    assert sum(bool(bad_hosts(sweep(), [], now=2)) for _ in range(300)) <= 6


def test_first_jobs_fail_alike():
    failed = runs("a", 5, "x") + runs("b", 5, "x")
    assert first_jobs_failed_alike(failed, runs("a", 2, started_at=6, ended_at=None), 10)
    assert not first_jobs_failed_alike(failed, runs("a", 1, ended_at=None), 10)
    assert not first_jobs_failed_alike(failed[1:] + runs("a", 1, "y"), [], 10)
    assert not first_jobs_failed_alike(failed, [], 11)
    assert not first_jobs_failed_alike(failed, [], 0)
    assert not first_jobs_failed_alike(runs("a", 10, "x"), runs("b", 1, started_at=6, ended_at=None), 10)
