"""Whether a source's signal is usable: its level, a flat line, or constant clipping."""

import math
from typing import Literal, NamedTuple

import numpy as np

WINDOW_S = 3.0
STRIDE = 3  # one block in this many is looked at: all of them would be a fifth of an idle daemon's work
FULL_SCALE = 0.99
CLIPPING_SHARE = 0.8  # of the time; a close bird that clips now and then is no fault
FLOOR_DBFS = -140.0


Signal = Literal["ok", "silent", "clipping"]
ADVICE = {
    "silent": "the signal is a flat line: is the input muted, or its cable out?",
    "clipping": "the signal is at full scale nearly all the time: turn the gain down",
}


class Level(NamedTuple):
    state: Signal
    rms_dbfs: float
    peak_dbfs: float


def _dbfs(amplitude: float) -> float:
    return round(max(FLOOR_DBFS, 20 * math.log10(amplitude)), 1) if 0 < amplitude < math.inf else FLOOR_DBFS


class LevelMeter:
    def __init__(self) -> None:
        self._restart()

    def _restart(self) -> None:
        self._blocks = 0
        self._seconds = self._seen_s = self._clipped_s = self._energy = self._peak = 0.0
        self._varies = False

    def _look(self, frames: np.ndarray, seconds: float) -> None:
        samples = frames.ravel()
        low, high = float(samples.min()), float(samples.max())
        peak = max(-low, high)
        self._seen_s += seconds
        self._peak = max(self._peak, peak)
        self._energy += float(samples.dot(samples)) / len(samples) * seconds
        if peak >= FULL_SCALE:
            self._clipped_s += seconds
        # A dead input may rest at a different offset on each channel.
        self._varies = self._varies or (high > low and bool((frames != frames[0]).any()))

    def add(self, frames: np.ndarray, seconds: float) -> Level | None:
        """Returns the level whenever a window is full."""
        if self._blocks % STRIDE == 0:
            self._look(frames, seconds)
        self._blocks += 1
        self._seconds += seconds
        if self._seconds < WINDOW_S:
            return None
        clipping = self._clipped_s >= CLIPPING_SHARE * self._seen_s
        state: Signal = "clipping" if clipping else "ok" if self._varies else "silent"
        level = Level(state, _dbfs(math.sqrt(self._energy / self._seen_s)), _dbfs(self._peak))
        self._restart()
        return level
