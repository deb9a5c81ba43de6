"""Take the writer's turn ten times a second, as a poll would, while another process works."""

import os
import time
from resource import struct_rusage

from orchestrator.store.database import Store


def longest_wait(store: Store, pid: int) -> tuple[float, struct_rusage]:
    """Returns once that child has ended, with what it has used."""
    longest = 0.0
    while not (ended := os.wait4(pid, os.WNOHANG))[0]:
        asked = time.perf_counter()
        with store.write() as session:
            session.connection().exec_driver_sql("UPDATE schedd SET overdue_at = overdue_at + 1")
        longest = max(longest, time.perf_counter() - asked)
        time.sleep(0.1)
    assert ended[1] == 0, "The process has failed."
    return longest, ended[2]
