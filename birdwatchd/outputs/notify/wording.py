"""What the notifications say. Times are the station's."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, datetime, tzinfo
from typing import Any, Self

import msgspec

from birdwatchd.outputs.notify.courier import Message

MAX_LISTED = 40  # species; ntfy and Telegram cut a message at 4 KB
NEWS = {"new_species": "new here", "first_of_year": "first of the year"}


class Tally(msgspec.Struct, frozen=True):
    """One species' part of a digest."""

    count: int
    first: datetime
    last: datetime
    news: str | None  # a key of NEWS

    def __add__(self, other: Self) -> "Tally":
        first, last = min(self.first, other.first), max(self.last, other.last)
        return Tally(self.count + other.count, first, last, self.news or other.news)


def _count(number: int, thing: str) -> str:
    return f"{number:,} {thing}{'s' * (number != 1)}"


def _listed(lines: Sequence[str]) -> list[str]:
    more = [f"and {len(lines) - MAX_LISTED} more species"] if len(lines) > MAX_LISTED else []
    return [*lines[:MAX_LISTED], *more]


class Wording:
    def __init__(self, station: str, zone: tzinfo | None) -> None:
        self._station, self._zone = station, zone

    def _when(self, moment: datetime, *, dated: bool = False) -> str:
        local = moment.astimezone(self._zone)
        today = local.date() == datetime.now(UTC).astimezone(self._zone).date()
        return f"{local:%H:%M}" if today and not dated else f"{local.day} {local:%b %H:%M}"

    def test(self) -> Message:
        return Message(f"A test from {self._station}", "This is how birdwatchd will tell you of birds.")

    def bird(self, alert: Mapping[str, Any], news: str | None, *, late: bool) -> Message:
        name = alert["common_name"]
        title = f"{name}: {NEWS[news]}" if news else f"{name} {'was heard' if late else 'is singing'}"
        when = self._when(datetime.fromisoformat(alert["start"]))
        return Message(
            title,
            f"{name} ({alert['scientific_name']}) at {self._station}, {when}, on {alert['source']}. "
            f"Confidence {alert['confidence']:.0%}.",
        )

    def digest(self, tallies: Mapping[str, Tally], notices: Iterable[Message]) -> Message:
        lines = []
        for name, one in sorted(tallies.items(), key=lambda item: (not item[1].news, -item[1].count)):
            times = " to ".join(dict.fromkeys(map(self._when, (one.first, one.last))))
            lines.append(f"{name}{f' ({NEWS[one.news]})' if one.news else ''}: {one.count:,}, {times}")
        alerts = _count(sum(one.count for one in tallies.values()), "alert")
        heard = Message(f"{alerts} of {len(tallies)} species at {self._station}", "\n".join(_listed(lines)))
        return self.joined([heard, *notices])

    def joined(self, messages: Sequence[Message]) -> Message:
        first, *others = messages
        body = "\n\n".join([first.body, *(f"{one.title}\n{one.body}" for one in others)])
        return Message(first.title, body, any(one.warning for one in messages))

    def summary(
        self, counts: Mapping[str, int], since: datetime, until: datetime, faults: Iterable[str]
    ) -> Message:
        span = f"{self._when(since, dated=True)} to {self._when(until, dated=True)}"
        lines = [f"{_count(sum(counts.values()), 'bout')} from {span}."]
        lines += [f"The {part} is not working." for part in faults]
        lines += _listed([f"{name}: {count:,}" for name, count in counts.items()])
        return Message(f"Daily summary of {self._station}: {len(counts)} species", "\n".join(lines))

    def fault(self, part: str, cause: str, since: datetime) -> Message:
        title = f"The {part} of {self._station} is not working"
        return Message(title, f"Since {self._when(since, dated=True)}: {cause}", warning=True)

    def recovery(self, part: str, moment: datetime) -> Message:
        return Message(
            f"The {part} of {self._station} works again", f"Since {self._when(moment, dated=True)}."
        )
