"""Turns audio into evidence: short phrases of scored segments, each with its second look."""

from typing import Any, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from birdwatchd.audio.ring import Ring
from birdwatchd.detection.intake import PIECE_S, Piece
from birdwatchd.detection.sounds import Sounds, sounds_of, weigh
from birdwatchd.models.birdnet.look import BirdnetLook
from birdwatchd.models.looks.small import NetworkLook
from birdwatchd.models.looks.spectrogram import WINDOW_SAMPLES
from birdwatchd.models.model import Model
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats, Ints
from birdwatchd.tracks.segments import NO_SEGMENTS, Segments

# A phrase ends at a pause in the song, but no sooner than the one limit, and at the other in any case.
PAUSE_MS, MIN_PHRASE_MS, MAX_PHRASE_MS = 200, 560, 1040
TRACKER_LAG_MS = 8  # the tracker works in groups of frames
SEGMENT_FLOOR = 2e-3  # the least that one segment says for a class: it may be another singer's
MAX_SEGMENTS = 16  # of a phrase are scored: the weightiest. The others are mostly echo and distant chorus.
# A phrase is a candidate if the tracks find it more like a bird than like other sounds...
MIN_WEIGHT, MIN_MARGIN = 0.3, -1.0
# ...and either they point clearly to one species, or there has been no second look for a while.
CLEAR_WEIGHT, CLEAR_POSTERIOR, REST_MS = 2.0, -1.7, 1900
NO_EMBEDDING = np.empty(0, np.float32)


class Phrase(NamedTuple):
    """The segments that closed within a second or so."""

    end_ms: int
    sounds: Sounds  # [segments]
    weights: Floats  # [segments]: how much each one counts
    tracks: Floats  # [segments, classes]: log posteriors from the element model
    elements: Ints  # [segments, classes]: the one of each class that fits best
    look: Floats | None  # [classes]; None unless the tracks made the phrase a candidate
    embedding: Floats = NO_EMBEDDING
    earlier: tuple["Phrase", ...] = ()  # as the model's earlier generations score the same segments


def evidence(classes: Floats, records: NDArray[Any]) -> tuple[Floats, Floats]:
    """From log-likelihoods [segments, classes] to floored log posteriors, and each segment's weight."""
    odds = np.exp(np.maximum(classes - classes.max(1, keepdims=True), -20))
    return np.log(odds / odds.sum(1, keepdims=True) + SEGMENT_FLOOR), weigh(records)


class PhraseScorer:
    """Gives the same phrases however its audio is cut into blocks.

    `exact` turns off the shortcuts: every frame of every segment is scored, and every phrase gets a second look.
    """

    def __init__(self, model: Model, *, exact: bool = False) -> None:
        self._elements, self._exact = model.elements, exact
        self._generations = model.generations
        self._last_looks_ms = [-REST_MS] * len(self._generations)
        if exact:
            settings = msgspec.structs.replace(model.elements.settings, step=1)
            self._elements = msgspec.structs.replace(model.elements, settings=settings)
        self._ring = Ring((PIECE_S + 1) * RATE + WINDOW_SAMPLES)
        self._last_end_ms = -MIN_PHRASE_MS
        self._segments = NO_SEGMENTS  # some that have been scored, as neighbours, then those that wait
        self._scored = 0
        self._waiting = 0
        self._first_ms = self._due_ms = 0  # when the first that waits closed, and when its phrase ends

    @property
    def known_ms(self) -> int:
        """Every phrase that ends by then has been given."""
        return self._ring.end * 1000 // RATE - TRACKER_LAG_MS

    def process(self, piece: Piece) -> list[Phrase]:
        self._ring.write(piece.samples)
        cuts, now_ms = self._queue(piece.segments), self._ring.end * 1000 // RATE
        if self._waiting and (piece.last or now_ms >= self._due_ms + TRACKER_LAG_MS):
            cuts.append(self._cut(min(self._due_ms, now_ms)))
        return self._score(cuts)

    def _queue(self, closed: Segments) -> list[tuple[int, int]]:
        """Adds segments to those that wait. Returns the end and the size of each phrase that they complete."""
        if not len(closed):
            return []
        self._segments, cuts = Segments.join([self._segments, closed]), []
        for time in closed.records["closed"].tolist():
            if self._waiting and time > self._due_ms:
                cuts.append(self._cut(self._due_ms))
            if not self._waiting:
                self._first_ms = time
            self._waiting += 1
            self._due_ms = min(
                self._first_ms + MAX_PHRASE_MS, max(time + PAUSE_MS, self._last_end_ms + MIN_PHRASE_MS)
            )
        return cuts

    def _cut(self, end_ms: int) -> tuple[int, int]:
        count, self._waiting, self._last_end_ms = self._waiting, 0, end_ms
        return end_ms, count

    def _score(self, cuts: list[tuple[int, int]]) -> list[Phrase]:
        if not cuts:
            return []
        end = len(self._segments) - self._waiting
        segments, first = self._segments.between(0, end), self._scored
        self._scored = min(end, self._elements.settings.neighbours)
        self._segments = self._segments.between(end - self._scored, len(self._segments))

        slightness, most, kept = -weigh(segments.records), None if self._exact else MAX_SEGMENTS, []
        for _, count in cuts:
            kept.append(first + np.sort(slightness[first : first + count].argsort(kind="stable")[:most]))
            first += count
        chosen = np.concatenate(kept)
        frames, sounds = self._elements.frames(segments, chosen), sounds_of(segments, chosen)
        embeddings: dict[int, Floats] = {}  # by time: the generations share them
        generations = []
        for number, (model, _, _) in enumerate(self._generations):
            elements = model.score(*frames)
            tracks, weights = evidence(model.best_of_each_class(elements), segments.records.take(chosen))
            best, phrases, first = model.best_elements(elements), [], 0
            for (end_ms, _), part in zip(cuts, kept, strict=True):
                own = slice(first, first := first + len(part))
                looked = self._is_candidate(number, end_ms, weights[own], tracks[own])
                look = self._look(number, end_ms, embeddings) if looked else (None, NO_EMBEDDING)
                phrases.append(Phrase(end_ms, sounds[own], weights[own], tracks[own], best[own], *look))
            generations.append(phrases)
        if len(generations) == 1:
            return phrases
        return [newest._replace(earlier=tuple(rest)) for newest, *rest in zip(*generations, strict=True)]

    def _is_candidate(self, generation: int, end_ms: int, weights: Floats, tracks: Floats) -> bool:
        if self._exact or self._generations[generation].look is None:
            return True
        weight = float(weights.sum())
        *birds, _, sounds = (weights @ tracks / weight).tolist()
        clear = weight > CLEAR_WEIGHT and max(birds) > CLEAR_POSTERIOR
        rested = end_ms - self._last_looks_ms[generation] >= REST_MS
        return weight > MIN_WEIGHT and max(birds) - sounds > MIN_MARGIN and (clear or rested)

    def _look(self, generation: int, end_ms: int, embeddings: dict[int, Floats]) -> tuple[Floats, Floats]:
        """Its scores, and its embedding."""
        look = self._generations[generation].look
        if look is None:
            return np.zeros(len(self._elements.repertoires), np.float32), NO_EMBEDDING
        self._last_looks_ms[generation], end = end_ms, end_ms * RATE // 1000
        assert not isinstance(look, BirdnetLook)
        if not isinstance(look, NetworkLook):
            return look.scores(self._ring.read(end - WINDOW_SAMPLES, end)), NO_EMBEDDING
        if end_ms not in embeddings:
            embeddings[end_ms] = look.embed(self._ring.read(end - WINDOW_SAMPLES, end))
        return look.classify(embeddings[end_ms]), embeddings[end_ms]
