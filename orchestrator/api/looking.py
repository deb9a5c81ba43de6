"""What the commands show beyond a sweep's own methods."""

import os
import time
from collections import Counter
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from orchestrator.api.opening import meant, open_state
from orchestrator.api.sweep import Sweep
from orchestrator.core.group.ledger import ReportPeriod
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.core.records import staleness
from orchestrator.core.sweeps.description import KEPT
from orchestrator.core.sweeps.selection import Choice
from orchestrator.files.records import census
from orchestrator.host import service
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.results import Diagnosis, Host, Report, Resources, RunPlan, Usage, UsageKey
from orchestrator.store import tables
from orchestrator.store.database import Store
from orchestrator.store.records import results
from orchestrator.store.status import queries, story
from orchestrator.store.sweeps import sweeps
from orchestrator.views import Event, Failure, Item, MemberSweep, Overview, Status

if TYPE_CHECKING:
    from orchestrator.files.publishing import GroupPage


def resources(job: str) -> Resources:
    """What a job uses, as `htco resources --json` prints it. `job` is CLUSTER.PROC or NAME:INDEX."""
    from orchestrator.explain import resources

    home, settings, store = open_state()
    return resources.resources(store, settings, _job_meant(home, settings, store, job))


def diagnose(job: str, *, against: str | None = None) -> Diagnosis:
    """Why a job is slow, as `htco diagnose --json` prints it. `against` is another job, or a sweep."""
    from orchestrator.explain import diagnose

    home, settings, store = open_state()
    against = against and meant(home, store, against)
    return diagnose.diagnose(store, settings, _job_meant(home, settings, store, job), against=against)


def _job_meant(home: Home, settings: Settings, store: Store, text: str) -> str:
    from orchestrator.explain import members

    text = meant(home, store, text)
    return members.job_of(store, settings, text, time.time()) if "/" in text else text


def is_watched(text: str) -> bool:
    """Whether it is USER/NAME, and no sweep of our own."""
    if "/" not in text:
        return False
    home, _, store = open_state()
    return "/" in meant(home, store, text)


def watched_status(text: str) -> MemberSweep:
    """`text` is USER/NAME, here and in the next two."""
    from orchestrator.explain import members

    _, settings, store = open_state()
    return members.status(store, settings, text, time.time())


def watched_failures(text: str) -> list[Failure]:
    from orchestrator.explain import members

    _, settings, store = open_state()
    return members.failures(store, settings, text, time.time())


def watched_report(text: str) -> Report:
    from orchestrator.explain import members

    _, settings, store = open_state()
    return members.report(store, settings, text, time.time())


def overview() -> Overview:
    from orchestrator.store.group import batches, review, snapshot, watched

    home, settings, store = open_state()
    now = time.time()
    announcement = service.running(home)
    with store.read() as session:
        ours = sweeps.all_visible(session)
    statuses = census.at_a_glance(store, ours, now)
    with store.read() as session:
        seen = snapshot.take_snapshot(session, now=now, settings=settings)
        accounting = review.current(session).accounting
        return Overview(
            sweeps=statuses,
            users=watched.users_of(session, seen, now),
            schedds=queries.schedds(session),
            url=announcement.url if announcement and announcement.url else None,
            member_sweeps=watched.member_sweeps(seen),
            batches=batches.shown(session, now),
            quotas=accounting.quotas,
            holders=accounting.holders,
            unmatchable=review.unmatchable(session),
        )


def group_page() -> "GroupPage | None":
    """Return the page where a member sees the group's jobs. Without a service, publish the feed first."""
    from orchestrator.files import publishing

    home, settings, store = open_state()
    publishing.publish_unless_served(home, settings, store, time.time())
    return publishing.group_page(home, settings)


def usage(period: ReportPeriod, by: UsageKey) -> list[Usage]:
    from orchestrator.explain import usage

    _, settings, store = open_state()
    return usage.usage(store, settings, period, by, time.time())


def hosts(since: float) -> list[Host]:
    from orchestrator.explain import usage

    _, settings, store = open_state()
    return usage.hosts(store, settings, since, time.time())


def item(name: str, index: int) -> Item:
    return next(Sweep(name).items(indexes=[index]))


def why_none(name: str, wanted: Choice, verb: str) -> str:
    from orchestrator.files import choosing

    sweep = Sweep(name)
    return choosing.why_none(sweep._store, sweep._stored(), wanted, verb)


def glance(name: str) -> Status:
    """A sweep's status, with as much of a look at its records as takes no time to speak of."""
    return Sweep(name)._glance()


def remarks(status: Status) -> list[str]:
    """What there is to say of a sweep's results, in sentences."""
    store = open_state()[2]
    found = staleness.remarks(status.name, status)
    with store.read() as session:
        sweep = sweeps.get(session, status.name)
        has_failures = status.counts[ItemState.DONE] < status.finished
        has_kept = has_failures and results.first_kept(session, sweep.id) is not None
    if status.state is SweepState.HALTED:
        from orchestrator.explain import failures

        found[:0] = filter(None, [failures.shared_message(store, status.name, follow_link=True)])
    if has_kept or (has_failures and sweep.replaces):
        found.append(_what_is_kept(sweep, can_accept=has_kept))
    return found


def _what_is_kept(sweep: tables.Sweep, *, can_accept: bool) -> str:
    names_outputs = any(
        "transfer_output_files" in map(str.lower, one.commands) for one in sweep.description.blocks
    )
    copies = os.path.join(sweep.description.folder, KEPT, sweep.name)
    others = f" Other files have changed while those ran. {copies} has them as they were." * os.path.isdir(
        copies
    )
    if not (names_outputs or sweep.options.expect or sweep.description.function):
        return f"The earlier stdout and stderr are kept as .htco-kept-*.{others}"
    return (
        "Items that were done before keep their earlier results. Their named outputs are back in place, and "
        f"whatever is not, such as their stdout, lies beside it as .htco-kept-*.{others}"
        + f" `htco accept {sweep.name}` makes them done again with those."
        * can_accept
    )


def plan_retry(name: str, wanted: Choice) -> RunPlan:
    from orchestrator.control.update import planning

    sweep = Sweep(name)
    return planning.of_retry(sweep._store, sweep._stored(), wanted)


def collect(name: str, counts: Counter[str], *, with_stale: bool, as_json: bool) -> Iterator[Any]:
    from orchestrator.explain import plain_table
    from orchestrator.explain.collect import Collector

    home, settings, store = open_state()
    collector = Collector(store, settings, meant(home, store, name), with_stale=with_stale)
    return plain_table.rows(collector, counts, as_json=as_json)


def follow_output(name: str, index: int) -> Iterator[tuple[str, str]]:
    from orchestrator.control.follow import tailing

    sweep = Sweep(name)
    if sweep._home.is_served_here:
        sweep._start_service()
    return tailing.follow(sweep._store, sweep.name, index)


def events(
    name: str | None, index: int | None, *, last: int | None, follow: bool, **only: Any
) -> Iterator[Event]:
    """Return events as `Sweep.events` does, or all jobs' without a name. `only` makes an `EventFilter`."""
    from orchestrator.control.follow import following

    home, settings, store = open_state()
    if name and is_watched(name):
        from orchestrator.explain import members

        with store.read() as session:
            only["jobs"] = members.find(session, settings, name, time.time()).jobs._replace(item=index)
        name, index = None, None
    return following.events(
        home, settings, store, name and Sweep(name).name, index, last, follow, story.EventFilter(**only)
    )
