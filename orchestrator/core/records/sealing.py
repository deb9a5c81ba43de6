"""From the looks before an attempt and after it, say what the job has seen of each file."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

from orchestrator.core.records import outputs
from orchestrator.core.records.outputs import OwnOutput, Writer
from orchestrator.core.records.patterns import Patterns
from orchestrator.core.records.record import ABSENT, UNREACHED, Dependencies, Dependency, Fingerprint, Use

# HTCondor's times are whole seconds, and a file server has a clock of its own.
SLACK_SECONDS = 2
WATCHED_SECONDS = 120  # a longer gap between two looks could hide an edit that was taken back
_UPLOAD_SECONDS = 60
DOUBT = "changed while its job was under way"


@dataclass(frozen=True, kw_only=True)
class JobRun:
    submitted_at: float
    started_at: float  # of its first run
    busy_since: float  # when the first of the sweep's open jobs started
    is_spooled: bool = False  # it runs copies, which were made soon after its submit
    copied: Sequence[str] = ()  # it may have got these files and folders from a copy that a node had kept
    has_precedent: bool = False  # see outputs.judge
    is_shared: bool = True  # whether the dependencies to be sealed are those that it shares
    written: OwnOutput = OwnOutput()  # noqa: RUF009 (frozen)

    def reads_a_copy(self, path: str) -> bool:
        return self.is_spooled or any(path == one or path.startswith(f"{one}/") for one in self.copied)


class Watch(NamedTuple):
    """What the looks in between have seen of the dependencies that a job shares with others."""

    # A recent look found all as before while the job was running. Only then is a file that was saved with
    # the same meaning known not to have been another when the job read it.
    vouches: bool = False
    altered: Collection[str] = ()  # these had another meaning at some look


UNWATCHED = Watch()


class Sealed(NamedTuple):
    dependencies: Dependencies
    outputs: list[str]  # the files that have turned out to be written by the jobs
    output_places: list[str]  # the patterns of places that hold nothing else
    suspected: dict[str, str]  # as in OwnOutput


def seal(
    before: Dependencies,
    after: Dependencies,
    changed_at: Mapping[str, float],
    run: JobRun,
    watch: Watch = UNWATCHED,
) -> Sealed:
    """`after` has all paths of `before`, and `changed_at` the time of each file that exists."""
    earlier = {file.path: file for file in before.files}
    places = Patterns(place.pattern for place in before.places)
    kept: list[Dependency] = []
    found_outputs = []
    suspected = {}
    doubts = {}
    for new in after.files:
        path = new.path
        when = changed_at.get(path)
        is_older_than_run = (when or 0) < run.started_at - SLACK_SECONDS
        if path not in earlier and not places.match(path):  # only code that has changed since reaches it
            kept.append(new)
            if not is_older_than_run and new.use is not Use.MENTIONED:
                doubts[path] = DOUBT
            continue
        old = earlier.get(path) or new._replace(fingerprint=Fingerprint())
        if run.written.covers(path, old.use, is_listed=old.is_listed):
            continue
        is_same = old.fingerprint.means_the_same(new.fingerprint) and path not in watch.altered
        if new.fingerprint.content == UNREACHED:
            kept.append(old)
        elif (old.fingerprint.content == UNREACHED and is_older_than_run) or (
            is_same and old.fingerprint.has_signature_of(new.fingerprint)
        ):
            kept.append(new)
        elif (writer := _writer(old, new, when, run)) is Writer.JOB:
            found_outputs.append(path)
        elif writer is Writer.EITHER:
            kept.append(new)
            suspected[path] = new.fingerprint.content
        elif (is_same and watch.vouches) or (
            _came_before(when, run.started_at, run) and not run.reads_a_copy(path)
        ):
            kept.append(new)
        elif old.fingerprint.content != ABSENT or not old.is_listed:  # a new file in a place shows by itself
            kept.append(old)
            doubts[path] = DOUBT
    sealed = settled(replace(after, files=tuple(sorted(kept)), doubts=doubts))
    return Sealed(sealed, found_outputs, _output_places(before, found_outputs, sealed.files), suspected)


def _writer(old: Dependency, new: Dependency, when: float | None, run: JobRun) -> Writer:
    if _came_before(when, run.busy_since, run):
        return Writer.PERSON
    return outputs.judge(
        old, new.fingerprint.content, run.written, has_precedent=run.has_precedent, is_shared=run.is_shared
    )


def settled(found: Dependencies) -> Dependencies:
    """Leave out what was looked at only to see whether the job writes it."""
    places = tuple(place for place in found.places if place.is_open)
    return replace(found, files=tuple(filter(_counts, found.files)), places=places)


def _came_before(when: float | None, moment: float, run: JobRun) -> bool:
    """The file has changed since the submit. If its time says otherwise, the clocks cannot be compared."""
    return when is not None and run.submitted_at - SLACK_SECONDS <= when < moment - SLACK_SECONDS


def _counts(file: Dependency) -> bool:
    """A mere word that names no file is no dependency, but a file that the code tries to read is one."""
    if file.fingerprint.content == ABSENT:
        return file.use is not Use.MENTIONED and not file.is_listed
    return file.fingerprint.content != UNREACHED or file.use is not Use.MENTIONED


def _output_places(before: Dependencies, found: list[str], files: tuple[Dependency, ...]) -> list[str]:
    """Such a place need not be listed again, however many outputs it gets."""
    matchers = {
        place.pattern: Patterns([place.pattern])
        for place in before.places
        if found and place.use is Use.MENTIONED
    }
    return [
        pattern
        for pattern, place in matchers.items()
        if any(map(place.match, found)) and not any(place.match(file.path) for file in files)
    ]


def vouches(run: JobRun, held_at: float | None, now: float) -> bool:
    """`held_at` is when a look last found the job's dependencies as they were at its submit."""
    read_at = min(run.started_at, run.submitted_at + _UPLOAD_SECONDS) if run.is_spooled else run.started_at
    return held_at is not None and read_at < held_at and now - held_at < WATCHED_SECONDS


def is_clear_of(saved_at: float, run: JobRun, held_at: float | None, now: float) -> bool:
    """Whether a job has read its files either well before they were saved with the same meaning, or after."""
    return vouches(run, held_at, now) or (_came_before(saved_at, run.started_at, run) and not run.is_spooled)


def watched(
    before: Dependencies, now: Dependencies, known: Collection[str]
) -> tuple[Dependencies, list[str]]:
    """Take in the files that were saved with the same meaning, and name the inputs that have another.

    A file that is `known` to have had another keeps its signature, so that later jobs get a record apart.
    """
    present = {file.path: file.fingerprint for file in now.files}
    files = []
    altered = []
    for file in before.files:
        then, seen = file.fingerprint, present[file.path]
        # Whether a file that is only mentioned is an output shows when a job ends.
        if file.use is not Use.MENTIONED and UNREACHED not in (then.content, seen.content):
            if not then.means_the_same(seen):
                altered.append(file.path)
            elif not then.has_signature_of(seen) and file.path not in known:
                file = file._replace(fingerprint=seen)
        files.append(file)
    return replace(before, files=tuple(files)), altered
