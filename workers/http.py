"""The service's HTTP endpoint: /metrics and /healthz. It only reads."""

import socket
import time

import waitress
from flask import Flask, Response
from flask.typing import ResponseReturnValue
from sqlmodel import select

from orchestrator.errors import HtcoError
from orchestrator.home import Home
from orchestrator.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.tables import Schedd
from workers.exporter import scrape

_INDEX = '<!doctype html><title>htco</title><a href="metrics">Metrics</a> <a href="healthz">Health</a>'


def create_app(home: Home, settings: Settings, store: Store) -> Flask:
    app = Flask(__name__, static_folder=None)

    @app.get("/")
    def index() -> str:
        return _INDEX

    @app.get("/metrics")
    def metrics() -> Response:
        text = scrape(store, settings, time.time())
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    @app.get("/healthz")
    def healthz() -> ResponseReturnValue:
        with store.read() as session:
            schedds = session.exec(select(Schedd).where(Schedd.home == home.id)).all()
        polled = [schedd for schedd in schedds if schedd.polled_at is not None or schedd.error]
        states = {schedd.name: _health(schedd, settings, time.time()) for schedd in polled}
        ok = bool(states) and all(state == "ok" for state in states.values())
        return {"ok": ok, "schedds": states}, 200 if ok else 503

    @app.errorhandler(HtcoError)
    def unavailable(error: HtcoError) -> Response:
        """A failed scrape tells Prometheus the truth; an empty one would resolve every alert."""
        app.logger.error("%s", error)
        return Response("htco cannot read its database. See its log.\n", 503, mimetype="text/plain")

    return app


def _health(schedd: Schedd, settings: Settings, now: float) -> str:
    if schedd.error:
        return "unreachable"
    patience_seconds = 3 * settings.poll_seconds + settings.schedd_timeout_seconds
    return "ok" if schedd.polled_at and now - schedd.polled_at <= patience_seconds else "not_polled"


def serve(app: Flask, sock: socket.socket) -> None:
    """Answer on a bound socket until the process ends."""
    waitress.serve(app, sockets=[sock], ident="htco", max_request_body_size=1024)
