"""A day's birds by the hour, and the calendar that leads to any day."""

import calendar
from bisect import bisect_left
from collections import Counter
from datetime import date, timedelta
from itertools import pairwise
from typing import Annotated, Literal, NamedTuple

import msgspec
from flask import Blueprint, redirect
from flask.typing import ResponseReturnValue

from birdwatchd.store.queries import Selection
from birdwatchd.store.records import to_ms
from birdwatchd.store.schema import QUARTER_MS
from birdwatchd.sun import sunrise_and_sunset
from birdwatchd.web.visit import Visit, asked, checked, link, parts, reads

views = Blueprint("days", __name__)

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
PERIODS = (1, 7, 30)
LATEST = 6
SHADES = 4  # of the calendar, each for as many days
Day = date


class Period(msgspec.Struct):
    date: Day | None = None  # its last day
    days: Annotated[int, msgspec.Meta(ge=1, le=366)] | None = None
    species: str | None = None  # as in the links of release 0.1.0


class Bird(NamedTuple):
    scientific_name: str
    common_name: str
    bouts: int
    hours: Counter[int]
    novelty: str  # empty for a bird that was here before

    @property
    def spoken_hours(self) -> str:
        return ", ".join(f"{count} at {hour}:00" for hour, count in sorted(self.hours.items()))


def _edge(visit: Visit, selection: Selection, order: Literal["ASC", "DESC"]) -> date | None:
    """The day of the selection's first or last detection."""
    moment = visit.history.edge(selection, order)
    return visit.local(moment).date() if moment else None


def _novelty(visit: Visit, name: str, period: Selection) -> str:
    own = visit.here._replace(species=(name,))
    before = _edge(visit, own._replace(until=period.since), "DESC")
    if before is None:
        return "New"
    first = _edge(visit, period._replace(species=(name,)), "ASC")
    return "First this year" if first and first.year > before.year else ""


def _was_recorded(visit: Visit, selection: Selection) -> bool:
    where, values = selection.of_time_and_site()
    return bool(visit.history.db.execute(f"SELECT 1 FROM minutes WHERE {where} LIMIT 1", values).fetchone())


def _hour_kinds(visit: Visit, period: Selection, last: date, days: int) -> list[str]:
    """Whether each hour was dark, and whether anything was recorded in it."""
    kinds = [""] * 24
    if (location := visit.location) is not None:
        sunrise, sunset = sunrise_and_sunset(last - days // 2 * DAY, visit.zone, location)
        dawn, light_s = visit.local(sunrise), (sunset - sunrise).total_seconds()
        since_dawn_s = [(hour * 60 + 30 - dawn.hour * 60 - dawn.minute) % 1440 * 60 for hour in range(24)]
        kinds = ["" if seconds < light_s else "night" for seconds in since_dawn_s]
    if _was_recorded(visit, period):  # release 0.1.0 did not note when it listened
        # A station writes down its minutes some time after it has heard them.
        settled = visit.now - timedelta(hours=1, minutes=15) if parts().report else visit.now
        for hour in range(24):
            starts = [visit.at(last - number * DAY, hour) for number in range(days)]
            spans = (period._replace(since=start, until=start + HOUR) for start in starts)
            if starts[-1] < settled and not any(_was_recorded(visit, one) for one in spans):
                kinds[hour] = "unheard"
    return [
        "later" if days == 1 and visit.at(last, hour) > visit.now else one for hour, one in enumerate(kinds)
    ]


@views.get("/")
@reads
def period(visit: Visit) -> ResponseReturnValue:
    query, history, today = asked(Period), visit.history, visit.now.date()
    if query.species:
        return redirect(link("detections", species=query.species))
    last, days = checked(query.date or today), query.days or 1
    if not (query.date or parts().report):  # a folder opens at its end
        begins, ends = (_edge(visit, visit.here, order) for order in ("ASC", "DESC"))
        if not (begins and ends):
            return redirect(link("species"))
        last = ends
        if visit.sites:
            days = query.days or next((one for one in PERIODS if (ends - begins).days < one), max(PERIODS))
    first = last - (days - 1) * DAY
    selection = visit.here._replace(since=visit.at(first), until=visit.at(last + DAY))
    earlier = _edge(visit, visit.here._replace(until=selection.since), "DESC")
    later = _edge(visit, visit.here._replace(since=selection.until), "ASC")
    names, marks_new = history.common_names(), earlier or not visit.sites  # or all of a card would be new
    birds = [
        Bird(
            name,
            names.get(name, name),
            hours.total(),
            hours,
            _novelty(visit, name, selection) if marks_new else "",
        )
        for name, hours in history.hourly(selection, visit.zone).items()
    ]
    location = visit.location
    return visit.render(
        "day.html",
        **{"first": first, "last": last, "days": days, "today": today, "earlier": earlier},
        later=later and later + (days - 1) * DAY,
        birds=sorted(birds, key=lambda one: (not one.novelty, -one.bouts, one.common_name)),
        kinds=_hour_kinds(visit, selection, last, days),
        sun=sunrise_and_sunset(last, visit.zone, location) if location and days == 1 else None,
        rows=history.newest(selection, LATEST),
    )


class Month(NamedTuple):
    first: date
    weeks: list[list[int]]  # days of the month from Monday, and 0 outside it


@views.get("/days")
@reads
def calendar_of_days(visit: Visit) -> ResponseReturnValue:
    """Only the months with a detection, so that a clock which was once wrong adds one month, not fifty years."""
    months, bouts = [], {}
    where, values = visit.here.of_time_and_site()
    query = f"SELECT total(bouts) FROM tallies WHERE quarter >= ? AND quarter < ? AND {where}"
    day = _edge(visit, visit.here, "DESC")
    while day:
        first = day.replace(day=1)
        months.append(Month(first, calendar.monthcalendar(day.year, day.month)))
        edges = [to_ms(visit.at(first + number * DAY)) // QUARTER_MS for number in range(day.day + 1)]
        for number, quarters in enumerate(pairwise(edges)):
            (count,) = visit.history.db.execute(query, [max(1, quarters[0]), quarters[1], *values]).fetchone()
            bouts[first + number * DAY] = int(count)
        day = _edge(visit, visit.here._replace(until=visit.at(first)), "DESC")
    ranked = sorted(filter(None, bouts.values()))
    shades = {count: 1 + SHADES * bisect_left(ranked, count) // len(ranked) for count in ranked}
    return visit.render("days.html", months=months, bouts=bouts, shades=shades)
