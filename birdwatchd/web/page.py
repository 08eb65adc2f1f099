"""The page: health, activity by species and hour, and recent detections. It needs no script or network."""

import math
import urllib.parse
from datetime import UTC, datetime, time, timedelta, tzinfo
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import msgspec

from birdwatchd.errors import BirdwatchError
from birdwatchd.store.files import clip_path
from birdwatchd.store.queries import Selection, open_history
from birdwatchd.web.markup import Markup, tag

PAGE_SIZE = 24
_PERIODS = {1: "Today", 7: "7 days", 30: "30 days"}
_SHADES = 5
_WIDTH, _HEIGHT, _LEFT, _BOTTOM = 320, 120, 36, 16  # of a detection's drawing, and its margins
_TOP_HZ = 12_000
_MIN_SPAN_S = 2.0


class View(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the address asks for."""

    days: Annotated[int, msgspec.Meta(ge=1, le=366)] = 1
    species: str = ""
    page: Annotated[int, msgspec.Meta(ge=1, le=1_000_000)] = 1

    def link(self, anchor: str, **changes: object) -> str:
        values = msgspec.to_builtins(msgspec.structs.replace(self, **changes))
        return f"?{urllib.parse.urlencode(values)}#{anchor}"


def render(view: View, state_dir: Path, health: dict[str, Any]) -> str:
    zone = ZoneInfo(health["timezone"]) if health.get("timezone") else None
    now = datetime.now(UTC).astimezone(zone)
    period = Selection(since=datetime.combine(now.date() - timedelta(days=view.days - 1), time(), zone))
    try:
        with open_history(state_dir) as history:
            chosen = Selection((view.species,) if view.species else None)
            rows = history.newest(chosen, view.page * PAGE_SIZE + 1)[(view.page - 1) * PAGE_SIZE :]
            counts = history.activity(period, "hour", zone)
            hours = {name: [one[hour] for hour in range(24)] for name, one in counts.items()}
            sections = [
                _activity(view, hours, history.common_names()),
                _recent(view, [one.payload for one in map(history.details, rows) if one], state_dir, zone),
            ]
    except BirdwatchError:
        sections = [
            tag("p", "No detections can be read: the station has no working database.", class_="empty")
        ]
    station = health.get("station", "station")
    head = tag(
        "head",
        tag("meta", charset="utf-8"),
        tag("meta", name="viewport", content="width=device-width, initial-scale=1"),
        tag("title", f"{station} · birdwatchd"),
        tag("link", rel="stylesheet", href="style.css"),
        tag("link", rel="icon", href="data:,"),
    )
    header = tag("header", tag("h1", station), tag("a", f"{now:%H:%M %Z} · refresh", href=""))
    return "<!doctype html>" + tag("html", head, tag("body", header, _health(health), *sections), lang="en")


def _health(health: dict[str, Any]) -> Markup:
    if not health:
        return tag("p", "The station is starting.", class_="empty")
    facts = []  # name, value, and whether it is as it should be
    for name, source in health["sources"].items():
        level = "" if source["level_dbfs"] is None else f"{source['level_dbfs']:.0f} dBFS"
        text = ", ".join(filter(None, [source["state"], source["detail"] or level]))
        facts.append((f"Source {name}", text, source["state"] in ("ok", "starting", "resting", "ended")))
    waiting = f", {health['outbox_depth']:,} waiting" if health["outbox_depth"] else ""
    hours, seconds = divmod(int(health["uptime_s"]), 3600)
    facts += [
        ("Broker", health["broker"] + waiting, health["broker"] in ("connected", "off")),
        ("Storage", health["storage"], health["storage"] == "ok"),
        ("Load", f"{health['load']:.1%} of a core", True),
        (
            "Running for",
            f"{hours // 24} d {hours % 24} h" if hours >= 24 else f"{hours} h {seconds // 60} min",
            True,
        ),
    ]
    faults = {
        "Clock": not health["clock_synced"] and "not synced",
        "Audio dropped": health["drops"] and f"{health['drops']:,} times",
        "Configuration": health["config_error"],
    }
    facts += [(name, text, False) for name, text in faults.items() if text]
    items = (
        tag("div", tag("dt", n), tag("dd", text), class_=None if ok else "fault") for n, text, ok in facts
    )
    return tag("dl", *items, id="health")


def _activity(view: View, hours: dict[str, list[int]], names: dict[str, str]) -> Markup:
    tabs = (
        tag(
            "a",
            text,
            href=view.link("activity", days=days),
            aria_current="true" if days == view.days else None,
        )
        for days, text in _PERIODS.items()
    )
    heading = tag("header", tag("h2", "Activity by hour"), tag("nav", *tabs))
    if not hours:
        return tag(
            "section", heading, tag("p", "Nothing heard in this period.", class_="empty"), id="activity"
        )

    def cell(counts: list[int], hour: int) -> Markup:
        number = counts[hour]
        shade = math.ceil(_SHADES * number / max(_SHADES, *counts))  # by its own row, so rare birds show too
        text = f"{number // 1000}k" if number >= 1000 else number or None
        return tag("td", tag("span", text), class_=f"shade{shade}", title=f"{hour:02}:00, {number} heard")

    rows = (
        tag(
            "tr",
            tag(
                "th",
                tag("a", names.get(name, name), href=view.link("recent", species=name, page=1)),
                scope="row",
            ),
            *(cell(counts, hour) for hour in range(24)),
            tag("td", sum(counts), class_="total"),
        )
        for name, counts in sorted(hours.items(), key=lambda item: -sum(item[1]))
    )
    ticks = (tag("th", f"{hour:02}", colspan=3, scope="col") for hour in range(0, 24, 3))
    head = tag("thead", tag("tr", tag("td", class_="species"), *ticks, tag("th", "All", class_="total")))
    return tag("section", heading, tag("table", head, tag("tbody", *rows)), id="activity")


def _recent(view: View, detections: list[dict[str, Any]], state_dir: Path, zone: tzinfo | None) -> Markup:
    links = {
        "All species": view.species and view.link("recent", species="", page=1),
        "Newer": view.page > 1 and view.link("recent", page=view.page - 1),
        "Older": len(detections) > PAGE_SIZE and view.link("recent", page=view.page + 1),
    }
    nav = tag("nav", *(tag("a", text, href=link) for text, link in links.items() if link))
    cards = [_card(detection, state_dir, zone) for detection in detections[:PAGE_SIZE]]
    return tag(
        "section",
        tag("header", tag("h2", "Recent detections"), nav),
        tag("div", *cards, class_="cards") if cards else tag("p", "None yet.", class_="empty"),
        tag("footer", nav) if cards else None,
        id="recent",
    )


def _card(detection: dict[str, Any], state_dir: Path, zone: tzinfo | None) -> Markup:
    start = datetime.fromisoformat(detection["start"]).astimezone(zone)
    clip = clip_path(state_dir, detection["id"])
    when = f"{start:%a} {start.day} {start:%b %H:%M:%S}" + (
        "" if detection["clock_synced"] else " (clock not synced)"
    )
    confidence = tag("b", f"{min(detection['confidence'], 0.99):.0%}", title="confidence")
    return tag(
        "article",
        tag("header", tag("h3", detection["common_name"]), confidence),
        tag("p", tag("i", detection["scientific_name"])),
        tag("p", f"{when} · {detection['source']}"),
        _notes(detection["elements"]),
        tag("audio", controls="", preload="none", src=f"clips/{clip.name}") if clip.exists() else None,
    )


def _notes(notes: list[dict[str, Any]]) -> Markup:
    """Each note as a box in time and frequency. The frequency scale is the same for all detections."""
    span_s = math.ceil(max([_MIN_SPAN_S, *(note["offset_s"] + note["duration_s"] for note in notes)]))

    def x(seconds: float) -> float:
        return round(_LEFT + seconds / span_s * (_WIDTH - _LEFT), 1)

    def y(hz: float) -> float:
        return round((1 - hz / _TOP_HZ) * (_HEIGHT - _BOTTOM), 1)

    parts = []
    for khz in (2, 6, 10):
        parts.append(tag("line", x1=_LEFT, x2=_WIDTH, y1=y(khz * 1000), y2=y(khz * 1000)))
        parts.append(tag("text", f"{khz} kHz", x=_LEFT - 4, y=y(khz * 1000) + 3, text_anchor="end"))
    parts.append(tag("text", "0", x=_LEFT, y=_HEIGHT - 4))
    parts.append(tag("text", f"{span_s} s", x=_WIDTH, y=_HEIGHT - 4, text_anchor="end"))
    for note in notes:
        width = round(max(1, x(note["duration_s"]) - _LEFT), 1)
        height = round(max(1.5, y(note["low_hz"]) - y(note["high_hz"])), 1)
        parts.append(
            tag("rect", x=x(note["offset_s"]), y=y(note["high_hz"]), width=width, height=height, rx=1)
        )
    return tag("svg", *parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=f"{len(notes)} notes")
