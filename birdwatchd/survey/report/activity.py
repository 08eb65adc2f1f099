"""When and how one species sang at one site."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from birdwatchd.survey.report.effort import QUARTERS, Effort, by_hour
from birdwatchd.survey.report.gathering import Heard

WATCH_S = 1800  # of listening before a first song, or after a last, to know that it was one


class Spread(NamedTuple):
    number: int
    low: float  # the quartiles
    median: float
    high: float


def spread(values: np.ndarray) -> Spread | None:
    known = values[np.isfinite(values)]
    return Spread(len(known), *np.quantile(known, (0.25, 0.5, 0.75)).tolist()) if len(known) else None


class Activity:
    def __init__(self, name: str, common_name: str, heard: Heard, effort: Effort, sun: np.ndarray) -> None:
        """`sun` is [days, 2]: sunrise and sunset, or NaN."""
        bouts = heard.bouts
        self.scientific_name, self.common_name = name, common_name
        self.bouts, self.songs, self.confirmed = len(bouts), int(bouts["songs"].sum()), heard.confirmed
        self.top_confidence = float(bouts["confidence"].max())
        self.candidates = heard.best

        sung = bouts[bouts["songs"] > 0]
        length_s = sung["sung_s"] / sung["songs"]
        self.uncounted = len(bouts) - len(sung)  # release 0.1.0 did not count songs
        self.song_s = spread(length_s)
        # From the start of a bout's first song to the start of its last.
        span_s = np.where(sung["songs"] > 1, sung["duration_s"] - length_s, np.nan)
        self.songs_per_minute = spread(60 * (sung["songs"] - 1) / np.where(span_s > 0, span_s, np.nan))

        dated = bouts[np.isfinite(bouts["start"])]
        start, end = dated["start"], dated["start"] + dated["duration_s"]
        self.undated = len(bouts) - len(dated)
        self.first: datetime | None = effort.local(start.min()) if len(dated) else None
        self.last: datetime | None = effort.local(start.max()) if len(dated) else None

        table = effort.table(start)
        rated = table * (effort.recorded_s > 0)  # a rate counts only the bouts whose recording time is known
        self.hourly, self.hourly_rated = by_hour(table), by_hour(rated)
        self.daily, self.daily_rated = table.sum(1), rated.sum(1)
        self.daily_songs = effort.table(start, dated["songs"]).sum(1).astype(int)
        self.days = int(np.count_nonzero(self.daily))

        day = effort.cells(start) // QUARTERS
        self.first_song, self.last_song = np.full((2, len(effort.days)), np.nan)
        np.fmin.at(self.first_song, day, start)
        np.fmax.at(self.last_song, day, end)
        sunrise, sunset = sun.T
        first, last, noon = self.first_song, self.last_song, sun.mean(1)
        dawn = (first < noon) & effort.on_duty(np.minimum(first, sunrise) - WATCH_S, first)
        dusk = (last > noon) & effort.on_duty(last - 1, np.maximum(last, sunset) + WATCH_S)
        self.after_sunrise_min = np.where(dawn, (first - sunrise) / 60, np.nan)
        self.after_sunset_min = np.where(dusk, (last - sunset) / 60, np.nan)
        self.dawn, self.dusk = spread(self.after_sunrise_min), spread(self.after_sunset_min)
