"""The overview: what needs attention, the cap, the sweeps and the watched users."""

from dataclasses import replace
from typing import Any

from orchestrator.core.group import quotas
from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.explain import failures
from orchestrator.files.records import census
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.group import batches, history, review, watched
from orchestrator.store.group.snapshot import take_snapshot
from orchestrator.store.status import failure_groups, queries
from orchestrator.store.sweeps import sweeps
from workers.web.page import concerns

_FINISHED_SHOWN = 15


def gather(store: Store, settings: Settings, now: float) -> dict[str, Any]:
    with store.read() as session:
        snapshot = take_snapshot(session, now=now, settings=settings)
        users = watched.users_of(session, snapshot, now)
        reviewed = review.current(session)
        followed = history.followed(session)
        by_hand = batches.shown(session, now)
        unmatchable = review.unmatchable(session)
    with store.read() as session:
        schedds = [schedd for schedd in queries.schedds(session) if schedd.polled_at or schedd.error]
        found, older = sweeps.newest_first(session, finished=_FINISHED_SHOWN)
        removed = {sweep.id: failure_groups.removed_by_a_person(session, sweep) for sweep in found}
    statuses = census.at_a_glance(store, found, now)

    wrong = [concern for schedd in schedds for concern in concerns.of_schedd(schedd, settings, now)]
    errors = tuple(schedd.error for schedd in schedds if schedd.error)
    troubles = watched.troubles_by_owner(snapshot)
    for sweep, status in zip(found, statuses, strict=True):
        if sweep.id in snapshot.sweeps:  # not those that ended over a week ago
            is_halted = status.state is SweepState.HALTED
            said = failures.shared_message(store, sweep.name, follow_link=False) if is_halted else None
            wrong += concerns.of_sweep(
                replace(status, reason=f"{status.reason} {said}") if said else status, sweep.cause, errors
            )
            wrong += concerns.of_results(status) if not sweep.replaced_at else ()
            wrong += concerns.of_removals(sweep.name, removed[sweep.id])
            wrong += concerns.of_jobs(sweep.name, troubles[sweep.id], is_sweep=True)
    theirs = sorted(watched.member_sweeps(snapshot) + by_hand, key=lambda sweep: -(sweep.finished_at or now))
    wrong += map(concerns.of_unmatchable, unmatchable)
    wrong += (concern for sweep in theirs for concern in concerns.of_member_sweep(sweep, now))
    if settings.watches:
        wrong += concerns.of_review(reviewed, settings, theirs)
        wrong += (concern for state, _ in followed for concern in concerns.of_history(state, now))
    for user in users:
        wrong += concerns.of_jobs(user.user, user.troubles, is_sweep=False)
    return {
        "concerns": sorted(wrong, key=lambda concern: concern.rank),
        # No job of these has run yet, so the page cannot say that all is well.
        "unstarted": [
            status.name
            for status in statuses
            if status.state is SweepState.ACTIVE
            and not status.counts[ItemState.RUNNING]
            and not status.seconds_left
        ],
        "schedds": schedds,
        "sweeps": statuses,
        "parents": {sweep.name: sweep.options.parents for sweep in found},
        "older": older,
        "member_sweeps": theirs[: sum(not sweep.state.is_final for sweep in theirs) + _FINISHED_SHOWN],
        "quotas": reviewed.accounting.quotas if settings.watches else [],
        "holders": quotas.who_holds(reviewed.accounting.holders)
        if any(user.idle_since for user in users)
        else None,
        "users": users,
        "totals": {state: sum(user.counts[state] for user in users) for state in users[0].counts}
        if users
        else {},
        "watches": settings.watches,
    }
