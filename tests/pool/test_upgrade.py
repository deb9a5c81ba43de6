"""The released htco leaves sweeps half done, its service still running, and this code finishes them."""

import io
import json
import shutil
import subprocess
import tarfile

import psutil
import pytest

from tests.pool.private_pool import CHECKOUT, OLD
from tests.pool.sweeps import SMALL, ledger, once_each
from tests.waiting import wait_for

RELEASED = "fd22506"
# The first items end at once. The others wait for the file `go`.
WORK = """#!/bin/sh
test "$3" -lt 2 || until test -e "$1/go"; do sleep 0.3; done
echo "result $3"
echo "$3" >> "$1/$2.ledger"
"""


@pytest.fixture
def released(tmp_path):
    archive = subprocess.run(
        ["git", "-c", "safe.directory=*", "-C", CHECKOUT, "archive", RELEASED, "orchestrator", "workers"],
        capture_output=True,
    )
    if archive.returncode:
        pytest.skip(f"This copy lacks the history of commit {RELEASED}: {archive.stderr.decode()}")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extraction_filter = getattr(tarfile, "data_filter", None)
        files.extractall(tmp_path / "released")
    return tmp_path / "released"


def test_sweeps_that_the_release_left_half_done_are_finished_and_attached_to(released, start_pool, make_htco):
    htco = make_htco(start_pool(version=OLD), cap=6)
    old = htco.env | {"PYTHONPATH": str(released)}
    del old["HTCO_USE_SYSTEMD"]  # newer than the release
    htco.write("work.sh", WORK)
    for name, more in (("plain", ""), ("bundled", "should_transfer_files = YES\n")):
        job = f"executable = work.sh\narguments = {htco.work} {name} $(Process)\noutput = {name}.$(Process)\n"
        htco.write(f"{name}.sub", f"{SMALL}{job}{more}queue 10\n")
    htco.write(
        "merged.sub", f"{SMALL}executable = /bin/cat\narguments = $(Manifest)\noutput = merged\nqueue\n"
    )
    # Half of the cap each, or the first sweep's waiting jobs could fill it before the second is submitted.
    commands = [
        ["plain.sub", "--max-queued", "3"],
        ["bundled.sub", "--bundle", "2", "--max-queued", "3"],
        ["merged.sub", "--after", "plain", "--after", "bundled"],
    ]
    service = htco.start("serve", env=old)
    wait_for(lambda: htco.service)
    for command in commands:
        htco("submit", *command, "--no-probe", env=old)

    def is_half_done():
        found = json.loads(htco("status", "--json", env=old).stdout)["sweeps"][:2]
        return all(
            sweep["counts"]["done"] == 2 and sweep["counts"]["running"] and sweep["counts"]["pending"]
            for sweep in found
        )

    wait_for(is_half_done, every_seconds=2)
    queued = {(job["ClusterId"], job["ProcId"]) for job in htco.pool.queue()}

    assert "is replaced" in htco("status").stderr
    assert service.wait(30)
    wait_for(lambda: htco.service.get("stays") and psutil.pid_exists(htco.service["pid"]))
    assert queued <= {(job["ClusterId"], job["ProcId"]) for job in htco.pool.queue()}
    htco.write("go", "")
    for command in commands:
        assert "Attached" in htco("run", *command, "--no-probe").stderr

    lines = map(json.loads, (htco.work / "merged").read_text().splitlines())
    results = [(line["sweep"], (htco.work / line["stdout"]).read_text()) for line in lines]
    assert results == [(name, f"result {index}\n") for name in ("plain", "bundled") for index in range(10)]
    assert ledger(htco.work / "plain.ledger") == ledger(htco.work / "bundled.ledger") == once_each(10)
    assert "result 0" in htco("logs", "plain", "0").stdout
    assert not list(htco.work.glob(".htco-bundles-*"))
    assert "newer htco" in htco("status", env=old, check=False).stderr


def test_a_service_starts_again_by_itself_when_its_files_change(pool, make_htco, tmp_path):
    for package in ("orchestrator", "workers", "docs"):
        shutil.copytree(CHECKOUT / package, tmp_path / package)
    htco = make_htco(pool)
    htco.env["PYTHONPATH"] = str(tmp_path)
    service = htco.serve()
    with (tmp_path / "workers/__main__.py").open("r+") as file:
        source = file.read()
        file.seek(0)
        file.write(
            source.replace(
                "def main() -> None:\n", "def main() -> None:\n    print('new code', flush=True)\n"
            )
        )
    wait_for(lambda: "Serving" in service.output.read_text().partition("new code")[2], every_seconds=1)
    assert htco.service["pid"] == service.pid
