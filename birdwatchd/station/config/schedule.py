"""Listening windows, by the clock or around sunrise and sunset."""

import re
from collections.abc import Iterator, Sequence
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import Self

import msgspec

from birdwatchd.place import Location
from birdwatchd.sun import sunrise_and_sunset

NOON = timedelta(hours=12)
DAY = timedelta(days=1)

_CLOCK = re.compile(r"(\d{1,2})[:.](\d\d)")
_SUN = re.compile(r"(sunrise|sunset)(?:([+-])(?=\d)(?:(\d{1,2}(?:\.\d+)?)h)?(?:(\d{1,3})m(?:in)?)?)?")
_BETWEEN = re.compile(r"to|\u2013|-(?=sun|\d{1,2}[:.]\d\d(?!h))")
_HINT = "write a window as '04:00 to 10:30' or 'sunrise-1h to sunrise+2h30m'"


class Edge(msgspec.Struct, frozen=True):
    """One end of a window."""

    event: str  # midnight, sunrise or sunset
    offset: timedelta

    @classmethod
    def parse(cls, text: str) -> Self:
        if clock := _CLOCK.fullmatch(text):
            offset = timedelta(hours=int(clock[1]), minutes=int(clock[2]))
            if offset <= DAY and int(clock[2]) < 60:
                return cls("midnight", offset)
        elif sun := _SUN.fullmatch(text):
            offset = timedelta(hours=float(sun[3] or 0), minutes=int(sun[4] or 0))
            if offset <= NOON:
                return cls(sun[1], -offset if sun[2] == "-" else offset)
        raise ValueError(f"{text!r} is not a time: {_HINT}, at most 12h from the sun's event")

    @property
    def before_noon(self) -> bool:
        return self.event == "sunrise" or (self.event == "midnight" and self.offset < NOON)

    def on(self, day: date, zone: tzinfo | None, location: Location | None) -> datetime:
        if self.event == "midnight":
            return (datetime.combine(day, time(), zone) + self.offset).astimezone(UTC)
        assert location is not None
        sunrise, sunset = sunrise_and_sunset(day, zone, location)
        return (sunrise if self.event == "sunrise" else sunset) + self.offset


class Window(msgspec.Struct, frozen=True):
    start: Edge
    end: Edge

    @classmethod
    def from_text(cls, text: str) -> Self:
        edges = _BETWEEN.split("".join(text.casefold().split()))
        if len(edges) != 2:
            raise ValueError(_HINT)
        return cls(*map(Edge.parse, edges))

    @property
    def needs_location(self) -> bool:
        return {self.start.event, self.end.event} != {"midnight"}

    @property
    def overnight(self) -> bool:
        """Decided by the wording, so that '05:00 to sunrise' is empty in June, and not 23 hours long."""
        if self.start.event == self.end.event:
            return self.end.offset <= self.start.offset
        return self.end.before_noon and not self.start.before_noon


def _spans(
    windows: Sequence[Window], moment: datetime, zone: tzinfo | None, location: Location | None, days: range
) -> Iterator[tuple[datetime, datetime]]:
    """Each window on these days, which count from the moment's."""
    today = moment.astimezone(zone).date()
    for window in windows:
        for day in (today + count * DAY for count in days):
            last_day = day + DAY if window.overnight else day
            yield window.start.on(day, zone, location), window.end.on(last_day, zone, location)


def next_opening(
    windows: Sequence[Window], moment: datetime, zone: tzinfo | None, location: Location | None
) -> datetime | None:
    """None if no window opens in the next two days."""
    spans = _spans(windows, moment, zone, location, range(3))
    return min((start for start, end in spans if moment < start < end), default=None)


def is_open(
    windows: Sequence[Window], moment: datetime, zone: tzinfo | None, location: Location | None
) -> bool:
    """Whether a window holds the moment. No windows mean always; no zone means the system's."""
    spans = _spans(windows, moment, zone, location, range(-1, 2))
    return not windows or any(start <= moment < end for start, end in spans)
