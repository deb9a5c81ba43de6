"""A pool whose hosts are network namespaces. It needs FUSE."""

import fcntl
import sys

import pytest

from tests.faults.kinds import ACROSS_HOSTS, KINDS
from tests.pool.private_pool import CHECKOUT, run
from tests.root.site import ONE
from tests.waiting import wait_for

pytestmark = pytest.mark.thorough
LOCK = "import fcntl, sys; fcntl.lockf(open(sys.argv[1], 'w'), fcntl.LOCK_EX | fcntl.LOCK_NB)"


def test_each_host_has_its_own_address_view_cache_and_locks(start_site):
    site = start_site("--hosts")

    def on(host, *command):
        return run([*site.on(host, ONE), *command], cwd="/", check=False)

    def machines():
        return sorted(on("login", "condor_status", "-af", "Machine", "MyAddress").stdout.splitlines())

    wait_for(lambda: len(machines()) == 2, "both nodes")
    assert [line.split(":")[0] for line in machines()] == ["node1 <192.0.2.3", "node2 <192.0.2.4"]

    assert on("login", "touch", site.folder / "home/mine").returncode == 0
    assert on("node1", "ls", site.folder / "home").stdout == ""

    shared, served = site.folder / "shared/file", site.folder / "server/file"
    grow = f"echo a > {shared}; stat -c %s {shared}; echo b >> {served}; stat -c %s {shared}; cat {shared}"
    assert on("node1", "sh", "-c", grow).stdout.split() == ["2", "2", "a", "b"]

    holder = (site.folder / "login/holder.pid").read_text().strip()
    with open(f"/proc/{holder}/root{shared}", "a") as file:
        fcntl.lockf(file, fcntl.LOCK_EX)
        codes = [on(host, sys.executable, "-c", LOCK, shared).returncode for host in ("login", "login2")]
    assert codes == [1, 0]

    ask = ("timeout", "3", "condor_status")
    site.set_link("login2", "down")
    assert on("login2", *ask).returncode != 0
    site.set_link("login2", "up")
    wait_for(lambda: on("login2", *ask).returncode == 0, "the host to be back")


@pytest.mark.timeout(1800)
def test_one_fault_of_every_kind_across_hosts(open_folder):
    count = len(KINDS | ACROSS_HOSTS)
    size = ["--items", 240, "--faults", count, "--cap", 16, "--longest-seconds", 5]
    command = [sys.executable, "-m", "tests.faults", "--hosts", *size, "--folder", open_folder / "faults"]
    assert f"{count} faults of {count} kinds" in run(command, cwd=CHECKOUT).stdout
