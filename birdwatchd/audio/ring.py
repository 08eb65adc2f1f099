"""The last seconds of audio."""

import numpy as np

from birdwatchd.tracks.binding import Floats


class Ring:
    """Positions count all the samples ever written."""

    def __init__(self, capacity: int) -> None:
        self._buffer = np.zeros(capacity, np.float32)
        self._start = self.end = 0

    def skip(self, count: int) -> None:
        """Passes over samples without keeping them. Nothing before them can be read any more."""
        self._start = self.end = self.end + count

    def write(self, samples: Floats) -> None:
        self.end += len(samples)
        capacity = len(self._buffer)
        kept = samples[-capacity:]
        at = (self.end - len(kept)) % capacity
        before_wrap = min(len(kept), capacity - at)
        self._buffer[at : at + before_wrap] = kept[:before_wrap]
        self._buffer[: len(kept) - before_wrap] = kept[before_wrap:]

    def read(self, start: int, end: int) -> Floats:
        """A copy of as much of that span as is held."""
        capacity = len(self._buffer)
        start, end = max(start, self.end - capacity, self._start), min(end, self.end)
        at, count = start % capacity, max(end - start, 0)
        return np.concatenate([self._buffer[at : at + count], self._buffer[: max(at + count - capacity, 0)]])
