"""The files of a small study, and what a run from scratch makes of them."""

import json
import shutil
import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

PYTHON = [sys.executable, "-S", "-B"]
NUMBERS = (0, 1, 2, 3)
# The programs print their results. Halving makes some edits come out the same.
TEMPLATES = {
    "a.sh": f'#!/bin/sh\n# COMMENT\n{" ".join(PYTHON)} a.py "$1" VALUE\n',
    "a.py": """import json, sys  # COMMENT
from lib import model
offset = json.load(open("config.json"))["offset"]
print((model.SCALE * int(open(sys.argv[1]).read()) + offset + int(sys.argv[2]) + VALUE) // 2)
open("runs.log", "a").write("ran\\n")
""",
    "lib/model.py": "SCALE = 1 + VALUE  # COMMENT\n",
    "config.json": '{"offset": VALUE}',
    "b.py": "import sys  # COMMENT\nprint(10 * int(open(sys.argv[1]).read()) + VALUE)\n",
    "c.py": """import json, sys  # COMMENT
print(VALUE + sum(int(open(json.loads(line)["outputs"][0]).read()) for line in open(sys.argv[1])))
""",
    "model_constants.py": "RATE = 2 + VALUE  # COMMENT\n",
    "plot.py": "print(VALUE)  # COMMENT\n",
    **{f"data/in_{number}.txt": f"{number}VALUE" for number in NUMBERS},
}
FIXED = {
    "model_physics.py": "import model_constants\ndef decay(x):\n    return x * model_constants.RATE\n",
    "add.py": "import sys\nprint(sum(int(open(path).read()) for path in sys.argv[1:]))\n",
}
# The files whose values an item's result is made from.
INPUTS = {
    "a": lambda number: ("a.sh", "a.py", "lib/model.py", "config.json", f"data/in_{number}.txt"),
    "b": lambda _: ("b.py",),
    "g": lambda _: (),
    "c": lambda _: ("c.py",),
    "f": lambda _: ("model_constants.py",),
}


def write(folder, name, value, comment=0):
    (path := Path(folder, name)).parent.mkdir(exist_ok=True)
    path.write_text((TEMPLATES | FIXED)[name].replace("VALUE", str(value)).replace("COMMENT", str(comment)))
    return path


def create(folder, values):
    for name in (*TEMPLATES, *FIXED):
        write(folder, name, values.get(name, 0)).chmod(0o755 if name.endswith(".sh") else 0o644)
    Path(folder, "res").mkdir()


def choose(folder, numbers):
    """These are the files that are split."""
    Path(folder, "chosen").mkdir(exist_ok=True)
    for number in NUMBERS:
        link = Path(folder, f"chosen/{number}")
        if number not in numbers:
            link.unlink(missing_ok=True)
        elif not link.exists():
            link.symlink_to(f"../data/in_{number}.txt")


def run(words, folder):
    """What the program prints, or None if it fails."""
    result = subprocess.run(
        words, cwd=folder, capture_output=True, text=True, env={"PYTHONDONTWRITEBYTECODE": "1"}
    )
    return None if result.returncode else result.stdout


def from_scratch(values, stage, number, listed):
    """`listed` has the numbers of the first stage's items, or of those that a merge or a part covers."""
    if stage == "s":
        return sum(int(f"{one}{values[f'data/in_{one}.txt']}") for one in listed)
    if stage == "g":
        return sum(int(from_scratch(values, "b", one, listed)) for one in listed)
    if stage == "c":
        parts = tuple(from_scratch(values, "b", one, listed) for one in sorted(listed))
    else:
        parts = (from_scratch(values, "a", number, listed),) if stage == "b" else ()
    return _in_a_new_folder(
        tuple((name, values[name]) for name in INPUTS[stage](number)), stage, number, parts
    )


@cache
def _in_a_new_folder(values, stage, number, parts):
    folder = Path(tempfile.mkdtemp())
    try:
        create(folder, dict(values))
        for at, part in enumerate(parts):
            (folder / f"res/{at}").write_text(part)
        (folder / "all").write_text(
            "".join(json.dumps({"outputs": [f"res/{at}"]}) + "\n" for at in range(len(parts)))
        )
        words = {
            "a": ["./a.sh", f"data/in_{number}.txt"],
            "b": [*PYTHON, "b.py", "res/0"],
            "c": [*PYTHON, "c.py", "all"],
            "f": [*PYTHON, "-c", f"import model_physics; print(model_physics.decay({number}))"],
        }
        return run(words[stage], folder)
    finally:
        shutil.rmtree(folder)
