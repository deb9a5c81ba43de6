"""Halting, bad hosts and sharing, on a real pool with two machines."""

import pytest

from tests.pool.sweeps import SMALL, Watch, ledger, once_each
from tests.waiting import wait_for

# Most jobs wait for the bad host's turn, or slots that were kept on the good one could run them all.
PICKY = """#!/bin/sh
test "$2" != hostb || { echo >> refused; exit 1; }
test "$1" -lt 3 || until test "$(wc -l < refused)" -ge 3; do sleep 0.2; done
echo $1 >> picky
"""


@pytest.fixture(scope="module")
def htco(start_pool, make_htco):
    htco = make_htco(start_pool(second_startd=True, NUM_CPUS=3).with_machines(2), cap=12, poll_seconds=2)
    htco.env["HTCO_DEFAULTS__PROBE"] = "false"
    return htco


def test_a_broken_sweep_halts_and_resumes_after_the_fix(htco):
    htco.write("broken.sh", "#!/bin/sh\necho 'No module named numpy' >&2; exit 1\n")
    htco.write(
        "broken.sub",
        f"executable = broken.sh\narguments = $(Process)\nerror = e.$(Process)\n{SMALL}queue 30\n",
    )
    result, sweep = htco("run", "broken.sub", "--halt-after", "3", check=False), Watch(htco, "broken")
    assert result.returncode == 1
    assert "Its first 3 items all failed alike. Item " in result.stdout
    wait_for(lambda: sweep.counts().keys() == {"failed", "pending"} and not htco.pool.queue())
    assert "No module named numpy" in htco("failures", "broken").stdout

    htco.write("broken.sh", "#!/bin/sh\necho $1 >> fixed\n")
    htco("resume", "broken")
    assert sweep.until_ended().ok
    assert ledger(htco.work / "fixed") == once_each(30)


def test_a_bad_host_is_avoided_and_costs_no_item(htco):
    htco.write("refused", "")
    htco.write("picky.sh", PICKY)
    htco.write("picky.sub", f"executable = picky.sh\narguments = $(Process) $$(Machine)\n{SMALL}queue 30\n")
    htco("submit", "picky.sub")
    sweep = Watch(htco, "picky")
    status = sweep.until_ended()
    assert (status.state, status.avoided_hosts) == ("done", ["hostb"])
    assert ledger(htco.work / "picky") == once_each(30)


def test_a_small_sweep_gets_its_share_behind_one_whose_jobs_are_all_idle(htco):
    htco.write("stuck.sub", f"executable = /bin/true\nrequirements = MY.Go =?= true\n{SMALL}queue 1000\n")
    htco.write("small.sub", f"executable = /bin/true\n{SMALL}queue 3\n")
    htco("submit", "stuck.sub")
    wait_for(lambda: len(htco.pool.queue()) == 12)
    htco("run", "small.sub", "--priority", "7")
    priorities = htco.pool.run("condor_history", "-constraint", 'JobBatchName == "small"', "-af", "JobPrio")
    assert priorities.stdout.split() == ["7"] * 3
    wait_for(lambda: len(htco.pool.queue()) == 12)

    htco("pause", "stuck")
    htco("set", "stuck", "--priority", "-2")
    wait_for(
        lambda: (
            {ad["JobPrio"] for ad in htco.pool.queue("JobPrio", constraint='JobBatchName == "stuck"')} == {-2}
        )
    )
    assert Watch(htco, "stuck").status().state == "paused"
    assert "1,000 items cancelled" in htco("cancel", "stuck").stdout
    assert not htco.pool.queue(constraint='JobBatchName != "htco-placeholder"')
    wait_for(
        lambda: not htco.pool.queue(), "the placeholder, which stays until the kept slots are given back"
    )
