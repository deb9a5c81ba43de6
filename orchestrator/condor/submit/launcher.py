"""Packs `orchestrator.probe` into the one file that jobs start from."""

import hashlib
import os
from functools import cache
from importlib.resources import files
from pathlib import Path

NOTES = "notes"  # the subfolder where probes leave reports when chirp is off


@cache
def launcher_text() -> str:
    """sh reads the opening as a command that does nothing, and Python reads all of the sh as a string."""
    probe = files("orchestrator.probe")
    sources = {
        f"probe.{file.name.removesuffix('.py')}": file.read_text()
        for file in sorted(probe.iterdir(), key=lambda file: file.name)
        if file.name.endswith(".py") and file.name not in ("__init__.py", "loader.py")
    }
    listed = "".join(
        f"    {name!r}: (\n" + "".join(f"        {line!r}\n" for line in text.splitlines(True)) + "    ),\n"
        for name, text in sources.items()
    )
    loader = (
        (probe / "loader.py")
        .read_text()
        .replace("{}  # filled in when packed", f"{{\n    'probe': '',\n{listed}}}")
    )
    return f"''':'\n{(probe / 'launch.sh').read_text()}'''\n{loader}"


def install(folder: Path) -> Path:
    """Named after its content and never replaced, so that queued jobs keep theirs through an upgrade."""
    text = launcher_text()
    path = folder / f".htco-{hashlib.sha256(text.encode()).hexdigest()[:10]}"
    (folder / NOTES).mkdir(parents=True, exist_ok=True)
    if not path.exists():
        draft = path.with_name(f"{path.name}.{os.getpid()}")
        with draft.open("w") as file:
            file.write(text)
            file.flush()
            os.fchmod(file.fileno(), 0o644)
            os.fsync(file.fileno())
        draft.replace(path)
    return path
