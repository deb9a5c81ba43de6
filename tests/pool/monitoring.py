"""Real Prometheus and Alertmanager on the shipped configuration, but with short timers and a webhook."""

import json
import re
import shutil
import subprocess
from contextlib import contextmanager
from threading import Thread
from urllib.parse import urlencode
from wsgiref.simple_server import WSGIRequestHandler, make_server

import psutil
import yaml
from flask import Flask, request

from tests.pool.command import get
from tests.pool.private_pool import CHECKOUT
from tests.waiting import wait_for

SHIPPED = CHECKOUT / "deploy/prometheus"
DASHBOARDS = {path.stem: json.loads(path.read_text()) for path in CHECKOUT.glob("grafana/dashboards/*.json")}
EVERYTHING = {"job": ".+", "instance": ".+", "user": ".*", "sweep": ".*"}
EVERYTHING |= {"__rate_interval": "5m", "__range": "1h"}


def substitute(expression, variables):
    return re.sub(r"\$(\w+)", lambda match: (EVERYTHING | variables)[match[1]], expression)


class _Quiet(WSGIRequestHandler):
    def log_message(self, *_):
        pass


@contextmanager
def serving(app):
    """Yield the address at which a thread serves the app."""
    with make_server("127.0.0.1", 0, app, handler_class=_Quiet) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def _running(folder, program, *flags):
    log = folder / f"{program}.log"
    with log.open("w") as file:
        process = subprocess.Popen([program, "--web.listen-address=127.0.0.1:0", *flags], stderr=file)

    def address():
        assert process.poll() is None, log.read_text()
        sockets = psutil.Process(process.pid).net_connections()
        return next((f"127.0.0.1:{each.laddr.port}" for each in sockets if each.status == "LISTEN"), None)

    try:
        yield wait_for(address, program)
    finally:
        process.kill()
        process.wait()


class Monitoring:
    def __init__(self, stack, folder, targets=None, source=SHIPPED, interval="2s"):
        """`source` has the configuration. Without `targets`, it also says what to scrape.

        A scrape that takes longer than `interval` fails.
        """
        self.notifications = []
        hook = Flask(__name__)
        hook.post("/")(lambda: self.notifications.append(request.json) or "")
        alertmanager = self._start_alertmanager(stack, folder, source, stack.enter_context(serving(hook)))

        rules = re.sub(r"(?m)^( +for): .*", r"\1: 1s", (source / "alerts.yml").read_text())
        (folder / "alerts.yml").write_text(re.sub(r"(keep_firing_for): .*", r"\1: 1s", rules))
        shutil.copy(source / "recording.yml", folder)
        config = yaml.safe_load((source / "prometheus.yml").read_text())
        config["global"] = {"scrape_interval": interval, "evaluation_interval": interval}
        config["alerting"]["alertmanagers"] = [{"static_configs": [{"targets": [alertmanager]}]}]
        if targets:
            config["scrape_configs"][0]["static_configs"][0]["targets"] = targets
        (folder / "prometheus.yml").write_text(yaml.dump(config))
        flags = (f"--config.file={folder}/prometheus.yml", f"--storage.tsdb.path={folder}/tsdb")
        self._address = stack.enter_context(_running(folder, "prometheus", *flags))
        wait_for(lambda: "ready to receive" in (folder / "prometheus.log").read_text(), "Prometheus")

    @staticmethod
    def _start_alertmanager(stack, folder, source, hook):
        text = re.sub(
            r"(group_wait|group_interval): .*", r"\1: 1s", (source / "alertmanager.yml").read_text()
        )
        config = yaml.safe_load(text)
        del config["global"]
        config["receivers"] = [
            {"name": receiver["name"], "webhook_configs": [{"url": f"http://{hook}/"}]}
            for receiver in config["receivers"]
        ]
        (folder / "alertmanager.yml").write_text(yaml.dump(config))
        flags = (f"--config.file={folder}/alertmanager.yml", f"--storage.path={folder}/alerts")
        return stack.enter_context(
            _running(folder, "prometheus-alertmanager", "--cluster.listen-address=", *flags)
        )

    def api(self, path, **parameters):
        return json.loads(get(f"http://{self._address}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        """Pairs of labels and value."""
        return [
            (row["metric"], float(row["value"][1])) for row in self.api("query", query=expression)["result"]
        ]

    def shown(self, target, variables):
        """What a panel's query shows: each value by its legend, or in a table by its job, user or host."""
        found = {}
        for labels, value in self.query(substitute(target["expr"], variables)):
            legend = re.sub(
                r"\{\{(\w+)\}\}", lambda m, of=labels: of.get(m[1], ""), target.get("legendFormat", "")
            )
            row = next((labels[name] for name in ("job_id", "user", "host") if name in labels), "")
            found[legend.strip() or row] = value
        return found

    def panel(self, dashboard, title, **variables):
        (panel,) = (each for each in DASHBOARDS[f"htco-{dashboard}"]["panels"] if each["title"] == title)
        shown = (self.shown(target, variables) for target in panel["targets"])
        return {name: value for each in shown for name, value in each.items()}

    def received(self, receiver, alertname, status):
        """The notifications that the webhook has had."""
        return [
            each
            for each in self.notifications
            if (each["receiver"], each["groupLabels"]["alertname"], each["status"])
            == (receiver, alertname, status)
        ]
