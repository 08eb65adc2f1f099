"""A part of a recording, with the tracks and detections that `analyze` finds in it."""

from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio.files import open_audio
from birdwatchd.audio.times import recording_time
from birdwatchd.detection.bouts import REVIEW_MS
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.intake import Piece
from birdwatchd.detection.records import Bout
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import InputError
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import KHZ, Segments

_BLOCK_S = 5
_MARGIN_S = REVIEW_MS / 1000  # a note may be judged this much later


class Track(NamedTuple):
    start_s: float
    khz: np.ndarray  # for each millisecond
    species: Species | None


class Excerpt(NamedTuple):
    start_s: float
    samples: np.ndarray  # at RATE
    tracks: list[Track]
    detections: list[Bout]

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

    def on_piece(self, piece: Piece) -> None:
        first, self.position = self.position, self.position + len(piece.samples)
        if self.position > self._first and first < self._end + RATE:
            self.samples.append(piece.samples[max(0, self._first - first) : max(0, self._end - first)])
            self.segments.append(piece.segments)


def read_excerpt(path: Path, model: Model, scope: Scope, start_s: float, end_s: float) -> Excerpt:
    """Listens from the start of the file, as a bout depends on what came before, but keeps only the part."""
    seen = _Observer(start_s, end_s)
    with open_audio(path) as audio:
        engine = Engine(model, audio.rate, scope.for_recording(path, recording_time(path, audio)))
        engine.on_piece = seen.on_piece

        def matters(_: np.ndarray) -> bool:
            return engine.position_s <= end_s + _MARGIN_S or any(
                one.start_s < end_s for one in engine.open_bouts()
            )

        detections = sorted(
            engine.run(takewhile(matters, audio.blocks(_BLOCK_S))), key=lambda one: one.start_s
        )
    if not sum(map(len, seen.samples)):
        raise InputError(f"{path}: it ends at {engine.position_s:.1f} s, so there is nothing to draw")
    singers = _singers(detections)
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


def _singers(bouts: list[Bout]) -> dict[tuple[int, int, int], Species]:
    """By a segment's start, frames and lowest Hz. One that two bouts claim goes to the surer."""
    return {
        (round((one.start_s + note.offset_s) * 1000), round(note.duration_s * 1000), note.low_hz): one.species
        for one in sorted(bouts, key=lambda one: one.confidence)
        for note in one.notes
    }
