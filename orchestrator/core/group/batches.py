"""Work that was submitted by hand, seen as a whole: a DAG, a job factory, or jobs with one batch name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Literal, NamedTuple

from orchestrator.core.lifecycle.states import ItemState, JobState, SweepState
from orchestrator.core.polling.evidence import DagProgress, Factory
from orchestrator.core.units import counted

BatchKind = Literal["dag", "factory", "batch"]

GAP_SECONDS = 300  # a name that is used again after such a rest starts a new batch
_MOST_FACTORIES = 200
_ENDINGS = {
    JobState.DONE: ItemState.DONE,
    JobState.FAILED: ItemState.FAILED,
    JobState.REMOVED: ItemState.CANCELLED,
    JobState.UNKNOWN: ItemState.UNKNOWN,
}
# By DAG_Status.
_DAG_ENDINGS = {
    3: "A node has aborted it, as ABORT-DAG-ON asks.",
    5: "Its nodes depend on one another in a circle.",
    6: "It was halted.",
}
_BY_A_PERSON = re.compile(r"via condor_hold|\(by user |Python-initiated")


@dataclass(frozen=True, kw_only=True)
class BatchTally:
    created_at: float
    ended: dict[JobState, int] = field(default_factory=dict)
    evictions: int = 0
    dag: DagProgress | None = None
    dagman: JobState | None = None
    factories: dict[int, Factory] = field(default_factory=dict)  # by cluster
    live: tuple[int, ...] = ()  # the factories that the schedd still has

    @property
    def kind(self) -> BatchKind:
        return "dag" if self.dag else "factory" if self.factories else "batch"

    def with_end(self, state: JobState) -> "BatchTally":
        return replace(self, ended=self.ended | {state: self.ended.get(state, 0) + 1})

    def with_made(self, cluster: int, told: Factory) -> "BatchTally":
        """Take in what a job, or the cluster's own ad, tells of a factory."""
        known = self.factories.get(cluster, told)
        if cluster not in self.factories and len(self.factories) >= _MOST_FACTORIES:
            return self
        merged = Factory(max(known.total, told.total), max(known.made, told.made), known.pause)
        return replace(self, factories=self.factories | {cluster: merged})

    def with_live(self, live: Mapping[int, Factory]) -> "BatchTally":
        """A factory that has gone keeps its last pause."""
        tally = self
        for cluster, told in live.items():
            tally = tally.with_made(cluster, told)
        factories = {
            cluster: known._replace(pause=live[cluster].pause) if cluster in live else known
            for cluster, known in tally.factories.items()
        }
        return replace(tally, factories=factories, live=tuple(sorted(live.keys() & factories)))


class BatchState(NamedTuple):
    state: SweepState
    counts: dict[ItemState, int]
    reason: str | None = None
    has_stopped: bool = False  # with work left, and not at a person's wish


def family(name: str) -> str:
    """The runs of one DAG or factory differ only in the cluster that ends their names."""
    return re.sub(r"\+\d+$", "", name)


def judge(tally: BatchTally, queued: Mapping[JobState, int]) -> BatchState:
    """`queued` counts its jobs in the queue, without DAGMan."""
    counts = dict.fromkeys(ItemState, 0) | {ItemState(state): jobs for state, jobs in queued.items()}
    if tally.dag:
        return _of_dag(tally, tally.dag, counts)
    counts |= {_ENDINGS[state]: jobs for state, jobs in tally.ended.items()}
    unmade = {cluster: max(0, one.total - one.made) for cluster, one in tally.factories.items()}
    counts[ItemState.PENDING] = sum(unmade[cluster] for cluster in tally.live)
    for cluster in tally.live:
        if pause := tally.factories[cluster].pause:
            reason = f"The factory {cluster} is paused: {pause}"
            return BatchState(SweepState.PAUSED, counts, reason, not _BY_A_PERSON.search(pause))
    if any(queued.values()) or counts[ItemState.PENDING]:
        return BatchState(SweepState.ACTIVE, counts)
    # The schedd keeps a paused factory until somebody removes it.
    is_removed = bool(counts[ItemState.CANCELLED]) or any(one.pause for one in tally.factories.values())
    if never := sum(unmade.values()):
        counts[ItemState.CANCELLED] += never
        if not is_removed:
            reason = (
                f"The schedd has dropped its factory with {counted(never, 'job')} never made, "
                "as it may after a bad item or at the cap. The jobs' `log` file may say which."
            )
            return BatchState(SweepState.FAILED, counts, reason, has_stopped=True)
    if counts[ItemState.FAILED] or counts[ItemState.UNKNOWN]:
        return BatchState(SweepState.FAILED, counts)
    return BatchState(SweepState.CANCELLED if is_removed else SweepState.DONE, counts)


def _of_dag(tally: BatchTally, dag: DagProgress, counts: dict[ItemState, int]) -> BatchState:
    """Nodes are counted, so a try that DAGMan repeats is no failure. Only the queue is counted in jobs."""
    is_over = tally.dagman is not None and tally.dagman.is_final
    left = max(0, (dag.total or 0) - dag.done - dag.failed)
    never = left if is_over else min(left, dag.futile)
    counts |= {ItemState.DONE: dag.done, ItemState.FAILED: dag.failed, ItemState.CANCELLED: never}
    counts[ItemState.PENDING] = max(0, left - never - dag.queued)
    match tally.dagman:
        case JobState.HELD:
            return BatchState(SweepState.PAUSED, counts, "Its DAGMan job is held.")
        case JobState.DONE:
            return BatchState(SweepState.DONE, counts)
        case JobState.REMOVED:
            return BatchState(SweepState.CANCELLED, counts, "Its DAGMan job was removed.")
        case JobState.FAILED if dag.failed or dag.status in _DAG_ENDINGS:
            why = _DAG_ENDINGS.get(dag.status) or f"{counted(dag.failed, 'node')} failed for good."
            reason = f"{why} Submitted again, it goes on from its rescue file."
            return BatchState(SweepState.FAILED, counts, reason, has_stopped=True)
        case JobState.FAILED | JobState.UNKNOWN:
            reason = "DAGMan has ended without finishing it. The end of its .dagman.out file says why."
            return BatchState(SweepState.FAILED, counts, reason, has_stopped=True)
    return BatchState(SweepState.ACTIVE, counts)
