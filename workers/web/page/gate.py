"""Let in those who have the token: in a link, a form, a header, or the cookie that the first two leave."""

import hashlib
import secrets
from datetime import timedelta
from urllib.parse import quote, urlencode

from flask import Flask, g, redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from orchestrator.host import access
from orchestrator.host.home import Home

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="htco"'}


def has_bearer(home: Home, purpose: access.Purpose) -> bool:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return scheme.lower() == "bearer" and access.admits(home, purpose, given)


def guard(app: Flask, home: Home) -> None:
    # A browser sends its cookie to whoever has the port next. So the cookie is not the token, and it
    # is worth nothing once this process has ended.
    app.secret_key = secrets.token_bytes(32)
    app.config.update(
        SESSION_COOKIE_NAME=f"htco-{home.id}",  # else two services on localhost would share a cookie
        SESSION_COOKIE_SAMESITE="Lax",
        PERMANENT_SESSION_LIFETIME=timedelta(days=30),
    )

    def fingerprint() -> str:
        return hashlib.blake2s(access.token(home, "page").encode(), key=app.config["SECRET_KEY"]).hexdigest()

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        if request.endpoint in ("metrics", "healthz"):
            return None
        given = request.form.get("token") or request.args.get("token")
        if given and access.admits(home, "page", given):
            session.permanent = True
            session["token"] = fingerprint()
            return redirect(_without_token(), 303)
        if session.get("token") == fingerprint() or has_bearer(home, "page"):
            g.is_admitted = True
            return redirect(_without_token(), 303) if given else None
        return render_template("token.html", is_wrong=bool(given), address=_without_token()), 401, CHALLENGE


def _without_token() -> str:
    """This page's address, always on this server."""
    query = urlencode([(name, value) for name, value in request.args.items() if name != "token"])
    return "/" + quote(request.path.lstrip("/"), safe="/:@+") + (f"?{query}" if query else "")
