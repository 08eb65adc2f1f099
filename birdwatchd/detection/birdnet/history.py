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
    species: list[int]  # those that were nearly candidates, or better
    columns: Floats  # [species, columns]: their log odds along the window


class _Claims:
    """Each species' claim to the sounds of one look, from 0 to 1 at each column."""

    def __init__(self, look: Look) -> None:
        self.look, self._means = look, look.columns.mean(1)
        self.log_odds = dict(zip(look.species, self._means.tolist(), strict=True))
        self._shapes = np.maximum(1 - (look.columns.max(1, keepdims=True) - look.columns) / COLUMN_RANGE, 0)
        self._claims = ((self._means - EVEN_LOG_ODDS) / CLAIM_RANGE).clip(0, 1)[:, None] * self._shapes
        self._centres = look.start_ms + (np.arange(look.columns.shape[1]) + 1.5) * COLUMN_S * 1000

    def votes(self, species: int, even: float, times_ms: Floats) -> Floats:
        """The species' claim at those times, less the strongest of another's."""
        own = self.log_odds.get(species, -np.inf)
        rivals, claim = self._means > own - RIVAL_RANGE, NO_CLAIM_VOTE
        if own > -np.inf:
            rivals[row := self.look.species.index(species)] = False
            if own > even:
                claim = FULL_VOTE * min((own - even) / CLAIM_RANGE, 1) * self._shapes[row]
        return np.interp(times_ms, self._centres, claim - FULL_VOTE * self._claims[rivals].max(0, initial=0))


class History:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._sounds: deque[Sounds] = deque()
        self._segments: deque[Segments] = deque()
        self._forgotten = 0  # segments
        self._looks: deque[_Claims] = deque()

    def add(self, sounds: list[Sound], segments: Segments) -> None:
        if sounds:
            self._sounds.append(np.array(sounds, SOUND))
        if len(segments):
            self._segments.append(segments)

    def add_look(self, look: Look) -> None:
        self._looks.append(_Claims(look))

    def forget(self, now_ms: int) -> None:
        oldest_ms = now_ms - CONTEXT_MS
        while self._sounds and self._sounds[0]["known_ms"][-1] < oldest_ms:
            self._sounds.popleft()
        while self._segments and self._segments[0].records["closed"][-1] < oldest_ms - 2 * MAX_GAP_MS:
            self._forgotten += len(self._segments.popleft())
        while self._looks and self._looks[0].look.end_ms < oldest_ms:
            self._looks.popleft()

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
        sounds = sounds.compress((sounds["hz"] >= low_hz) & (sounds["hz"] <= high_hz))
        times = (sounds["start_ms"] + sounds["end_ms"]) / 2
        votes = np.zeros(len(sounds), np.float32)
        looks = [one for one in self._looks if now_ms - CONTEXT_MS <= one.look.end_ms <= now_ms]
        best = max((one.log_odds[species] for one in looks if species in one.log_odds), default=0)
        for one in looks:
            inside = np.flatnonzero((times >= one.look.start_ms) & (times < one.look.end_ms))
            votes[inside] += one.votes(species, min(EVEN_LOG_ODDS, best - UNDER_BEST), times[inside])
        return Evidence(sounds, votes, partial(self._elements, species, sounds))

    def _elements(self, species: int, sounds: Sounds, rows: Ints) -> list[int | None]:
        bird, model = self._model.element_classes.get(species), self._model.elements
        if bird is None or not len(rows):
            return [None] * len(rows)
        segments, first = self.segments(int(sounds["known_ms"][rows].min()))
        return model.elements_of(bird, segments, sounds["segment"][rows] - first).tolist()
