"""The review queue, verdicts, and the password that they may need."""

import time
from typing import Annotated, Literal

import msgspec
from flask import Blueprint, abort, redirect, render_template, request
from flask.typing import ResponseReturnValue

from birdwatchd.errors import UsageError
from birdwatchd.playback.sounds import VOICE
from birdwatchd.review.queue import offers
from birdwatchd.store.records import Row
from birdwatchd.store.writing import open_store
from birdwatchd.web.access import OWN_SCRIPT
from birdwatchd.web.views.detections import Figure, One, figure_of
from birdwatchd.web.visit import Visit, asked, link, parts, reads

views = Blueprint("verdicts", __name__)

SEARCH_S = 5  # for a detection that has sound
WAIT_FOR_STORE_S = 10
Name = Annotated[str, msgspec.Meta(max_length=200)]


class Judgement(msgspec.Struct):
    id: str
    verdict: Literal["right", "wrong", "other", "unsure", "undo"]
    species: Name = ""


class Search(msgspec.Struct):
    q: Name = ""


class Password(msgspec.Struct):
    password: str = ""


class Focus(One):
    species: str | None = None


def _first_audible(visit: Visit, species: str | None) -> tuple[Row | None, Figure | None, str]:
    """If there is none, the figure is that of the last one tried, and says why."""
    pool, voiced, figure = visit.audible(species), parts().voiced, None
    known, deadline = -1, time.monotonic() + SEARCH_S
    while known < len(voiced):  # the queue has others in place of those that were just found to hold a voice
        known = len(voiced)
        for row, reason in offers(pool):
            figure = figure_of(visit, row)
            if figure.picture:
                return row, figure, reason
            if figure.why_not == VOICE:
                voiced.add(row.id)
            if time.monotonic() > deadline:
                return None, figure, ""
    return None, figure, ""


@views.get("/review")
@reads
def review(visit: Visit) -> ResponseReturnValue:
    focus, history = asked(Focus), visit.history
    row: Row | None
    figure: Figure | None
    if focus.id:  # after an undo, or for another of its parts
        row, reason = visit.row(focus.id), ""
        figure = figure_of(visit, row, focus.part)
    else:
        row, figure, reason = _first_audible(visit, focus.species)
    confirmed = visit.here._replace(species=(row.heard_as,), verdicts=("right",)) if row else None
    examples = [one for one in history.best(confirmed, 2) if one != row] if confirmed else []
    (checked,) = history.db.execute("SELECT count(*) FROM detections WHERE verdict IS NOT NULL").fetchone()
    return visit.render(
        "review.html",
        **{"row": row, "figure": figure, "reason": reason, "examples": examples[:1]},
        checked=checked,
        species=focus.species,
    )


@views.get("/names")
@reads
def names(visit: Visit) -> ResponseReturnValue:
    found = parts().names.suggest(asked(Search).q.strip(), visit.history)
    return [{"scientific_name": one.scientific_name, "common_name": one.common_name} for one in found]


@views.post("/verdict")
@reads
def verdict(visit: Visit) -> ResponseReturnValue:
    """Answers the page's script with the new card, and a browser without one with the detection's page."""
    parts().access.require_change()
    given = asked(Judgement)
    before = visit.row(given.id)
    if given.verdict == "other" and not given.species:
        return redirect(link("detection", id=given.id) + "#other", 303)
    try:
        species = parts().names.find(given.species, visit.history) if given.verdict == "other" else None
    except UsageError as error:
        abort(400, str(error))
    with open_store(parts().folder, timeout_s=WAIT_FOR_STORE_S) as store:
        if given.verdict == "undo":
            store.undo(given.id)
        else:
            store.judge(given.id, given.verdict, species)
        if OWN_SCRIPT not in request.headers:
            return redirect(link("detection", id=given.id), 303)
        after = Visit(store)
        row = after.row(given.id)
        changed = (row.verdict, row.scientific_name) != (before.verdict, before.scientific_name)
        return {"card": after.render("card.html", row=row), "changed": changed}


@views.get("/sign-in")
def sign_in_form() -> ResponseReturnValue:
    return render_template("sign_in.html")


@views.post("/sign-in")
def sign_in() -> ResponseReturnValue:
    parts().access.sign_in(asked(Password).password)
    return ("", 204) if OWN_SCRIPT in request.headers else redirect(link(""), 303)
