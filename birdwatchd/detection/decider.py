"""Turns the candidates that pass their limits into detections."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from birdwatchd.detection.bouts import Bouts, Candidate
from birdwatchd.detection.phrases import Phrase
from birdwatchd.detection.records import Detection, Note
from birdwatchd.models.model import Model
from birdwatchd.models.species import Target, find_species
from birdwatchd.tracks.segments import SEGMENT

MAX_CONFIDENCE = 0.999  # no calibration set is large enough to promise more
# The second look speaks for every segment of a phrase. These keep noise and other singers out of the notes.
MIN_NOTE_POSTERIOR, NOTE_RANGE_DB = math.log(0.05), 22


class Decider:
    def __init__(self, model: Model, targets: Sequence[Target] | None) -> None:
        self._model = model
        self._bouts = Bouts(model.calibration)
        self.set_targets(targets)

    def set_targets(self, targets: Sequence[Target] | None) -> None:
        """None is all of the model's species."""
        model = self._model
        if targets is None:
            targets = [Target(one.scientific_name) for one in model.species]
        known = {one.scientific_name: one for one in model.species}
        self._targets = {
            model.birds.index(known.get(t.species) or find_species(t.species, model.species)): t
            for t in targets
        }

    def close(self) -> None:
        self._bouts.close()

    def decide(self, phrases: Iterable[Phrase]) -> list[Detection]:
        detections = []
        for phrase in phrases:
            for candidate in self._bouts.add(phrase, self._targets):
                confidence = self._confidence(candidate)
                if self._passes(candidate, confidence):
                    self._bouts.reported.add(candidate.bird)
                    detections.append(self._detection(candidate, confidence))
        return detections

    def _confidence(self, candidate: Candidate) -> float:
        calibration = self._model.calibration
        log_odds = candidate.cues @ calibration.cue_weights + calibration.offsets[candidate.bird]
        return min(round((1 + math.tanh(log_odds / 2)) / 2, 3), MAX_CONFIDENCE)

    def _passes(self, candidate: Candidate, confidence: float) -> bool:
        target = self._targets[candidate.bird]
        least = target.min_confidence
        if least is None:
            least = self._model.birds[candidate.bird].min_confidence if target.threshold is None else 0
        over_threshold = target.threshold is None or round(candidate.score, 2) >= target.threshold
        return candidate.margin > 0 and confidence >= least and over_threshold

    def _detection(self, candidate: Candidate, confidence: float) -> Detection:
        model, phrases = self._model, candidate.phrases
        first, end = model.elements.first[candidate.bird : candidate.bird + 2]
        records = np.concatenate([s.records for s in phrases], dtype=SEGMENT)
        fitting = np.concatenate([s.tracks[:, candidate.bird] for s in phrases]) > MIN_NOTE_POSTERIOR
        own = candidate.own & fitting if (candidate.own & fitting).any() else candidate.own
        own = own & (records["level_db"] > records["level_db"][own].max() - NOTE_RANGE_DB)
        elements = np.concatenate([s.elements[:, first:end] for s in phrases])[own].argmax(1)
        columns = (
            records[name][own].astype(int).tolist() for name in ("start", "frames", "low_hz", "high_hz")
        )
        rows = sorted(zip(*columns, elements.tolist(), strict=True))
        start = rows[0][0]
        notes = tuple(Note((at - start) / 1000, frames / 1000, *rest) for at, frames, *rest in rows)
        return Detection(
            species=model.birds[candidate.bird],
            model=model.id,
            start_s=start / 1000,
            end_s=max(at + frames for at, frames, *_ in rows) / 1000,
            confidence=confidence,
            score=round(candidate.score, 2),
            low_hz=min(note.low_hz for note in notes),
            high_hz=max(note.high_hz for note in notes),
            notes=notes,
        )
