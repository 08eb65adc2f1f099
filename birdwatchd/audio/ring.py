"""The last seconds of audio."""

import numpy as np

from birdwatchd.tracks.binding import Floats


class Ring:
    """Positions count all the samples ever written."""

    def __init__(self, capacity: int) -> None:
        self._buffer = np.zeros(capacity, np.float32)
        self._start = self.end = 0

    def resize(self, capacity: int) -> None:
        if capacity != len(self._buffer):
            held = self.read(0, self.end)
            self._buffer = np.zeros(capacity, np.float32)
            self._start = self.end = self.end - len(held)
            self.write(held)

    def write(self, samples: Floats) -> None:
        self.end += len(samples)
        capacity = len(self._buffer)
        kept = samples[max(len(samples) - capacity, 0) :]
        at = (self.end - len(kept)) % max(capacity, 1)
        before_wrap = min(len(kept), capacity - at)
        self._buffer[at : at + before_wrap] = kept[:before_wrap]
        self._buffer[: len(kept) - before_wrap] = kept[before_wrap:]

    def read(self, start: int, end: int) -> Floats:
        """A copy of as much of that span as is held."""
        capacity = len(self._buffer)
        start, end = max(start, self.end - capacity, self._start), min(end, self.end)
        at, count = start % max(capacity, 1), max(end - start, 0)
        return np.concatenate([self._buffer[at : at + count], self._buffer[: max(at + count - capacity, 0)]])
