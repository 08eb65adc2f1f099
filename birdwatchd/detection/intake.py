"""What every model needs of a run of unbroken audio: its last seconds, its samples at RATE, and its segments."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr

from birdwatchd.audio.ring import Ring
from birdwatchd.models.birdnet.look import RATE as FULL_RATE
from birdwatchd.tracks import RATE
from birdwatchd.tracks.binding import Floats
from birdwatchd.tracks.segments import Segments
from birdwatchd.tracks.tracker import Tracker, TrackerSettings

PIECE_S = 10  # of a long block at a time, so that a ring still holds the window of the piece's first look
_NOTHING = np.empty(0, np.float32)


class Piece(NamedTuple):
    samples: Floats  # at RATE
    segments: Segments  # those that they close, timed from the start of the run
    last: bool = False  # the audio ends here, or breaks off


class _Resampler:
    def __init__(self, rate: float, wanted: float) -> None:
        self._stream = None if rate == wanted else soxr.ResampleStream(rate, wanted, 1, quality="MQ")

    def __call__(self, samples: Floats, last: bool) -> Floats:
        return self._stream.resample_chunk(samples, last) if self._stream else samples


class Intake:
    """A gap ends an intake, so nothing in one is from before a gap.

    The ring keeps all of the source's band, up to that of FULL_RATE. A slower source is kept as it comes, and
    only what is read is resampled.
    """

    def __init__(self, rate: float, settings: TrackerSettings, piece_s: int = PIECE_S) -> None:
        self._piece_s = piece_s
        self._rate, self._ring_rate = rate, min(rate, FULL_RATE)
        self._for_ring, self._for_tracker = (
            _Resampler(rate, self._ring_rate),
            _Resampler(self._ring_rate, RATE),
        )
        self._ring, self._tracker = Ring(0), Tracker(settings)

    def keep(self, seconds: float) -> None:
        """Sets how much audio the ring holds from now on, which at first is none."""
        self._ring.resize(round(seconds * self._ring_rate))

    def process(self, samples: Floats) -> Iterator[Piece]:
        size = int(self._piece_s * self._rate)
        for first in range(0, len(samples), size):
            yield self._take(np.asarray(samples[first : first + size], np.float32), last=False)

    def flush(self) -> Piece:
        samples, segments, _ = self._take(_NOTHING, last=True)
        return Piece(samples, Segments.join([segments, self._tracker.flush()]), last=True)

    def _take(self, samples: Floats, last: bool) -> Piece:
        kept = self._for_ring(samples, last)
        self._ring.write(kept)
        tracked = self._for_tracker(kept, last)
        return Piece(tracked, self._tracker.process(tracked))

    def audio(self, start_s: float, end_s: float) -> Floats:
        """As much of that span as the ring holds, at FULL_RATE."""
        samples = self._ring.read(round(start_s * self._ring_rate), round(end_s * self._ring_rate))
        return samples if self._ring_rate == FULL_RATE else soxr.resample(samples, self._ring_rate, FULL_RATE)
