"""One look of BirdNET's, and which of the sounds in it are of which species."""

from functools import cached_property
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from birdwatchd.detection.birdnet.triggers import TRACKED_HZ
from birdwatchd.detection.candidates import NOTE_RANGE_DB, Extent, extent_of
from birdwatchd.detection.light.phrases import evidence
from birdwatchd.detection.sounds import Sound, sounds_of, weigh
from birdwatchd.models.birdnet.look import COLUMN_S
from birdwatchd.models.model import Model
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import Segments

MAX_SCORED = 16  # segments that the element model is asked about: the weightiest
SLIGHT_WEIGHT, USUAL_POSTERIOR = 1.0, 0.1  # a window with few notes says little for or against a species
MIN_NOTE_POSTERIOR, LEAST_KEPT = (
    0.05,
    0.3,
)  # of the notes: BirdNET knows calls that the element model does not
COLUMN_RANGE = 4  # logits under its best column, at which a species is taken to be silent
COLUMN_REACH_MS = 560  # each side of a column's centre
SPLIT_RATIO = 1.35  # sounds with such a gap between their pitches may be of two singers...
MIN_SIDE = 0.12  # ...if each side has this share of the weight
LOW_SIDE = 1.0  # ...or this weight, if the gap is where the tracker's band begins
STRAY_SHARE = 0.04
NEEDED_LOGITS = 2  # a species loses more than this when its own sounds are taken out


class _Scored(NamedTuple):
    rows: Ints  # among the window's segments
    weights: Floats
    posteriors: Floats  # [rows, classes]


class Window:
    def __init__(
        self,
        model: Model,
        start_ms: int,
        end_ms: int,
        planes: Floats,
        sounds: list[Sound],
        segments: Segments,
    ) -> None:
        assert model.birdnet
        self._model, self._look = model, model.birdnet
        self.start_ms, self.end_ms = start_ms, end_ms
        self._planes, self._sounds, self._segments = planes, sounds, segments
        self.embeddings = self._look.embed(planes)
        self._probes: dict[tuple[float, bool], Floats] = {}

    @cached_property
    def _inside(self) -> Ints:
        records = self._segments.records
        return np.flatnonzero((records["start"] >= self.start_ms) & (records["closed"] <= self.end_ms))

    def _score(self, rows: Ints) -> Floats:
        return self._model.elements.score_some(self._segments, rows)

    @cached_property
    def _scored(self) -> _Scored:
        records = self._segments.records
        rows = np.sort(self._inside[np.argsort(-weigh(records[self._inside]), kind="stable")[:MAX_SCORED]])
        tracks, weights = evidence(self._model.elements.best_of_each_class(self._score(rows)), records[rows])
        return _Scored(rows, weights, np.exp(tracks))

    def element_cue(self, species: int) -> float:
        """How well the notes fit the species' element model: 0 if it has none, or there are no notes."""
        bird = self._model.element_classes.get(species)
        if bird is None or not len(self._inside):
            return 0
        _, weights, posteriors = self._scored
        claimed = weights @ posteriors[:, bird] + SLIGHT_WEIGHT * USUAL_POSTERIOR
        return max(float(np.log(claimed / (weights.sum() + SLIGHT_WEIGHT) / USUAL_POSTERIOR)), 0)

    def low_logit(self, species: int) -> float:
        """From what lies under the tracker's band alone."""
        return self._logit(species, TRACKED_HZ, keep_below=True)

    def extent(self, species: int, pitches: dict[int, float], sure: bool) -> Extent:
        """`pitches` keeps the pitch at which each species has surely been heard, which saves looking again."""
        timing = self._look.logits(self.embeddings, np.array([species]))[:, 0]
        strong = np.flatnonzero(timing > timing.max() - COLUMN_RANGE)
        first, last = self.start_ms + (strong[[0, -1]] + 1.5) * COLUMN_S * 1000
        start_ms = max(round(first) - COLUMN_REACH_MS, self.start_ms)
        end_ms = min(round(last) + COLUMN_REACH_MS, self.end_ms)
        if start_ms >= end_ms:  # in the repeats of a short recording
            start_ms, end_ms = self.start_ms, self.end_ms
        sounds = [
            one for one in self._sounds if one.end_ms > start_ms and one.start_ms < end_ms
        ] or self._sounds
        if not sounds:
            return Extent(start_ms, end_ms, 0, round(float(self._look.pictures[-1].hz.max())))
        sounds = sorted(sounds, key=lambda one: one.hz)
        sounds, side_hz = self._own_pitch(species, sounds, pitches if sure else dict(pitches))
        keys, sounds = {(one.start_ms, one.low_hz) for one in sounds}, _without_strays(sounds)
        starts, ends, lows, highs = zip(
            *((s.start_ms, s.end_ms, s.low_hz, s.high_hz) for s in sounds), strict=True
        )
        heard = Extent(
            max(min(starts), self.start_ms), max(ends), int(min(lows)), int(max(highs)), (), side_hz
        )
        noted = self._notes(species, keys)
        if noted is None:
            return heard
        if species in self._model.element_classes:
            return noted._replace(side_hz=side_hz)
        # Harsh and low parts of the song have no notes.
        low_hz = min(noted.low_hz, int(sounds[0].hz))
        high_hz = max(noted.high_hz, int(sounds[-1].hz))
        return noted._replace(low_hz=low_hz, high_hz=high_hz, side_hz=side_hz)

    def _notes(self, species: int, keys: set[tuple[int, float]]) -> Extent | None:
        records = self._segments.records
        pairs = records[["start", "low_hz"]][self._inside].tolist()
        rows = self._inside[np.array([pair in keys for pair in pairs], bool)]
        if not len(rows):
            return None
        rows = rows[records["level_db"][rows] > records["level_db"][rows].max() - NOTE_RANGE_DB]
        bird, model = self._model.element_classes.get(species), self._model.elements
        if bird is None:
            return extent_of(sounds_of(self._segments, rows), [None] * len(rows))
        scores = self._score(rows)
        fitting: NDArray[Any] = evidence(model.best_of_each_class(scores), records[rows])[0][:, bird]
        fitting = fitting >= min(np.log(MIN_NOTE_POSTERIOR), np.quantile(fitting, 1 - LEAST_KEPT))
        elements = scores[fitting, model.first[bird] : model.first[bird + 1]].argmax(1)
        return extent_of(sounds_of(self._segments, rows[fitting]), elements.tolist())

    def _own_pitch(
        self, species: int, sounds: list[Sound], pitches: dict[int, float]
    ) -> tuple[list[Sound], tuple[float, float]]:
        """Of sounds in the order of their pitch, those on the species' side of each wide gap, and that side."""
        if species in self._model.element_classes:  # it sings in the tracker's band, and knows its own notes
            return [one for one in sounds if one.hz >= TRACKED_HZ] or sounds, (TRACKED_HZ, np.inf)
        side_hz, probed = (0.0, np.inf), False
        while at := _widest_gap(sounds):
            split_hz = float(np.sqrt(sounds[at - 1].hz * sounds[at].hz))
            if species in pitches:
                below = pitches[species] < split_hz
            else:
                probed = True
                whole = self._look.logits([self.embeddings.mean(0)], np.array([species]))[0, 0]
                # The lighter side goes first, as that mostly settles it: the species does not need it.
                below = 2 * sum(one.weight for one in sounds[:at]) > sum(one.weight for one in sounds)
                if self._logit(species, split_hz, below) < whole - NEEDED_LOGITS:
                    below = not below
                    if self._logit(species, split_hz, below) < whole - NEEDED_LOGITS:
                        break
            sounds = sounds[:at] if below else sounds[at:]
            side_hz = (side_hz[0], split_hz) if below else (split_hz, side_hz[1])
        if probed:
            pitches.setdefault(species, sounds[len(sounds) // 2].hz)
        return sounds, side_hz

    def _logit(self, species: int, split_hz: float, keep_below: bool) -> float:
        """With the bands on the other side of the split replaced by their own background."""
        if (split_hz, keep_below) not in self._probes:
            planes = self._planes.copy()
            for picture, plane in zip(self._look.pictures, planes, strict=True):
                hidden = (picture.hz > split_hz) == keep_below
                plane[hidden] = _background(plane[hidden])
            self._probes[split_hz, keep_below] = self._look.embed(planes).mean(0)
        return float(self._look.logits([self._probes[split_hz, keep_below]], np.array([species]))[0, 0])


def _background(bands: Floats) -> Floats:
    """[bands, frames]: the quieter two thirds of each band, moved up to close the holes, and repeated."""
    frames = bands.shape[1]
    quiet = np.sort(np.argsort(bands, axis=1)[:, : frames * 2 // 3], axis=1)
    return np.take_along_axis(bands, np.tile(quiet, 2)[:, :frames], axis=1)


def _widest_gap(sounds: list[Sound]) -> int:
    """Where to split sounds that are in the order of their pitch, or 0 if nowhere."""
    total, below, best, widest = sum(one.weight for one in sounds), 0.0, 0, SPLIT_RATIO
    for at, (lower, upper) in enumerate(pairwise(sounds), 1):
        below += lower.weight
        # An owl under a chorus is a small share of the sound, and still a singer of its own.
        least = min(MIN_SIDE * total, LOW_SIDE) if lower.hz < TRACKED_HZ < upper.hz else MIN_SIDE * total
        if upper.hz > widest * lower.hz and least <= below <= total - least:
            best, widest = at, upper.hz / lower.hz
    return best


def _without_strays(sounds: list[Sound]) -> list[Sound]:
    """Of sounds in the order of their pitch, all but slight ones at either end."""
    weights = np.cumsum([one.weight for one in sounds])
    first, last = weights.searchsorted(np.array([STRAY_SHARE, 1 - STRAY_SHARE]) * weights[-1])
    return sounds[first : last + 1]
