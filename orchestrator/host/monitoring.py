"""Write the files for Prometheus, Alertmanager, Grafana and systemd, with this service's addresses."""

import hashlib
import json
import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

from orchestrator.errors import InputError
from orchestrator.host import access, service, shipped
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings

MANIFEST = ".written.json"  # the digest of each file as it was written, which tells edits from upgrades

# The shipped files have these texts, so that they also work unchanged in a checkout.
_TARGET = "127.0.0.1:19618"
_OWN_RUNBOOKS = "docs/runbooks.md#"  # for alerts that fire while the service cannot serve its own
_ANY_WATCHER = 'htco_service_info{watching="true"}'
_IF_IT_WATCHED = f"\n          and on (job, instance) last_over_time({_ANY_WATCHER}[7d])"
_SOURCES = {
    "deploy/prometheus": "prometheus",
    "deploy/systemd": "systemd",
    "grafana/dashboards": "grafana/dashboards",
    "grafana/provisioning": "grafana/provisioning",
}
# A unit reads no profile. Settings that hold a password stay out of it.
_CARRIED = re.compile(r"CONDOR_CONFIG|PATH|HTCO_(?!HOME$|REDIS_URL$|DATABASE_URL$)\w+")
_URL = re.compile(r"https?://[A-Za-z0-9_.:\[\]-]+")

Outcome = Literal["written", "unchanged", "kept"]


class Written(NamedTuple):
    url: str
    files: dict[str, Outcome]


def write(home: Home, settings: Settings, folder: Path, url: str | None, *, force: bool) -> Written:
    """`url` is where people reach the page. A file that was edited is kept, and ours goes beside it."""
    home.prepare()
    folder = folder.absolute()
    if folder.exists() and not folder.is_dir():
        raise InputError(f"{folder} is a file. Name a folder, which need not exist yet.")
    manifest = _manifest(folder)
    target = _target(home, settings)
    url = url or manifest.get("--url")
    if url and not _URL.fullmatch(url := url.rstrip("/")):
        raise InputError(
            f"{url!r} is no address of a page. Write it without a path: https://htco.example.org"
        )
    page = url or f"http://{target}"
    outcomes: dict[str, Outcome] = {}
    for name, text in sorted(_files(home, settings, folder, target, page).items()):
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
            _put(beside, content)
            continue
        manifest[name] = _digest(content)
        beside.unlink(missing_ok=True)
    _put(folder / MANIFEST, json.dumps(manifest | ({"--url": url} if url else {}), indent=1).encode())
    return Written(page, outcomes)


def _manifest(folder: Path) -> dict[str, str]:
    try:
        return {name: str(digest) for name, digest in json.loads((folder / MANIFEST).read_bytes()).items()}
    except (FileNotFoundError, ValueError, AttributeError):
        return {}  # so every file that differs counts as edited


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _put(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)


def _target(home: Home, settings: Settings) -> str:
    host, port = settings.address
    if not port:
        running = service.running(home)
        if running is None or not running.url:
            raise InputError('Prometheus needs a fixed port. Set one, as in listen = "127.0.0.1:19618".')
        port = int(running.url.rpartition(":")[2])
    host = home.host if host in ("0.0.0.0", "::") else host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _files(home: Home, settings: Settings, folder: Path, target: str, page: str) -> dict[str, str]:
    files = {
        f"{place}/{path.relative_to(shipped.ROOT / source)}": path.read_text("utf-8")
        for source, place in _SOURCES.items()
        for path in (shipped.ROOT / source).rglob("*.*")
    }
    files["runbooks.html"] = shipped.runbooks_page()
    files["compose.yml"] = (shipped.ROOT / "deploy/compose.yml").read_text("utf-8")

    def fill(name: str, *pairs: tuple[str, str]) -> None:
        for old, new in pairs:
            assert old in files[name], f"{name} no longer has {old!r}"
            files[name] = files[name].replace(old, new)

    fill("compose.yml", ("../grafana/", "./grafana/"), ("-f deploy/compose.yml ", ""))
    fill("prometheus/prometheus.yml", (_TARGET, target))
    if settings.metrics_need_token:
        access.token(home, "metrics")
        path = json.dumps(str(access.token_path(home, "metrics")))
        files["prometheus/prometheus.yml"] += f"    authorization:\n      credentials_file: {path}\n"
    fill(
        "prometheus/alerts.yml",
        (f"http://{_TARGET}", page),
        (_OWN_RUNBOOKS, f"{(folder / 'runbooks.html').as_uri()}#"),
        (_IF_IT_WATCHED, ""),
        (_ANY_WATCHER, f'htco_service_info{{service="{home.id}"}}'),
    )
    start = _start_lines(home, os.environ)
    fill(
        "systemd/htco-user.service",
        ("ConditionHost=%H", f"ConditionHost={home.host}"),
        ("ExecStart=%h/.local/share/htco/bin/htco serve", start),
    )
    fill(
        "systemd/htco.service",
        ("User=htco\n", f"User={service.account()}\n"),
        ("ExecStart=/opt/htco/bin/htco serve", start),
    )
    return files


def _start_lines(home: Home, environment: Mapping[str, str]) -> str:
    variables = {name: value for name, value in sorted(environment.items()) if _CARRIED.fullmatch(name)}
    lines = [f"Environment={_word(f'{name}={value}')}" for name, value in variables.items()]
    lines.append(f"Environment={_word(f'HTCO_HOME={home.path}')}")
    return "\n".join([*lines, f"ExecStart={_word(sys.executable)} -P -m orchestrator serve"])


def _word(text: str) -> str:
    """systemd reads the escapes of C within quotes, and expands a percent sign everywhere."""
    return json.dumps(text, ensure_ascii=False).replace("%", "%%")
