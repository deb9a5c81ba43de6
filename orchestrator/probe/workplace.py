"""Gives each item of a bundle the folder, files and streams that a job of its own would have had."""

import os
import shutil

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

INBOX = "htco-in"  # the plan, and for each item a folder with the inputs that only it gets
OUTBOX = "htco-out"  # the results, and each item's INDEX.output, INDEX.error and folder INDEX
COPY_BYTES = 2**20  # larger inputs are linked
WRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC


class Workplace:
    """An item's place on shared storage. Methods that can fail return why, and otherwise ""."""

    def __init__(self, item: "dict[str, Any]", scratch: str, *, has_scratch: bool = True) -> None:
        """Calls share their interpreter's temporary folder, so they need none of their own."""
        self.item = item
        self.has_scratch = has_scratch
        self.output_bytes = 0  # that wait in the sandbox for the job's end
        self.job_scratch = scratch
        self.scratch = os.path.join(scratch, INBOX, str(item["index"]))
        self.folder: str = item["folder"]
        self.command: list[str] = [os.path.join(self.folder, item["program"]), *item["arguments"]]
        self.streams: list[str] = [item["input"], item["output"], item["error"]]
        self.descriptors: list[int] = []
        self.spoilt = False  # it has changed what later items need

    def prepare(self) -> str:
        if self.has_scratch:
            os.makedirs(self.scratch, exist_ok=True)
        return ""

    def enter(self) -> str:
        """Change to the item's folder, and open its streams."""
        opened = self.descriptors
        for folder in {os.path.dirname(path) for path in self.streams[1:]}:
            forget_names(folder)
        try:
            os.chdir(self.folder)
            opened.append(os.open(self.streams[0], os.O_RDONLY))
            opened.append(os.open(self.streams[1], WRITE, 0o666))
            is_same = self.streams[2] == self.streams[1]
            opened.append(os.dup(opened[1]) if is_same else os.open(self.streams[2], WRITE, 0o666))
        except OSError as error:
            return f"Failed to open {error.filename!a}: {error.strerror}"
        return ""

    def environment(self, of_job: "dict[bytes, bytes]") -> "dict[bytes, bytes]":
        """TMPDIR, _CONDOR_SCRATCH_DIR and their like name a folder of the item's own."""
        old = os.fsencode(self.job_scratch)
        new = os.fsencode(self.scratch)
        environment = {name: new if value == old else value for name, value in of_job.items()}
        if b"_CONDOR_JOB_IWD" in environment:
            environment[b"_CONDOR_JOB_IWD"] = os.fsencode(self.folder)
        environment.update(
            (os.fsencode(name), os.fsencode(value)) for name, value in self.item["environment"].items()
        )
        return environment

    def leave(self) -> str:
        os.chdir(self.job_scratch)
        for descriptor in self.descriptors:
            os.close(descriptor)
        if self.has_scratch:
            shutil.rmtree(self.scratch, ignore_errors=True)
        return ""


class Sandbox(Workplace):
    """An item's place in a job that transfers files."""

    def __init__(
        self, item: "dict[str, Any]", scratch: str, common: "list[str]", staged: "dict[str, str]"
    ) -> None:
        """`staged` has the place of each staged input, with the name that it has arrived under."""
        super().__init__(item, scratch)
        self.folder = self.scratch
        self.common = common
        self.staged = staged
        self.outbox = os.path.join(scratch, OUTBOX, str(item["index"]))
        program = os.path.basename(item["program"]) if item["sent"] else item["program"]
        self.command[0] = os.path.join(self.folder, program)
        sandboxed = (
            os.path.basename(item["input"]),
            self.outbox + ".output",
            self.outbox + (".output" if item["error"] == item["output"] else ".error"),
        )
        self.streams = [
            os.devnull if self.streams[number] == os.devnull else sandboxed[number] for number in range(3)
        ]
        self.linked: dict[str, tuple[int, int]] = {}
        self.before: dict[str, tuple[int, int]] = {}

    def prepare(self) -> str:
        super().prepare()
        if self.item["missing"]:
            return f"The input file {self.item['missing']!a} is missing."
        for name in self.common:
            self._share(os.path.join(self.job_scratch, name), os.path.join(self.folder, name))
        for name in (".job.ad", ".machine.ad"):
            self._link(name, name)
        for place, name in self.staged.items():
            self._link(name, name)
            self._link(name, place)
        if os.path.dirname(self.command[0]) == self.folder and os.path.isfile(self.command[0]):
            os.chmod(self.command[0], 0o755)
        self.before = self._files()
        return ""

    def _link(self, name: str, place: str) -> None:
        source, target = os.path.join(self.job_scratch, name), os.path.join(self.folder, place)
        if name in self.staged.values() and os.path.isfile(source):
            self.linked[source] = stamp(source)
        if not os.path.lexists(target):
            os.makedirs(os.path.dirname(target), exist_ok=True)
            os.symlink(source, target)

    def _share(self, source: str, target: str) -> None:
        if os.path.isdir(source):
            os.makedirs(target, exist_ok=True)
            for name in os.listdir(source):
                self._share(os.path.join(source, name), os.path.join(target, name))
        elif os.path.lexists(target):
            return
        elif os.path.getsize(source) <= COPY_BYTES:
            shutil.copy2(source, target)
        else:
            os.link(source, target)
            self.linked[source] = stamp(source)

    def _files(self) -> "dict[str, tuple[int, int]]":
        entries = list(os.scandir(self.folder))
        ours = (".job.ad", ".machine.ad")
        return {
            entry.name: stamp(entry.path) for entry in entries if entry.is_file() and entry.name not in ours
        }

    def leave(self) -> str:
        self.spoilt = any(stamp(path) != before for path, before in self.linked.items())
        shutil.rmtree(self.outbox, ignore_errors=True)  # an earlier run may have left it
        names = self.item["outputs"]
        if names is None:
            names = [name for name, now in self._files().items() if self.before.get(name) != now]
        missing = ""
        for name in names:
            path = os.path.join(self.folder, name)
            if os.path.exists(path):
                is_kept = self.item.get("keeps_paths") and not os.path.isabs(name) and ".." not in name
                take(path, os.path.join(self.outbox, name if is_kept else os.path.basename(name)))
            else:
                missing = f"The output file {name!a} is missing."
        taken = (os.path.join(top, name) for top, _, names in os.walk(self.outbox) for name in names)
        self.output_bytes = sum(map(os.path.getsize, taken))
        self.output_bytes += sum(os.fstat(stream).st_size for stream in self.descriptors[1:])
        return super().leave() or missing


def stamp(path: str) -> "tuple[int, int]":
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def take(source: str, target: str) -> None:
    """Files are linked, since another output may be the same file. A symbolic link stands for its target."""
    if os.path.isdir(source):
        os.makedirs(target, exist_ok=True)
        for name in os.listdir(source):
            inner = os.path.join(source, name)
            if not (os.path.islink(inner) and os.path.isdir(inner)):
                take(inner, os.path.join(target, name))
    elif os.path.isfile(source):
        os.makedirs(os.path.dirname(target), exist_ok=True)
        if os.path.lexists(target):
            os.unlink(target)
        try:
            os.link(os.path.realpath(source), target)
        except OSError:
            shutil.copy2(source, target)


def forget_names(folder: str) -> None:
    """Until its folder is opened, NFS may still find a good result that the service has just set aside."""
    try:  # noqa: SIM105 (contextlib is slow to import)
        os.close(os.open(folder, os.O_RDONLY | os.O_DIRECTORY))
    except OSError:
        pass
