"""`resources`, `diagnose` and `report` on real workloads, through the real service."""

import json
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from orchestrator.condor import slots
from orchestrator.condor.connection import default_name
from orchestrator.errors import InputError
from orchestrator.explain.diagnose import diagnose
from orchestrator.explain.report import report
from orchestrator.explain.resources import resources
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from tests.waiting import wait_for

FAST = {"sample_seconds": 0.5, "period_seconds": 2, "poll_seconds": 1}
JOB = f"""
executable = {sys.executable}
transfer_executable = false
arguments = -IS {Path(__file__).with_name("workload.py")} $(kind) $(seconds:6)
request_cpus = $(cpus:1)
request_memory = 256M
output = $(SUBMIT_FILE).$(Process).out
"""
STUCK = """
queue kind in sleep fifo
kind = spin
request_memory = 900G
queue
request_memory = 256M
hold = true
queue
hold = false
executable = /only/on/some/nodes
queue
executable = /bin/true
should_transfer_files = YES
transfer_plugins = slow=plugin
transfer_input_files = slow://x/y
queue
"""
PLUGIN = """#!/bin/sh
test "$1" = -classad && exit
sleep 6
until test -e {work}/go; do sleep 0.5; done
echo '[TransferSuccess = true; TransferUrl = "slow://x/y"]' > "$4"
"""
SPIN, IO, GROW, SERIAL, THREADS = range(5)


def submit(htco, name, text, *options):
    htco("submit", htco.write(f"{name}.sub", JOB + text).name, *options)


def ask(htco, question, *arguments, **options):
    """What the command prints with --json, without the second that it takes to start."""
    settings = Settings(**FAST)
    with htco.pool.aimed():
        return question(Store.open(Home(htco.home), settings), settings, *arguments, **options)


def diagnosed(htco, job, verdict):
    def diagnosis():
        with suppress(InputError):  # until the item has a job
            found = ask(htco, diagnose, job)
            return found["verdict"] == verdict and found

    return wait_for(diagnosis, f"{job} to be {verdict}", every_seconds=0.5)


@pytest.fixture(scope="module")
def htco(pool, make_htco):
    htco = make_htco(pool, **FAST)
    submit(htco, "work", "queue kind,cpus from (\nspin 1\nio 1\ngrow 1\nspin 4\nthreads 1\n)")
    htco.write("plugin", PLUGIN.format(work=htco.work))
    submit(htco, "stuck", STUCK)
    submit(htco, "bare", "queue kind in sleep", "--no-probe")
    htco("wait", "work")
    return htco


def truth(htco, index):
    return json.loads((htco.work / f"work.sub.{index}.out").read_text())


@pytest.mark.parametrize(
    ("index", "figure"),
    [(SPIN, "cpu_seconds"), (THREADS, "cpu_seconds"), (IO, "write_bytes"), (GROW, "peak_memory_bytes")],
)
def test_figures_are_within_a_tenth_of_what_the_workload_measured(htco, index, figure):
    found = ask(htco, resources, f"work:{index}")
    assert found["summary"][figure] == pytest.approx(truth(htco, index)[figure], rel=0.1)
    assert found["sources"][figure]["source"] == "probe"
    assert len(found["periods"]) >= 2
    assert sum(period["cpu_seconds"] for period in found["periods"]) == pytest.approx(
        found["summary"]["cpu_seconds"], abs=0.01
    )


@pytest.mark.parametrize(
    ("index", "verdict"),
    [(IO, "io_bound"), (GROW, "memory_pressure"), (SERIAL, "unused_cpus"), (THREADS, "oversubscribed")],
)
def test_finished_workloads_get_their_verdicts(htco, index, verdict):
    found = ask(htco, diagnose, f"work:{index}")
    assert found["verdict"] == verdict, found
    assert found["comparisons"][0]["jobs"] == 4
    assert ask(htco, resources, f"work:{index}")["summary"].get("granted_cpus") == (
        4 if index == SERIAL else None
    )


def test_a_spinning_job_is_healthy_unless_the_host_starves_it(htco):
    cores, verdict = truth(htco, SPIN)["cpu_cores"], ask(htco, diagnose, f"work:{SPIN}")["verdict"]
    assert (verdict == "healthy" and cores > 0.65) or (verdict == "starved" and cores < 0.75)


@pytest.mark.parametrize(("index", "reason"), [(0, "the program sleeps"), (1, "named pipe")])
def test_a_stalled_job_shows_what_it_waits_for_and_the_way_in(htco, index, reason):
    found = diagnosed(htco, f"stuck:{index}", "stalled")
    assert reason in " ".join(found["evidence"])
    advice = " ".join(found["advice"])
    assert f"condor_ssh_to_job {found['job']['job_id']}" in advice
    pid = advice.split("top -H -p ")[1].split("`")[0]
    assert ("100000", "fifo")[index] in Path(f"/proc/{pid}/cmdline").read_text()


def test_the_service_keeps_verdicts_for_metrics(htco):
    wait_for(lambda: htco.get("/metrics").count('verdict="stalled"') >= 2, every_seconds=1)


def test_ads_alone_say_low_cpu_and_report_no_io(htco):
    assert "--no-probe" in diagnosed(htco, "bare:0", "low_cpu")["advice"][0]
    found = ask(htco, resources, "bare:0")
    assert found["sources"]["cpu_cores"]["source"] == "job_ad"
    assert not {"read_bytes", "write_bytes", "swap_bytes"} & set(found["summary"])


def test_jobs_that_do_not_run_say_why(htco):
    assert "condor_release" in diagnosed(htco, "stuck:3", "held")["advice"][0]
    evidence = " ".join(diagnosed(htco, "stuck:2", "waiting")["evidence"])
    assert "No machine matches" in evidence
    assert "request_memory is 900 GiB" in evidence


def test_a_slow_transfer_shows_while_it_lasts_and_afterwards(htco):
    assert "transferring its input" in diagnosed(htco, "stuck:5", "transfer_bound")["evidence"][-1]
    (htco.work / "go").touch()
    wait_for(lambda: ask(htco, resources, "stuck:5")["job"]["state"] == "done")
    assert "longer than the job ran" in diagnosed(htco, "stuck:5", "transfer_bound")["evidence"][-1]


def test_a_job_is_compared_with_another(htco):
    (comparison,) = ask(htco, diagnose, f"work:{IO}", against=f"work:{SPIN}")["comparisons"]
    assert any(line.startswith("IO: ") for line in comparison["differences"])


def test_the_report_gives_requests_that_fit_the_largest_job(htco):
    found = ask(htco, report, "work")
    assert found["jobs"] == found["run_seconds"]["jobs"] == 5
    assert found["peak_memory_bytes"]["max"] == pytest.approx(truth(htco, GROW)["peak_memory_bytes"], rel=0.1)
    assert found["requests"]["request_memory"] == "384M"


def test_the_commands_speak_to_people_too(htco):
    assert "Written" in htco("resources", f"work:{IO}").stdout
    assert "stalled" in htco("diagnose", "stuck:0").stdout
    assert "request_memory = 384M" in htco("report", "work").stdout
    assert htco.json("report", "work") == ask(htco, report, "work")


@pytest.mark.parametrize("job", ["work:99", "999.0", "work", "nosuch:0", "1" * 30, "work:-1"])
def test_what_is_no_job_is_refused(htco, job):
    with pytest.raises(InputError):
        ask(htco, resources, job)


def test_a_program_that_the_node_lacks_fails_its_item_for_good(htco):
    wait_for(lambda: ask(htco, resources, "stuck:4")["job"]["state"] == "failed")
    (item,) = wait_for(lambda: htco.json("items", "stuck", "--state", "failed"))
    assert (item["cause"], len(item["attempts"])) == ("permanent_hold", 1)
    assert "'/only/on/some/nodes': No such file" in item["reason"]


def test_the_collector_knows_running_jobs_and_free_machines(htco):
    job = diagnosed(htco, "bare:0", "low_cpu")["job"]
    with htco.pool.aimed():
        samples = wait_for(lambda: slots.slot_samples(default_name(), [job["user"]], 60).get(job["job_id"]))
        assert not slots.slot_samples(default_name(), ['some"one'], 60)
        (found,) = slots.matches_for([{"Requirements": "TARGET.Cpus >= RequestCpus", "RequestCpus": "8"}], 60)
    assert samples.figures["cpu_cores"] < 0.5
    assert (found.machines, found.suitable, found.willing, found.free) == (1, 1, 1, 0)


def test_a_pool_with_production_intervals_and_without_chirp(start_pool, make_htco):
    """The ad of a working job reads zero here for 15 minutes; the probe reports through files."""
    pool = start_pool(ENABLE_CHIRP="false", STARTER_UPDATE_INTERVAL=300, SHADOW_QUEUE_UPDATE_INTERVAL=900)
    htco = make_htco(pool, **FAST)
    (htco.work / "table").write_bytes(bytes(3 * 2**20))
    submit(htco, "bare", "seconds = 100\nqueue kind in spin", "--no-probe")
    sent = "seconds = 4\nshould_transfer_files = YES\ntransfer_input_files = table\nqueue kind in io spin"
    submit(htco, "sent", sent)
    verdicts = set()

    def has_ended():
        ended = ask(htco, report, "sent")["jobs"] == 2  # first, so that the last verdicts follow the end
        for job in ("sent:1", "bare:0"):
            with suppress(InputError):  # until the item has a job
                verdicts.add(ask(htco, diagnose, job, ask_pool=False)["verdict"])
        return ended

    wait_for(has_ended, "both jobs", every_seconds=0.5)
    assert verdicts
    assert verdicts <= {"waiting", "not_enough_data", "healthy", "starved"}
    assert wait_for(lambda: ask(htco, resources, "sent:0")["summary"].get("write_bytes")) > 2**20
    wait_for(
        lambda: ask(htco, diagnose, "sent:1")["verdict"] in ("healthy", "starved"), "the probe's verdict"
    )
    found = ask(htco, diagnose, "bare:0")
    assert (found["job"]["state"], found["verdict"]) == ("running", "not_enough_data")
    pool.clear()
    assert ask(htco, report, "sent")["repeated_inputs"] == [
        {"path": str(htco.work / "table"), "bytes": 3 * 2**20, "times": 2}
    ]
