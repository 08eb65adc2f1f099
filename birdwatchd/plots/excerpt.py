"""A part of a recording, with the tracks and detections that `analyze` finds in it."""

import math
import sys
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

import numpy as np

from birdwatchd.audio.files import AudioFile, open_audio
from birdwatchd.audio.times import recording_time
from birdwatchd.detection.bouts.open_bout import REVIEW_MS
from birdwatchd.detection.engine import Engine
from birdwatchd.detection.intake import Piece
from birdwatchd.detection.records import Bout
from birdwatchd.detection.scope import Scope
from birdwatchd.errors import InputError, UsageError
from birdwatchd.models.model import Model
from birdwatchd.models.species import Species
from birdwatchd.tracks import RATE
from birdwatchd.tracks.segments import KHZ, Segments

DEFAULT_S, MAX_S = 60, 300  # of a picture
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
    segments: list[Segments]  # that the tracks come from

    @property
    def end_s(self) -> float:
        return self.start_s + len(self.samples) / RATE


class _Observer:
    """Keeps what the engine meets from `start_s` on."""

    def __init__(self, start_s: float, end_s: float, keeps_samples: bool) -> None:
        self._first, self._end = round(start_s * RATE), round(min(end_s * RATE, sys.maxsize))
        self._keeps_samples = keeps_samples
        self.position = 0
        self.samples: list[np.ndarray] = [np.empty(0, np.float32)]
        self.segments: list[Segments] = []

    def on_piece(self, piece: Piece) -> None:
        first, self.position = self.position, self.position + len(piece.samples)
        if self.position > self._first and first < self._end + RATE:
            self.segments.append(piece.segments)
            if self._keeps_samples:
                self.samples.append(piece.samples[max(0, self._first - first) : max(0, self._end - first)])


def plot_end_s(start_s: float, end_s: float | None) -> float:
    end_s = start_s + DEFAULT_S if end_s is None else end_s
    if start_s < 0 or not 0 < end_s - start_s <= MAX_S:
        raise UsageError(f"the end must come after the start, by {MAX_S} s at most")
    return end_s


def read_excerpt(
    path: Path,
    model: Model,
    scope: Scope,
    start_s: float = 0,
    end_s: float = math.inf,
    *,
    channel: int | None = None,
    keeps_samples: bool = True,
) -> Excerpt:
    with open_audio(path, channel) as audio:
        scope = scope.for_recording(path, recording_time(path, audio))
        return excerpt_of(audio, model, scope, start_s, end_s, keeps_samples=keeps_samples)


def excerpt_of(
    audio: AudioFile,
    model: Model,
    scope: Scope,
    start_s: float = 0,
    end_s: float = math.inf,
    *,
    keeps_samples: bool = True,
) -> Excerpt:
    """Listens from the start of the audio, as a bout depends on what came before, but keeps only the part."""
    seen, engine = _Observer(start_s, end_s, keeps_samples), Engine(model, audio.rate, scope)
    engine.on_piece = seen.on_piece

    def matters(_: np.ndarray) -> bool:
        return engine.position_s <= end_s + _MARGIN_S or any(
            one.start_s < end_s for one in engine.open_bouts()
        )

    detections = sorted(engine.run(takewhile(matters, audio.blocks(_BLOCK_S))), key=lambda one: one.start_s)
    samples = np.concatenate(seen.samples)
    if keeps_samples and not len(samples):
        raise InputError(f"the audio ends at {engine.position_s:.1f} s, so there is nothing to draw")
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
    return Excerpt(start_s, samples, tracks, shown, seen.segments)


def _singers(bouts: list[Bout]) -> dict[tuple[int, int, int], Species]:
    """By a segment's start, frames and lowest Hz. One that two bouts claim goes to the surer."""
    return {
        (round((one.start_s + note.offset_s) * 1000), round(note.duration_s * 1000), note.low_hz): one.species
        for one in sorted(bouts, key=lambda one: one.confidence)
        for note in one.notes
    }
