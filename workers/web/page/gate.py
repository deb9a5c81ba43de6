"""Let in those who have the token: in a link, a form, a header, or the cookie that the first two leave.

The service's own token opens everything. A member's, which lies in the group's folder, opens only their jobs.
"""

import hashlib
import re
import secrets
from contextlib import suppress
from datetime import timedelta
from urllib.parse import quote, urlencode

from flask import Flask, g, redirect, render_template, request, session
from flask.typing import ResponseReturnValue

from orchestrator.errors import HtcoError
from orchestrator.host import access, group_folder
from orchestrator.host.home import Home
from orchestrator.host.settings import Settings

CHALLENGE = {"WWW-Authenticate": 'Bearer realm="htco"'}


def _bearer() -> str:
    scheme, _, given = request.headers.get("Authorization", "").partition(" ")
    return given if scheme.lower() == "bearer" else ""


def _token_in(pasted: str) -> str:
    """People also paste the whole link, or the whole line that has it."""
    in_link = re.search(r"[?&]token=([\w-]+)", pasted)
    return in_link[1] if in_link else pasted.strip()


def has_bearer(home: Home, purpose: access.Purpose) -> bool:
    return bool(_bearer()) and access.admits(home, purpose, _bearer())


def guard(app: Flask, home: Home, settings: Settings) -> None:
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

    folder = settings.group_folder if settings.reads_feeds else None

    def member_with(token: str) -> group_folder.MemberToken | None:
        with suppress(HtcoError):  # a stranger learns nothing of the folder
            return group_folder.holder_of(folder, token) if folder else None
        return None

    def member_of_cookie() -> str | None:
        """Deleting the token's file ends the cookie."""
        if "member" not in session or folder is None:
            return None
        member = group_folder.MemberToken(*session["member"])
        return member.user if member in group_folder.tokens(folder) else None

    @app.before_request
    def admit() -> ResponseReturnValue | None:
        if request.endpoint in ("metrics", "healthz", "runbooks"):
            return None
        given = _token_in(request.form.get("token") or request.args.get("token") or "")
        if given and access.admits(home, "page", given):
            return _let_in("token", fingerprint())
        if given and (member := member_with(given)):
            return _let_in("member", list(member))
        g.member = None
        if session.get("token") != fingerprint() and not has_bearer(home, "page"):
            bearer = _bearer() and member_with(_bearer())
            g.member = bearer[0] if bearer else member_of_cookie()
            if g.member is None:
                page = render_template("token.html", is_wrong=bool(given), address=_without_token())
                return page, 401, CHALLENGE
        g.is_admitted = True
        return redirect(_without_token(), 303) if given else None


def _let_in(kind: str, proof: object) -> ResponseReturnValue:
    session.clear()
    session.permanent = True
    session[kind] = proof
    return redirect(_without_token(), 303)


def _without_token() -> str:
    """This page's address, always on this server."""
    query = urlencode([(name, value) for name, value in request.args.items() if name != "token"])
    return "/" + quote(request.path.lstrip("/"), safe="/:@+") + (f"?{query}" if query else "")
