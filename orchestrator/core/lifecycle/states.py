"""The states of sweeps, items and jobs, and the causes that explain them."""

from enum import StrEnum


class SweepState(StrEnum):
    LOADING = "loading"  # its items are being stored; invisible to users and to top-up
    ACTIVE = "active"
    WAITING = "waiting"  # it waits for its parents
    PAUSED = "paused"
    HALTED = "halted"
    CANCELLING = "cancelling"
    DONE = "done"  # every item is done
    FAILED = "failed"  # every item is final, and some are not done
    CANCELLED = "cancelled"

    @property
    def is_final(self) -> bool:
        return self in (SweepState.DONE, SweepState.FAILED, SweepState.CANCELLED)


class WorkFolder(StrEnum):
    """Our hidden folder beside a sweep's files, for bundles and the launcher."""

    NONE = "none"
    IN_USE = "in_use"
    TIDYING = "tidying"  # it is being removed, so nothing may be put into it


class ItemState(StrEnum):
    PENDING = "pending"
    IDLE = "idle"
    RUNNING = "running"
    HELD = "held"
    DONE = "done"
    FAILED = "failed"
    CANCELLED = "cancelled"
    UNKNOWN = "unknown"

    @property
    def is_final(self) -> bool:
        return self in (ItemState.DONE, ItemState.FAILED, ItemState.CANCELLED, ItemState.UNKNOWN)


NOT_DONE = (ItemState.FAILED, ItemState.CANCELLED, ItemState.UNKNOWN)
UNFINISHED = (ItemState.PENDING, ItemState.IDLE, ItemState.RUNNING, ItemState.HELD)


class Demand(StrEnum):
    """Whether the sweep wants a job for an item that is pending, or that becomes so."""

    READY = "ready"
    WAITING = "waiting"  # it waits for its parents
    DROPPED = "dropped"  # an update no longer lists it


class AttemptState(StrEnum):
    """An attempt ends when its item's fate is settled, which may be before its job ends."""

    LIVE = "live"
    OUTDATED = "outdated"  # an update has changed it, so its job is taken back unless it has started
    CANCELLING = "cancelling"  # a person has cancelled the item, so it is stopped
    DONE = "done"
    FAILED = "failed"
    STOPPED = "stopped"  # its job has gone without an outcome of the item's own


LIVE_ATTEMPT_STATES = (AttemptState.LIVE, AttemptState.OUTDATED, AttemptState.CANCELLING)


class JobState(StrEnum):
    SUBMITTING = "submitting"  # committed here; the schedd may or may not have it
    IDLE = "idle"
    RUNNING = "running"
    HELD = "held"
    DONE = "done"
    FAILED = "failed"
    REMOVED = "removed"
    UNKNOWN = "unknown"

    @property
    def is_final(self) -> bool:
        return self not in LIVE_JOB_STATES


class NextStep(StrEnum):
    """What htco has yet to do for a job, whatever state HTCondor has it in."""

    FOLLOWED = "followed"  # there is nothing to do but poll it
    UNDECIDED = "undecided"  # it has ended or had trouble, and `recover` has not looked at that
    ORDERED = "ordered"  # its order is sent to the schedd until a poll shows the effect
    FETCHING = "fetching"  # it has ended, and its outputs are still in the schedd's spool
    DELIVERING = "delivering"  # it has ended, and its outputs and dependencies are still to be looked at
    CLOSED = "closed"  # its items' fate is settled, so they may have another job


class PlanState(StrEnum):
    """Whether the service and a running bundle can reach each other through the bundle's folder."""

    UNHEARD = "unheard"  # its plan is as it was submitted, and its results come at its end
    OPEN = "open"  # it takes more items
    CLOSED = "closed"  # it takes no more, but tells of its items and gives them back
    DEAF = "deaf"  # it has stopped answering


HEARD = (PlanState.OPEN, PlanState.CLOSED)
QUEUED_JOB_STATES = (JobState.IDLE, JobState.RUNNING, JobState.HELD)
LIVE_JOB_STATES = (JobState.SUBMITTING, *QUEUED_JOB_STATES)


class Cause(StrEnum):
    """Why a job or an item is where it is. A closed set, so that it can be a metric label."""

    EXIT_CODE = "exit_code"
    SIGNAL = "signal"
    EVICTED = "evicted"
    MACHINE_LOST = "machine_lost"
    START_FAILED = "start_failed"  # an error on the machine sent it back to idle, as a missing image does
    SITE_POLICY = "site_policy"
    JOB_POLICY = "job_policy"
    MEMORY = "memory"
    DISK = "disk"
    TRANSIENT_HOLD = "transient_hold"
    PERMANENT_HOLD = "permanent_hold"
    CREDENTIAL = "credential"
    PERSON = "person"
    BAD_HOST = "bad_host"
    TIMEOUT = "timeout"
    STRAGGLER = "straggler"
    PARENT = "parent"  # a sweep waits, because items of its parent have failed
    REJECTED = "rejected"  # HTCondor would not take the job
    WITHDRAWN = "withdrawn"  # we took back a job that never started
    CANCELLED = "cancelled"
    DROPPED = "dropped"  # an update no longer lists the item
    MISSING_OUTPUT = "missing_output"  # it exited well, without the files that --expect names
    NO_EVIDENCE = "no_evidence"
