"""Health: for people, for the open page, and for Prometheus."""

from flask import Blueprint, abort, render_template
from flask.typing import ResponseReturnValue

from birdwatchd.errors import BirdwatchError
from birdwatchd.store.queries import open_history
from birdwatchd.web.visit import Visit, parts

views = Blueprint("station", __name__)

NO_STATION = "This page shows a folder. A station's health is on the page that the station serves itself."


@views.get("/health")
def health() -> ResponseReturnValue:
    return render_template("health.html") if parts().report else abort(404, NO_STATION)


@views.get("/live")
def live() -> ResponseReturnValue:
    """An open page asks every few seconds, and loads its view again if `version` has changed."""
    try:
        with open_history(parts().folder) as history:
            version = Visit(history).version()
    except BirdwatchError:
        version = ""
    return {"version": version, "health": render_template("live.html")}


@views.get("/metrics")
def metrics() -> ResponseReturnValue:
    from birdwatchd.outputs.metrics import CONTENT_TYPE, exposition

    report = parts().report or abort(404, NO_STATION)
    return exposition(report().health), {"Content-Type": CONTENT_TYPE}
