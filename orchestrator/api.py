"""The public Python API. The commands are a thin layer over it.

Only what `orchestrator.__all__` names is promised. The other functions here serve the commands.

Modules that need the HTCondor bindings or Redis are imported where they are used, so that looking
at a sweep starts quickly.
"""

import logging
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from orchestrator.control import steering
from orchestrator.core import naming
from orchestrator.core.choice import Choice, Condition
from orchestrator.core.states import Cause, ItemState, SweepState
from orchestrator.errors import HtcoError, InputError
from orchestrator.host import logins, service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings, load_settings
from orchestrator.results import Diagnosis, Host, Report, Resources, Usage, UsageKey
from orchestrator.store import loading, queries, schedds, story, tables
from orchestrator.store import sweeps as stored
from orchestrator.store.database import Session, Store
from orchestrator.views import Call, Event, Failure, Item, Logs, Overview, Status, Trial

if TYPE_CHECKING:
    from orchestrator.checks.preview import Preview
    from orchestrator.control.publishing import GroupPage
    from orchestrator.host.monitoring import Written
    from orchestrator.inputs import Assignments, Grid, Input, ItemData, Source, TableSource
    from orchestrator.inputs.mapped.description import Mapped

log = logging.getLogger(__name__)

Indexes = Iterable[int | range]
Where = str | Iterable[str] | Mapping[str, Any]


def open_state() -> tuple[Home, Settings, Store]:
    home = Home.locate()
    settings = load_settings(home)
    logins.offer(home)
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
    update: bool = False,
    again: bool = False,
    **options: Any,
) -> "Sweep":
    """Start a sweep, or attach to it if it was submitted before. It goes on when this program ends.

    `description` is a submit file's path, a dict or an `htcondor2.Submit`. `options` are those of
    `htco submit`, such as `retries=2` or `max_memory="16G"`. `update` brings an earlier sweep in line with
    what is given now, and `again` starts afresh.
    """
    from orchestrator import inputs
    from orchestrator.control import intake
    from orchestrator.control.admission import PoolAdmission

    home, settings, store = _open_to_submit()
    source = inputs.load(
        description, itemdata, table=table, encoding=encoding, grid=grid, assignments=assignments
    )
    request = intake.Request(name=name, schedd=schedd, options=options, update=update, again=again)
    return _started(intake.take_in(home, settings, store, source, request, PoolAdmission()))


def map(
    function: Callable[[Any], Any],
    inputs: Iterable[Any],
    *,
    name: str | None = None,
    assignments: "Assignments" = (),
    python: str | None = None,
    schedd: str | None = None,
    update: bool = False,
    again: bool = False,
    **options: Any,
) -> "Sweep":
    """Call `function` once for each input, on the pool. The rest is as for `submit`.

    `assignments` are submit commands, and `python` names the nodes' interpreter if it is not this one.
    """
    from orchestrator.control import intake, mapping
    from orchestrator.inputs.mapped import functions

    if unfit := {"after_each", "fan_in", "skip_existing"} & {key for key, value in options.items() if value}:
        raise InputError(
            f"A function is called once for each of its inputs, so {unfit.pop()} does not apply."
        )
    home, settings, store = _open_to_submit()
    site = settings.defaults.assignments
    request = intake.Request(name=name, schedd=schedd, options=options, update=update, again=again)

    def describe(name: str) -> "Mapped":
        return functions.describe(name, function, inputs, python and os.fspath(python), site, assignments)

    return _started(mapping.take_in(home, settings, store, functions.stem(function), describe, request))


def map_command(
    typed: Mapping[str, Any],
    *,
    name: str | None,
    schedd: str | None,
    update: bool,
    again: bool,
    **options: Any,
) -> "Sweep":
    """`typed` has the fields of `commands.Typed`."""
    from orchestrator.control import intake, mapping
    from orchestrator.inputs.mapped import commands

    home, settings, store = _open_to_submit()
    command = mapping.read_command(store, settings, commands.Typed(**typed), options)
    request = intake.Request(name=name, schedd=schedd, options=options, update=update, again=again)
    describe = partial(commands.describe, command=command)
    files = mapping.files_named_in(command)
    return _started(mapping.take_in(home, settings, store, command.stem, describe, request, files))


def submit_file_for(typed: Mapping[str, Any], name: str | None) -> Iterator[str]:
    """Creates nothing."""
    from orchestrator.inputs.mapped import commands, printing

    command = commands.read(commands.Typed(**typed), load_settings(Home.locate()).defaults.assignments, None)
    return printing.submit_file(naming.made_safe(name or command.stem), command)


def _open_to_submit() -> tuple[Home, Settings, Store]:
    service.account()
    home, settings, store = open_state()
    service.check_can_serve(home, settings)
    return home, settings, store


def _started(name: str) -> "Sweep":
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
            url=announcement.url if announcement and announcement.url else None,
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
    return next(Sweep(name).items(indexes=[index]))


def choice(
    indexes: Indexes = (),
    *,
    where: Where = (),
    states: Iterable[ItemState | str] = (),
    causes: Iterable[Cause | str] = (),
    stale: bool = False,
    missing: bool = False,
    message: str | None = None,
) -> Choice:
    tests = (
        [f"{name}={value}" for name, value in where.items()] if isinstance(where, Mapping) else _many(where)
    )
    conditions = {test: Condition.parse(test) for test in tests}
    if bad := [test for test, condition in conditions.items() if condition is None]:
        raise InputError(
            f"{bad[0]!r} is no test of a parameter. Write it as in mass=3, 'mass!=3' or 'seed<10'."
        )
    return Choice(
        indexes=[span if isinstance(span, range) else range(span, span + 1) for span in indexes],
        where=list(filter(None, conditions.values())),
        states=[_member(ItemState, state) for state in _many(states)],
        causes=[_member(Cause, cause) for cause in _many(causes)],
        stale=stale,
        missing=missing,
        message=message,
    )


def why_none(name: str, wanted: Choice, verb: str) -> str:
    from orchestrator.control import choosing

    sweep = Sweep(name)
    return choosing.why_none(sweep._store, sweep._stored(), wanted, verb)


def staleness(name: str) -> tuple[str | None, bool]:
    """The sweep's stale items in words, and whether any is stale because of a parent."""
    from orchestrator.control import changes_since, staleness

    sweep = Sweep(name)
    reasons = staleness.reasons(sweep._store, sweep._stored())
    return changes_since.stale_in_words(name, reasons), staleness.PARENT in reasons


def collect(name: str, read: Callable[[str], Any] | None = None) -> Iterator[dict[str, Any]]:
    from orchestrator.explain import collect

    _, settings, store = open_state()
    return collect.rows(store, settings, name, read)


def follow_output(name: str, index: int) -> Iterator[tuple[str, str]]:
    from orchestrator.control import tailing

    sweep = Sweep(name)
    sweep._start_service()
    return tailing.follow(sweep._store, name, index)


def events(
    name: str | None, index: int | None, *, last: int | None, follow: bool, **only: Any
) -> Iterator[Event]:
    """As `Sweep.events`; without a name, those of all jobs. `only` has the fields of `story.Filter`."""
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

    logins.offer(Home.locate())
    return preview(source, schedd or load_settings(Home.locate()).schedd, jobs)


def try_out(source: "Input", command: Iterable[str], *, schedd: str | None) -> Trial:
    from orchestrator.control import trial

    return trial.try_out(*open_state(), source, list(command), schedd, Sweep)


def try_interactively(source: "Input", *, schedd: str | None) -> int:
    """Open a shell on an execute node, and return its exit status."""
    from orchestrator.control import trial

    logins.offer(Home.locate())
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

        status = following.wait(self._home, self._settings, self._store, self.name, timeout, progress)
        if status.state in (SweepState.DONE, SweepState.FAILED):
            from orchestrator.control import changes_since

            changes_since.warn_of_unwritten_outputs(self._store, self._stored())
        return status

    def as_completed(self, *, timeout: float | None = None) -> Iterator[Item]:
        """Each item as it ends, done or not, until the sweep has ended or halted. Added ones count too.

        For a function's sweep each has `result()`, which returns or raises what the call did.
        """
        from orchestrator.control import following

        ended = following.as_completed(self._home, self._settings, self._store, self.name, timeout)
        if not (sweep := self._stored()).description.function:
            return ended
        from orchestrator.control.call_results import Calls

        calls = Calls(self._store, sweep)
        return (Call.of(item, calls.result) for item in ended)

    def results(self, *, return_exceptions: bool = False, timeout: float | None = None) -> Iterator[Any]:
        """What the function of `map` returned for each input, in their order. It waits for each.

        A failed call's exception has the remote traceback as its cause.
        """
        from orchestrator.control import following
        from orchestrator.control.call_results import Calls

        looks = following.looks(self._home, self._settings, self._store, self.name, timeout)
        return Calls(self._store, self._stored()).in_order(looks, return_exceptions=return_exceptions)

    def add(self, items: Iterable[Any]) -> list[int]:
        """Add items with the same parameters as the others, or a function's inputs. Returns their indexes.

        An item that the sweep has already is not added again, so a script that adds points can be rerun.
        """
        from orchestrator.control import updating

        self._home.claim()
        rows_of = None
        if (description := self._stored().description).function:
            from orchestrator.inputs.mapped import functions

            rows_of = partial(functions.rows_of, Path(description.private_folder))
        indexes = updating.add(self._store, self.name, items, time.time(), rows_of)
        self._start_service()
        return indexes

    def to_dataframe(self, read: Callable[[str], Any] | None = None) -> Any:
        """The table of `htco collect`, for pandas. `read` makes fields of each output file's path."""
        try:
            import pandas
        except ImportError:
            raise HtcoError(
                "to_dataframe needs pandas. Run `pip install pandas`, or use `htco collect`."
            ) from None
        return pandas.DataFrame(list(collect(self.name, read)))

    def items(
        self,
        *states: ItemState | str,
        indexes: Indexes = (),
        where: Where = (),
        causes: Iterable[Cause | str] = (),
        stale: bool = False,
        missing: bool = False,
        message: str | None = None,
    ) -> Iterator[Item]:
        """In order of index. All that is given must hold; `where` is "mass=3", several such, or a dict."""
        from orchestrator.control import choosing

        wanted = choice(
            indexes, where=where, states=states, causes=causes, stale=stale, missing=missing, message=message
        )
        yield from choosing.listed(self._store, self._stored(), wanted)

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

    def cancel(
        self,
        indexes: Indexes | None = None,
        *,
        where: Where = (),
        states: Iterable[ItemState | str] = (),
        causes: Iterable[Cause | str] = (),
        stale: bool = False,
        missing: bool = False,
        message: str | None = None,
    ) -> int:
        """Cancel every unfinished item, or those that are chosen as for `items`; returns how many.

        Their jobs are gone by the time `wait` returns.
        """
        wanted = choice(
            indexes or (),
            where=where,
            states=states,
            causes=causes,
            stale=stale,
            missing=missing,
            message=message,
        )
        if indexes is not None and not wanted:
            return 0  # an empty list of indexes must not stand for all
        narrowed = self._narrowed(wanted, wanted.states_to_cancel)
        if narrowed is None:
            return 0
        count = 0
        if wanted:
            for part in steering.in_slices(self._store, self.name, narrowed):
                with self._steer() as (session, sweep):
                    count += steering.cancel_chosen(session, sweep, part)
        else:
            with self._steer() as (session, sweep):
                count = steering.cancel(session, sweep)
            steering.cancel_the_rest(self._store, sweep.id)
        self._start_service()
        return count

    def retry(
        self,
        indexes: Indexes = (),
        *,
        where: Where = (),
        states: Iterable[ItemState | str] = (),
        causes: Iterable[Cause | str] = (),
        stale: bool = False,
        missing: bool = False,
        message: str | None = None,
        changes: Mapping[str, str] | None = None,
    ) -> int:
        """Run the failed items again, with submit commands changed as in `changes`; returns how many.

        A choice, as for `items`, picks among the failed, cancelled and unknown ones instead. Done items run
        again only for `stale`, `missing` or `states=["done"]`.
        """
        wanted = choice(
            indexes, where=where, states=states, causes=causes, stale=stale, missing=missing, message=message
        )
        narrowed = self._narrowed(wanted, wanted.states_to_retry)
        if narrowed is None:
            return 0
        moved = 0
        for part in steering.in_slices(self._store, self.name, narrowed):
            with self._steer() as (session, sweep):
                moved += steering.retry(session, sweep, part, changes or {})
        self._start_service()
        return moved

    def set(self, changes: Mapping[str, str] | None = None, **options: Any) -> None:
        """Change options, and submit commands for the jobs that are still to be submitted."""
        with self._steer() as (session, sweep):
            steering.set_options(session, sweep, options, changes or {})
        if changes:
            steering.set_the_rest(self._store, self.name, changes)
        if options.get("allow_partial"):
            self._start_service()

    def forget(self) -> None:
        """Delete all that htco knows of the sweep. The files that its jobs wrote stay."""
        with self._steer() as (session, sweep):
            steering.hide(session, sweep)
        loading.erase(self._store, sweep.id)

    def _stored(self) -> tables.Sweep:
        with self._store.read() as session:
            return stored.get(session, self.name)

    def _narrowed(self, wanted: Choice, states: list[ItemState]) -> Choice | None:
        if not wanted.needs_a_look:
            return wanted
        from orchestrator.control import choosing

        return choosing.narrowed(self._store, self._stored(), wanted, states)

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
        """Also for a sweep that has ended, if it has set a pipeline going or has a message to send."""
        with self._store.read() as session:
            sweep = stored.get(session, self.name)
            busy = stored.busy_schedds(session, self._home.id)
            if not sweep.state.is_final and not schedds.served_elsewhere(session, sweep.schedd, self._home):
                busy.add(sweep.schedd)
        if not busy:
            return
        for schedd in busy:
            self._home.wake(schedd)
        if service.ensure(self._home, self._settings).settings != service.digest(self._settings):
            log.warning(
                "The service was started with other settings. Yours apply once it is restarted: `htco stop`."
            )


def _many(values: Iterable[Any]) -> list[Any]:
    return [values] if isinstance(values, str) else list(values)


def _member(kind: Any, value: str) -> Any:
    if value not in set(kind):
        raise InputError(f"{value!r} is none of {', '.join(kind)}.")
    return kind(value)
