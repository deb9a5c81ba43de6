"""What the probe costs a job: `python -m benchmarks.probe_cost [--python PATH] [--seconds N]`."""

import argparse
import resource
import subprocess
import tempfile
from pathlib import Path

from orchestrator.condor.submit import launcher
from orchestrator.condor.submit.launcher import BOOTSTRAP
from orchestrator.condor.usage import sample_from_note
from orchestrator.core.usage.brevity import BRIEF_SECONDS

STARTS = 30
SAMPLE_SECONDS = 30


def cpu_seconds(command: list[str]) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run(command, check=False)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default="/usr/bin/python3", help="the execute node's")
    parser.add_argument("--seconds", type=int, default=150, help="length of the long job")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        script = launcher.install(Path(name))
        notes = Path(name) / launcher.NOTES
        script.write_text(script.read_text().replace("/usr/bin/python3", options.python, 1))
        config = f":{SAMPLE_SECONDS}:600:log:{notes}"
        wrapped = ["/bin/sh", "-c", BOOTSTRAP, str(script), f"there+{BRIEF_SECONDS}{config}"]

        for kind, program in (("a brief job", "/bin/true"), ("any other job", "/bin/false")):
            extra = sum(cpu_seconds([*wrapped, program]) - cpu_seconds([program]) for _ in range(STARTS))
            print(f"once for {kind}: {extra / STARTS * 1000:.1f} ms of CPU")

        eight_processes = f"for n in 1 2 3 4 5 6 7; do sleep {options.seconds} & done; wait"
        total = cpu_seconds([*wrapped, "/bin/sh", "-c", eight_processes])
        samples = filter(None, (sample_from_note(path.read_text()) for path in notes.iterdir()))
        memory = max(sample.figures["probe_memory_bytes"] for sample in samples)
        print(f"8 processes for {options.seconds} s, start included: {total / options.seconds:.3%} of a core")
        print(f"peak resident memory: {memory / 1e6:.1f} MB")


if __name__ == "__main__":
    main()
