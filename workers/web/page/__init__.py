"""The read-only status page. Each page's module gathers what its template of the same name shows."""

import logging
import secrets
import threading
import time
from pathlib import Path
from typing import Any

from flask import Blueprint, Flask, Response, g, redirect, render_template, request, url_for
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from markupsafe import Markup
from werkzeug.exceptions import Forbidden, HTTPException, ServiceUnavailable

from orchestrator.errors import HtcoError, InputError
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings
from orchestrator.store.database import Store
from orchestrator.views import KINDS, shown_counts, shown_job_state, shown_state, told_reason
from workers.web.page import gate, job, overview, sweep, user, wording

log = logging.getLogger(__name__)

THREADS = 6  # the most that pages may occupy, waiting included
_WAIT_SECONDS = 10
_STATIC = Path(__file__).parent / "static"
_POLICY = (
    "default-src 'none'; connect-src 'self'; style-src 'unsafe-inline'; img-src data:; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def add_page(app: Flask, home: Home, settings: Settings, store: Store) -> None:
    page = Blueprint("page", __name__, template_folder="templates")
    _set_up_templates(app, home)
    gate.guard(app, home, settings)
    _take_turns(page)
    page.before_request(lambda: _keep_to_own_jobs(store, settings))

    @page.get("/")
    def show_overview() -> str:
        return render_template("overview.html", **overview.gather(store, settings, g.now))

    @page.get("/sweeps/<name>")
    def show_sweep(name: str) -> str:
        return render_template("sweep.html", **sweep.gather(store, settings, name, request.args, g.now))

    @page.get("/users/<name>")
    def show_user(name: str) -> str:
        return render_template(
            "user.html", **user.gather(store, settings, name, request.args, g.now, is_own=name == g.member)
        )

    @page.get("/jobs/<name>")
    def show_job(name: str) -> str:
        return render_template("job.html", **job.gather(store, settings, name, g.now))

    page.errorhandler(HtcoError)(_explain)
    app.errorhandler(HTTPException)(_explain)
    app.after_request(_add_security_headers)
    app.register_blueprint(page)


def _keep_to_own_jobs(store: Store, settings: Settings) -> ResponseReturnValue | None:
    """A member gets their own page and their own watched jobs. All else is refused, a new route included."""
    name = (request.view_args or {}).get("name", "")
    if request.endpoint == "page.show_job" and (
        row := user.page_for_unwatched(store, settings, name, g.member, g.now)
    ):
        return redirect(row)
    if g.member is None:
        return None
    if request.endpoint == "page.show_overview":
        return redirect(url_for(".show_user", name=g.member))
    if request.endpoint == "page.show_user" and name == g.member:
        return None
    if request.endpoint == "page.show_job" and job.is_watched_job_of(store, settings, name, g.member):
        return None
    raise Forbidden(f"Your token shows only the jobs of {g.member}, and this is none of them.")


def _set_up_templates(app: Flask, home: Home) -> None:
    # Style and script travel inside each page, so that nothing at all is served without the token.
    style, script = (Markup((_STATIC / name).read_text("utf-8")) for name in ("page.css", "page.js"))
    templates = app.jinja_env
    templates.undefined = StrictUndefined
    templates.finalize = wording.as_text
    templates.trim_blocks = templates.lstrip_blocks = True
    templates.filters |= wording.FILTERS | {
        "shown_counts": shown_counts,
        "shown_state": shown_state,
        "told_reason": told_reason,
    }
    templates.globals |= {
        "style": style,
        "script": script,
        "states": sweep.STATES,
        "kinds": KINDS,
        "shown_job_state": shown_job_state,
    }

    @app.before_request
    def begin() -> None:
        g.now = time.time()
        g.nonce = secrets.token_urlsafe(12)

    @app.context_processor
    def context() -> dict[str, Any]:
        return {"now": g.now, "host": home.host, "zone": time.strftime("%Z")}


def _take_turns(page: Blueprint) -> None:
    """One page is built at a time, and only a few may wait, so that a scrape always finds a thread.

    SQLite's readers in one process share a lock: overlapping, they could hold off a poll's commit for ever.
    """
    seats = threading.Semaphore(THREADS)
    turn = threading.Lock()

    @page.before_request
    def wait_for_turn() -> None:
        if seats.acquire(blocking=False):
            g.has_turn = turn.acquire(timeout=_WAIT_SECONDS)
            if g.has_turn:
                return
            seats.release()
        raise ServiceUnavailable(
            "Too many pages are being asked for. This one will try again.", retry_after=5
        )

    @page.teardown_request
    def give_way(_: BaseException | None) -> None:
        if g.pop("has_turn", False):
            turn.release()
            seats.release()


def _explain(error: Exception) -> ResponseReturnValue:
    headers: list[tuple[str, str]] = []
    if isinstance(error, HTTPException):
        code = error.code or 500
        title = error.name.capitalize()
        headers = error.get_headers()
        message = wording.HTTP_ERRORS.get(code, error.description)
    elif isinstance(error, InputError):
        code = 404
        title = "Not found"
        message = str(error)
    else:
        log.error("The status page cannot be shown. %s", error)
        code = 503
        title = "The state cannot be read"
        message = str(error) if g.get("is_admitted") and not g.member else "The service's log says why."
    return render_template("error.html", code=code, title=title, message=message), code, headers


def _add_security_headers(response: Response) -> Response:
    response.headers.update(
        {
            "Content-Security-Policy": f"{_POLICY}; script-src 'nonce-{g.nonce}'",
            "Cache-Control": "no-store",
            "Referrer-Policy": "no-referrer",
            "X-Content-Type-Options": "nosniff",
        }
    )
    return response
