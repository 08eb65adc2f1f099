"""The last sounds and looks, and what they say about whose each sound was."""

from collections import deque
from functools import partial
from typing import NamedTuple

import numpy as np

from birdwatchd.detection.candidates import Evidence, Extent
from birdwatchd.detection.sounds import CONTEXT_MS, SOUND, Sound, Sounds, join_sounds
from birdwatchd.models.birdnet.look import COLUMN_S
from birdwatchd.models.elements.frames import MAX_GAP_MS
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import Segments

# A species' claim to a look's sounds starts at these log odds, or so far under its best look, and grows so far.
EVEN_LOG_ODDS, UNDER_BEST, CLAIM_RANGE = -1, 5, 4
COLUMN_RANGE = 8  # it has none where it is so far under its best column
RIVAL_RANGE = 4  # a species so far behind is no rival
FULL_VOTE, NO_CLAIM_VOTE = 3, -0.25
FAR_RATIO = 2.5  # a pitch so far outside the band in which the bird was found is another's


class Look(NamedTuple):
    start_ms: int
    end_ms: int
    log_odds: dict[int, Floats]  # of the species that were candidates, at each column


def _claim(columns: Floats, even: float = EVEN_LOG_ODDS) -> Floats:
    """From 0 to 1 at each column."""
    strength = min(max((columns.mean() - even) / CLAIM_RANGE, 0), 1)
    return strength * np.maximum(1 - (columns.max() - columns) / COLUMN_RANGE, 0)


def _votes(look: Look, species: int, even: float) -> Floats:
    """At each column: the species' claim, less the strongest of another's."""
    own = look.log_odds.get(species, np.full(1, -np.inf, np.float32))
    least = max(EVEN_LOG_ODDS, own.mean() - RIVAL_RANGE)
    rivals = [_claim(one) for row, one in look.log_odds.items() if row != species and one.mean() > least]
    against = FULL_VOTE * np.max(rivals or [np.zeros(1, np.float32)], axis=0)
    return (FULL_VOTE * _claim(own, even) if own.mean() > even else NO_CLAIM_VOTE) - against


class History:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sounds: deque[Sounds] = deque()
        self._segments: deque[Segments] = deque()
        self._forgotten = 0  # segments
        self.looks: deque[Look] = deque()

    def add(self, sounds: list[Sound], segments: Segments) -> None:
        if sounds:
            self._sounds.append(np.array(sounds, SOUND))
        if len(segments):
            self._segments.append(segments)

    def forget(self, now_ms: int) -> None:
        oldest_ms = now_ms - CONTEXT_MS
        while self._sounds and self._sounds[0]["known_ms"][-1] < oldest_ms:
            self._sounds.popleft()
        while self._segments and self._segments[0].records["closed"][-1] < oldest_ms - 2 * MAX_GAP_MS:
            self._forgotten += len(self._segments.popleft())
        while self.looks and self.looks[0].end_ms < oldest_ms:
            self.looks.popleft()

    def segments(self, from_ms: int) -> tuple[Segments, int]:
        """Those that closed since then, with their neighbours and perhaps more, and the number of the first."""
        first, parts = self._forgotten, []
        for part in self._segments:
            if part.records["closed"][-1] < from_ms - 2 * MAX_GAP_MS:
                first += len(part)
            else:
                parts.append(part)
        return Segments.join(parts), first

    def evidence(self, species: int, now_ms: int, anchor: Extent) -> Evidence:
        sounds = join_sounds(list(self._sounds))
        sounds = sounds[slice(*sounds["known_ms"].searchsorted([now_ms - CONTEXT_MS, now_ms + 1]))]
        low_hz = max(anchor.side_hz[0], anchor.low_hz / FAR_RATIO)
        high_hz = min(anchor.side_hz[1], anchor.high_hz * FAR_RATIO)
        sounds = sounds[(sounds["hz"] >= low_hz) & (sounds["hz"] <= high_hz)]
        times = (sounds["start_ms"] + sounds["end_ms"]) / 2
        votes = np.zeros(len(sounds), np.float32)
        looks = [look for look in self.looks if now_ms - CONTEXT_MS <= look.end_ms <= now_ms]
        best = max((look.log_odds[species].mean() for look in looks if species in look.log_odds), default=0)
        for look in looks:
            inside = np.flatnonzero((times >= look.start_ms) & (times < look.end_ms))
            columns = _votes(look, species, min(EVEN_LOG_ODDS, best - UNDER_BEST))
            centres = look.start_ms + (np.arange(len(columns)) + 1.5) * COLUMN_S * 1000
            votes[inside] += np.interp(times[inside], centres, columns)
        return Evidence(sounds, votes, partial(self._elements, species, sounds))

    def _elements(self, species: int, sounds: Sounds, rows: Ints) -> list[int | None]:
        bird, model = self._model.element_classes.get(species), self._model.elements
        if bird is None or not len(rows):
            return [None] * len(rows)
        segments, first = self.segments(int(sounds["known_ms"][rows].min()))
        scores = model.score_some(segments, sounds["segment"][rows] - first)
        return scores[:, model.first[bird] : model.first[bird + 1]].argmax(1).tolist()
