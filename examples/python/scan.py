"""A parameter scan from Python. Run it from this folder, in the conda environment that the jobs need."""

import sys

import htcondor2

import orchestrator

description = htcondor2.Submit(
    {
        # This environment's interpreter, which execute nodes reach on shared storage.
        "executable": sys.executable,
        "transfer_executable": "false",
        "should_transfer_files": "NO",
        "arguments": "decay.py --lifetime $(lifetime) --seed $(seed)",
        "getenv": "true",
        "rank": "Memory",
        "request_cpus": "1",
        "request_memory": "128M",
        "output": "log/$(lifetime).$(seed).out",
        "error": "log/$(lifetime).$(seed).err",
        "log": "log/scan.log",
    }
)
itemdata = ({"lifetime": lifetime, "seed": seed} for lifetime in (0.5, 2.2) for seed in range(3))

sweep = orchestrator.submit(description, itemdata, name="scan")
result = sweep.wait()
sys.exit(0 if result.ok else 1)
