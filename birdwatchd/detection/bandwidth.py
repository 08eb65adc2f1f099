"""The highest pitch that some audio really carries, and the doubt that a narrow band casts on a candidate.

The lower edge of a high song can sound like the whole song of another bird.
"""

import math
from collections import deque
from typing import Any

import numpy as np
import soxr
from numpy.typing import NDArray

from birdwatchd.detection.candidates import Candidate, confidence_of
from birdwatchd.detection.intake import Piece
from birdwatchd.detection.sounds import weigh
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats

FULL_HZ = 10_000  # no model loses a bird to a limit above this
FRAME, FRAME_MS, FRAMES = 512, 250, 24  # a frame is taken every FRAME_MS, and the last so many are judged
KEPT_MS, RENEWAL_MS = 28_000, 8000
BIN_HZ = RATE / FRAME
LOWEST_TOP_HZ, BAND_FROM_HZ = 1800, 1000
# A filter's edge: the noise falls by CLIFF_DB within SLOPE_HZ, and stays so far under all that is below it.
CLIFF_DB, SLOPE_HZ, EDGE_DB = 15, 900, 10
_WINDOW = np.kaiser(FRAME, 14).astype(np.float32)

NARROW_HZ, WIDE_HZ = 5500, 8000  # under the first the doubt counts in full, and over the second not at all
# The log odds that a candidate loses for the notes of its last seconds, and if all of them reach the band's top.
DOUBT, DOUBT_AT_TOP, TOP_SHARE, NOTES_MS, SLIGHT_WEIGHT = 0.6, 2.5, 0.88, 3000, 0.5


def top_of(frames: Floats) -> float:
    """[frames, FRAME] at RATE -> the top of their band in Hz, or FULL_HZ."""
    frames = frames[np.isfinite(frames).all(1) & (np.ptp(frames, axis=1) > 0)]
    if len(frames) < 3:
        return FULL_HZ
    levels = 20 * np.log10(abs(np.fft.rfft(frames * _WINDOW)) + 1e-15).mean(0)
    noise = np.convolve(levels, np.ones(5) / 5, "same")[:-10]
    first, slope = round(BAND_FROM_HZ / BIN_HZ), round(SLOPE_HZ / BIN_HZ)
    below = np.minimum.accumulate(noise[first:])
    above = np.maximum.accumulate(noise[: first - 1 : -1])[::-1]
    # What is above must be well under the least of what is below, and the fall must be steep.
    edges = np.flatnonzero(below[:-slope] - above[slope:] > CLIFF_DB)
    edges = edges[(edges + first) * BIN_HZ >= LOWEST_TOP_HZ]
    if not len(edges):
        return FULL_HZ
    top = edges[0] + np.argmax(below[edges[0] :] < below[edges[0]] - EDGE_DB)
    return min(round(int(top + first) * BIN_HZ, -2), FULL_HZ)


def top_of_recording(samples: Floats, rate: float) -> float:
    """Of some seconds of mono audio."""
    samples = soxr.resample(samples, rate, RATE)
    frames = samples[: len(samples) // FRAME * FRAME].reshape(-1, FRAME)
    return min(top_of(frames), rate / 2)


class BandMeter:
    """Follows one run of audio. It does no work until it is asked, and its answers do not depend on blocks."""

    def __init__(self, source_rate: float) -> None:
        self._most_hz = min(source_rate / 2, FULL_HZ)
        self._frames: deque[Floats] = deque(maxlen=KEPT_MS // FRAME_MS)
        self._count = self._position = 0
        self._part = np.empty(FRAME, np.float32)
        self._known = -1, 0.0
        self._notes: deque[NDArray[Any]] = deque()

    def add(self, piece: Piece) -> None:
        oldest_ms = self._position * 1000 // RATE - 2 * NOTES_MS
        while self._notes and self._notes[0]["closed"][-1] < oldest_ms:
            self._notes.popleft()
        if len(piece.segments):
            self._notes.append(piece.segments.records)
        self._take_frames(piece.samples)

    def _take_frames(self, samples: Floats) -> None:
        step, first, self._position = FRAME_MS * RATE // 1000, self._position, self._position + len(samples)
        while (start := self._count * step) < self._position:
            part = samples[max(start - first, 0) : start + FRAME - first]
            self._part[max(first - start, 0) :][: len(part)] = part
            if start + FRAME > self._position:
                break
            self._frames.append(self._part.copy())
            self._count += 1

    def top_hz(self, at_ms: int | None = None) -> float:
        """At a time within the last piece, or at its end."""
        count = self._count if at_ms is None else min(at_ms // FRAME_MS, self._count)
        if count > (renewal := RENEWAL_MS // FRAME_MS):
            count -= count % renewal
        if count != self._known[0]:
            end = len(self._frames) - (self._count - count)
            frames = np.array(list(self._frames)[max(end - FRAMES, 0) : end]).reshape(-1, FRAME)
            self._known = count, min(top_of(frames), self._most_hz)
        return self._known[1]

    def doubted(self, one: Candidate) -> Candidate:
        """A candidate of the last piece, with the confidence that is left to it."""
        top_hz = self.top_hz(one.at_ms)
        if top_hz >= WIDE_HZ or not self._notes or not one.confidence:
            return one
        notes = np.concatenate(self._notes)
        notes = notes[(notes["closed"] > one.at_ms - NOTES_MS) & (notes["closed"] <= one.at_ms)]
        weights, at_top = weigh(notes), notes["high_hz"] > TOP_SHARE * top_hz
        doubt = float(weights @ (DOUBT + DOUBT_AT_TOP * at_top) / (weights.sum() + SLIGHT_WEIGHT))
        doubt *= min((WIDE_HZ - top_hz) / (WIDE_HZ - NARROW_HZ), 1)
        return one._replace(confidence=confidence_of(math.log(one.confidence / (1 - one.confidence)) - doubt))
