"""The page as a Flask application, and waitress to serve it."""

import logging
import socket
from collections.abc import Callable
from pathlib import Path
from typing import Any

import waitress.server
from flask import Flask, render_template, request
from flask.typing import ResponseReturnValue
from jinja2 import StrictUndefined
from werkzeug.exceptions import HTTPException

from birdwatchd.cells import printable
from birdwatchd.errors import BirdwatchError, UsageError
from birdwatchd.heap import trim_heap
from birdwatchd.playback.sounds import Sounds
from birdwatchd.review.names import Names
from birdwatchd.web import wording
from birdwatchd.web.access import OWN_SCRIPT, Access
from birdwatchd.web.health import Report, condition
from birdwatchd.web.learning import Learning
from birdwatchd.web.settings import PageSettings
from birdwatchd.web.views import days, detections, learning, species, station, verdicts
from birdwatchd.web.visit import Parts, link, parts

THREADS = 3  # so that health is answered while pictures are drawn; more would take memory and no less time
MAX_REQUEST_BYTES = 16_384
IDLE_WAKE_S = 30


def create_app(settings: PageSettings, report: Callable[[], Report] | None = None) -> Flask:
    app = Flask(__package__)
    folder, model = Path(settings.folder), Path(settings.model) if settings.model else None
    app.extensions["birdwatchd"] = Parts(
        *(settings, folder, report, Access(app, settings)),
        *(Sounds(folder, model), Names(model, settings.language), Learning(folder, model), set()),
    )
    app.jinja_options = {"trim_blocks": True, "lstrip_blocks": True, "undefined": StrictUndefined}
    app.jinja_env.filters.update(wording.FILTERS, printable=printable)
    app.jinja_env.globals.update(
        link=link,
        parts=parts,
        shades_from=wording.SHADES_FROM,
        condition=lambda: report and condition(report()),
    )
    for module in (days, detections, learning, species, station, verdicts):
        app.register_blueprint(module.views)
    app.register_error_handler(HTTPException, _refuse)
    app.register_error_handler(BirdwatchError, _without_store)
    app.teardown_request(lambda _: trim_heap())  # or each thread would keep what its largest picture took
    return app


def _refuse(error: HTTPException) -> ResponseReturnValue:
    if OWN_SCRIPT in request.headers or "/" in request.path[1:]:  # the page's links work from one depth
        return f"{error.description}\n", error.code or 500, {"Content-Type": "text/plain; charset=utf-8"}
    return render_template("trouble.html", heading=error.name, text=error.description), error.code or 500


def _without_store(error: BirdwatchError) -> ResponseReturnValue:
    """Health is still shown, and the view comes back by itself when the store does."""
    text = printable(str(error))
    if request.method == "POST" or request.path in ("/figure", "/names") or "/" in request.path[1:]:
        return f"{text}\n", 503, {"Content-Type": "text/plain; charset=utf-8"}
    return render_template("trouble.html", heading="The detections cannot be read", text=text)


def listen(host: str, port: int) -> socket.socket:
    """Raises UsageError."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise UsageError(f"cannot serve the page on {host}:{port}: {cause}") from None


def create_server(app: Flask, listener: socket.socket) -> Any:
    """It serves when `run` is called. Visits are not logged: the journal is on an SD card."""
    logging.getLogger("waitress").setLevel(logging.ERROR)
    return waitress.server.create_server(
        app,
        sockets=[listener],
        threads=THREADS,
        ident="birdwatchd",
        max_request_body_size=MAX_REQUEST_BYTES,
        outbuf_overflow=1 << 22,  # a clip stays in memory, and off the card
        asyncore_loop_timeout=IDLE_WAKE_S,
        clear_untrusted_proxy_headers=False,  # nothing trusts them, and Access looks for them
    )
