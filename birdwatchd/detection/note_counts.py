"""The notes in each minute, whoever sings them: a measure of the chorus that needs no model of a species."""

import math
from collections import Counter

from birdwatchd.tracks.segments import Segments


class NoteCounter:
    def __init__(self) -> None:
        self._counts: Counter[int] = Counter()
        self._next = 0  # the first minute that has not been given whole

    def add(self, segments: Segments, origin_s: float) -> None:
        if len(segments):
            self._counts.update(((origin_s + segments.records["closed"] / 1000) // 60).astype(int).tolist())

    def take(self, now_s: float, ended: bool) -> list[tuple[int, int]]:
        """Each minute since the last call, with its notes."""
        # The tracker is up to a second behind the audio.
        end = math.ceil(now_s / 60) if ended else int(now_s - 1) // 60
        minutes, self._next = range(self._next, end), max(self._next, int(now_s) // 60 if ended else end)
        return [(minute, self._counts.pop(minute, 0)) for minute in minutes]
