"""Sites where a job runs with condor_submit, and would fail for what htco adds to it.

One pool has slot users on a shared file system, a careless wrapper, a prefix for one user's paths, and a
folder that it cannot see. The sweeps run side by side.
"""

import sysconfig

import pytest

from tests.pool.sweeps import Watch
from tests.root.site import ONE, THREE, TWO
from tests.waiting import wait_for

WRAPPER = '#!/bin/bash\ntest -n "$EVALUATE" || exec $@\neval exec $@\n'
JOB = '#!/bin/sh\necho "$1 $(id -un | tr -d 0-9)"\n'
COMMON = "executable = job.sh\narguments = $(Process)\nrequest_memory = 32\nrequest_disk = 10M\n"
SENT = "should_transfer_files = YES\n"


@pytest.fixture(scope="module")
def site(start_site, open_folder):
    for name in ("local", "eos"):
        (open_folder / name).mkdir()
    (wrapper := open_folder / "wrapper").write_text(WRAPPER)
    wrapper.chmod(0o755)
    prefix = f"{open_folder}/eos/"
    paths = 'strcat(Cmd, ",", UserLog ?: "", ",", DAGManNodesLog ?: "", ",", TransferInput ?: "")'
    return start_site(
        "--slot-users",
        "--shared-files",
        f"--hide={open_folder}/local",
        USER_JOB_WRAPPER=wrapper,
        SUBMIT_REQUIREMENT_NAMES="Prefix",
        SUBMIT_REQUIREMENT_Prefix=f'Owner != "{TWO}" || !regexp("(^|,)(?!{prefix})/", {paths})',
    )


def start(htco, name, text, *options):
    htco.write("job.sh", JOB)
    htco.write(f"{name}.sub", f"{COMMON}output = {name}.$(Process)\nerror = {name}.err$(Process)\n{text}")
    process = htco.start("run", f"{name}.sub", *options)
    process.sweep = name
    return process


def finish(htco, process):
    """What `run` said, and the sweep. Every item has run as a slot user, and none was charged a retry."""
    assert process.wait() == 0, process.output.read_text() + (htco.home / "service.log").read_text()
    sweep = Watch(htco, process.sweep)
    for item in sweep.items():
        assert (htco.work / f"{sweep.name}.{item.index}").read_text() == f"{item.index} htco-slot\n"
        assert {cause for _, cause in sweep.decisions(item.index)} <= {"withdrawn"}
    return process.output.read_text(), sweep


@pytest.fixture(scope="module")
def users(site, htco_of, open_folder):
    def with_state_in(folder, user, **options):
        htco = htco_of(site, user, poll_seconds=1, **options)
        (folder / user).mkdir()
        site.run("chown", user, folder / user)
        htco.home = folder / user
        htco.env["HTCO_HOME"] = str(htco.home)
        return htco

    local = with_state_in(open_folder / "local", ONE)
    prefixed = with_state_in(open_folder, TWO, within=open_folder / "eos")
    shared = htco_of(site, THREE, poll_seconds=1)
    shared.work.chmod(0o777)
    return {
        "local": (local, start(local, "local", f"{SENT}queue 3")),
        "prefixed": (prefixed, start(prefixed, "prefixed", f"{SENT}log = log\nqueue 3")),
        "shared": (shared, start(shared, "shared", "should_transfer_files = NO\nqueue 4", "--bundle", "2")),
    }


# In this file, and first: when a job ends, HTCondor kills its slot user's processes, in other pools too.
def test_a_sweep_runs_where_jobs_have_slot_users_and_a_wrapper(start_site, htco_of):
    site = start_site("--slot-users", "--wrapper")
    htco = htco_of(site, ONE)
    htco.write("who.sh", "#!/bin/sh\necho $(id -un) $SITE_WRAPPED\n")
    htco.write("who.sub", "executable = who.sh\noutput = who.out\nqueue\n")

    htco("run", "who.sub")

    assert (htco.work / "who.out").read_text() == "htco-slot1 1\n"
    assert (htco.work / "who.out").owner() == ONE
    assert wait_for(lambda: site.run("condor_history", "-af", "Owner").stdout) == f"{ONE}\n"


def test_nodes_without_python_get_single_items_after_the_first_bundles(start_site, htco_of):
    library = sysconfig.get_path("stdlib", vars={"installed_base": "/usr"})
    site = start_site("--slot-users", f"--hide={library}")
    htco = htco_of(site, ONE, poll_seconds=1)
    said, sweep = finish(htco, start(htco, "bare", f"{SENT}queue 8", "--bundle", "2", "--max-queued", "1"))
    assert "Bundles found no Python" in said
    assert [len(item.attempts) for item in sweep.items()] == [2, 2, 1, 1, 1, 1, 1, 1]


def test_a_state_folder_that_the_schedd_cannot_read_costs_neither_an_item_nor_the_probe(users):
    htco, process = users["local"]
    said, sweep = finish(htco, process)
    assert said.count("cannot use htco's event log") == said.count("cannot read `probe_folder`") == 1
    assert sweep.resources(0)["no_probe"] is None  # although the wrapper splits arguments
    assert not list(htco.work.glob(".htco*"))
    said, sweep = finish(htco, start(htco, "again", f"{SENT}queue"))
    assert ("Note:" in said, len(sweep.items()[0].attempts)) == (False, 1)
    assert "event log" in next(one for one in htco.json("doctor") if one["check"] == "omissions")["message"]


def test_a_schedd_that_takes_paths_under_one_prefix_gets_the_probe_and_bundles(users):
    htco, process = users["prefixed"]
    said, sweep = finish(htco, process)
    assert said.count("jobs start from a file beside yours") == 1
    assert [len(item.attempts) for item in sweep.items()] == [1, 1, 1]
    assert sweep.resources(0)["no_probe"] is None
    _, sweep = finish(htco, start(htco, "bundled", f"{SENT}queue 2", "--bundle", "2"))
    assert len({attempt.job_id for item in sweep.items() for attempt in item.attempts}) == 1


def test_bundles_run_as_a_slot_user_on_a_shared_file_system(users):
    htco, process = users["shared"]
    said, sweep = finish(htco, process)
    assert said.count("its own files travel by file transfer") == 1
    assert len({item.attempts[-1].job_id for item in sweep.items()}) == 2
    assert (htco.work / "shared.0").owner().startswith("htco-slot")  # written in place


def test_a_wrapper_that_evaluates_its_arguments_costs_only_the_probe(users):
    htco, process = users["shared"]
    process.wait()
    said, sweep = finish(htco, start(htco, "evaluated", f"{SENT}environment = EVALUATE=1\nqueue 3"))
    assert said.count("Jobs fail under htco's launcher") == 1
    assert "launcher" in sweep.resources(1)["no_probe"]

    assert "--reset-fallbacks" in htco("status").stdout
    htco("doctor", "--reset-fallbacks", check=False)
    assert htco.json("status", "evaluated")["fallbacks"] == []
