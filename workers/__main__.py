"""The service's process. `htco serve` becomes it, and other commands start it on demand."""

import logging
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from functools import partial

from orchestrator.errors import HtcoError, InputError
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from workers.supervisor.listener import Listener
from workers.supervisor.reloading import Reloader
from workers.supervisor.supervisor import Supervisor

log = logging.getLogger("workers")


def serve(*, on_demand: bool, stays: bool) -> None:
    home = Home.locate()
    settings = load_settings(home)
    service.check_can_serve(home, settings)
    os.chdir("/")
    stopping = threading.Event()
    reloader = Reloader(home, settings)
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    signal.signal(signal.SIGHUP, lambda *_: reloader.ask())
    while (lock := _take_lock(home, on_demand=on_demand)) is not None:
        with closing(Listener(home, on_demand=on_demand)) as listener:
            start = partial(Supervisor, home, listener=listener, on_demand=on_demand, stays=stays)
            supervisor = _supervise(home, start, reloader, stopping)
        os.close(lock)
        if supervisor.installation.has_changed() and not stopping.is_set():
            os.execv(sys.executable, sys.orig_argv)
        # A command may have found us up, and left us work, just as we were leaving.
        if stopping.is_set() or not supervisor.busy_schedds():
            return


def _supervise(
    home: Home, start: Callable[[Settings], Supervisor], reloader: Reloader, stopping: threading.Event
) -> Supervisor:
    """Through reloads, during which the lock, the port and the announcement stay. Returns the last one."""
    supervisor = start(reloader.settings)
    try:
        while True:
            supervisor.run(stopping, reloader.has_new_settings)
            if stopping.is_set() or reloader.new is None:
                return supervisor
            try:
                supervisor = start(reloader.new)
                reloader.accept(reloader.new)
            except HtcoError as error:
                reloader.refuse(error)
                supervisor = start(reloader.settings)
    finally:
        if home.is_served_here:
            service.Announcement.withdraw(home)
        log.info("Stopped")


def _take_lock(home: Home, *, on_demand: bool) -> int | None:
    """None if another service does the job. One that an admin starts replaces one started on demand."""
    deadline = time.monotonic() + 60
    while (lock := service.try_lock(home)) is None:
        other = service.running(home)
        if other and on_demand:
            return None
        if other and other.on_demand:
            service.stop(home, for_good=False)
        elif other or time.monotonic() > deadline:
            who = f"process {other.pid}" if other else "another process"
            raise HtcoError(f"{home.path} is served already, by {who}. `htco stop` ends it.")
        time.sleep(0.1)
    return lock


def main() -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s")
    for ours in ("workers", "orchestrator"):
        logging.getLogger(ours).setLevel(logging.INFO)
    try:
        on_demand = "--on-demand" in sys.argv
        serve(on_demand=on_demand, stays=not on_demand or "--stay" in sys.argv)
    except HtcoError as error:
        print(error, file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)


if __name__ == "__main__":
    main()
