"""The facts that a record is held against, as they are now."""

import errno
import os
from collections.abc import Sequence
from functools import cached_property

from orchestrator.core.records.outputs import OwnOutput
from orchestrator.core.records.patterns import Ignored, Patterns, unescape
from orchestrator.core.records.record import SENT, Dependency, Fingerprint, Package, Place
from orchestrator.core.sweeps.description import LOGIN, Description
from orchestrator.files.records import logins
from orchestrator.files.records.disk import Disk
from orchestrator.files.records.imports import Sites
from orchestrator.store.tables import Sweep


class Now:
    """This is the `Present` of `core.records.staleness`, for one look. Use it inside `patiently`."""

    def __init__(
        self,
        sweep: Sweep,
        wanted: Description,
        written: OwnOutput,
        downstream: OwnOutput,
        *,
        is_for_the_caller: bool,
    ) -> None:
        """What `downstream` sweeps write is no input, or the stages would make each other stale for ever."""
        self.folder = sweep.description.folder
        self.disk = Disk()
        self._sites = Sites(self.disk)
        self._stored = sweep.description
        self._wanted = wanted
        self._is_for_the_caller = is_for_the_caller
        self._written = written
        self._downstream = downstream
        self._ignored = Ignored(sweep.options.ignore, self.folder)

    def is_left_out(self, path: str, file: Dependency | None) -> bool:
        if self._ignored.match(path):
            return True
        if file is None or file.is_listed:
            return self._written.surely.match(path) or self._downstream.surely.match(path)
        is_theirs = not file.use.is_certain and self._downstream.surely.name(path)
        return is_theirs or self._written.covers(path, file.use, is_listed=False)

    def fingerprint(self, file: Dependency) -> Fingerprint:
        if self._is_for_the_caller and file.fingerprint.signature == SENT:
            return file.fingerprint
        return self.disk.fingerprint_again(file, self.folder)

    def files_in(self, place: Place) -> Sequence[str]:
        files, unchecked = self.disk.listing(place.pattern)
        if why := unchecked.get(unescape(place.pattern)):
            outputs = self._written | self._downstream
            inside = Patterns([place.pattern])
            if not any(inside.match(unescape(one)) for one in outputs.sure | outputs.likely):
                raise OSError(errno.E2BIG, f"it {why}")
        return [] if any(map(self._written.surely.match, files)) else files

    def version(self, package: Package) -> str | None:
        if self.disk.status(package.site) is None:
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return self._sites.at(package.site).version(package.name)

    def variable(self, name: str) -> str:
        # Another login's search paths take effect only with an update.
        description = self._stored if name == "PYTHONPATH" else self._wanted
        if description.macros.get(LOGIN) == self._stored.macros.get(LOGIN):
            return logins.value_of(name, logins.environment_of(description, self.disk), self.folder)
        from orchestrator.inputs.mapped.folder import travels  # only `map` comes here, and has imported it

        # The wanted description is this process's own, and has no start script unless it is taken in.
        return logins.value_of(name, os.environ if travels(name) else {}, self.folder)

    def program(self, name: str) -> str | None:
        return logins.which(self.disk, name, self._search_path, self.folder)

    @cached_property
    def _search_path(self) -> str:
        return logins.environment_of(self._stored, self.disk).get("PATH", logins.DEFAULT_PATH)
