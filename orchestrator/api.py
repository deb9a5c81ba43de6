"""The public Python API. The commands are a thin layer over it.

Only what `orchestrator.__all__` names is promised. The other functions here serve the commands.

Modules that need the HTCondor bindings or Redis are imported where they are used, so that looking
at a sweep starts quickly.
"""

import logging
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.control import steering
from orchestrator.core.states import Cause, ItemState
from orchestrator.errors import InputError
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.results import Diagnosis, Host, Report, Resources, Usage, UsageKey
from orchestrator.store import loading, queries, schedds, story, tables
from orchestrator.store import sweeps as stored
from orchestrator.store.database import Session, Store
from orchestrator.views import Event, Failure, Item, Logs, Overview, Status, Trial

if TYPE_CHECKING:
    from orchestrator.checks.preview import Preview
    from orchestrator.control.publishing import GroupPage
    from orchestrator.host.monitoring import Written
    from orchestrator.inputs import Assignments, Grid, Input, ItemData, Source, TableSource

log = logging.getLogger(__name__)


def open_state() -> tuple[Home, Settings, Store]:
    home = Home.locate()
    settings = load_settings(home)
    return home, settings, Store.open(home, settings)


def submit(
    description: "Source",
    itemdata: "ItemData | None" = None,
    *,
    name: str | None = None,
    table: "TableSource | None" = None,
    encoding: str | None = None,
    grid: "Grid" = (),
    assignments: "Assignments" = (),
    schedd: str | None = None,
    **options: Any,
) -> "Sweep":
    """Start a sweep, or attach to it if it was submitted before. It goes on when this program ends.

    `description` is a submit file's path, a dict or an `htcondor2.Submit`. `options` are those of
    `htco submit`, such as `retries=2` or `max_memory="16G"`.
    """
    from orchestrator import inputs
    from orchestrator.control import intake
    from orchestrator.control.admission import PoolAdmission

    service.account()
    home, settings, store = open_state()
    service.check_can_serve(home, settings)
    source = inputs.load(
        description, itemdata, table=table, encoding=encoding, grid=grid, assignments=assignments
    )
    name = intake.name_for(source, name)
    intake.take_in(home, settings, store, source, name, schedd, options, PoolAdmission())
    sweep = Sweep(name)
    sweep._start_service()
    return sweep


def sweeps() -> list[Status]:
    """The status of every sweep, oldest first."""
    with open_state()[2].read() as session:
        return queries.statuses(session, time.time())


def resources(job: str) -> Resources:
    """What a job uses, as `htco resources --json` prints it. `job` is CLUSTER.PROC or NAME:INDEX."""
    from orchestrator.explain import resources

    _, settings, store = open_state()
    return resources.resources(store, settings, job)


def diagnose(job: str, *, against: str | None = None) -> Diagnosis:
    """Why a job is slow, as `htco diagnose --json` prints it. `against` is another job, or a sweep."""
    from orchestrator.explain import diagnose

    _, settings, store = open_state()
    return diagnose.diagnose(store, settings, job, against=against)


def overview() -> Overview:
    from orchestrator.store import group, review, snapshot

    home, settings, store = open_state()
    now = time.time()
    announcement = service.running(home)
    with store.read() as session:
        seen = snapshot.take_snapshot(session, now=now, settings=settings)
        return Overview(
            sweeps=queries.statuses(session, now),
            users=group.users_of(session, seen, now),
            schedds=queries.schedds(session),
            url=announcement.url if announcement else None,
            member_sweeps=group.member_sweeps(seen),
            quotas=review.current(session).accounting.quotas,
        )


def group_page() -> "GroupPage | None":
    """Where a member sees their jobs among the group's. One who never starts a service gets a feed now."""
    from orchestrator.control import publishing

    home, settings, store = open_state()
    publishing.publish_unless_served(home, settings, store, time.time())
    return publishing.group_page(home, settings)


def usage(since: float, by: UsageKey) -> list[Usage]:
    from orchestrator.explain import usage

    _, settings, store = open_state()
    return usage.usage(store, settings, since, by, time.time())


def hosts(since: float) -> list[Host]:
    from orchestrator.explain import usage

    _, settings, store = open_state()
    return usage.hosts(store, settings, since, time.time())


def monitoring(folder: Path, url: str | None, *, force: bool) -> "Written":
    from orchestrator.host import monitoring

    home = Home.locate()
    return monitoring.write(home, load_settings(home), folder, url, force=force)


def item(name: str, index: int) -> Item:
    with open_state()[2].read() as session:
        sweep = stored.get(session, name)
        return queries.with_attempts(session, sweep, [stored.item(session, sweep, index)])[0]


def events(
    name: str | None, index: int | None, *, last: int | None, follow: bool, **only: Any
) -> Iterator[Event]:
    """As `Sweep.events`; without a name, those of all jobs. `only` is a `user`, a `host` or a time `since`."""
    from orchestrator.control import following

    return following.events(*open_state(), name, index, last, follow, story.Filter(**only))


def load(
    file: str, *, table: str | None, encoding: str | None, grid: "Grid", assignments: "Assignments"
) -> "Input":
    """Read a submit file and its items, for `check` or a trial."""
    from orchestrator import inputs

    return inputs.load(file, table=table, encoding=encoding, grid=grid, assignments=assignments)


def check(source: "Input", *, schedd: str | None, jobs: int) -> "Preview":
    """Opens no database, so that it creates nothing."""
    from orchestrator.checks.preview import preview

    return preview(source, schedd or load_settings(Home.locate()).schedd, jobs)


def try_out(source: "Input", command: Iterable[str], *, schedd: str | None) -> Trial:
    from orchestrator.control import trial

    return trial.try_out(*open_state(), source, list(command), schedd, Sweep)


def try_interactively(source: "Input", *, schedd: str | None) -> int:
    """Open a shell on an execute node, and return its exit status."""
    from orchestrator.control import trial

    return trial.interactive(source, schedd or load_settings(Home.locate()).schedd)


def adopt(schedd: str | None) -> str | None:
    """Serve the state folder, or else this schedd, from this host. Returns the host that did before."""
    home, _, store = open_state()
    previous = home.host
    if schedd is None:
        service.adopt(home)
    home.claim()
    with store.write() as session:
        for served in schedds.served_by(session, home):
            served.host = home.host
        return previous if schedd is None else schedds.take_over(session, schedd, home)


class Sweep:
    """A handle on a sweep. `Sweep(name)` finds one that was submitted earlier, by any program or command."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._home, self._settings, self._store = open_state()
        with self._store.read() as session:
            stored.get(session, name)

    def __repr__(self) -> str:
        return f"Sweep({self.name!r})"

    def status(self) -> Status:
        with self._store.read() as session:
            return queries.status(session, stored.get(session, self.name), time.time())

    def wait(self, *, timeout: float | None = None, progress: bool = True) -> Status:
        """Wait until the sweep has ended or halted. After `timeout` seconds, raise TimeoutError."""
        from orchestrator.control import following

        return following.wait(self._home, self._settings, self._store, self.name, timeout, progress)

    def items(self, *states: ItemState | str) -> Iterator[Item]:
        """In order of index; only those in `states`, if any are given."""
        wanted = [_member(ItemState, state) for state in states]
        after = -1
        while True:
            with self._store.read() as session:
                page = queries.page(session, stored.get(session, self.name), states=wanted, after=after)
            if not page:
                return
            yield from page
            after = page[-1].index

    def events(
        self, index: int | None = None, *, last: int | None = None, follow: bool = False
    ) -> Iterator[Event]:
        """The story of the sweep or of one item, oldest first. With `follow`, it goes on as things happen."""
        from orchestrator.control import following

        return following.events(self._home, self._settings, self._store, self.name, index, last, follow)

    def failures(self) -> list[Failure]:
        from orchestrator.explain import failures

        return failures.failures(self._store, self.name)

    def logs(self, index: int, *, attempt: int | None = None, lines: int | None = None) -> Logs:
        """An item's stdout and stderr, or their last `lines`. Attempts count from 1."""
        from orchestrator.explain import failures

        return failures.logs(self._store, self.name, index, attempt=attempt, lines=lines)

    def resources(self, index: int) -> Resources:
        """What the item's latest job uses, as `htco resources --json` prints it."""
        return resources(f"{self.name}:{index}")

    def diagnose(self, index: int, *, against: str | None = None) -> Diagnosis:
        """Why the item's latest job is slow, as `htco diagnose --json` prints it."""
        return diagnose(f"{self.name}:{index}", against=against)

    def report(self) -> Report:
        """What the finished jobs used and wasted, as `htco report --json` prints it."""
        from orchestrator.explain import report

        return report.report(self._store, self._settings, self.name)

    def pause(self) -> None:
        """Submit no more jobs. Those in the queue go on."""
        with self._steer() as (session, sweep):
            steering.pause(session, sweep)

    def resume(self) -> int:
        """Go on after a pause or a halt. A halted sweep's failed items are run again; returns how many."""
        with self._steer() as (session, sweep):
            rerun = steering.resume(session, sweep)
        self._start_service()
        return rerun

    def cancel(self) -> None:
        """Cancel every unfinished item. Its jobs are gone by the time `wait` returns."""
        with self._steer() as (session, sweep):
            steering.cancel(session, sweep)
        self._start_service()

    def retry(
        self,
        indexes: Iterable[int | range] = (),
        *,
        causes: Iterable[Cause | str] = (),
        changes: Mapping[str, str] | None = None,
    ) -> int:
        """Run the failed items again, with submit commands changed as in `changes`; returns how many.

        `indexes` and `causes` choose among the failed, cancelled and unknown items instead.
        """
        spans = [span if isinstance(span, range) else range(span, span + 1) for span in indexes]
        chosen = [_member(Cause, cause) for cause in ([causes] if isinstance(causes, str) else causes)]
        with self._steer() as (session, sweep):
            moved = steering.retry(session, sweep, spans, chosen, changes or {})
        self._start_service()
        return moved

    def set(self, changes: Mapping[str, str] | None = None, **options: Any) -> None:
        """Change options, and submit commands for the jobs that are still to be submitted."""
        with self._steer() as (session, sweep):
            steering.set_options(session, sweep, options, changes or {})
        if options.get("allow_partial"):
            self._start_service()

    def forget(self) -> None:
        """Delete all that htco knows of the sweep. The files that its jobs wrote stay."""
        with self._steer() as (session, sweep):
            steering.hide(session, sweep)
        loading.erase(self._store, sweep.id)

    @contextmanager
    def _steer(self) -> Iterator[tuple[Session, tables.Sweep]]:
        self._home.claim()
        with self._store.write() as session:
            sweep = stored.get(session, self.name)
            yield session, sweep
        self._home.wake(sweep.schedd)
        if self._settings.group_folder:
            from orchestrator.control import publishing

            publishing.publish_unless_served(self._home, self._settings, self._store, time.time())

    def _start_service(self) -> None:
        status = self.status()
        with self._store.read() as session:
            if status.state.is_final or schedds.served_elsewhere(session, status.schedd, self._home):
                return
        self._home.wake(status.schedd)
        if service.ensure(self._home, self._settings).settings != service.digest(self._settings):
            log.warning(
                "The service was started with other settings. Yours apply once it is restarted: `htco stop`."
            )


def _member(kind: Any, value: str) -> Any:
    if value not in set(kind):
        raise InputError(f"{value!r} is none of {', '.join(kind)}.")
    return kind(value)
