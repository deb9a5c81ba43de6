"""What a function's calls returned or raised. Only the user's own programs come here, never the service."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from orchestrator.calls import pickling
from orchestrator.core import units
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.records.staleness import Reason
from orchestrator.core.sweeps.description import Description
from orchestrator.errors import HtcoError, InputError
from orchestrator.files import call_packs
from orchestrator.files.call_packs import Packs
from orchestrator.files.records import census
from orchestrator.files.records.judging import Judge
from orchestrator.inputs.mapped.folder import refuse_unless_private
from orchestrator.store.database import Store
from orchestrator.store.status import attempts
from orchestrator.store.status.attempts import Ending
from orchestrator.store.sweeps import items, selection, sweeps
from orchestrator.store.tables import Sweep
from orchestrator.views import Status

_PAGE = 2000
_TRACEBACK_LINES = 200


class Calls:
    def __init__(
        self,
        store: Store,
        sweep: Sweep,
        wanted: Description | None = None,
        order: Sequence[int] | None = None,
    ) -> None:
        """`order` has the index of each input that the caller has given to `map`, if it has."""
        if not sweep.description.function:
            raise InputError(f"{sweep.name} does not call a function. `htco collect` gathers its results.")
        self._store = store
        self._sweep = sweep
        self._wanted = wanted
        self._order = order
        self._last_judge: tuple[float, Judge] | None = None  # many results in a row share one
        self._records = Packs(sweep.description)

    def in_order(self, looks: Iterator[tuple[Status, bool]], *, return_exceptions: bool) -> Iterator[Any]:
        """`looks` comes from `following.looks`, and each of its steps waits for the sweep."""
        with self._store.read() as session:
            first_open = selection.first_unsettled_job(session, self._sweep)
        tally = census.whole(self._judge(), 0)
        if count := tally.stale or tally.unchecked:
            raise self._outdated(
                count, Reason(next(iter(tally.stale_because or tally.unchecked_because)), bool(tally.stale))
            )
        for page in self._pages():
            while page:
                found = self._endings(page[:_PAGE])
                ended = next((at for at, one in enumerate(found) if not one.state.is_final), len(found))
                # A call that was running at the first look may have used what has since been replaced.
                later = [one.number for one in found[:ended] if one.run and one.run.job >= first_open]
                stale = self._judge().among(later) if later else {}
                for ending in found[:ended]:
                    if ending.dropped and self._order is not None and ending.number in self._order:
                        raise HtcoError(
                            f"A later update has dropped item {ending.number} of {self._sweep.name}. "
                            "Give each map a name= of its own."
                        )
                    if not ending.dropped:
                        yield self._value(ending, stale, return_exceptions=return_exceptions)
                page = page[ended:]
                if page and not ended:
                    status, is_over = next(looks)
                    if is_over and not self._endings(page[:1])[0].state.is_final:
                        raise HtcoError(
                            f"{status.name} has halted. {status.reason} After the fix, resume() goes on."
                        )

    def _pages(self) -> Iterator[Sequence[int]]:
        """Yield the indexes in the order given, then those that `add` has brought, even meanwhile."""
        given = call_packs.given_order(self._sweep) if self._order is None else self._order
        yield from (given[start : start + _PAGE] for start in range(0, len(given), _PAGE))
        yielded = set(given)
        start = 0
        while True:
            with self._store.read() as session:
                span = range(start, min(start + _PAGE, items.total(session, self._sweep.id)))
                further = [index for index in span if index not in yielded]
                if further and self._order is not None:  # the others are another caller's inputs
                    further = [
                        one.index
                        for one in items.by_index(session, self._sweep.id, further).values()
                        if one.added
                    ]
            if not span:
                return
            yield sorted(further)
            start = span.stop

    def _endings(self, indexes: Sequence[int]) -> list[Ending]:
        with self._store.read() as session:
            return attempts.endings(session, self._sweep.id, indexes)

    def result(self, index: int) -> Any:
        (ending,) = self._endings([index])
        if self._last_judge is None or time.monotonic() - self._last_judge[0] > 1:
            self._last_judge = (time.monotonic(), self._judge())
        return self._value(ending, self._last_judge[1].among([index]), return_exceptions=False)

    def _judge(self) -> Judge:
        with self._store.read() as session:
            sweep = sweeps.by_id(session, self._sweep.id)
        wanted = self._wanted if sweep.edition == self._sweep.edition else None
        return Judge(self._store, sweep, wanted, is_for_the_caller=self._order is not None)

    def _value(self, ending: Ending, stale: Mapping[int, Reason], *, return_exceptions: bool) -> Any:
        if ending.state is not ItemState.DONE:
            if return_exceptions:
                return self._exception(ending)
            raise self._exception(ending)
        if why := stale.get(ending.number):
            raise self._outdated(1, why)
        return self.stored(ending)

    def stored(self, ending: Ending) -> Any:
        """Load what the call left, whether it is stale or not."""
        home = Path(self._sweep.description.private_folder)
        with self._records.opened(ending.number, ending.stamp, "result") as found:
            if found is None:
                raise HtcoError(
                    f"Item {ending.number}'s result is not in {home} any more. Restore that folder, "
                    f"or run `htco retry {self._sweep.name} --state done --index {ending.number}`."
                )
            refuse_unless_private(home, home.lstat())
            refuse_unless_private(f"A pack in {home}/results", os.fstat(found[0].fileno()))
            return pickling.load(found[0])

    def _exception(self, ending: Ending) -> BaseException:
        stderr = self._records.text(ending.number, ending.stamp, "error", _TRACEBACK_LINES)
        item = f"Item {ending.number} of {self._sweep.name}"
        failure = HtcoError(f"{item} is {ending.state}: {ending.reason}\n{stderr}".rstrip())
        with suppress(Exception):  # a crash leaves no exception, and this program may lack its module
            raised = self.stored(ending)
            if isinstance(raised, Exception):
                raised.__cause__ = failure
                return raised
        return failure

    def _outdated(self, count: int, why: Reason) -> HtcoError:
        if not why.is_certain:
            return HtcoError(
                f"{units.counted(count, 'result')} of {self._sweep.name} cannot be checked: {why.text}."
            )
        return HtcoError(
            f"{self._sweep.name} has {units.counted(count, 'stale result')}: {why.text}. "
            "refresh() runs those again, and accept() keeps them."
        )
