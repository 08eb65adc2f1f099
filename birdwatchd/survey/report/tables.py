"""The figures as CSV. A cell is empty where its figure is unknown, and 0 only where that was measured."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from birdwatchd.cells import csv_line
from birdwatchd.evaluation.bounds import Estimate
from birdwatchd.survey.report.activity import Spread
from birdwatchd.survey.report.effort import by_hour, rate
from birdwatchd.survey.report.precision import GOALS
from birdwatchd.survey.report.site import Site

Rows = Iterator[Sequence[object]]
_NAMES = "scientific_name common_name"


class Table(NamedTuple):
    columns: str
    rows: Callable[[Site], Rows]

    def lines(self, sites: Iterable[Site]) -> Iterator[str]:
        yield "\N{BYTE ORDER MARK}" + csv_line(["site", *self.columns.split()])  # the mark is for Excel
        for site in sites:
            yield from (csv_line([site.name, *map(_cell, row)]) for row in self.rows(site))


def _cell(value: object) -> object:
    if isinstance(value, float):
        return None if math.isnan(value) else round(value, 4)
    return (
        value.astimezone(value.tzinfo).isoformat(timespec="seconds") if isinstance(value, datetime) else value
    )


def _times(site: Site, moments: np.ndarray) -> list[datetime | None]:
    return [None if math.isnan(one) else site.effort.local(one) for one in moments.tolist()]


def _quartiles(spread: Spread | None) -> tuple[float | None, ...]:
    return (spread.median, spread.low, spread.high) if spread else (None,) * 3


def _bounded(estimate: Estimate | None) -> tuple[float | None, ...]:
    return (estimate.value, estimate.low, estimate.high) if estimate else (None,) * 3


def _known(counts: np.ndarray, bouts: np.ndarray, seconds: np.ndarray) -> list[int | None]:
    return np.where((seconds > 0) | (bouts > 0), counts, np.array(None)).tolist()


def _species(site: Site) -> Rows:
    for one in site.species:
        yield (
            *(
                one.scientific_name,
                one.common_name,
                one.bouts,
                one.songs if one.song_s else None,
                one.confirmed,
            ),
            *(one.days, one.first, one.last, one.top_confidence),
            *(*_quartiles(one.song_s), *_quartiles(one.songs_per_minute)),
            *(one.dawn.number if one.dawn else 0, *_quartiles(one.dawn)),
            *(one.dusk.number if one.dusk else 0, *_quartiles(one.dusk)),
        )


def _hours(site: Site) -> Rows:
    seconds = by_hour(site.effort.recorded_s)
    for one in site.species if site.effort.days else ():
        bouts, rates = _known(one.hourly, one.hourly, seconds), rate(one.hourly_rated, seconds, 3600).tolist()
        for row in zip(range(24), (seconds / 60).tolist(), bouts, rates, strict=True):
            yield one.scientific_name, one.common_name, *row


def _days(site: Site) -> Rows:
    seconds = site.effort.recorded_s.sum(1)
    for one in site.species:
        columns = (
            *(site.effort.days, (seconds / 60).tolist()),
            *(
                _known(one.daily, one.daily, seconds),
                _known(one.daily_songs, one.daily_songs, seconds * (one.daily == 0)),
            ),
            rate(one.daily_rated, seconds, 3600).tolist(),
            *(_times(site, one.first_song), _times(site, one.last_song)),
            *(one.after_sunrise_min.round(1).tolist(), one.after_sunset_min.round(1).tolist()),
        )
        yield from ((one.scientific_name, one.common_name, *row) for row in zip(*columns, strict=True))


def _effort(site: Site) -> Rows:
    minutes = (site.effort.recorded_s.sum(1) / 60).tolist()
    return zip(site.effort.days, minutes, *(_times(site, one) for one in site.sun.T), strict=True)


def _notes(site: Site) -> Rows:
    effort = site.effort
    for day, quarter in np.argwhere(effort.counted_s).tolist():
        minutes, notes = effort.counted_s.item(day, quarter) / 60, effort.notes.item(day, quarter)
        yield effort.days[day], f"{quarter // 4:02}:{quarter % 4 * 15:02}", minutes, notes, notes / minutes


def _precision(site: Site) -> Rows:
    for common_name, scientific_name, one in site.precisions:
        counts = (one.checked.total, one.checked.count) if one.checked else (0, 0)
        row = [scientific_name, common_name, one.bouts, *counts, one.unsure]
        row += [*_bounded(one.checked), *_bounded(one.overall)]
        for limit in one.limits.values():
            row += [limit.confidence, limit.kept, *_bounded(limit.precision)] if limit else [None] * 5
        yield row


def _with(endings: str, *names: str) -> str:
    return " ".join(name + ending for name in names for ending in ("", *endings.split()))


TABLES = {
    "species": Table(
        f"{_NAMES} bouts songs confirmed days first last top_confidence"
        f" {_with('_q1 _q3', 'song_s', 'songs_per_minute')}"
        f" mornings {_with('_q1 _q3', 'after_sunrise_min')} evenings {_with('_q1 _q3', 'after_sunset_min')}",
        _species,
    ),
    "hours": Table(f"{_NAMES} hour recorded_min bouts bouts_per_hour", _hours),
    "days": Table(
        f"{_NAMES} date recorded_min bouts songs bouts_per_hour"
        " first_song last_song after_sunrise_min after_sunset_min",
        _days,
    ),
    "effort": Table("date recorded_min sunrise sunset", _effort),
    "notes": Table("date time recorded_min notes notes_per_minute", _notes),
    "precision": Table(
        f"{_NAMES} bouts checked right unsure {_with('_low _high', 'share_right', 'precision')} "
        + " ".join(f"limit_{goal} kept_{goal} {_with('_low _high', f'precision_{goal}')}" for goal in GOALS),
        _precision,
    ),
}
