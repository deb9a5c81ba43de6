"""Small environments to send along, which are made without a package index."""

import subprocess
import sys
from pathlib import Path

SITE = f"lib/python{sys.version_info.major}.{sys.version_info.minor}/site-packages"


def virtual(prefix, python=None):
    python = python or Path(sys.executable).resolve()
    subprocess.run([python, "-m", "venv", "--without-pip", prefix], check=True)
    return prefix


def install(prefix, name, version, text, tag="py3-none-any"):
    """A module, with its metadata and a script that calls its `main`."""
    site = prefix / SITE
    for old in site.glob(f"{name}-*.dist-info"):
        old.rename(site / f"{name}-{version}.dist-info")
    (info := site / f"{name}-{version}.dist-info").mkdir(exist_ok=True)
    (info / "WHEEL").write_text(f"Wheel-Version: 1.0\nTag: {tag}\n")
    (info / "RECORD").write_text(f"{name}.py,,\n")
    (site / f"{name}.py").write_text(text)
    (script := prefix / "bin" / name).write_text(f"#!{prefix}/bin/python\nimport {name}\n{name}.main()\n")
    script.chmod(0o755)


def activated(variables, prefix):
    return variables | {"VIRTUAL_ENV": str(prefix), "PATH": f"{prefix}/bin:{variables['PATH']}"}
