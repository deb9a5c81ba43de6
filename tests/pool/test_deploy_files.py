"""The files under deploy/, checked by the programs that will read them."""

import os
import re
from pathlib import Path

import pytest
import yaml

from orchestrator.host import autostart, shipped
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from tests.pool.private_pool import CHECKOUT, run

PROMETHEUS = CHECKOUT / "deploy/prometheus"
RULE_TESTS = CHECKOUT / "tests/pool/alerts.test.yml"
GROUPS = yaml.safe_load((PROMETHEUS / "alerts.yml").read_text())["groups"]
ALERTS = {rule["alert"]: rule for group in GROUPS for rule in group["rules"]}


def test_prometheus_accepts_its_configuration_and_rules():
    run(["promtool", "check", "config", PROMETHEUS / "prometheus.yml"])


def test_alerts_go_from_quiet_to_firing_to_resolved():
    assert set(ALERTS) <= {test["name"] for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]}
    run(["promtool", "test", "rules", RULE_TESTS])


@pytest.mark.parametrize("name", ALERTS)
def test_an_alert_says_who_and_which_command_and_has_a_runbook(name):
    annotations = ALERTS[name]["annotations"]
    assert re.search(r"\$labels\.(user|instance|host)", annotations["summary"])
    assert re.search(r"[Rr]un:.*(htco|condor_q|systemctl) ", annotations["description"])
    assert f'<h2 id="{name.lower()}">{name}</h2>' in shipped.runbooks_page()
    if name in ("HtcoServiceDown", "HtcoWrongService"):  # no link would open
        assert annotations.keys() == {"summary", "description"}
    else:
        assert annotations["runbook_url"] == f"{annotations['page_url']}runbooks#{name.lower()}"


@pytest.mark.parametrize("name", ALERTS)
def test_an_admin_is_told_no_command_that_only_the_owner_can_run(name):
    annotations = ALERTS[name]["annotations"]
    told = annotations.get("admin", annotations["description"]).rpartition("un:")[2]
    assert not re.search(
        r"htco (wait|resume|retry)|condor_(release|qedit)|htco \w+ \{\{ (\$labels.sweep|\.) ", told
    )


@pytest.mark.parametrize(
    "name", [name for name in ALERTS if name not in {rule["alert"] for rule in GROUPS[-1]["rules"]}]
)
def test_an_alert_is_kept_through_an_outage(name):
    assert ALERTS[name]["expr"].endswith(
        f'(ALERTS{{alertname="{name}"}}) and on (job, instance) up '
        "unless on (job, instance) htco_up_to_date == 1"
    )


@pytest.mark.parametrize(
    ("labels", "receivers"), [(["user=ada"], "admin,member"), (["user=adam"], "admin"), ([], "admin")]
)
def test_alertmanager_routes_by_user(labels, receivers):
    config = f"--config.file={PROMETHEUS / 'alertmanager.yml'}"
    assert (
        run(["amtool", "config", "routes", "test", config, "alertname=A", *labels]).stdout.strip()
        == receivers
    )


@pytest.mark.parametrize(("unit", "scope"), [("htco.service", "--system"), ("htco-user.service", "--user")])
def test_systemd_accepts_the_unit(unit, scope, tmp_path):
    # It insists that the program exists, and htco is not installed where the unit says.
    text = (CHECKOUT / "deploy/systemd" / unit).read_text()
    (tmp_path / unit).write_text(re.sub(r"(?m)^ExecStart=\S+/bin/htco ", "ExecStart=/bin/true ", text))
    if not Path("/run/systemd").is_dir():
        scope = "--user"  # the same parser; the system scope would have to create that folder
    verify = ["env", f"XDG_RUNTIME_DIR={tmp_path}", "systemd-analyze", scope, "verify", tmp_path / unit]
    result = run(verify)
    assert unit not in result.stdout + result.stderr  # a misspelt key is only a warning


def test_compose_has_no_default_password_and_nothing_public():
    services = yaml.safe_load((CHECKOUT / "deploy/compose.yml").read_text())["services"]
    assert not any("ports" in service for service in services.values())
    assert "--web.listen-address=127.0.0.1:9090" in services["prometheus"]["command"]
    assert {"--web.listen-address=127.0.0.1:9093", "--cluster.listen-address="} <= set(
        services["alertmanager"]["command"]
    )
    assert services["grafana"]["environment"]["GF_SERVER_HTTP_ADDR"] == "127.0.0.1"
    assert "GF_SECURITY_ADMIN_PASSWORD__FILE" in services["grafana"]["environment"]
    for name in ("prometheus", "alertmanager"):
        assert f"--web.config.file=/etc/{name}/web.yml" in services[name]["command"]


def test_systemd_accepts_the_timer_of_autostart(tmp_path, monkeypatch):
    """No user's systemd runs here, so two scripts answer in its place."""
    for name, text in (("loginctl", "echo Linger=yes"), ("systemctl", f'echo "$*" >>{tmp_path}/calls')):
        (tmp_path / name).write_text(f"#!/bin/sh\n{text}\n")
        (tmp_path / name).chmod(0o755)
    (tmp_path / "crontab").symlink_to("/bin/false")
    monkeypatch.setenv("PATH", f"{tmp_path}:{os.environ['PATH']}")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    home = Home(tmp_path / "100% of $HOME")
    assert autostart.turn_on(home, Settings()) == "your systemd"
    assert f"--user enable --now htco-{home.id}.timer" in (tmp_path / "calls").read_text()
    units = sorted((tmp_path / "systemd/user").iterdir())
    result = run(["env", f"XDG_RUNTIME_DIR={tmp_path}", "systemd-analyze", "--user", "verify", *units])
    assert (len(units), "htco-" in result.stdout + result.stderr) == (2, False)
    assert "100%% of $$HOME/autostart" in units[0].read_text()
    assert autostart.turn_off(home)
    assert not any(unit.exists() for unit in units)
