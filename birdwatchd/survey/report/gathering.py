"""Reads a store once, into arrays for each site. Times are Unix seconds, and NaN where they are unknown."""

import heapq
import math
from array import array
from collections import defaultdict
from typing import get_args

import numpy as np

from birdwatchd.store.queries import History, Selection
from birdwatchd.store.records import Row, Verdict

BOUT = np.dtype([(name, float) for name in ("start", "duration_s", "songs", "sung_s", "confidence")])
MINUTE = np.dtype([(name, float) for name in ("start", "seconds", "notes")])
CANDIDATES = 12  # for a species' example, as the best may have lost their sound


class Heard:
    """The bouts that count as one species at one site."""

    def __init__(self) -> None:
        self.confirmed = 0
        self._values = array("d")
        self._best: list[tuple[tuple[bool, bool, bool, float, float, int], Row]] = []

    def add(self, row: Row) -> None:
        start = row.start.timestamp() if row.start else math.nan
        self._values.extend((start, row.duration_s, row.songs, row.sung_s, row.confidence))
        confirmed = row.verdict in ("right", "other")
        self.confirmed += confirmed
        audible = row.recording is not None or row.clip_offset_s is not None
        merit = audible, confirmed, row.verdict != "unsure", row.confidence, row.sung_s, row.seq
        (heapq.heappush if len(self._best) < CANDIDATES else heapq.heappushpop)(self._best, (merit, row))

    @property
    def bouts(self) -> np.ndarray:
        return np.frombuffer(self._values, BOUT)

    @property
    def best(self) -> list[Row]:
        return [row for _, row in sorted(self._best, reverse=True)]


class Claims:
    """The bouts that the model gave one name, whatever became of them."""

    def __init__(self) -> None:
        self.confidences = array("d")
        self.verdicts: list[tuple[float, Verdict]] = []


class Gathered:
    """All that the store holds of one site."""

    def __init__(self) -> None:
        self.species = defaultdict[str, Heard](Heard)  # by scientific name, as are the claims
        self.claims = defaultdict[str, Claims](Claims)
        self.sources = set[str]()
        self.unsynced = 0  # bouts that were stamped by a clock that had not been set
        self._minutes = array("d")

    @property
    def minutes(self) -> np.ndarray:
        return np.frombuffer(self._minutes, MINUTE)


def gather(history: History, selection: Selection) -> dict[str, Gathered]:
    sites = defaultdict[str, Gathered](Gathered)
    for row in history.detections(selection._replace(verdicts=(None, *get_args(Verdict)))):
        site = sites[row.site]
        claims = site.claims[row.heard_as]
        claims.confidences.append(row.confidence)
        if row.verdict:
            claims.verdicts.append((row.confidence, row.verdict))
        if row.verdict != "wrong":
            site.species[row.scientific_name].add(row)
            site.unsynced += not row.clock_synced
    for minute in history.minutes(selection):
        site = sites[minute.site]
        start = minute.start.timestamp() if minute.start else math.nan
        site._minutes.extend((start, minute.seconds, math.nan if minute.notes is None else minute.notes))
        site.sources.add(minute.source)
    return dict(sorted(sites.items()))
