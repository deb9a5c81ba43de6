import htcondor2
import psutil
import pytest

from tests.pool.private_pool import SECOND_HOST, SECOND_SCHEDD
from tests.waiting import wait_for


@pytest.fixture(scope="module")
def large_pool(start_pool):
    return start_pool(second_startd=True, second_schedd=True)


def test_bindings_find_a_schedd_only_while_aimed_at_a_pool(large_pool):
    cluster = large_pool.submit("executable = /bin/true\nhold = true\nqueue")
    with large_pool.aimed():
        assert cluster in [ad["ClusterId"] for ad in htcondor2.Schedd().query(projection=["ClusterId"])]
    with pytest.raises(htcondor2.HTCondorException, match="locate"):
        htcondor2.Schedd()


def test_a_job_of_the_second_schedd_runs_on_the_second_host(large_pool):
    description = (
        f'executable = /bin/sleep\narguments = 600\nrequirements = Machine == "{SECOND_HOST}"\nqueue'
    )
    large_pool.submit(description, "-name", SECOND_SCHEDD)
    wait_for(
        lambda: SECOND_HOST in large_pool.run("condor_q", "-name", SECOND_SCHEDD, "-af", "RemoteHost").stdout
    )


def test_every_daemon_listens_on_loopback_only(large_pool):
    names = ["master", "collector", "negotiator", "schedd", "schedd2", "startd", "startd2"]
    pids = {wait_for(lambda name=name: large_pool.pid(name), name) for name in names}
    assert len(pids) == len(names)
    assert {socket.laddr.ip for pid in pids for socket in psutil.Process(pid).net_connections()} == {
        "127.0.0.1"
    }


def test_reconfiguring_reaches_the_schedd(large_pool):
    large_pool.reconfigure(MAX_JOBS_PER_OWNER=3)
    result = large_pool.run("condor_submit", input="executable = /bin/true\nqueue 4", check=False)
    assert "MAX_JOBS_PER_OWNER" in result.stderr
