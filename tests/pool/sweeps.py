"""Looking at sweeps, their ledgers and their logs from a test."""

import re
import time
from collections import Counter

from sqlalchemy import URL

from orchestrator.explain import resources
from orchestrator.files.records import census
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.status import queries, story
from orchestrator.store.sweeps import selection, sweeps
from orchestrator.store.tables import Schedd
from tests.waiting import wait_for

SMALL = "request_memory = 32\nrequest_disk = 1M\nshould_transfer_files = NO\n"


class Watch:
    """Reads the database as the commands do, without the second that each takes to start."""

    def __init__(self, htco, name):
        self.htco, self.name = htco, name
        if htco.pool.identity:  # root looks at another user's state folder, which `open` refuses
            self.store = Store(URL.create("sqlite", database=str(htco.home / "state.db")))
        else:
            self.store = Store.open(Home(htco.home), Settings(database_url=htco.env.get("HTCO_DATABASE_URL")))

    def status(self):
        with self.store.read() as session:
            return queries.status(session, sweeps.get(session, self.name), time.time())

    def schedd(self):
        with self.store.read() as session:
            return session.get_one(Schedd, sweeps.get(session, self.name).schedd)

    def counts(self):
        return {str(state): count for state, count in self.status().counts.items() if count}

    def items(self):
        with self.store.read() as session:
            sweep = sweeps.get(session, self.name)
            return queries.with_attempts(session, sweep, selection.load(session, sweep, range(5000)))

    def story(self, index):
        with self.store.read() as session:
            return story.events(session, sweep_id=sweeps.get(session, self.name).id, index=index)

    def resources(self, index):
        return resources.resources(self.store, Settings(), f"{self.name}:{index}")

    def decisions(self, index):
        return [(line.action, line.cause) for line in self.story(index) if line.action]

    def until(self, index, *states):
        """The item, once it is in one of the states. It is idle a moment before its job has an id."""

        def reached():
            item = self.items()[index]
            assert item.state in states or not item.state.is_final, (item, self.story(index))
            return item.state in states and (item.state != "idle" or item.attempts[-1].job_id) and item

        return wait_for(reached, f"{self.name}:{index} to be {' or '.join(states)}")

    def until_ended(self):
        try:
            wait_for(lambda: self.status().state.is_final, f"the end of {self.name}", timeout_seconds=240)
        except AssertionError as error:
            error.add_note(f"{self.status()}")
            raise
        with self.store.read() as session:
            sweep = sweeps.get(session, self.name)
        return census.status(self.store, sweep, time.time())


def ledger(path):
    """How often each line is there. Jobs append one as their last act."""
    return Counter(path.read_text().split()) if path.exists() else Counter()


def once_each(count):
    return Counter(map(str, range(count)))


def most_queued(log):
    """The most jobs that were queued at once, by HTCondor's own record in the user's log."""
    queued, most = set(), 0
    for number, job in re.findall(r"^(000|005|009) \(([\d.]+)\)", log.read_text(), re.MULTILINE):
        (queued.add if number == "000" else queued.discard)(job)
        most = max(most, len(queued))
    return most
