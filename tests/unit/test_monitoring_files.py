"""`htco monitoring`."""

import os
import socket

import pytest
import yaml

from orchestrator.errors import InputError
from orchestrator.host import monitoring
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings

ALERTS = "prometheus/alerts.yml"


@pytest.fixture
def write(tmp_path):
    def write(url=None, *, force=False, given=(), **settings):
        home = Home(tmp_path / "100% home")
        return monitoring.write(
            home, Settings(**settings), tmp_path, dict(given) | ({"url": url} if url else {}), force=force
        ).files

    return write


def test_the_files_have_this_services_addresses(write, tmp_path):
    write("https://htco.example.org/", listen="127.0.0.1:20000", metrics_need_token=True)
    (scrape,) = yaml.safe_load((tmp_path / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert scrape["static_configs"] == [{"targets": ["127.0.0.1:20000"]}]
    assert scrape["authorization"]["credentials_file"] == str(tmp_path / "100% home/metrics-token")
    alerts = (tmp_path / ALERTS).read_text()
    assert "https://htco.example.org/runbooks#htcojobsheld" in alerts
    assert "file:" not in alerts
    services = yaml.safe_load((tmp_path / "compose.yml").read_text())["services"]
    assert services["prometheus"]["user"] == f"{os.geteuid()}:{os.getegid()}"
    mounts = [volume.split(":")[:2] for service in services.values() for volume in service["volumes"]]
    assert all((tmp_path / source).exists() for source, _ in mounts)
    assert [scrape["authorization"]["credentials_file"]] * 2 in mounts
    assert "19618" not in alerts
    assert f'Environment="HTCO_HOME={tmp_path}/100%% home"' in (tmp_path / "systemd/htco.service").read_text()
    assert set(write(listen="127.0.0.1:20000", metrics_need_token=True).values()) == {"unchanged"}


def test_an_edited_file_is_kept_until_forced_while_the_others_are_renewed(write, tmp_path):
    write()
    (tmp_path / ALERTS).write_text("mine")
    for _ in range(2):
        assert write(listen="127.0.0.1:20000")[ALERTS] == "kept"
    assert (tmp_path / ALERTS).read_text() == "mine"
    assert "127.0.0.1:20000" in (tmp_path / "prometheus/prometheus.yml").read_text()
    ours = (tmp_path / f"{ALERTS}.new").read_text()
    write(listen="127.0.0.1:20000", force=True)
    assert (tmp_path / ALERTS).read_text() == ours
    assert not (tmp_path / f"{ALERTS}.new").exists()


def test_bad_input_is_refused_with_its_remedy(write):
    with pytest.raises(InputError, match="Write it without a path"):
        write("https://example.org/{{ x }}")
    for name, value in {
        "admin": "a@b, c@d",
        "relay": "x\ny: z",
        "mail_domain": "{{ . }}",
        "grafana_port": "0",
    }.items():
        with pytest.raises(InputError, match=f"--{name.replace('_', '-')} cannot be"):
            write(given={name: value})
    with pytest.raises(InputError, match="a port of their own"):
        write(given={"prometheus_port": "9093"})
    with pytest.raises(InputError, match="needs a fixed port"):
        write(listen="127.0.0.1:0")


def test_the_user_unit_starts_only_on_the_host_that_serves(write, tmp_path):
    write()
    (unit,) = tmp_path.rglob("htco-user.service")
    assert f"\nConditionHost={socket.gethostname()}\n" in unit.read_text()


def test_no_secret_is_in_a_unit_and_no_file_is_for_others(write, tmp_path, monkeypatch):
    monkeypatch.setenv("HTCO_DEFAULTS__NOTIFY", '["mailto://ada:secret@example.org"]')
    monkeypatch.setenv("HTCO_CAP", "7")
    write()
    files = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in files if path.stat().st_mode & 0o077 or "ada:secret" in path.read_text()]
    assert "HTCO_CAP=7" in (tmp_path / "systemd/htco.service").read_text()


def test_options_are_remembered_and_only_named_members_get_mail(write, tmp_path):
    given = {
        "admin": "boss@uni.example",
        "relay": "smtp.uni.example",
        "prometheus_port": "9093",
        "alertmanager_port": "9090",
    }
    write(given=given)
    password = (tmp_path / monitoring.PASSWORD).read_text()
    write(watch_users=("*", "a.b", "eve"))
    mail = yaml.safe_load((tmp_path / "prometheus/alertmanager.yml").read_text())
    assert mail["global"] == {
        "smtp_smarthost": "smtp.uni.example:25",
        "smtp_from": "boss@uni.example",
        "smtp_require_tls": True,
    }
    assert mail["route"]["routes"][1]["matchers"] == ['user=~"a[.]b|eve"']
    assert [one["email_configs"][0]["to"] for one in mail["receivers"]] == [
        "boss@uni.example",
        "{{ .GroupLabels.user }}@uni.example",
    ]
    assert "launch prometheus --web.listen-address=127.0.0.1:9093" in (tmp_path / "run").read_text()
    assert (tmp_path / monitoring.PASSWORD).read_text() == password
