"""What went wrong in a sweep, grouped by cause, and what its jobs wrote."""

import os
from collections import defaultdict
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace

from orchestrator import views
from orchestrator.core.lifecycle.states import ItemState
from orchestrator.core.status import messages
from orchestrator.errors import InputError
from orchestrator.files import call_packs, choosing, products, streams
from orchestrator.files.last_words import LastWords
from orchestrator.store.database import Store
from orchestrator.store.status import attempts, failure_groups, queries
from orchestrator.store.status.failure_groups import Ended
from orchestrator.store.sweeps import items, sweeps
from orchestrator.store.tables import Sweep

_STDERR_LINES = 8
_MESSAGES = 10
_GLANCED_AT = 30


def failures(
    store: Store, name: str, *, follow_link: bool = True, most_items: int = 10_000
) -> list[views.Failure]:
    """Return the groups of failures, largest first, from about `most_items` of each.

    Items that `cancel` ended are no failures.
    """
    with store.read() as session:
        sweep = sweeps.get(session, name)
        found = failure_groups.of_sweep(session, sweep)
        ended = (
            failure_groups.sample_of_ended(session, sweep, items.total(session, sweep.id)) if found else []
        )
    details = _FailureDetails(store, sweep, follow_link, ended, sum(failure.count for failure in found))
    return [details.completed(failure, most_items) for failure in sorted(found, key=lambda one: -one.count)]


def shared_message(store: Store, name: str, *, follow_link: bool) -> str | None:
    """Return a sentence on what most of a sweep's failed items have said, if they agree."""
    for failure in failures(store, name, follow_link=follow_link, most_items=_GLANCED_AT)[:1]:
        for said in failure.messages[:1]:
            if said.text and 2 * said.count > failure.count:
                return f"{'They' if len(failure.messages) == 1 else 'Most of them'} said: {said.text}"
    return None


@dataclass(frozen=True)
class _FailureDetails:
    store: Store
    sweep: Sweep
    follow_link: bool
    ended: list[Ended]
    troubled: int  # how many items ended badly, over all causes

    def completed(self, failure: views.Failure, most_items: int) -> views.Failure:
        with self.store.read() as session:
            members = failure_groups.members(session, self.sweep, failure, most_items)
        is_whole = len(members) == failure.count
        shared = self._shared(members) if is_whole and failure.state is ItemState.FAILED else []
        return replace(
            failure,
            examples=[
                next(choosing.described(self.store, self.sweep, [one.index])) for one in failure.examples
            ],
            stderr=self._stderr(failure.examples[0].index),
            shared=shared,
            messages=list(self._messages(failure, members, is_whole, shared)),
        )

    def _messages(
        self, failure: views.Failure, members: list[Ended], is_whole: bool, shared: list[str]
    ) -> Iterator[views.Message]:
        words = LastWords(self.store, self.sweep, follow_link=self.follow_link)
        lines = words.of({one.number: one.row for one in members})
        masks = {line: messages.masked(line) for line in set(lines.values())}
        alike = defaultdict(list)
        for one in members:
            alike[masks[lines[one.number]]].append(one)
        for text, its in sorted(alike.items(), key=lambda entry: -len(entry[1]))[:_MESSAGES]:
            others = [line for line, mask in masks.items() if mask != text] if is_whole else None
            is_part = is_whole and len(alike) > 1 and failure.state is ItemState.FAILED
            yield views.Message(
                text=text,
                count=round(len(its) * failure.count / len(members)),
                is_estimate=not is_whole,
                shared=self._shared(its) if is_part and not shared else [],
                index=its[0].number,
                stderr=self._stderr(its[0].number),
                command=f"{failure.command} {messages.flag(messages.selector(text, others))}",
            )

    def _shared(self, failed: list[Ended]) -> list[str]:
        numbers = {one.number for one in failed}
        others = [one for one in self.ended if one.number not in numbers]
        params = [[one.row.params for one in group] for group in (failed, others)]
        hosts: list[dict[Hashable, str | None]] = [
            {one.job: one.host for one in group} for group in (failed, others)
        ]
        return [
            *messages.by_parameter(params[0], params[1], is_all=len(failed) == self.troubled),
            *messages.by_host(hosts[0], hosts[1], len(failed)),
        ]

    def _stderr(self, index: int) -> str | None:
        return logs(
            self.store, self.sweep.name, index, lines=_STDERR_LINES, follow_link=self.follow_link
        ).stderr


def logs(
    store: Store,
    name: str,
    index: int,
    *,
    attempt: int | None = None,
    lines: int | None = None,
    follow_link: bool = True,
) -> views.Logs:
    """Attempts count from 1. Unless `map` has packed it, only the latest one's stdout is still there."""
    with store.read() as session:
        sweep = sweeps.get(session, name)
        item = sweeps.item(session, sweep, index)
        tried = [job for _, job in queries.jobs_of(session, sweep, [index])]
        if attempt is not None and not 1 <= attempt <= len(tried):
            raise InputError(
                f"Item {index} has no attempt {attempt}: it has had {len(tried)}, counted from 1."
            )
        latest = attempts.last_jobs(session, sweep.id, [index]).get(index)
        job = tried[attempt - 1] if attempt else latest
        run = streams.run_of(session, sweep, item, job)
    is_latest = latest is not None and job is latest
    stdout_path = run.path("output")
    stderr_path = run.path("error")
    own_files = [
        path for path in (stdout_path, stderr_path) if path and not run.recipe.description.packs(path)
    ]
    is_overwritten = any(products.is_overwritten(sweep, path) for path in own_files)
    is_latest &= not is_overwritten
    stdout = streams.tail(stdout_path, lines, follow_link=follow_link) if stdout_path and is_latest else None
    stderr = None
    if stderr_path and os.path.exists(run.kept(stderr_path)):
        stderr_path = run.kept(stderr_path)
        stderr = streams.tail(stderr_path, lines, follow_link=follow_link)
    elif stderr_path and is_latest:
        stderr = streams.tail(stderr_path, lines, follow_link=follow_link)
    if job and not job.open:
        description, stamp = run.recipe.description, attempts.stamp(job.id, job.submitted_at)
        records, pack = call_packs.Packs(description), call_packs.pack_of(description, index)
        if description.packs(stdout_path):
            stdout_path, stdout = pack, records.text(index, stamp, "output", lines)
        if description.packs(stderr_path):
            stderr_path, stderr = pack, records.text(index, stamp, "error", lines)
    return views.Logs(
        job_id=run.job_id,
        stdout_path=stdout_path,
        stdout=stdout,
        stderr_path=stderr_path,
        stderr=stderr,
        overwritten=is_overwritten,
    )
