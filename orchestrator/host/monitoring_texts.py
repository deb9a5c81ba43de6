"""Fill in the shipped files for Prometheus, Alertmanager, Grafana and systemd."""

import grp
import ipaddress
import json
import os
import pwd
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from typing import Annotated, Any, NamedTuple, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationError

from orchestrator.errors import InputError
from orchestrator.host import access, group_folder, service, shipped
from orchestrator.host.home import Home
from orchestrator.host.logout import unit_word
from orchestrator.host.settings import Settings

# The shipped files have these texts where ours go, so that their programs can check them as they are.
_TARGET = "127.0.0.1:19618"
_ANY_WATCHER = 'htco_service_info{watching="true"}'
_IF_IT_WATCHED = f"\n          and on (job, instance) last_over_time({_ANY_WATCHER}[7d])"
_SOURCES = {
    "deploy/prometheus": "prometheus",
    "deploy/systemd": "systemd",
    "grafana/dashboards": "grafana/dashboards",
    "grafana/provisioning": "grafana/provisioning",
}
# A unit reads no profile. Anybody can ask systemd for a unit's variables, so none may hold a secret.
_CARRIED = re.compile(r"CONDOR_CONFIG|PATH|HTCO_(?!HOME$)\w+")
_MAY_BE_SECRET = re.compile(r"(?i)HTCO_(\w+_URL|DEFAULTS\w*)")
_HOST = r"[A-Za-z0-9_.-]+"
_ACCOUNT = re.compile(r"[A-Za-z0-9._-]+")
_EXAMPLES = {
    "url": "Write it without a path: https://htco.example.org",
    "admin": "Write one address, such as ada@example.org.",
    "relay": "Write it as HOST or HOST:PORT, such as smtp.example.org:25.",
    "mail_domain": "Write what follows the @ in members' addresses, such as example.org.",
}

_Port = Annotated[int, Field(gt=0, lt=2**16)]
_Trimmed = BeforeValidator(lambda text: text and text.strip().rstrip("/"))


class Wishes(BaseModel):
    """The options of `htco monitoring`."""

    url: Annotated[Annotated[str, Field(pattern=r"^https?://[A-Za-z0-9_.:\[\]-]+$")] | None, _Trimmed] = None
    admin: Annotated[Annotated[str, Field(pattern=rf"^[A-Za-z0-9_.+-]+@{_HOST}$")] | None, _Trimmed] = None
    relay: Annotated[str, Field(pattern=rf"^{_HOST}(:[0-9]{{1,5}})?$"), _Trimmed] = "127.0.0.1:25"
    mail_domain: Annotated[Annotated[str, Field(pattern=f"^{_HOST}$")] | None, _Trimmed] = None
    prometheus_port: _Port = 9090
    alertmanager_port: _Port = 9093
    grafana_port: _Port = 3000

    @classmethod
    def of(cls, options: Mapping[str, Any]) -> Self:
        try:
            return cls(**options)
        except ValidationError as error:
            name = str(error.errors()[0]["loc"][0])
            remedy = _EXAMPLES.get(name, "Give a port from 1 to 65535.")
            raise InputError(
                f"--{name.replace('_', '-')} cannot be {str(options[name])[:100]!r}. {remedy}"
            ) from None


class MonitoringTexts(NamedTuple):
    files: dict[str, str]
    page: str
    admin: str
    members: list[str]
    left_out: list[str]


class _Files(dict[str, str]):
    def fill(self, name: str, replacements: Mapping[str, str]) -> None:
        """All are replaced in one pass, so that no value is taken for a later one's place."""
        assert all(old in self[name] for old in replacements), f"{name} has changed"
        self[name] = re.sub(
            "|".join(map(re.escape, replacements)), lambda old: replacements[old[0]], self[name]
        )


def render(home: Home, settings: Settings, wishes: Wishes) -> MonitoringTexts:
    files = _Files(
        (f"{place}/{path.relative_to(shipped.ROOT / source)}", path.read_text("utf-8"))
        for source, place in _SOURCES.items()
        for path in (shipped.ROOT / source).rglob("*.*")
    )
    files["compose.yml"] = (shipped.ROOT / "deploy/compose.yml").read_text("utf-8")
    files["run"] = (shipped.ROOT / "deploy/run-monitoring").read_text("utf-8")
    target = _target(home, settings)
    page = wishes.url or f"http://{target}"
    _fill_prometheus(files, home, settings, wishes, target)
    files.fill(
        "prometheus/alerts.yml",
        {
            f"http://{_TARGET}": page,
            _IF_IT_WATCHED: "",
            _ANY_WATCHER: f'htco_service_info{{service="{home.id}"}}',
            "htco_up_to_date ==": f'htco_up_to_date{{service="{home.id}"}} ==',
        },
    )
    admin = wishes.admin or f"{service.account()}@{wishes.mail_domain or home.host}"
    members = _members(settings)
    _fill_mail(files, home, wishes, admin, members, page)
    return MonitoringTexts(files, page, admin, members, _fill_units(files, home))


def _target(home: Home, settings: Settings) -> str:
    host, port = settings.address
    if not port:
        running = service.running(home)
        if running is None or not running.url:
            raise InputError('Prometheus needs a fixed port. Set one, as in listen = "127.0.0.1:19618".')
        port = int(running.url.rpartition(":")[2])
    host = home.host if host in ("0.0.0.0", "::") else host
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def _fill_prometheus(files: _Files, home: Home, settings: Settings, wishes: Wishes, target: str) -> None:
    ports = (
        wishes.prometheus_port,
        wishes.alertmanager_port,
        wishes.grafana_port,
        int(target.rpartition(":")[2]),
    )
    if len(set(ports)) < len(ports):
        raise InputError(
            "Prometheus, Alertmanager, Grafana and the setting listen each need a port of their own."
        )
    prometheus = {"127.0.0.1:9090": f"127.0.0.1:{wishes.prometheus_port}"}
    alertmanager = {"127.0.0.1:9093": f"127.0.0.1:{wishes.alertmanager_port}"}
    container = {'"1000:1000"': f'"{os.geteuid()}:{os.getegid()}"', '"3000"': f'"{wishes.grafana_port}"'}
    files.fill("run", prometheus | alertmanager)
    files.fill("grafana/provisioning/datasources/htco.yml", prometheus)
    files.fill("prometheus/prometheus.yml", {_TARGET: target} | alertmanager)
    if settings.metrics_need_token:
        access.token(home, "metrics")
        path = str(access.token_path(home, "metrics"))
        files["prometheus/prometheus.yml"] += (
            f"    authorization:\n      credentials_file: {json.dumps(path)}\n"
        )
        mount = "      - ./prometheus:/etc/prometheus:ro,z\n"
        container[mount] = f"{mount}      - {json.dumps(f'{path}:{path}:ro,z'.replace('$', '$$'))}\n"
    files.fill("compose.yml", prometheus | alertmanager | container)


def _members(settings: Settings) -> list[str]:
    """They are the Unix group of group_folder. Without one, they are the users who are watched by name."""
    found = set(settings.watch_users)
    if settings.group_folder:
        try:
            gid = settings.group_folder.stat().st_gid
        except OSError as error:
            raise InputError(
                f"The group_folder {settings.group_folder} cannot be reached: {error.strerror}."
            ) from None
        # A directory service may list no members, so whoever has a feed there counts too.
        found = {entry.pw_name for entry in pwd.getpwall() if entry.pw_gid == gid}
        found |= {entry.user for entry in group_folder.entries(settings.group_folder, group_folder.FEED)}
        with suppress(KeyError):
            found.update(grp.getgrgid(gid).gr_mem)
    return sorted(filter(_ACCOUNT.fullmatch, found - {service.account()}))


def _is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    return host == "localhost"


def _fill_mail(files: _Files, home: Home, wishes: Wishes, admin: str, members: list[str], page: str) -> None:
    relay = wishes.relay if ":" in wishes.relay else f"{wishes.relay}:25"
    host, _, port = page.partition("://")[2].rpartition(":")
    where = f"Run the commands on {home.host}."
    if _is_loopback(host):
        tunnel = f"ssh -N -L {port}:{host}:{port} {home.host}"
        where += f" To open the links from your desk, first run there: {tunnel}"
    # Alertmanager would take an empty pattern for every alert that has no user.
    accounts = "|".join(name.replace(".", "[.]") for name in members) or "/"
    files.fill(
        "prometheus/alertmanager.yml",
        {
            "127.0.0.1:25": relay,
            "require_tls: false": f"require_tls: {str(not _is_loopback(relay.rpartition(':')[0])).lower()}",
            "admin@example.org": json.dumps(admin),
            "}}@example.org": f"}}}}@{wishes.mail_domain or admin.partition('@')[2]}",
            "ada|bob": accounts,
            "Run the commands on ap.example.org.": where,
        },
    )


def _fill_units(files: _Files, home: Home) -> list[str]:
    """Return the variables that are left out."""
    wanted = {name: value for name, value in sorted(os.environ.items()) if _CARRIED.fullmatch(name)}
    variables = {name: value for name, value in wanted.items() if not _MAY_BE_SECRET.fullmatch(name)}
    lines = [
        f"Environment={unit_word(f'{name}={value}')}"
        for name, value in (variables | {"HTCO_HOME": str(home.path)}).items()
    ]
    start = "\n".join([*lines, f"ExecStart={unit_word(sys.executable)} -P -m orchestrator serve"])
    files.fill(
        "systemd/htco-user.service",
        {
            "ConditionHost=%H": f"ConditionHost={home.host}",
            "ExecStart=%h/.local/share/htco/bin/htco serve": start,
        },
    )
    files.fill(
        "systemd/htco.service",
        {"User=htco\n": f"User={service.account()}\n", "ExecStart=/opt/htco/bin/htco serve": start},
    )
    return sorted(wanted.keys() - variables.keys())
