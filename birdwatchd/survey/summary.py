"""The short form of a survey: each site's species, with how much and when they sang."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, tzinfo

import msgspec

from birdwatchd.cells import duration, plural, printable
from birdwatchd.survey.analysis import Analysis

_ROW = "  {:<28} {:>7} {:>7} {:>6} {:>5}  {:<16}  {}".format


class _Species(msgspec.Struct):
    name: str
    bouts: int = 0
    songs: int = 0
    files: int = 0
    best: float = 0
    first: str = ""  # in UTC, whose text sorts by time
    last: str = ""


class _Site(msgspec.Struct):
    zone: tzinfo | None = None
    files: int = 0
    seconds: float = 0
    species: dict[str, _Species] = {}

    def add(self, analysis: Analysis) -> None:
        self.zone = self.zone or analysis.zone
        self.files += 1
        self.seconds += analysis.duration_s
        heard = set()
        for bout in analysis.payloads:
            name = bout["scientific_name"]
            one = self.species.setdefault(name, _Species(bout["common_name"]))
            one.bouts += 1
            one.songs += len(bout["songs"])
            one.files += name not in heard
            one.best = max(one.best, bout["confidence"])
            heard.add(name)
            if start := bout["start"]:
                one.first, one.last = min(one.first or start, start), max(one.last, start)

    def lines(self, name: str) -> Iterator[str]:
        zone, timed = self.zone or UTC, any(one.first for one in self.species.values())

        def local(stamp: str) -> str:
            return stamp and f"{datetime.fromisoformat(stamp).astimezone(zone):%Y-%m-%d %H:%M}"

        audio = f"{plural(self.files, 'file')} ({duration(self.seconds)} of audio)"
        yield f"{printable(name)}: {len(self.species)} species in {audio}"
        if self.species:
            times = ("first", f"last ({zone})") if timed else ("", "")
            yield _ROW("species", "bouts", "songs", "files", "best", *times)
        for one in sorted(self.species.values(), key=lambda one: (-one.bouts, -one.songs, one.name)):
            counts = one.bouts, one.songs, one.files
            yield _ROW(printable(one.name), *counts, f"{one.best:.2f}", local(one.first), local(one.last))


def summary(analyses: Iterable[Analysis]) -> Iterator[str]:
    sites: dict[str, _Site] = {}
    for analysis in analyses:
        sites.setdefault(analysis.site, _Site()).add(analysis)
    for number, name in enumerate(sorted(sites)):
        if number:
            yield "\n"
        yield from (line.rstrip() + "\n" for line in sites[name].lines(name))
