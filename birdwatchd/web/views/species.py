"""Every species that was heard, and a page for each."""

from collections import Counter, defaultdict
from datetime import date
from typing import Literal

import msgspec
from flask import Blueprint, abort
from flask.typing import ResponseReturnValue

from birdwatchd.store.records import SpeciesTotal, to_ms
from birdwatchd.web.visit import Visit, asked, reads

views = Blueprint("species", __name__)

BEST = 6
_ORDERS = {
    "most": lambda one: -one.bouts,
    "name": lambda one: one.common_name.casefold(),
    "first": lambda one: -to_ms(one.first),
    "last": lambda one: -to_ms(one.last),
}


class Choice(msgspec.Struct):
    name: str | None = None
    order: Literal["most", "name", "first", "last"] = "most"


@views.get("/species")
@reads
def species(visit: Visit) -> ResponseReturnValue:
    choice, history = asked(Choice), visit.history
    if choice.name:
        return _one(visit, choice.name)
    totals = sorted(history.species(visit.here), key=_ORDERS[choice.order])
    return visit.render("all_species.html", totals=totals, order=choice.order)


def _one(visit: Visit, name: str) -> str:
    history = visit.history
    common_name = history.common_names().get(name) or abort(404, "That species has not been heard here.")
    own = visit.here._replace(species=(name,))
    total = next(iter(history.species(own)), SpeciesTotal(name, common_name, 0, 0, None, None))
    hours, days = Counter[int](), set[date]()
    weeks = defaultdict[int, Counter[int]](Counter)  # a year's first week begins on 1 January
    for (day, hour), bouts in history.total_activity(own, "day and hour", visit.zone).items():
        hours[hour] += bouts
        weeks[day.year][(day - date(day.year, 1, 1)).days // 7] += bouts
        days.add(day)
    return visit.render(
        "species.html",
        **{"total": total, "hours": hours, "weeks": weeks, "days": len(days)},
        week_end=lambda year, week: date.fromordinal(date(year, 1, 7).toordinal() + 7 * week),
        verdicts=history.verdict_counts(visit.here).get(name, Counter()),
        rows=visit.audible(name).best(name, BEST) or history.best(own, BEST),
    )
