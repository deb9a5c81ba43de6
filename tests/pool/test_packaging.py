import json
import os
import sys

from tests.pool.private_pool import CHECKOUT, run


def shipped(root):
    files = (path for package in ("orchestrator", "workers") for path in (root / package).rglob("*"))
    return {path.relative_to(root) for path in files if path.is_file() and "__pycache__" not in path.parts}


def test_the_wheel_has_every_file_and_creates_its_database_outside_the_checkout(tmp_path):
    site = tmp_path / "site"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-compile", "--no-cache-dir"]
    run([sys.executable, "-m", "pip", "install", *offline, "--target", site, CHECKOUT])
    copied = {path for path in shipped(site) if path.is_relative_to("orchestrator/shipped")}
    assert shipped(site) - copied == shipped(CHECKOUT)

    env = os.environ | {"PYTHONPATH": str(site), "HTCO_HOME": str(tmp_path / "home")}
    assert (
        json.loads(run([site / "bin/htco", "status", "--json"], env=env, cwd=tmp_path).stdout)["sweeps"] == []
    )
    assert (tmp_path / "home/state.db").exists()

    run([site / "bin/htco", "monitoring", "files"], env=env, cwd=tmp_path)
    run(["promtool", "check", "config", tmp_path / "files/prometheus/prometheus.yml"])
    written = {path.name for path in (tmp_path / "files").rglob("*")}
    assert {"alerts.yml", "htco-group.json", "htco.service", "compose.yml", "run"} <= written
