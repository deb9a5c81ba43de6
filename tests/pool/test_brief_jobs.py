"""The probe spares brief jobs, with default settings, and a long one among them keeps its figures."""

import sys

import pytest

from orchestrator.core.usage import brevity
from tests.pool.sweeps import Watch
from tests.waiting import wait_for

SPARED, LONG, FAILING = 20, 21, 22
JOB = f"""#!/bin/sh
cat /proc/$PPID/comm
case $1 in
  {LONG}) exec {sys.executable} -IS -c '
import time
held = b"x" * 60_000_000
while time.process_time() < 2: pass
del held
time.sleep({brevity.BRIEF_SECONDS})' ;;
  {FAILING}) exit 3 ;;
esac
"""


@pytest.mark.both_versions
def test_of_brief_jobs_only_the_first_and_the_failed_are_measured_and_a_long_one_from_its_start(htco):
    htco.write("job.sh", JOB)
    text = "executable = job.sh\narguments = $(Process)\noutput = $(Process).out\nrequest_memory = 128\n"
    assert (
        htco(
            "run", htco.write("s.sub", f"{text}should_transfer_files = YES\nqueue 23"), check=False
        ).returncode
        == 1
    )
    sweep = Watch(htco, "s")
    assert sweep.counts() == {"done": 22, "failed": 1}

    def is_measured(index):
        return sweep.resources(index)["no_probe"] is None

    wait_for(lambda: all(map(is_measured, (0, LONG, FAILING))))
    assert (htco.work / f"{SPARED}.out").read_text() == "perl\n"
    assert brevity.WHY_SILENT in sweep.resources(SPARED)["no_probe"]
    used = sweep.resources(LONG)["summary"]
    assert used["cpu_user_seconds"] + used["cpu_system_seconds"] >= 1.9
    assert used["peak_memory_bytes"] >= 60_000_000
