"""When a site was really listened to, on the local calendar."""

from datetime import date, datetime, timedelta, tzinfo
from itertools import pairwise

import numpy as np

QUARTER_S, QUARTERS = 900, 96  # in a day
PAUSE_S = 3600  # a recorder that is never off for longer is taken to be on a schedule, and still on duty
SLIVER_S = 1.0  # so little over the edge of a quarter hour is not worth a cell of its own
LONG_GAP, GAP_SHOWN = 92, 7  # days; a recorder with a flat clock battery may claim a date decades away


class Effort:
    """Its tables are [days, QUARTERS]."""

    def __init__(self, minutes: np.ndarray, bout_starts: np.ndarray, zone: tzinfo | None) -> None:
        self.zone = zone
        self.total_s = float(minutes["seconds"].sum())
        minutes = minutes[np.isfinite(minutes["start"])]
        start, seconds, notes = minutes["start"], minutes["seconds"], minutes["notes"]
        over_s = start % QUARTER_S + seconds - QUARTER_S
        over_s[over_s < SLIVER_S] = 0
        whose = np.append(np.arange(len(start)), np.flatnonzero(over_s))  # the minute of each piece
        moments = np.append(start, start[over_s > 0] + QUARTER_S)
        piece_s = np.append(seconds - over_s, over_s[over_s > 0])

        known = np.append(moments, bout_starts[np.isfinite(bout_starts)])
        self._quarters = np.unique(known // QUARTER_S)
        local = [self.local(quarter * QUARTER_S) for quarter in self._quarters.tolist()]
        self.days = _with_days_between(sorted({one.date() for one in local}))
        number = {day: index for index, day in enumerate(self.days)}
        cells = [number[one.date()] * QUARTERS + one.hour * 4 + one.minute // 15 for one in local]
        self._cells = np.array(cells, int)

        self.recorded_s = self.table(moments, piece_s)
        self.counted_s = self.table(
            moments, piece_s * np.isfinite(notes[whose])
        )  # in which notes were counted
        self.notes = self.table(moments, np.nan_to_num(notes[whose] * piece_s / seconds[whose].clip(1e-9)))
        reach = np.maximum.accumulate(start + seconds)
        breaks = np.flatnonzero(start[1:] - reach[:-1] > PAUSE_S)
        self._on, self._off = np.append(start[:1], start[breaks + 1]), np.append(reach[breaks], reach[-1:])

    def local(self, moment: float) -> datetime:
        return datetime.fromtimestamp(moment, self.zone)

    def cells(self, moments: np.ndarray) -> np.ndarray:
        """Of minutes or bouts that this was made from: the day's number times QUARTERS, plus the quarter's."""
        return self._cells[np.searchsorted(self._quarters, moments // QUARTER_S)]

    def table(self, moments: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
        return np.bincount(self.cells(moments), weights, len(self.days) * QUARTERS).reshape(-1, QUARTERS)

    def on_duty(self, since: np.ndarray, until: np.ndarray) -> np.ndarray:
        """Whether it recorded through each span, with no pause longer than PAUSE_S."""
        run = np.searchsorted(self._on, since, side="right")
        return np.append(-np.inf, self._off)[run] >= until

    def gaps(self) -> list[tuple[datetime, datetime]]:
        """Of more than a day."""
        spans = zip(self._off.tolist(), self._on[1:].tolist(), strict=False)
        return [(self.local(off), self.local(on)) for off, on in spans if on - off > QUARTERS * QUARTER_S]


def _with_days_between(days: list[date]) -> list[date]:
    filled = []
    for day, following in pairwise(days):
        length = (following - day).days
        filled += [day + timedelta(days=n) for n in range(length if length <= LONG_GAP else 1 + GAP_SHOWN)]
    return filled + days[-1:]


def rate(counts: np.ndarray, seconds: np.ndarray, per_s: float) -> np.ndarray:
    """NaN where nothing was recorded."""
    return counts * per_s / np.where(seconds > 0, seconds, np.nan)


def by_hour(table: np.ndarray) -> np.ndarray:
    return table.sum(0).reshape(24, -1).sum(1)
