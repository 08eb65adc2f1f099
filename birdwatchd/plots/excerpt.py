"""A part of a recording, with the tracks and detections that `analyze` finds in it."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio.files import open_audio
from birdwatchd.detection.bouts import EVIDENCE_MS, MAX_BOUT_MS
from birdwatchd.detection.decider import Decider
from birdwatchd.detection.phrases import Phrase, PhraseScorer
from birdwatchd.detection.records import Detection
from birdwatchd.errors import InputError
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species, Target
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import KHZ
from birdwatchd.tracks.tracker import Tracker

_BLOCK_S = 5
_MARGIN_S = EVIDENCE_MS / 1000 + 2  # a note may be judged this much later


class Track(NamedTuple):
    start_s: float
    khz: np.ndarray  # for each millisecond
    species: Species | None


class Excerpt(NamedTuple):
    start_s: float
    samples: np.ndarray  # at RATE
    tracks: list[Track]
    detections: list[Detection]

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / RATE


def _listen(path: Path, model: Model) -> Iterator[tuple[int, np.ndarray, list[Phrase]]]:
    """For each block: its first sample, its samples as the engine resampled them, and the new evidence."""
    with open_audio(path) as audio:
        scorer, first = PhraseScorer(model, audio.rate), 0
        for block in audio.blocks(_BLOCK_S):
            phrases = scorer.process(block)
            yield first, scorer.ring.read(first, scorer.ring.end), phrases
            first = scorer.ring.end
        phrases = scorer.flush()
        yield first, scorer.ring.read(first, scorer.ring.end), phrases


def read_excerpt(
    path: Path, model: Model, targets: Sequence[Target] | None, start_s: float, end_s: float
) -> Excerpt:
    """Listens from the start of the file, as a bout depends on what came before, but keeps only the part."""
    # The scorer keeps no frames, so a second tracker finds the same segments again.
    decider, tracker = Decider(model, targets), Tracker(model.tracker)
    parts, found, evidence, detections = [], [], [], []
    for first, samples, phrases in _listen(path, model):
        closed = tracker.process(samples)
        detections += decider.decide(phrases)
        if first + len(samples) > start_s * RATE:
            parts.append(samples[max(0, round(start_s * RATE) - first) : max(0, round(end_s * RATE) - first)])
            found.append(closed)
            evidence += phrases
        if first > (end_s + _MARGIN_S) * RATE:
            break
    if not sum(map(len, parts)):
        raise InputError(
            f"{path}: it ends at {(first + len(samples)) / RATE:.1f} s, so there is nothing to draw"
        )
    singers = _singers(model, evidence, detections)
    tracks = [
        Track(start / 1000, segments.track(index)[:, KHZ], singers.get((start, frames, int(low_hz))))
        for segments in [*found, tracker.flush()]
        for index, (start, frames, low_hz) in enumerate(
            segments.records[["start", "frames", "low_hz"]].tolist()
        )
        if start + frames > start_s * 1000 and start < end_s * 1000
    ]
    shown = [one for one in detections if one.end_s > start_s and one.start_s < end_s]
    return Excerpt(start_s, np.concatenate(parts), tracks, shown)


def _singers(
    model: Model, evidence: list[Phrase], detections: list[Detection]
) -> dict[tuple[int, int, int], Species]:
    """By a segment's start, frames and lowest Hz.

    A detection ends as soon as the evidence suffices, so the notes that follow it take its species too, where
    they fit it best.
    """
    singers = {}
    for phrase in evidence:
        singing = {
            model.birds.index(one.species): one.species
            for one in detections
            if one.start_s * 1000 <= phrase.end_ms <= one.end_s * 1000 + MAX_BOUT_MS
        }
        best = phrase.tracks.argmax(axis=1).tolist()  # the second look would give all of them to the loudest
        for (start, frames, low_hz), bird in zip(
            phrase.records[["start", "frames", "low_hz"]].tolist(), best, strict=True
        ):
            if bird in singing:
                singers[start, frames, int(low_hz)] = singing[bird]
    for one in detections:
        for note in one.notes:
            singers[
                round((one.start_s + note.offset_s) * 1000), round(note.duration_s * 1000), note.low_hz
            ] = one.species
    return singers
