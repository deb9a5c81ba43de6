"""The scene on four hosts. The state folder is shared, and so are the sweeps that send no files."""

import random
import zlib

from tests.faults.pipeline import Pipeline
from tests.faults.scene import KNOBS, SWEEPS, Scene
from tests.root.site import ONE, Site

REFERENCE = random.Random(0).randbytes(2 * 10**6)
# Each of these goes on with the scene's usual job.
STAGED = f"""#!/bin/sh
sum='import sys, zlib; print(zlib.crc32(sys.stdin.buffer.read()))'
test "$(/usr/bin/python3 -ISc "$sum" < reference.bin)" = {zlib.crc32(REFERENCE)} && exec "$2/job.sh" "$@"
"""
SAVING = """#!/bin/sh
test -e state && exec "$2/job.sh" "$@"
echo saved > state
exit 85
"""


class SceneAcrossHosts(Scene):
    options = SWEEPS | {"staged": ["--stage", "reference.bin"], "saving": []}
    transferring = ("shipped", "spooled", "staged", "saving")
    startd = "node2/startd"

    def _start_pool(self, folder):
        folder.chmod(0o755)
        site = Site(folder / "pool", "--hosts", **KNOBS)
        site.enter()
        self.pool = site.as_user(ONE)
        self._private = self.make_folder(site.folder / "home" / ONE)
        return self.pool, self.make_folder(site.folder / "shared" / ONE)

    def folder_of(self, name):
        return self._private / f"{name}-disk" / name if name in self.transferring else super().folder_of(name)

    def _further_commands(self, name):
        script = {"staged": STAGED, "saving": SAVING}.get(name)
        text = (
            f"executable = {self.htco.write(self.folder_of(name) / 'first.sh', script)}\n" if script else ""
        )
        if name == "saving":
            text += (
                'checkpoint_exit_code = 85\ntransfer_checkpoint_files = state\ntransfer_output_files = ""\n'
            )
        return text + "request_disk = 10M\n" * (name == "staged")

    def _submit(self):
        self.pipeline = Pipeline(self)
        self._stack.callback(self.pipeline.close)
        (self.make_folder(self.folder_of("staged")) / "reference.bin").write_bytes(REFERENCE)
        super()._submit()

    def finish(self):
        self._end_outages()
        self.allow(10**9)
        self.pipeline.finish()
        super().finish()

    def summary(self):
        return self.pipeline.summary
