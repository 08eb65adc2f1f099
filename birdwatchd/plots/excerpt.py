"""A part of a recording, with the tracks and detections that `analyze` finds in it."""

from collections.abc import Callable
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio.files import open_audio
from birdwatchd.audio.times import recording_time
from birdwatchd.detection.candidates import MAX_BOUT_MS, Candidate
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.intake import Piece
from birdwatchd.detection.light.bouts import EVIDENCE_MS
from birdwatchd.detection.records import Detection
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import InputError
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import KHZ, Segments

_BLOCK_S = 5
_MARGIN_S = EVIDENCE_MS / 1000 + 2  # a note may be judged this much later
_LEAST_CONFIDENCE = 0.3  # at which later notes take the colour of a bird that has been detected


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


class _Observer:
    """Keeps what the engine meets from `start_s` on."""

    def __init__(self, start_s: float, end_s: float) -> None:
        self._first, self._end = round(start_s * RATE), round(end_s * RATE)
        self.position = 0
        self.samples: list[np.ndarray] = []
        self.segments: list[Segments] = []
        self.candidates: list[Detection] = []

    def on_piece(self, piece: Piece) -> None:
        first, self.position = self.position, self.position + len(piece.samples)
        if self.position > self._first:
            self.samples.append(piece.samples[max(0, self._first - first) : max(0, self._end - first)])
            self.segments.append(piece.segments)

    def on_candidate(self, candidate: Candidate, describe: Callable[[Candidate], Detection]) -> None:
        if self.position > self._first and candidate.confidence >= _LEAST_CONFIDENCE:
            self.candidates.append(describe(candidate))


def read_excerpt(path: Path, model: Model, scope: Scope, start_s: float, end_s: float) -> Excerpt:
    """Listens from the start of the file, as a bout depends on what came before, but keeps only the part."""
    seen = _Observer(start_s, end_s)
    with open_audio(path) as audio:
        engine = Engine(model, audio.rate, scope.for_recording(path, recording_time(path, audio)))
        engine.on_piece, engine.on_candidate = seen.on_piece, seen.on_candidate
        blocks = takewhile(lambda _: engine.position_s <= end_s + _MARGIN_S, audio.blocks(_BLOCK_S))
        detections = list(engine.run(blocks))
    if not sum(map(len, seen.samples)):
        raise InputError(f"{path}: it ends at {engine.position_s:.1f} s, so there is nothing to draw")
    singers = _singers(seen.candidates, detections)
    tracks = [
        Track(start / 1000, segments.track(index)[:, KHZ], singers.get((start, frames, int(low_hz))))
        for segments in seen.segments
        for index, (start, frames, low_hz) in enumerate(
            segments.records[["start", "frames", "low_hz"]].tolist()
        )
        if start + frames > start_s * 1000 and start < end_s * 1000
    ]
    shown = [one for one in detections if one.end_s > start_s and one.start_s < end_s]
    return Excerpt(start_s, np.concatenate(seen.samples), tracks, shown)


def _singers(candidates: list[Detection], detections: list[Detection]) -> dict[tuple[int, int, int], Species]:
    """By a segment's start, frames and lowest Hz.

    A detection ends as soon as the evidence suffices, so the notes of its species' later candidates count too.
    """
    later = [
        one
        for one in sorted(candidates, key=lambda one: one.confidence)
        if any(
            one.species == found.species and found.start_s <= one.end_s <= found.end_s + MAX_BOUT_MS / 1000
            for found in detections
        )
    ]
    return {
        (round((one.start_s + note.offset_s) * 1000), round(note.duration_s * 1000), note.low_hz): one.species
        for one in later + detections
        for note in one.notes
    }
