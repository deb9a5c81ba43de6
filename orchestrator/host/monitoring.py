"""Write the files for Prometheus, Alertmanager, Grafana and systemd, and keep those that were edited."""

import hashlib
import json
import os
import secrets
import stat
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal, NamedTuple

import bcrypt

from orchestrator.errors import InputError
from orchestrator.host import autostart, monitoring_texts
from orchestrator.host.home import Home
from orchestrator.host.monitoring_texts import Wishes
from orchestrator.host.settings import Settings
from orchestrator.system import atomic

# It has the digest of each file as it was written, which tells edits from upgrades, and the options.
MANIFEST = ".written.json"
PASSWORD = "prometheus/password"
_LOGIN = "prometheus/web.yml"

Outcome = Literal["written", "unchanged", "kept"]


class Written(NamedTuple):
    url: str
    files: dict[str, Outcome]
    admin: str
    members: list[str]
    left_out: list[str]  # the variables that may hold a secret, and so are not in the units


def write(home: Home, settings: Settings, folder: Path, given: Mapping[str, Any], *, force: bool) -> Written:
    """Options that are not `given` stay as they were. An edited file is kept, with ours beside it."""
    home.prepare()
    folder = folder.absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder, which need not exist yet.")
    if folder.exists() and folder.stat().st_uid != os.geteuid():
        raise InputError(f"{folder} belongs to somebody else. Name a folder of your own, or a new one.")
    manifest = _manifest(folder)
    options = {
        name: manifest[flag] for name in Wishes.model_fields if (flag := _flag(name)) in manifest
    } | dict(given)
    wishes = Wishes.of(options)
    texts = monitoring_texts.render(home, settings, wishes)
    for private in ("data", "prometheus"):
        (folder / private).mkdir(parents=True, exist_ok=True)
        (folder / private).chmod(0o700)
    folder.chmod(stat.S_IMODE(folder.stat().st_mode) & ~0o022)  # a timer runs the script in it
    outcomes: dict[str, Outcome] = {}
    for name, text in sorted(texts.files.items()):
        path = folder / name
        content = text.encode()
        present = _digest(path.read_bytes()) if path.exists() else None
        beside = path.with_name(f"{path.name}.new")
        if present == _digest(content):
            outcomes[name] = "unchanged"
        elif force or present in (None, manifest.get(name)):
            outcomes[name] = "written"
            _put(path, content)
        else:
            outcomes[name] = "kept"
            path.chmod(path.stat().st_mode & 0o700)  # an earlier release may have written a secret into it
            _put(beside, content)
            continue
        manifest[name] = _digest(content)
        beside.unlink(missing_ok=True)
    _write_login(folder)
    manifest |= {_flag(name): str(value) for name, value in options.items()}
    _put(folder / MANIFEST, json.dumps(manifest, indent=1).encode())
    listed = home.path / autostart.MONITORING
    others = os.fsdecode(listed.read_bytes()).splitlines() if listed.exists() else []
    home.replace(listed.name, "\n".join(dict.fromkeys([*filter(os.path.isdir, others), str(folder)])))
    return Written(texts.page, outcomes, texts.admin, texts.members, texts.left_out)


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def _write_login(folder: Path) -> None:
    """The password is made once. Whoever edits or deletes its file gets a login to match."""
    path = folder / PASSWORD
    password = (path.read_bytes().strip() if path.exists() else b"") or secrets.token_hex(16).encode()
    if len(password) > 72:
        raise InputError(f"The password in {path} is longer than 72 bytes. Shorten it, or delete the file.")
    _put(path, password)
    hashed = bcrypt.hashpw(password, bcrypt.gensalt(10)).decode()
    _put(folder / _LOGIN, f"basic_auth_users:\n  admin: {json.dumps(hashed)}\n".encode())


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return {name: str(digest) for name, digest in json.loads((folder / MANIFEST).read_bytes()).items()}
    except (FileNotFoundError, ValueError, AttributeError):
        return {}  # so every file that differs counts as edited


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with atomic.writing(path, 0o700 if content.startswith(b"#!") else 0o600, sync=False) as file:
        file.write(content)
