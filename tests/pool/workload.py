"""Jobs whose truth is known: workload.py KIND SECONDS. Those that end print their own figures."""

import hashlib
import json
import os
import resource
import sys
import threading
import time

kind, seconds = sys.argv[1], float(sys.argv[2])
began = time.monotonic()
block = os.urandom(2**20)
written = 0


def spin():
    while time.monotonic() - began < seconds:
        hashlib.sha256(block)  # releases the GIL


if kind == "spin":
    spin()
elif kind == "threads":
    threads = [threading.Thread(target=spin) for _ in range(8)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
elif kind == "io":
    with open(os.path.join(os.environ["_CONDOR_SCRATCH_DIR"], "data"), "wb", buffering=0) as file:
        while time.monotonic() - began < seconds:
            file.seek(0)
            written += file.write(block)
            os.fsync(file.fileno())
            time.sleep(0.03)  # where the folder is in memory, nothing else would make it wait
elif kind == "grow":
    kept = []
    for _ in range(24):
        kept.append(block * 10)
        time.sleep(seconds / 24)
elif kind == "fifo":
    path = os.path.join(os.environ["_CONDOR_SCRATCH_DIR"], "fifo")
    os.mkfifo(path)
    os.open(path, os.O_RDONLY)
elif kind == "sleep":
    os.execv("/bin/sleep", ["sleep", "100000"])

used = resource.getrusage(resource.RUSAGE_SELF)
cpu = used.ru_utime + used.ru_stime
measured = {"cpu_seconds": cpu, "peak_memory_bytes": used.ru_maxrss * 1024, "write_bytes": written}
print(json.dumps(measured | {"cpu_cores": cpu / (time.monotonic() - began)}))
