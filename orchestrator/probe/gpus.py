"""Use of the GPUs that HTCondor gave this job, from `nvidia-smi`."""

import os
import time

from .family import Family
from .procfs import read

QUERY = ["--query-gpu=index,uuid,utilization.gpu,memory.used", "--format=csv,noheader,nounits"]
ANSWER_SECONDS = 5.0


def read_gpus(family: Family) -> "dict[str, float]":
    assigned = [name.strip() for name in os.environ.get("_CONDOR_AssignedGPUs", "").split(",")]  # noqa: SIM112
    if is_shared(assigned, read(os.environ.get("_CONDOR_MACHINE_AD", ""))):
        return {"shared_gpus": len(assigned)}
    # A job without GPUs gets "10000". Start no nvidia-smi while an earlier one hangs.
    if not any(name.startswith(("GPU-", "CUDA")) for name in assigned) or family.helpers:
        return {}
    return parse(ask(family), assigned)


def is_shared(assigned: "list[str]", machine_ad: str) -> bool:
    """Whether the job has a MIG slice, or a card that -divide or -repeat lists for other jobs too.

    nvidia-smi tells only the whole card's use, which includes the neighbours'.
    """
    line = next((line for line in machine_ad.splitlines() if line.startswith("DetectedGPUs = ")), "")
    detected = line.replace('"', " ").replace(",", " ").split()
    return any(name.startswith("MIG-") or detected.count(name) > assigned.count(name) for name in assigned)


def ask(family: Family) -> str:
    import select

    answers, answers_in = os.pipe()
    try:
        with family.lock:
            pid = os.fork()
            if not pid:
                try:
                    nothing = os.open(os.devnull, os.O_RDWR)
                    for source, target in ((nothing, 0), (answers_in, 1), (nothing, 2)):
                        os.dup2(source, target)
                    path = os.environ.get("PATH", "") + ":/usr/bin"
                    # Apptainer's --nv puts the driver's libraries where only this variable finds them.
                    libraries = os.environ.get("LD_LIBRARY_PATH", "")
                    variables = {"PATH": path.lstrip(":"), "LD_LIBRARY_PATH": libraries}
                    os.execvpe("nvidia-smi", ["nvidia-smi", *QUERY], variables)
                finally:
                    os._exit(1)
            family.helpers.add(pid)
        os.close(answers_in)
        answers_in = -1
        text = b""
        deadline = time.monotonic() + ANSWER_SECONDS
        while select.select([answers], [], [], max(0, deadline - time.monotonic()))[0]:
            chunk = os.read(answers, 65536)
            if not chunk:
                return text.decode("ascii", "replace")
            text += chunk
        return ""
    finally:
        os.close(answers)
        if answers_in >= 0:
            os.close(answers_in)


def parse(text: str, assigned: "list[str]") -> "dict[str, float]":
    """HTCondor names a GPU by the start of its UUID, or as CUDA<index>. A MIG slice answers "[N/A]"."""
    rows = [[cell.strip() for cell in line.split(",")] for line in text.splitlines()]
    ours = [
        row
        for row in rows
        if len(row) == 4
        and any(name == "CUDA" + row[0] or (name and row[1].startswith(name)) for name in assigned)
    ]
    figures: dict[str, float] = {}
    for name, column, unit in (("gpus_busy", 2, 0.01), ("gpu_memory_bytes", 3, 2**20)):
        if ours and all(row[column].isdigit() for row in ours):
            figures[name] = sum(int(row[column]) for row in ours) * unit
    return figures
