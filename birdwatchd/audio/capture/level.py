"""Whether a source's signal is usable: its level, a dead input, or constant clipping.

Each channel is judged alone, and about its own mean: an I2S microphone rests far from zero.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

WINDOW_S = 3.0
STRIDE = 3  # one block in this many is looked at: all of them would be a fifth of an idle daemon's work
FULL_SCALE = 0.99
CLIPPING_SHARE = 0.8  # of the time; a close bird that clips now and then is no fault
FLOOR_DBFS = -140.0
DEAD_VALUES = 5  # a converter with nothing at its input flickers by a step or two
DEAD_SWING = 0.05  # more than those steps at 8 bits; a loud test tone may have as few values
DEAD_DBFS = -120.0  # under any microphone's own noise


Signal = Literal["ok", "silent", "clipping"]
ADVICE = {
    "silent": "the signal is a flat line: is the input muted, or its cable out?",
    "clipping": "the signal is at full scale nearly all the time: turn the gain down",
}
_BEST_FIRST: tuple[Signal, ...] = ("ok", "clipping", "silent")


class Level(NamedTuple):
    """Of the loudest channel that works."""

    state: Signal
    rms_dbfs: float
    peak_dbfs: float
    channels: tuple[Signal, ...]  # the state of each


def _dbfs(amplitude: float) -> float:
    return round(max(FLOOR_DBFS, 20 * math.log10(amplitude)), 1) if 0 < amplitude < math.inf else FLOOR_DBFS


class _Channel:
    def __init__(self) -> None:
        self._seen_s = self._clipped_s = self._energy = self._peak = 0.0
        self._varies = False

    def look(self, samples: np.ndarray, seconds: float) -> None:
        low, high = float(samples.min()), float(samples.max())
        self._seen_s += seconds
        if not 0 < high - low < math.inf:
            return
        mean = float(samples.sum()) / len(samples)
        centred = samples - mean
        self._peak = max(self._peak, mean - low, high - mean)
        self._energy += float(centred.dot(centred)) / len(samples) * seconds
        if max(-low, high) >= FULL_SCALE:
            self._clipped_s += seconds
        self._varies = (
            self._varies
            or high - low > DEAD_SWING
            or int(np.count_nonzero(np.diff(np.sort(samples)))) >= DEAD_VALUES
        )

    def level(self) -> Level:
        rms_dbfs = _dbfs(math.sqrt(self._energy / self._seen_s))
        state: Signal = "ok"
        if not self._varies or rms_dbfs < DEAD_DBFS:
            state = "silent"
        elif self._clipped_s >= CLIPPING_SHARE * self._seen_s:
            state = "clipping"
        return Level(state, rms_dbfs, _dbfs(self._peak), ())


class LevelMeter:
    def __init__(self, channel: int | None = None) -> None:
        """With `channel`, counted from 1, the others do not count."""
        self._pinned = channel
        self._channels: list[_Channel] = []

    def add(self, frames: np.ndarray, seconds: float) -> Level | None:
        """Takes (frames, channels). Returns the level whenever a window is full."""
        if len(self._channels) != frames.shape[1]:
            self._channels = [_Channel() for _ in frames.T]
            self._blocks, self._seconds = 0, 0.0
        if self._blocks % STRIDE == 0:
            for channel, samples in zip(self._channels, np.ascontiguousarray(frames.T), strict=True):
                channel.look(samples, seconds)
        self._blocks += 1
        self._seconds += seconds
        if self._seconds < WINDOW_S:
            return None
        levels = [channel.level() for channel in self._channels]
        self._channels = []
        pinned = levels[self._pinned - 1 : self._pinned] if self._pinned else []
        best = min(pinned or levels, key=lambda one: (_BEST_FIRST.index(one.state), -one.rms_dbfs))
        return best._replace(channels=tuple(one.state for one in levels))
