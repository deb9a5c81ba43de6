"""The service's tasks, run by hand against the fake schedd, fakeredis and a real database."""

import tempfile
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from sqlite3 import SQLITE_LIMIT_VARIABLE_NUMBER

import fakeredis
from redis import RedisError
from sqlalchemy import event
from sqlmodel import select

from orchestrator import api
from orchestrator.control.intake import intake
from orchestrator.control.steer import settings as steered
from orchestrator.control.steer import steering
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.polling.evidence import Exit, Phase
from orchestrator.core.sweeps.description import Block, Description, Row
from orchestrator.errors import UnavailableError
from orchestrator.files import choosing
from orchestrator.files.records import census, refreshing
from orchestrator.files.records.judging import Judge
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.inputs import Input
from orchestrator.store import stream
from orchestrator.store.database import Store
from orchestrator.store.polling import schedds
from orchestrator.store.status import queries, story
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Item, Sweep
from tests.fake_schedd import USER, Clock, Crash, FakeSchedd
from workers.runtime import reactions
from workers.runtime.context import Context, Memory
from workers.supervisor.celery_app import Lane
from workers.tasks.catalog import TASKS, run_task

SCHEDD = "fake"
SUCCESS = Exit(0)


@cache
def _empty_database():
    with tempfile.TemporaryDirectory() as folder:
        Store.open(Home(Path(folder)), Settings())
        return Path(folder, "state.db").read_bytes()


def without_fsync(store):
    """Also with the limit of an old SQLite."""
    if not store.is_shared:
        event.listen(store.engine, "connect", lambda raw, _: raw.setlimit(SQLITE_LIMIT_VARIABLE_NUMBER, 999))
        event.listen(store.engine, "connect", lambda raw, _: raw.execute("PRAGMA synchronous = OFF"))
    return store


@dataclass
class Unchecked:
    clock: Clock
    user = USER
    must_spool = False

    def check_schedd(self, schedd, *, must_answer):
        pass

    def checked(self, source, schedd, options):
        return source.rows

    def loaded(self, description, schedd, options):
        return description

    def check_sending(self, recipe, index, row, found, schedd, options):
        pass


class Rig:
    def __init__(
        self,
        folder,
        *,
        store=None,
        limit=None,
        version="23.9",
        records_usage=False,
        bundles_unasked=False,
        **settings,
    ):
        self.records_usage = records_usage
        self.may_fail = False
        self._reacted_to = "0"
        self.folder, self.clock = folder, Clock()
        self.home, self.settings = Home(folder / "home"), Settings(**settings)
        if not bundles_unasked:  # most tests' jobs take no time at all, and only some of them play a runner
            self.settings = self.settings.model_copy(
                update={"defaults": self.settings.defaults.model_copy(update={"bundle": 1})}
            )
        self.home.prepare()
        if store is None:
            (self.home.path / "state.db").write_bytes(_empty_database())
        self.store = store or without_fsync(Store.open(self.home, self.settings))
        self.schedd = FakeSchedd(self.clock, limit, version)
        self.schedd.service = self.home.id
        self.redis = fakeredis.FakeRedis(decode_responses=True)
        with self.store.write() as session:
            schedds.register(session, SCHEDD, self.home)
        parts = {
            name: getattr(self, name) for name in ("home", "settings", "store", "redis", "schedd", "clock")
        }
        self.context = Context(name=SCHEDD, user=USER, **parts)
        self._failures = []
        self.lanes = {}
        self.restart_workers()

    def restart_workers(self):
        """Each lane is a process of its own, and knows nothing of what the other has seen."""
        self._failures = self.failures()
        self.lanes = {lane: Memory() for lane in Lane}

    def context_of(self, task):
        return replace(self.context, memory=self.lanes[Lane.of(task)])

    def add(
        self,
        name,
        count,
        commands=None,
        *,
        folder=None,
        update=False,
        again=False,
        environment=None,
        **options,
    ):
        """Through the real intake, without its checks against a pool. `count` may list the items."""
        block = Block(commands={"executable": "/bin/true", "request_memory": "128"} | (commands or {}))
        description = Description(
            folder=str(folder or self.folder), environment=environment or {}, blocks=(block,)
        )
        values = range(count) if isinstance(count, int) else count
        rows = (
            Row(params=value if isinstance(value, dict) else {} if value is None else {"n": str(value)})
            for value in values
        )
        source = Input(description=description, rows=rows, name=name, warnings=[])
        request = intake.Request(schedd=SCHEDD, options=options, update=update, again=again)
        return intake.take_in(self.home, self.settings, self.store, source, request, Unchecked(self.clock))

    def run(self, task, **arguments):
        """Unlike the service, this lets a task's unexpected errors through."""
        try:
            with suppress(Crash, UnavailableError):
                return TASKS[task](self.context_of(task), **arguments) or []
            return []
        finally:
            with suppress(RedisError):
                stream.publish_moves(self.redis, self.home, self.store, SCHEDD)

    def tick(self, times=1, seconds=5, *, run=None, **arguments):
        """A poll, and all that it sets off."""
        run = run or self.run
        for _ in range(times):
            self.clock.now += seconds
            waiting = run("poll", **arguments)
            for _ in range(1000):
                waiting = list(dict.fromkeys(waiting + self._reactions()))
                if not waiting:
                    break
                waiting += run(waiting.pop(0))
            assert not waiting, "The tasks keep setting each other off."
            if self.records_usage:
                run("record_usage")
            assert self.may_fail or not self.failures(), self.failures()

    def _reactions(self):
        try:
            entries = stream.read_moves(self.redis, self.home, self.store, self._reacted_to, wait_ms=None)
        except RedisError:
            return []
        self._reacted_to = entries[-1].id if entries else self._reacted_to
        return reactions.to_entries(entries, SCHEDD)

    def failures(self):
        """The service halts a sweep on which it fails, and a test must not overlook that."""
        return [*self._failures, *(error for lane in self.lanes.values() for error in lane.errors.values())]

    def tick_as_the_worker(self):
        self.tick(run=lambda task, **arguments: run_task(self.context_of(task), task, **arguments))

    def start_all(self, host="a", sweep=None):
        idle = [
            job_id for job_id in self.schedd.in_phase(Phase.IDLE, sweep) if self.schedd.jobs[job_id].sweep
        ]
        started = [job_id for job_id in idle if self.schedd.allows(job_id, host)]
        for job_id in started:
            self.schedd.start(job_id, host)
        return started

    def run_out(self, exit_of=lambda job: SUCCESS, host="a", rounds=200):
        """Let every job run until no sweep is active."""
        for _ in range(rounds):
            self.start_all(host)
            for job_id in self.schedd.in_phase(Phase.RUNNING):
                self.schedd.finish(job_id, exit_of(self.schedd.jobs[job_id]))
            self.tick(seconds=20)
            with self.store.read() as session:
                if not sweeps.busy_schedds(session, self.home.id):
                    return
        raise AssertionError("The sweeps do not end.")

    def only_job(self):
        (job_id,) = self.schedd.jobs
        return job_id

    def queued(self):
        return Counter(job.sweep for job in self.schedd.jobs.values())

    def sweep(self, name="s"):
        with self.store.read() as session:
            return sweeps.get(session, name)

    def retry(self, name, indexes=None, changes=None, **more):
        wanted = api.choice(indexes, **more)
        if wanted.needs_a_look:
            wanted = choosing.narrowed(self.store, self.sweep(name), wanted, wanted.states_to_retry)
        return 0 if wanted is None else self.steer(name, "retry", wanted, changes or {})

    def refresh(self, name):
        self.steer(name, "refresh", self.clock())

    def accept(self, name, indexes=None):
        return refreshing.accept(self.store, self.sweep(name), indexes, self.clock)

    def steer(self, name, verb, *arguments):
        with self.store.write() as session:
            return (getattr(steering, verb, None) or getattr(steered, verb))(
                session, sweeps.get(session, name), *arguments
            )

    def status(self, name="s"):
        return census.status(self.store, self.sweep(name), self.clock())

    def stale(self, name="s"):
        """The first reason of each item that is not current."""
        return {
            index: why.text for index, why in sorted(Judge(self.store, self.sweep(name)).within().items())
        }

    def counts(self, name="s"):
        return {str(state): count for state, count in self.status(name).counts.items() if count}

    def items(self, name="s"):
        with self.store.read() as session:
            sweep = sweeps.get(session, name)
            found = session.exec(select(Item).where(Item.sweep_id == sweep.id).order_by(Item.index)).all()
            return queries.with_attempts(session, sweep, found)

    def story(self, index=0, name="s"):
        """Each line as "old>new", or as the action that was decided."""
        with self.store.read() as session:
            events = story.events(session, sweep_id=sweeps.get(session, name).id, index=index)
        return [line.action or f"{line.old}>{line.new}" for line in events]

    def event_logs(self):
        return sorted(self.context.folder.glob("*.log"))

    def check_counts(self):
        with self.store.read() as session:
            for sweep in session.exec(select(Sweep)).all():
                actual = Counter(session.exec(select(Item.state).where(Item.sweep_id == sweep.id)))
                assert items.counts(session, sweep.id) == {state: actual[state] for state in ItemState}
