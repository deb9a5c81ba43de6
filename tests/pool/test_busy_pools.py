"""Why an idle job waits, beside HTCondor's own analysis and what then starts; and routed jobs."""

import re

import htcondor2
import pytest

from orchestrator.condor import slots
from orchestrator.condor.connection import default_name
from orchestrator.condor.schedd import RealSchedd
from orchestrator.core.status import matching
from tests.pool.private_pool import NEW
from tests.pool.sweeps import SMALL, Watch, ledger, once_each
from tests.waiting import wait_for

INVENTORY = """#!/bin/sh
echo 'DetectedGPUs="GPU-aaaa1111"'
echo 'GPU_aaaa1111=[ id="GPU-aaaa1111"; Capability=8.0; GlobalMemoryMb=40000; ]'
"""
SLEEP = f"executable = /bin/sleep\narguments = 600\n{SMALL}"


@pytest.fixture(scope="module")
def small(start_pool, tmp_path_factory):
    (inventory := tmp_path_factory.mktemp("gpus") / "inventory").write_text(INVENTORY)
    inventory.chmod(0o755)
    return start_pool(
        NUM_CPUS=2,
        MACHINE_RESOURCE_INVENTORY_GPUs=inventory,
        STARTD_DETECT_GPUS="",
        MACHINE_RESOURCE_Licences=1,
        START='TARGET.Project == "open"',
    )


def why(pool, cluster):
    with pool.aimed():
        return matching.judge(slots.matches(default_name(), cluster, 0, 60))


def runs(pool, cluster):
    return pool.queue(constraint=f"ClusterId == {cluster} && JobStatus == 2")


def able_by_htcondor(pool, cluster):
    """How many slots `condor_q -better-analyze` finds able to run the job just now."""
    said = pool.run("condor_q", "-better-analyze", cluster).stdout
    return int(re.search(r"(\d+) (are able to run|slots? match and are willing)", said)[1])


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("taken", "asked"),
    [
        ("request_cpus = 2", "request_cpus = 1"),
        ("request_gpus = 1", "request_gpus = 1\ngpus_minimum_capability = 7"),
        ("request_licences = 1", "request_licences = 1"),
    ],
    ids=["cores", "gpu", "licence"],
)
def test_a_job_that_waits_for_a_resource_in_use_is_told_that_the_pool_is_busy(small, taken, asked):
    first = small.submit(f'{SLEEP}+Project = "open"\n{taken}\nqueue')
    wait_for(lambda: runs(small, first))
    second = small.submit(f'{SLEEP}+Project = "open"\n{asked}\nqueue')
    # The ad may still be that of the test before, which also had one job.
    resource = taken.split()[0].removeprefix("request_")
    has_heard = ("condor_status", "-constraint", f"NumDynamicSlots == 1 && {resource} == 0", "-af", "Name")
    wait_for(lambda: small.run(*has_heard).stdout, "the collector to hear of the first job")
    if small.version == NEW:  # the analysis of 23.9 counts the claimed slot as able
        wait_for(lambda: able_by_htcondor(small, second) == 0)
    assert why(small, second).wait == "busy_pool"
    small.run("condor_rm", first)
    wait_for(lambda: runs(small, second))
    small.clear()


@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ('+Project = "open"\nrequest_gpus = 1\ngpus_minimum_capability = 9', "AvailableGPUs"),
        ('+Project = "open"\nrequest_licences = 2', "request_licences is 2, and the largest has 1"),
        ("", "START policy"),
    ],
    ids=["gpu", "licence", "undefined START"],
)
def test_a_job_that_no_empty_machine_would_take_is_unmatchable(small, asked, words):
    small.with_machines(1)
    cluster = small.submit(f"{SLEEP}{asked}\nqueue")
    found = why(small, cluster)
    assert (found.wait, words in found.evidence + found.advice) == ("unmatchable", True)
    assert able_by_htcondor(small, cluster) == 0
    small.clear()


def test_a_job_that_fits_only_a_flocked_pool_may_start_there(start_pool):
    large = start_pool(MEMORY=65536, START="TARGET.Wanted =?= true")
    large.with_machines(1)
    address = large.run("condor_status", "-collector", "-af", "MyAddress").stdout
    there = re.search(r"127\.0\.0\.1:\d+", address)[0]
    home = start_pool(FLOCK_TO=there)
    home.with_machines(1)
    cluster = home.submit(
        f"{SLEEP}request_memory = 30000\n+Wanted = true\nconcurrency_limits = none:9999999\nqueue"
    )
    found = why(home, cluster)
    assert (found.wait != "unmatchable", there in found.evidence) == (True, True)
    assert why(home, home.submit(f"{SLEEP}request_memory = 99999\nqueue")).wait == "unmatchable"
    with home.aimed():
        offers = RealSchedd(name=default_name(), service="", probe=None).machines()
    assert max(offer.memory_mib for offer in offers.values()) == 65536
    large.stop()
    found = why(home, cluster)
    assert (found.wait != "unmatchable", f"may start in {there}" in found.advice) == (True, True)
    with home.aimed():
        assert RealSchedd(name=default_name(), service="", probe=None).machines()


def test_a_clause_that_a_site_adds_to_its_slots_counts(start_pool):
    pool = start_pool(version=NEW, SLOT_REQUIREMENTS_CLAUSES="SiteOk", SiteOk="TARGET.Known =?= true")
    pool.with_machines(1)
    assert why(pool, pool.submit(f"{SLEEP}queue")).wait == "unmatchable"
    assert why(pool, pool.submit(f"{SLEEP}+Known = true\nhold = true\nqueue")).wait == "negotiator"
    pool.stop()


@pytest.mark.parametrize("event_log", [True, False], ids=["event log", "history only"])
def test_a_routers_copies_stop_nothing_and_give_their_host_and_times(start_pool, make_htco, event_log):
    route = "@=end\n  UNIVERSE vanilla\n  REQUIREMENTS RouteMe =?= true\n  SET RouteMe false\n@end"
    pool = start_pool(
        version=NEW,
        DAEMON_LIST="$(DAEMON_LIST) JOB_ROUTER",
        JOB_ROUTER_POLLING_PERIOD=1,
        JOB_ROUTER_ROUTE_NAMES=f"here\nJOB_ROUTER_ROUTE_here {route}",
        START="TARGET.RouteMe =!= true",
    )
    htco = make_htco(pool, poll_seconds=1, event_log=event_log)
    htco.write("job.sh", '#!/bin/sh\nsleep "$2"\necho "$1" >> ledger\n')
    text = f"executable = job.sh\narguments = $(Process) $(seconds)\n+RouteMe = true\n{SMALL}"
    htco.write("s.sub", f"{text}queue seconds in 4, 0, 0, 4\n")
    htco("submit", "s.sub", "--max-queued", "2")
    sweep = Watch(htco, "s")
    assert sweep.until_ended().ok
    assert ledger(htco.work / "ledger") == once_each(4)
    attempts = [attempt for item in sweep.items() for attempt in item.attempts]
    assert [attempt.host for attempt in attempts] == ["localhost"] * 4
    assert all(4 <= one.ended_at - one.started_at < 30 for one in (attempts[0], attempts[3]))
    waiting = pool.submit(f"{SLEEP}+RouteMe = true\nconcurrency_limits = none:9999999\nqueue")
    wait_for(lambda: "A job router has passed it on" in why(pool, waiting).evidence)
    pool.stop()


def test_the_files_own_retry_request_memory_comes_first(start_pool, make_htco):
    pool = start_pool(
        version=NEW,
        WANT_HOLD="(TARGET.WillUse > TARGET.RequestMemory) =?= true",
        PREEMPT="$(WANT_HOLD)",
        WANT_SUSPEND="false",
        WANT_HOLD_REASON='"memory usage exceeded request_memory"',
        WANT_HOLD_SUBCODE=102,
    )
    htco = make_htco(pool, poll_seconds=1)
    htco.write("big.sh", "#!/bin/sh\ngrep -q '^RequestMemory = 1024' $_CONDOR_JOB_AD || exec sleep 600\n")
    htco.write("data", "shared")
    text = f"executable = big.sh\n+WillUse = 700\n{SMALL}request_memory = 128\n"
    htco.write("s.sub", f"{text}retry_request_memory = 256, 384, 512, 1024\nqueue\n")
    common = "should_transfer_files = YES\ntransfer_common_input = data\n"
    htco.write("common.sub", f"executable = /bin/true\n{SMALL}{common}queue 2\n")
    htco("submit", "s.sub")
    htco("run", "common.sub")
    sweep = Watch(htco, "s")
    assert sweep.until_ended().ok, sweep.story(0)
    # The bindings of 24.12 know neither command, so htco raises the request itself and no file is common.
    is_known = " 24.12." not in htcondor2.version()
    action = "rerun" if is_known else "release"
    assert (set(sweep.decisions(0)), sweep.status().evictions) == ({(action, "memory")}, 0)
    (log,) = htco.home.glob("schedds/*/*.log")
    assert bool(re.search(r"^047 \(\d+\.-\d+", log.read_text(), re.MULTILINE)) == is_known
