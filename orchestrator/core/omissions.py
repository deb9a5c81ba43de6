"""What htco adds to a job, and what it leaves out at a schedd where an addition has failed jobs."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from enum import StrEnum

KEPT_SECONDS = 30 * 86400  # then the addition gets another chance, since sites change

# These names show in HTCondor's messages, and tell our files from the user's.
LAUNCHER_NAME = r"\.htco-(?:[0-9a-f]{10}|sh)\b"
OWN_FOLDER_PREFIX = ".htco-bundles-"


class Omission(StrEnum):
    EVENT_LOG = "event_log"
    PROBE_FOLDER = "probe_folder"
    SHELL = "shell"
    LAUNCHER = "launcher"
    SHARED_BUNDLES = "shared_bundles"
    BUNDLES = "bundles"
    PLAIN_SUBMITS = "plain_submits"  # only said: a site may demand spooling of some jobs and not of others


_NOTES = {
    Omission.EVENT_LOG: "The schedd cannot use htco's event log, so htco goes by its queue and history.",
    Omission.PROBE_FOLDER: "The schedd cannot read `probe_folder`, so the launcher lies beside your files.",
    Omission.SHELL: "The schedd takes no job that starts /bin/sh, so jobs start from a file beside yours.",
    Omission.LAUNCHER: "Jobs{} fail under htco's launcher, so they run without the probe and singly.",
    Omission.SHARED_BUNDLES: "Jobs cannot enter a bundle's folder, so its own files travel by file transfer.",
    Omission.BUNDLES: "Bundles cannot run{}, which has no Python 3.6, so items run singly.",
    Omission.PLAIN_SUBMITS: "The schedd took a job only when spooled, so its sweep runs as with --spool.",
}


class Launch(StrEnum):
    """How a job gets the launcher, or why it does not."""

    CARRIED = "carried"  # by file transfer
    SHARED = "shared"  # from `probe_folder`, unless HTCondor chooses to transfer files
    BESIDE = "beside"  # the same, from the sweep's own folder
    OFF = "off"
    UNFIT = "unfit"
    UNWRITABLE = "unwritable"
    OMITTED = "omitted"
    TRIAL = "trial"  # its item failed under the launcher, and may not have without it

    @property
    def is_used(self) -> bool:
        return self in (Launch.CARRIED, Launch.SHARED, Launch.BESIDE)


WITHOUT_LAUNCHER = {
    Launch.OFF: "the job was submitted with --no-probe",
    Launch.UNFIT: "its executable is missing or unusable, or a path or an argument has an unusual character",
    Launch.UNWRITABLE: "the launcher could not be written to disk",
    Launch.OMITTED: "such jobs fail under the launcher at this schedd, or the schedd refuses it",
    Launch.TRIAL: "the item's first job failed before the launcher had started it",
}


def why_silent(launch: Launch | None, image: str, *, is_running: bool) -> str:
    """For a job that had the launcher. Without a report there is no telling which of these it was."""
    python = f"the image {image} has no Python 3.6" if image else "its node or container has no Python 3.6"
    if launch is Launch.CARRIED:
        causes = f"{python}, or else the site forbids chirp"
    else:
        place = "the sweep's folder" if launch is Launch.BESIDE else "`probe_folder`"
        causes = (
            f"{python}, or else it could not read the launcher in {place} as you; "
            "should_transfer_files = YES would send that along"
        )
    return f"its report may still be on its way; otherwise {causes}" if is_running else causes


@dataclass(frozen=True)
class Lesson:
    omission: Omission
    image: str = ""  # if it holds for this container image alone

    @property
    def key(self) -> str:
        return f"{self.omission} {self.image}".strip()

    @property
    def note(self) -> str:
        return _NOTES[self.omission].format(f" in the image {self.image}" if self.image else "")


def lessons(learnt_at: Mapping[str, float], now: float) -> list[Lesson]:
    """`learnt_at` is by key."""
    kept = (key.partition(" ") for key, time in learnt_at.items() if now - time < KEPT_SECONDS)
    return [Lesson(Omission(name), image) for name, _, image in kept]


def for_image(known: Collection[Lesson], image: str) -> frozenset[Omission]:
    return frozenset(lesson.omission for lesson in known if lesson.image in ("", image))


def allows_bundles(omitted: Collection[Omission]) -> bool:
    return Omission.LAUNCHER not in omitted and Omission.BUNDLES not in omitted


@dataclass(frozen=True)
class Retreat:
    """Another way to submit a job that the schedd has rejected."""

    omitted: frozenset[Omission]  # besides those that it had
    spool: bool = False


def retreats(
    omitted: Collection[Omission], *, logged: bool, launched: bool, bundled: bool, spooled: bool
) -> list[Retreat]:
    """A schedd does not say which part of a job it objects to. These give up the least first."""
    log = {Omission.EVENT_LOG} if logged else set()
    shell = {Omission.SHELL} if launched and Omission.SHELL not in omitted else set()
    launcher = {Omission.LAUNCHER} if launched and not bundled else set()
    found = [Retreat(frozenset(more)) for more in (log, shell, log | shell, log | launcher) if more]
    if not spooled:
        found += [Retreat(frozenset(more), spool=True) for more in (set(), shell, launcher)]
    return list(dict.fromkeys(found))
