"""How long `htco submit` takes to accept a million CSV rows, and in how much memory, while another
sweep keeps running on a private pool.

    python -m benchmarks.million_rows

The baseline, in the same run, is a bare loop that copies the rows into SQLite as JSON.
"""

import csv
import json
import os
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

from tests.pool.command import Htco
from tests.pool.private_pool import Pool
from tests.waiting import wait_for

ROWS = 1_000_000
BIG = """executable = /bin/true
arguments = $(sample) $(mass) $(seed) $(label)
output = out/$(sample).txt
requirements = false
queue
"""
OTHER = "executable = /bin/sleep\narguments = 2\nrequest_memory = 32\nqueue 1000\n"


def write_table(path: Path) -> None:
    with path.open("w", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(["sample", "mass", "seed", "label"])
        writer.writerows((f"s{n:07}", n % 997 / 2, n, f"low, cut {n % 7}") for n in range(ROWS))


def bare_loop(table: Path) -> float:
    start = time.process_time()
    with table.open(newline="") as file, closing(sqlite3.connect(table.with_suffix(".db"))) as database:
        database.execute("CREATE TABLE item (row)")
        database.executemany(
            "INSERT INTO item VALUES (?)", ([json.dumps(row)] for row in csv.DictReader(file))
        )
        database.commit()
    return time.process_time() - start


def measure(htco: Htco) -> str:
    def done() -> int:
        return int(htco.json("status", "other")["counts"]["done"])

    table = htco.work / "rows.csv"
    write_table(table)
    htco("submit", htco.write("other.sub", OTHER), "--max-queued", "2")
    wait_for(done, "the other sweep")
    baseline = bare_loop(table)
    before = done()
    start = time.perf_counter()
    process = htco.start("submit", htco.write("big.sub", BIG), "--table", table)
    _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    meanwhile = done() - before
    assert status == 0, process.output.read_text()
    assert sum(htco.json("status", "big")["counts"].values()) == ROWS
    cpu_seconds = usage.ru_utime + usage.ru_stime
    megabytes = usage.ru_maxrss * 1024 / 1e6
    ratio = cpu_seconds / baseline
    return f"| {seconds:.1f} s | {cpu_seconds:.1f} s | {ratio:.1f}× | {megabytes:.0f} MB | {meanwhile} |"


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        pool = Pool(Path(folder, "pool"))
        try:
            with closing(Htco(pool, Path(folder))) as htco:
                row = measure(htco)
        finally:
            pool.stop()
    print("| Time | CPU | CPU against a bare loop | Peak memory | Items that the other sweep finished |")
    print(f"|---|---|---|---|---|\n{row}")
