"""Who may see the page, and who may change what is stored."""

import hmac
import ipaddress
import os
import re
import secrets
import threading
import time
from collections import deque
from datetime import timedelta
from typing import Literal

from flask import Flask, Response, abort, request, session

from birdwatchd.web.settings import PageSettings

TRIES, TRIES_WITHIN_S = 10, 60  # wrong passwords, from everybody together
SIGNED_IN_FOR = timedelta(days=30)
OWN_SCRIPT = "X-Birdwatchd"  # a header that a browser lets no other site add
_LOCAL_DOMAINS = (".local", ".localhost", ".lan", ".home", ".home.arpa", ".internal")
_PROXY_HEADERS = ("Forwarded", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-IP")
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "media-src 'self'; img-src 'self' data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}

Right = Literal["change", "sign in", "look"]


def _address(name: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(name)
    except ValueError:
        return None


def is_loopback(name: str) -> bool:
    address = _address(name)
    return address.is_loopback if address else name.lower() == "localhost"


def _name_in(authority: str) -> str:
    return re.sub(r":\d*$", "", authority.lower()).strip("[]").removesuffix(".")


class Access:
    def __init__(self, app: Flask, settings: PageSettings) -> None:
        self._settings = settings
        self._names = {settings.host.lower(), os.uname().nodename.lower()}
        self._failures: deque[float] = deque(maxlen=TRIES)
        self._trying = threading.Lock()
        app.config.update(
            SECRET_KEY=secrets.token_bytes(32),  # so a restart, or a new password, signs everybody out
            SESSION_COOKIE_NAME=f"birdwatchd-{settings.port}",
            SESSION_COOKIE_SAMESITE="Lax",
            SESSION_REFRESH_EACH_REQUEST=False,
            PERMANENT_SESSION_LIFETIME=SIGNED_IN_FOR,
        )
        app.before_request(self._admit)
        app.after_request(self._protect)

    def _admit(self) -> None:
        # A public site can point its own name at this address (DNS rebinding), and must get nothing.
        name = _name_in(request.headers.get("Host", ""))
        if not (_address(name) or name in self._names or "." not in name or name.endswith(_LOCAL_DOMAINS)):
            abort(Response("Use the station's IP address or its .local name.\n", 403, mimetype="text/plain"))
        if request.method == "POST" and not self._is_from_the_page():
            abort(403, "Another web site asked for this change, so it was not made.")

    def _is_from_the_page(self) -> bool:
        """Browsers say where a POST comes from. A program that says nothing is no web site."""
        headers = request.headers
        if "Sec-Fetch-Site" in headers:  # only sent to loopback and over HTTPS
            return headers["Sec-Fetch-Site"] == "same-origin"
        return OWN_SCRIPT in headers or request.origin in (None, f"http://{headers.get('Host')}")

    def _protect(self, response: Response) -> Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-cache")
        return response

    @property
    def right(self) -> Right:
        """Of this request."""
        if self._settings.password:
            return "change" if session.get("signed_in") else "sign in"
        # A reverse proxy opens loopback to others. It may say so itself, or else the browser's origin does.
        origin = _name_in(request.origin.partition("://")[2]) if request.origin else "localhost"
        is_proxied = any(name in request.headers for name in _PROXY_HEADERS) or not is_loopback(origin)
        return "change" if is_loopback(self._settings.host) and not is_proxied else "look"

    def require_change(self) -> None:
        if self.right == "sign in":
            abort(401, "Sign in to make changes.")
        if self.right == "look":
            abort(
                403,
                "Changes from the network need a password. Set `password` under `web` in the configuration.",
            )

    def sign_in(self, password: str) -> None:
        with self._trying:
            if len(self._failures) == TRIES and time.monotonic() < self._failures[0] + TRIES_WITHIN_S:
                abort(429, "Too many wrong passwords. Try again in a minute.")
            if not hmac.compare_digest(password.strip().encode(), self._settings.password.encode()):
                self._failures.append(time.monotonic())
                abort(403, "That is not the password.")
        session.permanent = session["signed_in"] = True
