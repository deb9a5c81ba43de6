"""What only a service that watches knows: feeds, history, failing batches and hosts, caps and quotas."""

from collections import Counter

from orchestrator.core.lifecycle.states import ItemState, SweepState
from orchestrator.store.group import watched
from orchestrator.store.group.snapshot import Snapshot
from orchestrator.store.tables import HistoryState, Review
from orchestrator.views import MemberSweep, Unmatchable
from workers.web.exporter import totals
from workers.web.exporter.series import LONGEST_LABEL, Metrics, label

_ENDED_SECONDS = 86400


def add_members(series: Metrics, snapshot: Snapshot) -> None:
    """A member's sweep has the series of one of ours. Two of one name, from two state folders, add up."""
    for member in snapshot.members:
        series.raise_to("htco_feed_silent", (member.user,), member.is_silent)
        for sweep in member.head.sweeps:
            whose = (member.user, sweep.name)
            totals.add_state(series, whose, sweep.state)
            series.add("htco_stale_items", whose, sweep.stale)
            series.add("htco_unchecked_items", whose, sweep.unchecked)
            for state in ItemState:
                series.add("htco_items", (*whose, state), sweep.counts.get(state, 0))
            if why := member.why(sweep):
                series.set("htco_sweep_stuck", (*whose, why), 1)
            for host in sweep.avoided_hosts:
                series.set("htco_avoided_host", (*whose, host), 1)
            series.set("htco_credential_expiry_timestamp_seconds", whose, sweep.credential_expires_at)
            series.set("htco_cpu_efficiency_ratio", whose, sweep.cpu_efficiency)
            series.set("htco_memory_efficiency_ratio", whose, sweep.memory_efficiency)


def add_folder(series: Metrics, review: Review) -> None:
    series.set("htco_group_folder_up", (), review.folder_error is None)
    for user, count in Counter(user for user, _ in review.refusals).items():
        series.set("htco_feeds_refused", (user,), count)


def add_history(series: Metrics, states: list[tuple[HistoryState, float]]) -> None:
    for state, _ in states:
        series.set("htco_history_up", (state.schedd,), not (state.error or state.is_disabled))
        if state.read_at is not None:
            series.set("htco_history_complete_since_timestamp_seconds", (state.schedd,), state.complete_since)


def add_review(series: Metrics, review: Review) -> None:
    for (user, sweep, name), failed, done in review.findings.failing:
        batch = (user, sweep, label(name, LONGEST_LABEL))
        series.set("htco_batch_latest_jobs", (*batch, "failed"), failed)
        series.set("htco_batch_latest_jobs", (*batch, "done"), done)
    for host, failures in review.findings.bad_hosts.items():
        series.set("htco_bad_host_failures", (host,), failures)
    for host, counts in review.findings.troubled_hosts.items():
        for name, count in zip(
            ("htco_host_jobs", "htco_host_failures", "htco_host_evictions"), counts, strict=True
        ):
            series.set(name, (host,), count)
    for quota in review.accounting.quotas:
        series.set("htco_group_quota_cores", (quota.group,), quota.quota)
        series.set("htco_group_used_cores", (quota.group,), quota.used)
        series.set("htco_group_requested_cores", (quota.group,), quota.requested)
    for share in review.accounting.shares:
        series.set("htco_user_fair_share_ratio", (share.user, share.group or ""), share.share)
        series.set("htco_user_priority", (share.user, share.group or ""), share.priority)


def add_caps(series: Metrics, snapshot: Snapshot) -> None:
    for whose, (_, cap) in watched.against_caps(snapshot).items():
        series.set("htco_user_cap_jobs", whose, cap)


def add_by_hand(series: Metrics, batches: list[MemberSweep], unmatchable: list[Unmatchable]) -> None:
    for batch in batches:
        whose = (batch.user, label(batch.name, LONGEST_LABEL), batch.kind)
        series.set("htco_batch_state", (*whose, batch.state), 1)
        for state, count in batch.counts.items():
            if count:
                series.add("htco_batch_jobs", (*whose, state), count)
        if batch.has_stopped:
            series.set("htco_batch_stopped", (*whose, label(batch.reason or "")), 1)
    for job in unmatchable:
        series.set("htco_unmatchable_job", (job.user, job.schedd, job.job_id), 1)


def add_endings(series: Metrics, snapshot: Snapshot, theirs: list[MemberSweep], now: float) -> None:
    def add(whose: tuple[str, str, str], finished_at: float | None, failed: int, done: int) -> None:
        if failed > 0 and finished_at and finished_at > now - _ENDED_SECONDS:
            series.add("htco_batch_ended_jobs", (*whose, "failed"), failed)
            series.add("htco_batch_ended_jobs", (*whose, "done"), done)

    for ours in snapshot.sweeps.values():
        if ours.state is SweepState.FAILED:
            counts = (snapshot.items.get((ours.id, state), 0) for state in (ItemState.FAILED, ItemState.DONE))
            add((ours.user, ours.name, ""), ours.finished_at, *counts)
    for one in theirs:
        if one.state is SweepState.FAILED:
            names = (one.name, "") if one.kind == "sweep" else ("", label(one.name, LONGEST_LABEL))
            add((one.user, *names), one.finished_at, one.counts[ItemState.FAILED], one.counts[ItemState.DONE])
