"""200 items of 2 s that each need a 300 MB file and an environment with NumPy and SciPy.

The pool has two startds of four slots, and shares no files with the access point. `condor_submit` sends the
file and a tarball of the environment with each job, and a wrapper unpacks that. Making it is not timed.
`htco map --env --stage` is timed until it returns, with its packing and the start of its service.

A crossing is counted from what the items see: a file that has crossed again has another inode or birth time.
"""

import os
import subprocess
import sys
import time
from contextlib import closing
from pathlib import Path

from benchmarks.cap import pool_with
from tests.pool import environments
from tests.pool.command import Htco

ITEMS = 200
SLOTS = 8
FIT = """import os, subprocess, sys, time
import numpy, scipy
with open("reference.bin", "rb") as file:
    file.read(1000)
time.sleep(2)
copy = subprocess.check_output(["stat", "-Lc", "%i-%W", "reference.bin"], text=True).strip()
open(f"seen-{sys.argv[1]}", "w").write(f"{copy} {sys.prefix}")
"""
WRAPPER = '#!/bin/sh\nmkdir env && tar -xzf env.tar.gz -C env && exec env/bin/python fit.py "$1"\n'
BY_HAND = f"""executable = wrapper.sh
arguments = $(Process)
should_transfer_files = YES
transfer_input_files = fit.py, reference.bin, env.tar.gz
log = user.log
queue {ITEMS}
"""


def report(name: str, htco: Htco, seconds: float) -> float:
    seen = [path.read_text().split() for path in htco.work.glob("seen-*")]
    assert len(seen) == ITEMS
    copies, unpacked = (len(set(column)) for column in zip(*seen, strict=True))
    print(
        f"{name}: {seconds:.1f} s; the file crossed {copies} times, and {unpacked} jobs unpacked", flush=True
    )
    for path in htco.work.glob("seen-*"):
        path.unlink()
    return seconds


def prepare(htco: Htco) -> Path:
    prefix = htco.work / "venv"
    subprocess.run([Path(sys.executable).resolve(), "-m", "venv", prefix], check=True)
    subprocess.run([prefix / "bin/pip", "install", "--quiet", "numpy", "scipy"], check=True)
    subprocess.run(["tar", "-czf", htco.work / "env.tar.gz", "-C", prefix, "."], check=True)
    (htco.work / "reference.bin").write_bytes(os.urandom(300 * 10**6))
    htco.write("fit.py", FIT)
    htco.write("wrapper.sh", WRAPPER)
    return prefix


if __name__ == "__main__":
    with (
        pool_with("--second-startd", NUM_CPUS=SLOTS // 2) as (pool, folder),
        closing(Htco(pool, folder)) as htco,
    ):
        htco.env = environments.activated(htco.env, prepare(htco)) | {
            "_CONDOR_FILESYSTEM_DOMAIN": "elsewhere"
        }
        began = time.perf_counter()
        command = f"map --env --stage reference.bin --grid seed=1..{ITEMS} -- python fit.py {{seed}}"
        assert htco.start(*command.split()).wait() == 0
        ours = report("htco map --env --stage", htco, time.perf_counter() - began)
        htco("stop")

        began = time.perf_counter()
        pool.submit(BY_HAND, cwd=htco.work)
        pool.run("condor_wait", htco.work / "user.log")
        theirs = report("condor_submit", htco, time.perf_counter() - began)
    print(f"Ratio: {ours / theirs:.2f}×")
