"""Other ways through the cap, raced as in `cap`."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from threading import Event, Thread

from benchmarks.cap import CAP, JOB, JOBS, Contender, compare, condor_submit
from tests.pool.private_pool import Pool


@contextmanager
def dagman(throttle: int, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    (folder / "node.sub").write_text(f"{JOB}queue\n")
    # Strict, it would refuse a folder under /tmp.
    (folder / "quick").write_text("DAGMAN_USER_LOG_SCAN_INTERVAL = 1\nDAGMAN_USE_STRICT = 0\n")
    (folder / "all.dag").write_text("CONFIG quick\n" + "".join(f"JOB n{n} node.sub\n" for n in range(JOBS)))
    yield partial(pool.run, "condor_submit_dag", "-maxjobs", throttle, "all.dag", cwd=folder)


@contextmanager
def polling_loop(throttle: int, pool: Pool, folder: Path) -> Iterator[Callable[[], object]]:
    over = Event()

    def loop() -> None:
        left = JOBS
        while left and not over.is_set():
            if (count := min(left, throttle - len(pool.queue()))) > 0:
                sent = pool.run("condor_submit", input=f"{JOB}queue {count}", cwd=folder, check=False)
                left -= count * (not sent.returncode)
            over.wait(30)

    try:
        yield Thread(target=loop).start
    finally:
        over.set()


RIVALS: dict[str, Contender] = {
    **{f"`max_materialize = {n}`": partial(condor_submit, f"max_materialize = {n}") for n in (250, CAP)},
    **{f"DAGMan, `-maxjobs {n}`": partial(dagman, n) for n in (CAP - 1, 250)},
    **{f"A 30 s loop that fills up to {n}": partial(polling_loop, n) for n in (CAP, 250)},
}

if __name__ == "__main__":
    compare(RIVALS)
