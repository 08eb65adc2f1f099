"""The shapes of the document's charts, as SVG paths in units of one cell. The template draws them."""

import math
from collections.abc import Iterable, Sequence
from datetime import date
from typing import NamedTuple

import numpy as np

from birdwatchd.survey.report.activity import Spread
from birdwatchd.survey.report.effort import Effort, rate

SHADES = 5
UNRECORDED, UNRATED = -1, SHADES + 1  # beside the shades from 0, which is silence, to SHADES
SCANT = 0.25  # of the usual recording time; a rate from less is too chancy to set the scale
MOST_TICKS = 6


class Grid(NamedTuple):
    paths: dict[int, str]  # by shade
    top: float  # the value of the darkest


class Tick(NamedTuple):
    percent: float
    label: str


def _paths(shades: np.ndarray) -> dict[int, str]:
    paths: dict[int, str] = {}
    for y, row in enumerate(np.atleast_2d(shades)):
        edges = np.flatnonzero(np.diff(row, prepend=-9, append=-9)).tolist()
        for x, end, shade in zip(edges, edges[1:], row[edges[:-1]].tolist(), strict=False):
            if shade != UNRECORDED:
                paths[shade] = paths.get(shade, "") + f"M{x} {y}H{end}v1H{x}z"
    return paths


def grid(counts: np.ndarray, seconds: np.ndarray, per_s: float, all_counts: np.ndarray | None = None) -> Grid:
    """Shades by the square root of the rate. With no recording time at all, by `all_counts` themselves."""
    if seconds.any():
        values = rate(counts, seconds, per_s)
        ample = seconds >= SCANT * np.median(seconds[seconds > 0])
        top = float(values[ample].max() or np.nanmax(values))
    else:
        assert all_counts is not None
        values, top = np.where(all_counts > 0, all_counts, np.nan), float(all_counts.max())
    shades = np.nan_to_num(np.ceil(SHADES * np.sqrt(values / (top or 1)).clip(0, 1)), nan=UNRECORDED).astype(
        int
    )
    if all_counts is not None:
        shades[(all_counts > 0) & (shades <= 0)] = UNRATED
    return Grid(_paths(shades), top)


def bars(values: np.ndarray, top: float) -> str:
    """One unit high at `top`. The least that is not nothing stays visible."""
    heights = [(x, max(0.02, value / top)) for x, value in enumerate(values.tolist()) if value > 0]
    return "".join(f"M{x} 1v{-height:.3f}h1V1z" for x, height in heights)


def cells(chosen: np.ndarray) -> str:
    return _paths(np.where(chosen, 0, UNRECORDED)).get(0, "")


def round_up(value: float) -> float:
    """To a number that suits the top of an axis, and whose half does too."""
    power = 10 ** math.floor(math.log10(max(value, 1)))
    return next(step * power for step in (1, 2, 3, 4, 6, 8, 10) if step * power >= value)


def hours_of(moments: np.ndarray, effort: Effort) -> np.ndarray:
    """On the local clock."""
    known = np.isfinite(moments)
    hours = np.full(moments.shape, np.nan)
    hours[known] = [one.hour + one.minute / 60 for one in map(effort.local, moments[known].tolist())]
    return hours


def daily_line(values: np.ndarray) -> str:
    """Level across each day, and broken where a value is missing or jumps."""
    pairs = enumerate(zip(values.tolist(), np.append(np.nan, values).tolist(), strict=False))
    steps = ((x, y, "L" if abs(y - before) < 8 else "M") for x, (y, before) in pairs if not math.isnan(y))
    return "".join(f"{move}{x} {y:.1f}h1" for x, y, move in steps)


def hour_ticks() -> list[Tick]:
    return [Tick(hour / 0.24, f"{hour:02}:00") for hour in range(0, 24, 4)]


def day_ticks(days: Sequence[date]) -> list[Tick]:
    """At the first of a month, where there are months enough."""
    if len(days) > 100:
        marks = [x for x, day in enumerate(days) if day.day == 1]
        marks, form = marks[:: math.ceil(len(marks) / MOST_TICKS) or 1], "{0:%b} {0.year}"
    else:
        marks, form = list(range(0, len(days), math.ceil(len(days) / MOST_TICKS))), "{0.day} {0:%b}"
    return [Tick(100 * x / len(days), form.format(days[x])) for x in marks if x / len(days) < 0.88]


class Axis(NamedTuple):
    """Of minutes before and after the sun's event, in whole hours."""

    low_h: int
    high_h: int

    @classmethod
    def around(cls, spreads: Iterable[Spread | None]) -> "Axis":
        ends = [-1.0, 1.0, *(end / 60 for one in spreads if one for end in (one.low, one.high))]
        return cls(math.floor(min(ends) - 0.1), math.ceil(max(ends) + 0.1))

    def percent(self, minutes: float) -> float:
        return round(100 * (minutes / 60 - self.low_h) / (self.high_h - self.low_h), 2)

    def ticks(self) -> list[Tick]:
        step = math.ceil((self.high_h - self.low_h) / MOST_TICKS)
        hours = [hour for hour in range(self.low_h + 1, self.high_h) if hour % step == 0]
        return [
            Tick(self.percent(60 * hour), f"{hour:+} h".replace("-", "\N{MINUS SIGN}") if hour else "0")
            for hour in hours
        ]
