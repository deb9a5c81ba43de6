"""How long the status page takes over HTTP, for a sweep of a million items against one of ten thousand.

    python -m benchmarks.page_load

In both, all but the last 500 items have ended, each with a job, over 30 days; one in ten has failed.
The rows are written directly, since a page reads only SQL. It needs 500 MB in the temporary folder.
"""

import socket
import tempfile
import time
from multiprocessing import get_context
from pathlib import Path
from statistics import median
from urllib.request import ProxyHandler, Request, build_opener

from benchmarks import _records
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.host import access
from orchestrator.store import counters
from orchestrator.store.status import trend
from orchestrator.store.sweeps import sweeps
from tests.service.rig import SCHEDD, Rig
from workers.web.http import create_app, serve

ROUNDS = 5
SIZES = (10_000, 1_000_000)
RUNNING = 500
AGE_SECONDS = 30 * 86400
PAGES = {
    "Overview": "/",
    "Sweep": "/sweeps/s",
    "Sweep, last page": "/sweeps/s?before={size}",
    "Sweep, a state that only the last items have": "/sweeps/s?state=running",
    "Sweep, a search that only the last item matches": "/sweeps/s?q=n%3D{last}",
    "Job": "/jobs/s:17",
}
_FILL = (
    "DELETE FROM item",
    "DELETE FROM item_count",
    """WITH RECURSIVE numbers(n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < :size)
    INSERT INTO item (sweep_id, "index", rank, row, state, cause, reason)
    SELECT 1, n, n, json_object('params', json_object('n', '' || n, 'file', 'data/part-' || n || '.root')),
        iif(n >= :ended, 'running', iif(n % 10, 'done', 'failed')),
        iif(n < :ended AND n % 10 = 0, 'exit_code', NULL),
        iif(n < :ended AND n % 10 = 0, 'It exited with code 1.', NULL)
    FROM numbers""",
    """INSERT INTO job (id, schedd, sweep_id, cluster, proc, next_step, state, host, starts, evictions,
        evicted_seconds, submitted_at, started_at, changed_at, ended_at, user, ad_edition, bundled)
    SELECT rank + 1, :schedd, 1, 1 + rank / 100, rank % 100, iif(rank >= :ended, 'followed', 'closed'), state,
        'node' || (rank % 97), 1, 0, 0, at - 4000, at - 600 - rank * 7919 % 3000, at,
        iif(rank < :ended, at, NULL), 'ada', 0, 0
    FROM (SELECT rank, state, :start + :pace * rank AS at FROM item)""",
    """INSERT INTO attempt (sweep_id, "index", job, state, cause, started_at, ended_at)
    SELECT 1, id - 1, id, iif(ended_at, state, 'live'), iif(state = 'failed', 'exit_code', NULL),
        iif(ended_at, started_at, NULL), ended_at
    FROM job""",
)


def fill(rig: Rig, size: int) -> None:
    start = time.time() - AGE_SECONDS
    ended = size - RUNNING
    rig.add("s", 1, {"output": "$(n).out", "error": "$(n).err"})
    with rig.store.write() as session:
        values = {"size": size, "ended": ended, "schedd": SCHEDD, "start": start, "pace": AGE_SECONDS / size}
        for statement in _FILL:
            session.connection().exec_driver_sql(statement, values)
        for state, count in (("done", ended * 9 // 10), ("failed", ended // 10), ("running", RUNNING)):
            counters.count_items(session, 1, ItemState(state), count)
        sweep = sweeps.get(session, "s")
        age = 1.0
        sweep.created_at = start
        sweep.first_cluster = 1
        while (age := age * 1.007 + 1) < AGE_SECONDS:
            counts = {ItemState.DONE: int(ended * age / AGE_SECONDS), ItemState.RUNNING: int(age) % RUNNING}
            trend.note(session, sweep, counts, start + age)
            session.flush()
    _records.share_one(rig, "s")


def measure(size: int, folder: Path) -> list[tuple[float, bool]]:
    """Each page's median, and whether it searched every item in that time."""
    rig = Rig(folder)
    fill(rig, size)
    opener = build_opener(ProxyHandler({}))
    headers = {"Authorization": f"Bearer {access.token(rig.home, 'page')}"}
    results = []
    with socket.create_server(("127.0.0.1", 0)) as sock:
        app = create_app(rig.home, rig.settings, rig.store)
        server = get_context("fork").Process(target=serve, args=(app, sock))
        server.start()
        try:
            for path in PAGES.values():
                url = f"http://127.0.0.1:{sock.getsockname()[1]}{path.format(size=size, last=size - 1)}"
                times = []
                is_whole = True
                for _ in range(ROUNDS):
                    began = time.perf_counter()
                    with opener.open(Request(url, headers=headers)) as response:
                        is_whole &= b"have been searched" not in response.read()
                    times.append(time.perf_counter() - began)
                results.append((median(times), is_whole))
        finally:
            server.terminate()
            server.join()
    return results


if __name__ == "__main__":
    columns = []
    for size in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            columns.append(measure(size, Path(folder)))
    print(f"| Page | {SIZES[0]:,} items | {SIZES[1]:,} items | Ratio |\n|---|---|---|---|")
    for page, (small, _), (large, is_whole) in zip(PAGES, *columns, strict=True):
        remark = "" if is_whole else ", searching a part"
        print(f"| {page} | {small:.2f} s | {large:.2f} s{remark} | {large / small:.1f}× |")
