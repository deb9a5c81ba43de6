"""The service's HTTP endpoint: /metrics, /healthz, /runbooks and the status page. It only reads."""

import logging
import resource
import socket
import threading
import time
from contextlib import suppress

from flask import Flask, Response
from flask.typing import ResponseReturnValue
from waitress.server import create_server

from orchestrator.errors import HtcoError
from orchestrator.host import access, shipped
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.store.polling import schedds
from orchestrator.store.tables import Schedd
from workers.web import page
from workers.web.exporter import scrape
from workers.web.page import gate

_CONNECTIONS = 1000
_FILES_PER_CONNECTION = 3  # its socket, and the files that buffer a large request and answer
_SILENT_SECONDS = 5  # a scrape that finds every connection taken gets one before Prometheus gives up, at 10 s


def create_app(home: Home, settings: Settings, store: Store) -> Flask:
    app = Flask(__name__, static_folder=None)
    page.add_page(app, home, settings, store)
    if settings.metrics_need_token:
        with suppress(HtcoError):  # each scrape will say why
            access.token(home, "metrics")  # so that its file is there for Prometheus to read

    # SQLite's readers in one process share a lock: overlapping scrapes could hold off a poll's commit.
    turn = threading.Lock()

    @app.get("/metrics")
    def metrics() -> Response:
        if settings.metrics_need_token and not gate.has_bearer(home, "metrics"):
            message = "Send the token in the state folder's file metrics-token as a bearer token.\n"
            return Response(message, 401, gate.CHALLENGE, mimetype="text/plain")
        with turn:
            text = scrape(store, settings, time.time(), home.id)
        return Response(text, content_type="text/plain; version=0.0.4; charset=utf-8")

    runbooks_page = shipped.runbooks_page()

    @app.get("/runbooks")
    def runbooks() -> str:
        """An alert's mail links here, and its reader may have no token. The text is the same everywhere."""
        return runbooks_page

    @app.get("/healthz")
    def healthz() -> ResponseReturnValue:
        with store.read() as session:
            served = schedds.served_by(session, home)
        polled = [schedd for schedd in served if schedd.polled_at is not None or schedd.error]
        states = {schedd.name: _health(schedd, settings, time.time()) for schedd in polled}
        ok = bool(states) and all(state == "ok" for state in states.values())
        return {"ok": ok, "schedds": states}, 200 if ok else 503

    @app.errorhandler(HtcoError)
    def unavailable(error: HtcoError) -> Response:
        """A failed scrape tells Prometheus the truth; an empty one would resolve every alert."""
        app.logger.error("%s", error)
        return Response("htco cannot read its state. See its log.\n", 503, mimetype="text/plain")

    return app


def _health(schedd: Schedd, settings: Settings, now: float) -> str:
    if schedd.error:
        return "unreachable"
    return "ok" if schedd.polled_at and now - schedd.polled_at <= settings.overdue_seconds else "not_polled"


def serve(app: Flask, sock: socket.socket) -> None:
    """Answer on a bound socket until the process ends.

    Waitress gives a request a thread only once it has arrived whole, and buffers the answer, so a slow
    client holds nothing but its connection, and loses that once it falls silent.
    """
    logging.getLogger("waitress.queue").setLevel(
        logging.ERROR
    )  # it would log a line for each request that waits
    _, allowed = resource.getrlimit(resource.RLIMIT_NOFILE)
    files = min(allowed, _CONNECTIONS * _FILES_PER_CONNECTION)
    resource.setrlimit(resource.RLIMIT_NOFILE, (files, allowed))
    create_server(
        app,
        sockets=[sock],
        ident="htco",
        threads=page.THREADS + 4,
        connection_limit=files // _FILES_PER_CONNECTION,
        channel_timeout=_SILENT_SECONDS,
        cleanup_interval=1,
        asyncore_use_poll=True,  # select() fails beyond 1,024 files
        max_request_body_size=1024,
        log_socket_errors=False,
    ).run()
