"""The pool that root starts runs jobs as a site would."""

from tests.root.site import ONE
from tests.waiting import wait_for


def test_a_sweep_runs_where_jobs_have_slot_users_and_a_wrapper(start_site, htco_of):
    site = start_site("--slot-users", "--wrapper")
    htco = htco_of(site, ONE)
    htco.write("who.sh", "#!/bin/sh\necho $(id -un) $SITE_WRAPPED\n")
    htco.write("who.sub", "executable = who.sh\noutput = who.out\nqueue\n")

    htco("run", "who.sub")

    assert (htco.work / "who.out").read_text() == "htco-slot1 1\n"
    assert (htco.work / "who.out").owner() == ONE
    assert wait_for(lambda: site.run("condor_history", "-af", "Owner").stdout) == f"{ONE}\n"
