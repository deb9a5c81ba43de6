"""What is known of one running bundle. All of it can be read again from its folder and from SQL."""

from dataclasses import dataclass, field
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from orchestrator.core.lifecycle.states import AttemptState
from orchestrator.core.records.record import Dependencies
from orchestrator.core.submitting.feeding import OpenBundle
from orchestrator.core.sweeps.description import Row
from orchestrator.store.tables import Job
from workers.tasks.outputs.calls import BundlePack
from workers.tasks.outputs.outbox import BundleAccount


class FirstItem(NamedTuple):
    """An item that a job has had from early on. Further ones must be like it."""

    number: int  # its index
    row: Row
    shared: Dependencies


@dataclass
class RunningBundle:
    job: Job
    folder: Path
    pack: BundlePack
    looked_at: float
    ended_at: float  # when an item was last heard to end, or the bundle to start
    account: BundleAccount = field(default_factory=BundleAccount)
    live: dict[int, AttemptState] = field(default_factory=dict)  # by index
    model: FirstItem | None = None
    cycle_seconds: float = 0
    has_news: bool = False
    is_troubled: bool = False  # some of its items cannot be settled before its end
    shown_since: float | None = None  # the job's `changed_at` when its waiting items were shown as idle
    lacking_since: dict[int, float] = field(default_factory=dict)  # by index, for items that lack a file
    asked_at: dict[tuple[str, int], float] = field(default_factory=dict)  # to recall or stop an item

    def follow(self, job: Job) -> None:
        self.job = job

    def look(self, now: float) -> None:
        account, self.has_news = self.account, False
        ends, was_heard = account.ends, account.is_heard
        self.has_news = account.read_on(self.folder)
        self.ended_at = now if account.ends > ends or not was_heard else self.ended_at
        self.cycle_seconds, self.looked_at = now - self.looked_at, now

    @property
    def waiting(self) -> list[int]:
        account = self.account
        return sorted(self.live.keys() - account.running - account.lines.keys() - account.handed_back)

    @property
    def item_seconds(self) -> float | None:
        return fmean(self.account.seconds) if self.account.seconds else None

    def facts(self, now: float) -> OpenBundle:
        return OpenBundle(
            parallel=self.job.parallel,
            running=len(self.account.running),
            waiting=len(self.waiting),
            taken=self.account.taken,
            item_seconds=self.item_seconds,
            age_seconds=now - (self.job.started_at or now),
            silent_seconds=now - self.ended_at,
        )
