"""The handle on a sweep."""

import logging
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, overload

from orchestrator.api.choices import Indexes, Where, choice
from orchestrator.api.opening import meant, open_state
from orchestrator.control.shipping import renewing
from orchestrator.control.steer import settings, steering
from orchestrator.core.lifecycle.states import Cause, ItemState, SweepState
from orchestrator.core.records.staleness import IN_THE_ENVIRONMENT
from orchestrator.core.recovery.orders import Guard
from orchestrator.core.sweeps.description import Description
from orchestrator.core.sweeps.selection import Choice
from orchestrator.errors import HtcoError, InputError, UnavailableError
from orchestrator.files.records import census, checkpoints
from orchestrator.files.records.judging import Judge
from orchestrator.host import service
from orchestrator.results import Diagnosis, Provenance, Report, Resources, RunPlan
from orchestrator.store import tables
from orchestrator.store.database import Session
from orchestrator.store.polling import jobs, schedds
from orchestrator.store.recovery import kept_jobs
from orchestrator.store.status import queries
from orchestrator.store.sweeps import edits, large_updates, loading, parents
from orchestrator.store.sweeps import sweeps as stored
from orchestrator.views import Call, Event, Failure, Item, Logs, Status
from orchestrator.wording import in_pythons_words

if TYPE_CHECKING:
    from orchestrator.explain.call_results import Calls

log = logging.getLogger(__name__)


def sweeps() -> list[Status]:
    """The status of every sweep, oldest first."""
    store = open_state()[2]
    with store.read() as session:
        found = stored.all_visible(session)
    return [census.status(store, sweep, time.time(), _patience(sweep)) for sweep in found]


def latest_first(names: Iterable[str]) -> "list[Sweep]":
    """Put each sweep before those that it comes after. One unknown name refuses them all."""
    found = {sweep.name: sweep for sweep in map(Sweep, names)}.values()

    def stages(sweep: Sweep) -> int:
        with sweep._store.read() as session:
            return len(parents.upstream(session, stored.get(session, sweep.name)))

    return sorted(found, key=stages, reverse=True)


def _patience(sweep: tables.Sweep) -> float | None:
    """`ok` needs a look at every record. Before a sweep is done it is false, and a loop may ask often."""
    return None if sweep.state is SweepState.DONE else census.GLANCE_SECONDS


class Sweep:
    """A handle on a sweep. `Sweep(name)` finds one that was submitted earlier, by any program or command.

    In a folder that has its own sweep of that name, it finds that one.
    """

    def __init__(self, name: str) -> None:
        self._open(name, is_exact=False)

    @classmethod
    def _exactly(cls, name: str) -> "Sweep":
        """The sweep that is stored under this name, whichever one the name means in this folder."""
        sweep = cls.__new__(cls)
        sweep._open(name, is_exact=True)
        return sweep

    def _open(self, name: str, *, is_exact: bool) -> None:
        self._home, self._settings, self._store = open_state()
        # A command that only attaches may have brought another environment than the sweep's own.
        self._wanted: tuple[int, Description] | None = None
        self._order: Sequence[int] | None = None  # each input's index, if `map` has made this handle
        self._called: tuple[int, str | None] | None = None  # and then its sweep's id and its function
        self.name = name if is_exact else meant(self._home, self._store, name)
        with self._store.read() as session:
            stored.get(session, self.name)

    def __repr__(self) -> str:
        return f"Sweep({self.name!r})"

    def status(self) -> Status:
        """For a sweep that is done, this checks every item's dependencies."""
        sweep = self._stored()
        return self._judged(sweep) if sweep.state is SweepState.DONE else self._glance()

    def wait(self, *, timeout: float | None = None, progress: bool = True) -> Status:
        """Wait until the sweep has ended or halted. After `timeout` seconds, raise TimeoutError."""
        from orchestrator.control.follow import following

        # A command that has attached has said already which files are missing.
        had_ended = (before := self._stored()).state.is_final and not (
            self._wanted or before.refresh_asked_at
        )
        status = following.wait(
            self._home,
            self._settings,
            self._store,
            self.name,
            timeout,
            progress,
            lambda: self._judged(self._stored()),
        )
        if status.state in (SweepState.DONE, SweepState.FAILED):
            from orchestrator.control.update import changes_since

            changes_since.warn_of_unwritten_outputs(self._store, self._stored())
            if had_ended:
                changes_since.warn_of_missing_files(self._store, before)
        return status

    def as_completed(self, *, timeout: float | None = None) -> Iterator[Item]:
        """Yield each item as it ends, done or not, until the sweep has ended or halted.

        Items that are added meanwhile count too. In a function's sweep, each item has `result()`, which
        returns or raises what the call did.
        """
        from orchestrator.control.follow import following

        ended = following.as_completed(self._home, self._settings, self._store, self.name, timeout)
        if not self._stored().description.function:
            return ended
        calls = self._calls()
        return (Call.of(item, calls.result) for item in ended)

    def results(self, *, return_exceptions: bool = False, timeout: float | None = None) -> Iterator[Any]:
        """What the function of `map` returned for each input, in their order. It waits for each.

        A failed call's exception has the remote traceback as its cause.
        """
        from orchestrator.control.follow import following

        looks = following.telling(
            following.looks(self._home, self._settings, self._store, self.name, timeout)
        )
        return self._calls().in_order(looks, return_exceptions=return_exceptions)

    def _calls(self) -> "Calls":
        from orchestrator.explain.call_results import Calls

        sweep = self._stored()
        if self._called not in (None, (sweep.id, sweep.description.function)):
            raise InputError(
                f"A later call of map has taken over {self.name}, so its results are not this call's. "
                "Give each call a name= of its own."
            )
        return Calls(self._store, sweep, self._wanted_of(sweep), self._order)

    @in_pythons_words()
    def add(self, items: Iterable[Any]) -> list[int]:
        """Add items with the same parameters as the others, or a function's inputs. Returns their indexes.

        An item that the sweep has already is not added again, so a script that adds points can be rerun.
        """
        from orchestrator.control.update import updating

        self._home.claim()
        renewing.own(self._home, self._store, self.name, if_missing=True)
        renewing.later(self._home, self._store, self.name)
        rows_of = None
        if (description := self._stored().description).function:
            from orchestrator.inputs.mapped import functions

            rows_of = partial(functions.further_rows, description)
        indexes = updating.add(self._store, self.name, items, time.time, rows_of)
        self._expect_additions()
        self._start_service()
        return indexes

    def _expect_additions(self) -> None:
        if not self._stored().is_added_to and self._home.is_served_here:
            with self._store.write() as session:
                edits.expect_additions(stored.get(session, self.name))

    def to_dataframe(self, read: Callable[[str], Any] | None = None, *, with_stale: bool = False) -> Any:
        """The table of `htco collect`, for pandas. `read` makes fields of each output file's path.

        A stale item's results are left empty, unless `with_stale` asks for them.
        """
        try:
            import pandas  # noqa: F401
        except ImportError:
            raise HtcoError(
                "to_dataframe needs pandas. Run `pip install pandas`, or use `htco collect`."
            ) from None
        from orchestrator.explain import collect

        return collect.dataframe(
            collect.rows(self._store, self._settings, self.name, read, with_stale=with_stale)
        )

    def items(
        self,
        *states: ItemState | str,
        indexes: Indexes | None = None,
        where: Where = (),
        causes: Iterable[Cause | str] | None = None,
        stale: bool = False,
        missing: bool = False,
        message: str | None = None,
    ) -> Iterator[Item]:
        """Yield the matching items by index. All must hold; `where` is "mass=3", several such, or a dict."""
        from orchestrator.files import choosing

        wanted = choice(
            indexes,
            where=where,
            states=states or None,
            causes=causes,
            stale=stale,
            missing=missing,
            message=message,
        )
        yield from choosing.listed(self._store, self._stored(), wanted)

    def events(
        self, index: int | None = None, *, last: int | None = None, follow: bool = False
    ) -> Iterator[Event]:
        """The story of the sweep or of one item, oldest first. With `follow`, it goes on as things happen."""
        from orchestrator.control.follow import following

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
        from orchestrator.explain import resources

        return resources.resources(self._store, self._settings, f"{self.name}:{index}")

    def diagnose(self, index: int, *, against: str | None = None) -> Diagnosis:
        """Why the item's latest job is slow, as `htco diagnose --json` prints it."""
        from orchestrator.explain import diagnose

        against = against and meant(self._home, self._store, against)
        return diagnose.diagnose(self._store, self._settings, f"{self.name}:{index}", against=against)

    def report(self) -> Report:
        """What the finished jobs used and wasted, as `htco report --json` prints it."""
        from orchestrator.explain import report

        return report.report(self._store, self._settings, self.name)

    def provenance(self, index: int) -> Provenance:
        """What made the item's result and what has changed since, as `htco provenance --json` prints it."""
        from orchestrator.explain import provenance

        return provenance.provenance(self._store, self.name, index)

    @overload
    def refresh(self, *, dry_run: Literal[True]) -> list[RunPlan]: ...

    @overload
    def refresh(self, *, timeout: float | None = None, progress: bool = True) -> Status: ...

    def refresh(
        self, *, dry_run: bool = False, timeout: float | None = None, progress: bool = True
    ) -> Status | list[RunPlan]:
        """Run what is stale, missing or not done, here and in all sweeps that this one comes after, and wait.

        Returns the status of the first of those that has not ended well, or else this sweep's. With `dry_run`
        nothing runs, and there is a plan for each sweep instead.
        """
        from orchestrator.control.follow import following
        from orchestrator.control.update import planning

        if dry_run:
            return planning.of_refresh(self._store, self._stored())
        self._refuse_old_functions(with_upstream=True)
        renewing.upstream(self._home, self._store, self.name)
        with self._steer() as (session, sweep):
            stages = steering.refresh(session, sweep, time.time())
        self._wanted = None
        self._start_service()
        began = time.monotonic()
        partial_ones = {key for stage in stages if stage.options.allow_partial for key in stage.parent_ids}
        for stage in stages[:-1]:
            left = timeout and max(0.001, timeout - (time.monotonic() - began))
            status = following.wait(self._home, self._settings, self._store, stage.name, left, progress)
            if status.state is not SweepState.DONE and not (
                status.state.is_final and stage.id in partial_ones
            ):
                return Sweep._exactly(stage.name).wait(progress=False)
        return self.wait(
            timeout=timeout and max(0.001, timeout - (time.monotonic() - began)), progress=progress
        )

    def accept(
        self,
        indexes: Indexes | None = None,
        *,
        where: Where = (),
        states: Iterable[ItemState | str] | None = None,
        causes: Iterable[Cause | str] | None = None,
        stale: bool = False,
        missing: bool = False,
        message: str | None = None,
    ) -> int:
        """Take stale results as current, all or those that are chosen as for `items`; returns how many.

        An item whose rerun has failed gets its earlier result back.
        """
        from orchestrator.files import choosing
        from orchestrator.files.records import refreshing

        wanted = choice(
            indexes, where=where, states=states, causes=causes, stale=stale, missing=missing, message=message
        )
        with self._steer() as (_, sweep):
            steering.refuse_new_work(sweep)
        chosen = (
            {index for page in choosing.pages(self._store, sweep, wanted) for index in page}
            if wanted
            else None
        )
        count = 0 if chosen == set() else refreshing.accept(self._store, sweep, chosen, time.time)
        self._judged(self._stored())
        self._start_service()
        return count

    def pause(self) -> None:
        """Submit no more jobs. Those in the queue go on."""
        with self._steer() as (session, sweep):
            steering.pause(session, sweep)

    def resume(self) -> int:
        """Go on after a pause or a halt. A halted sweep's failed items are run again; returns how many."""
        renewing.own(self._home, self._store, self.name)
        with self._steer() as (session, sweep):
            rerun = steering.resume(session, sweep)
        self._start_service()
        return rerun

    def cancel(
        self,
        indexes: Indexes | None = None,
        *,
        where: Where = (),
        states: Iterable[ItemState | str] | None = None,
        causes: Iterable[Cause | str] | None = None,
        stale: bool = False,
        missing: bool = False,
        message: str | None = None,
    ) -> int:
        """Cancel every unfinished item, or those that are chosen as for `items`; returns how many.

        Their jobs are gone by the time `wait` returns.
        """
        wanted = choice(
            indexes, where=where, states=states, causes=causes, stale=stale, missing=missing, message=message
        )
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

    @in_pythons_words()
    def retry(
        self,
        indexes: Indexes | None = None,
        *,
        where: Where = (),
        states: Iterable[ItemState | str] | None = None,
        causes: Iterable[Cause | str] | None = None,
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
        self._refuse_old_functions()
        renewing.own(self._home, self._store, self.name)
        checkpoints.warn_of_lost(self._store, self._stored())
        moved = 0
        for part in steering.in_slices(self._store, self.name, narrowed):
            with self._steer() as (session, sweep):
                moved += steering.retry(session, sweep, part, changes or {})
        self._start_service()
        return moved

    @in_pythons_words()
    def set(self, changes: Mapping[str, str] | None = None, **options: Any) -> None:
        """Change options, and submit commands for the jobs that are still to be submitted."""
        if options.keys() & {"expect", "depends", "ignore"}:
            from orchestrator.control.intake import expecting

            options = expecting.with_macros(options)
            known = self._stored()
            expecting.check_distinct(
                self._store, known, known.options.updated(options).expect * ("expect" in options)
            )
        with self._steer() as (session, sweep):
            settings.set_options(session, sweep, options, changes or {})
        if changes:
            settings.set_the_rest(self._store, self.name, changes)
        if options.get("allow_partial"):
            self._start_service()

    def forget(self) -> None:
        """Delete all that htco knows of the sweep. The files that its jobs wrote stay."""
        with self._steer() as (session, sweep):
            kept = [jobs.job_id(job) for _, job in kept_jobs.of_sweep(session, sweep.id)]
            steering.hide(session, sweep)
        if kept:
            from orchestrator.explain import pool_jobs

            schedd = replace(pool_jobs.reader(self._settings, sweep.schedd), service=self._home.id)
            with suppress(UnavailableError):  # the service's next poll removes them
                schedd.remove(kept, Guard.ANY, Cause.WITHDRAWN)
        loading.erase(self._store, sweep.id)

    def _stored(self) -> tables.Sweep:
        with self._store.read() as session:
            return stored.get(session, self.name)

    def _glance(self) -> Status:
        return census.status(self._store, self._stored(), time.time(), census.GLANCE_SECONDS)

    def _wanted_of(self, sweep: tables.Sweep) -> Description | None:
        return self._wanted[1] if self._wanted and self._wanted[0] == sweep.edition else None

    def _judged(self, sweep: tables.Sweep) -> Status:
        return census.steadily(self._store, sweep, self._look_at)

    def _look_at(self, sweep: tables.Sweep) -> Status:
        """Look at every record, and leave what is new for the metrics and the feed."""
        now = time.time()
        with self._store.read() as session:
            known = queries.status(session, sweep, now)
        if not queries.done_in(known):
            return known
        wanted = self._wanted_of(sweep)
        tally = census.whole(Judge(self._store, sweep, wanted), now)
        is_news = (tally.stale, tally.unchecked) != (known.stale, known.unchecked)
        is_of_the_sweep = wanted is None or not any(
            why.endswith(IN_THE_ENVIRONMENT) for why in tally.stale_because
        )
        if is_news and is_of_the_sweep and self._home.is_served_here:
            with suppress(UnavailableError):
                census.remember(self._store, sweep, tally)
                self._publish()
        return queries.with_tally(known, tally)

    def _refuse_old_functions(self, *, with_upstream: bool = False) -> None:
        with self._store.read() as session:
            sweep = stored.get(session, self.name)
            stages = parents.upstream(session, sweep) if with_upstream else [sweep]
        for stage in (one for one in stages if one.description.function):
            from orchestrator.files.records import refreshing

            refreshing.refuse_old_function(stage)

    def _narrowed(self, wanted: Choice, states: list[ItemState]) -> Choice | None:
        if not wanted.needs_a_look:
            return wanted
        from orchestrator.files import choosing

        return choosing.narrowed(self._store, self._stored(), wanted, states)

    @contextmanager
    def _steer(self) -> Iterator[tuple[Session, tables.Sweep]]:
        self._home.claim()
        large_updates.finish(self._store, self._stored().id, time.time)
        with in_pythons_words(), self._store.write() as session:
            sweep = stored.get(session, self.name)
            yield session, sweep
        self._home.wake(sweep.schedd)
        self._publish()

    def _publish(self) -> None:
        if self._settings.group_folder:
            from orchestrator.files import publishing

            publishing.publish_unless_served(self._home, self._settings, self._store, time.time())

    def _start_service(self) -> None:
        """Even an ended sweep needs the service, if it has set a pipeline going or has a message to send."""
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
