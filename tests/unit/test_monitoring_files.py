"""`htco monitoring`."""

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
    def write(url=None, *, force=False, **settings):
        home = Home(tmp_path / "100% home")
        return monitoring.write(home, Settings(**settings), tmp_path, url, force=force).files

    return write


def test_the_files_have_this_services_addresses(write, tmp_path):
    write("https://htco.example.org/", listen="127.0.0.1:20000", metrics_need_token=True)
    (scrape,) = yaml.safe_load((tmp_path / "prometheus/prometheus.yml").read_text())["scrape_configs"]
    assert scrape["static_configs"] == [{"targets": ["127.0.0.1:20000"]}]
    assert scrape["authorization"]["credentials_file"] == str(tmp_path / "100% home/metrics-token")
    alerts = (tmp_path / ALERTS).read_text()
    assert "https://htco.example.org/runbooks#htcojobsheld" in alerts
    assert f"{(tmp_path / 'runbooks.html').as_uri()}#htcoservicedown" in alerts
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
    with pytest.raises(InputError, match="needs a fixed port"):
        write(listen="127.0.0.1:0")


def test_the_user_unit_starts_only_on_the_host_that_serves(write, tmp_path):
    write()
    (unit,) = tmp_path.rglob("htco-user.service")
    assert f"\nConditionHost={socket.gethostname()}\n" in unit.read_text()
