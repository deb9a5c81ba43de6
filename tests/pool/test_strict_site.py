"""A site with rules of its own, files with policies of their own, a machine that dies and a spent proxy.

As in test_recovery.py the sweeps run side by side, and each test waits for its own items.
"""

import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import htcondor2
import psutil
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from orchestrator.condor.connection import default_name
from orchestrator.condor.schedd import RealSchedd
from orchestrator.condor.submit.additions import Probe
from orchestrator.core.polling.evidence import JobId
from tests.pool.sweeps import SMALL, Watch, ledger
from tests.waiting import wait_for

SITE = {
    "SUBMIT_REQUIREMENT_NAMES": "Small Logs",
    "SUBMIT_REQUIREMENT_Small": "RequestMemory < 5000",
    "SUBMIT_REQUIREMENT_Small_REASON": '"Ask for less than 5 GB"',
    "SUBMIT_REQUIREMENT_Logs": 'JobBatchName != "unlogged" || DAGManNodesLog is undefined',
    "APPEND_REQUIREMENTS": '(TARGET.Machine == "hostb") == (MY.Doomed =?= true)',
    "IMMUTABLE_JOB_ATTRS": "RequestDisk",
    "DELEGATE_JOB_GSI_CREDENTIALS": "false",  # copied instead: the private pool's starter fails at delegation
    "SYSTEM_PERIODIC_HOLD": "MY.WillWrite > RequestDisk",
    "SYSTEM_PERIODIC_HOLD_REASON": '"Too little disk"',
}
JOB = """#!/bin/sh
echo "$1" >> "$2/starts"
case $1 in *evicted) # only a new job gets through
  test -e "$2/$1.first" || grep ^HtcoToken "$_CONDOR_JOB_AD" > "$2/$1.first"
  grep -qFf "$2/$1.first" "$_CONDOR_JOB_AD" && exec sleep 600
esac
test "$(grep -cx "$1" "$2/starts")" -gt 1 || case $1 in
  *retries) exit 3 ;;
  *releases | lost) exec sleep 600 ;;
  *waits) until test -e "$2/go"; do sleep 0.2; done ;;
esac
"""
KINDS = ["plain", "too_big", "retries", "releases", "evicted", "needs_disk", "no_input", "no_program"]
MIXED = """
executable = $(program)
arguments = {name}_$(kind) {work}
should_transfer_files = YES
transfer_input_files = {name}.$(kind)
request_memory = ifThenElse("$(kind)" == "too_big", 6000, 32)
+WillWrite = ifThenElse("$(kind)" == "needs_disk", 2000, 0)
requirements = RequestDisk >= MY.WillWrite && (MY.Go =?= true || substr("$(kind)", 0, 3) != "no_")
max_retries = 1
+Ran = JobStatus == 2 && time() - JobCurrentStartExecutingDate > 2
periodic_hold = "$(kind)" == "releases" && NumHolds is undefined && Ran
periodic_release = HoldReasonCode == 3 && (MY.Go =?= true || time() - EnteredCurrentStatus > 3600)
queue kind,program from (
{rows})
"""


@pytest.fixture(scope="module")
def site(start_pool):
    return start_pool(second_startd=True, NUM_CPUS=16, **SITE)


@pytest.fixture(scope="module")
def htco(site, make_htco):
    htco = make_htco(site, poll_seconds=2, defaults={"probe": False, "backoff_seconds": 1})
    htco.write("job.sh", JOB)
    return htco


def write_proxy(path, seconds):
    key, name = rsa.generate_private_key(65537, 2048), x509.Name.from_rfc4514_string("CN=me")
    now, pem = datetime.now(UTC), serialization.Encoding.PEM
    builder = x509.CertificateBuilder(name, name, key.public_key(), 1, now, now + timedelta(seconds=seconds))
    certificate = builder.sign(key, hashes.SHA256()).public_bytes(pem)
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    (draft := path.with_suffix(".new")).touch(mode=0o600)
    draft.write_bytes(certificate + secret + certificate)
    draft.replace(path)


def submit(htco, name, text, *options):
    htco.write(f"{name}.sub", SMALL + text)
    htco("submit", f"{name}.sub", *options)
    return Watch(htco, name)


def started(sweep, index, word):
    wait_for(lambda: ledger(sweep.htco.work / "starts")[word], f"the start of {word}")
    return sweep.until(index, "running").attempts[-1].job_id


@pytest.fixture(scope="module")
def lost(htco):
    """Its lease runs out while the other tests are at work."""
    text = f"executable = job.sh\narguments = lost {htco.work}\n+Doomed = true\njob_lease_duration = 20\n"
    sweep = submit(htco, "lost", text + "queue\n")
    started(sweep, 0, "lost")
    startd = htco.pool.process("startd2")
    for process in [startd, *startd.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            process.kill()
    return sweep


@pytest.mark.usefixtures("lost")
def test_a_proxy_that_runs_out_pauses_the_sweep_until_it_is_renewed(htco):
    write_proxy(proxy := htco.work / "proxy", 86400)
    text = f"executable = job.sh\narguments = $(Process)_waits {htco.work}\nx509userproxy = proxy\nqueue 2\n"
    sweep = submit(htco, "grid", text, "--max-queued", "1")
    started(sweep, 0, "0_waits")
    write_proxy(proxy, 110)  # not expired yet, but HTCondor takes no job with it
    (htco.work / "go").touch()
    sweep.until(0, "done")
    wait_for(lambda: sweep.status().state != "active")
    assert (sweep.status().state, sweep.counts()) == ("paused", {"done": 1, "pending": 1})
    write_proxy(proxy, 86400)
    assert sweep.until_ended().ok


@pytest.mark.parametrize("name", ["logged", "unlogged"])
def test_the_sites_rules_and_the_files_policies_hold_with_and_without_our_event_log(htco, name):
    files = {kind: htco.write(f"{name}.{kind}", JOB) for kind in KINDS}
    gone = [files["no_input"], htco.write("gone.sh", JOB)]
    rows = "".join(f"{kind} {'gone' if kind == 'no_program' else 'job'}.sh\n" for kind in KINDS)
    text = MIXED.format(name=name, work=htco.work, rows=rows)
    sweep = submit(htco, name, text, "--on-evict", "resubmit")
    for path in gone:  # they must be there to pass the checks
        path.unlink()
    wait_for(lambda: len(htco.pool.queue(constraint="HtcoItem >= 6")) == 2)
    htco.pool.run("condor_qedit", "-constraint", "HtcoItem >= 6", "Go", "true")
    htco.pool.run("condor_vacate_job", started(sweep, KINDS.index("evicted"), f"{name}_evicted"))
    wait_for(lambda: sweep.decisions(KINDS.index("releases")))
    htco.pool.run(
        "condor_qedit", sweep.until(KINDS.index("releases"), "held").attempts[0].job_id, "Go", "true"
    )
    sweep.until_ended()

    items = dict(zip(KINDS, sweep.items(), strict=True))
    assert {
        kind: (item.state, len(item.attempts), sweep.decisions(item.index)) for kind, item in items.items()
    } == {
        "plain": ("done", 1, []),
        "too_big": ("failed", 0, []),
        "retries": ("done", 1, []),
        "releases": ("done", 1, [("leave", "job_policy")]),
        "evicted": ("done", 2, [("resubmit", "evicted")]),
        "needs_disk": ("done", 2, [("release", "disk"), ("resubmit", "disk")]),
        "no_input": ("failed", 1, [("fail", "permanent_hold")]),
        "no_program": ("failed", 1, [("fail", "permanent_hold")]),
    }
    assert "Ask for less than 5 GB" in htco("logs", name, items["too_big"].index).stdout
    assert "gone.sh" in items["no_program"].reason
    assert {attempt.host for item in items.values() for attempt in item.attempts} <= {None, "localhost"}
    assert (sweep.status().evictions, bool(sweep.schedd().fallbacks)) == (1, name == "unlogged")


def test_a_job_that_is_lost_with_its_machine_runs_again(lost):
    status = lost.until_ended()
    assert (status.ok, status.evictions, status.resubmissions) == (True, 1, 0)
    assert [(line.cause, line.host) for line in lost.story(0) if line.cause and not line.action] == [
        ("machine_lost", "hostb")
    ]


def test_a_disabled_history_has_no_records_and_is_no_outage(site, tmp_path):
    def is_disabled():
        try:
            htcondor2.Schedd().history("true", [], match=1)
        except htcondor2.HTCondorException:
            return True
        return False

    with site.config.open("a") as config:
        config.write("HISTORY =\n")
    site.run("condor_reconfig")
    with site.aimed():
        wait_for(is_disabled)
        schedd = RealSchedd(name=default_name(), service="test", probe=Probe(tmp_path, 30, 600))
        assert schedd.history([JobId(1, 0)], time.time()) == []
