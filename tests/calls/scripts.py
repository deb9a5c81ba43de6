"""The corpus. A script starts at `=== TITLE | MARK`, defines `f` and `inputs`, and has `--- PATH` files.

Marks: `random` results must all differ, and `seeded` ones also be the same in every run. `refused: WORDS`
must be refused with those words, and a `notebook` runs in a Jupyter kernel, cell by cell.
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from tests.pool.private_pool import run

ARGUMENTS = ["--steps", "7"]


@dataclass(frozen=True)
class Script:
    title: str
    marks: list
    text: str
    files: dict

    @property
    def refusal(self):
        return next(
            (mark.removeprefix("refused: ") for mark in self.marks if mark.startswith("refused")), None
        )

    def run(self, folder, env, ending):
        """Run it with `ending` as its last statement, and return what it prints."""
        for name, text in self.files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / name).write_text(text)
        if "notebook" in self.marks:
            return _in_a_kernel([*self.text.split("# %%\n"), ending], folder, env)
        (folder / "script.py").write_text(f"{self.text}\nif __name__ == '__main__':\n    {ending}\n")
        return run([sys.executable, "script.py", *ARGUMENTS], env=env, cwd=folder).stdout


def _in_a_kernel(cells, folder, env):
    from jupyter_client import KernelManager

    manager = KernelManager(
        transport="ipc", ip=str(folder.parent / "k"), connection_file=str(folder.parent / "k.json")
    )
    manager.start_kernel(cwd=folder, env=env | {"IPYTHONDIR": str(folder.parent / "ipython")})
    client = manager.client()
    printed = []

    def note(message):
        if message["content"].get("name") == "stdout":
            printed.append(message["content"]["text"])

    try:
        client.start_channels()
        client.wait_for_ready(120)
        for cell in cells:
            reply = client.execute_interactive(cell, output_hook=note, timeout=240)["content"]
            assert reply["status"] == "ok", "\n".join(reply["traceback"])
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    return "".join(printed)


def _read(path):
    for part in re.split(r"^=== ", path.read_text(), flags=re.MULTILINE)[1:]:
        head, _, body = part.partition("\n")
        title, *marks = head.split(" | ")
        text, *files = re.split(r"^--- (.*)\n", body, flags=re.MULTILINE)
        yield Script(title, marks, text, dict(zip(files[::2], files[1::2], strict=True)))


SCRIPTS = {
    script.title: script
    for path in sorted(Path(__file__).with_name("corpus").iterdir())
    for script in _read(path)
}
